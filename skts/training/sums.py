"""The sums of products from which a ridge regression is solved."""

from collections.abc import Iterable

import torch
from torch import Tensor

FEW_GAPS = 24  # in one output


class Sums:
    """Sums of products of ``features`` and ``outputs``. The last feature is the intercept's.

    A row counts for an output only where that output is observed, but ``xx`` has all rows. So the others are recorded.

    Attributes
    ----------
    held, missing : Tensor of shape (rows, features) and (rows, outputs)
        Rows that lack some outputs, and which ones. They are held only while each output has few gaps.
    lost : dict
        Once there were many gaps, what such rows added to ``xx``, for each of the ``tracked`` outputs.
    """

    def __init__(self, features: int, outputs: int, tracked: list[int]) -> None:
        self.xx = torch.zeros(features, features, dtype=torch.float64)
        self.xy = torch.zeros(features, outputs, dtype=torch.float64)
        self.yy = torch.zeros(outputs, dtype=torch.float64)
        self.rows, self.tracked = 0, tracked
        self.held, self.missing = self.xx.new_zeros(0, features), torch.zeros(0, outputs, dtype=torch.bool)
        self.lost: dict[int, Tensor] = {}

    @classmethod
    def total(cls, parts: Iterable["Sums"]) -> "Sums":
        """The sums of the rows of several parts, which track the same outputs."""
        first, *others = parts
        total = cls(len(first.xx), len(first.yy), first.tracked)
        for part in (first, *others):
            total.xx, total.xy, total.yy = total.xx + part.xx, total.xy + part.xy, total.yy + part.yy
            total.rows += part.rows
            for output, lost in part.lost.items():
                total.lost[output] = total.lost.get(output, 0) + lost
            total._record(part.held, part.missing)
        return total

    @property
    def gappy(self) -> bool:
        """Whether any target is missing."""
        return bool(self.lost or len(self.held))

    def most_gaps(self) -> int:
        """The most held rows that any output lacks."""
        return int(self.missing.sum(0).max())

    def add(self, x: Tensor, y: Tensor) -> None:
        """Add float64 rows; NaN in ``y`` is unobserved."""
        missing = y.isnan()
        if (incomplete := missing.any(1)).any():
            self._record(x[incomplete], missing[incomplete])
            y = y.nan_to_num(0.0)
        self.xx.addmm_(x.T, x)
        self.xy.addmm_(x.T, y)
        self.yy += y.square().sum(0)
        self.rows += len(x)

    def _record(self, x: Tensor, missing: Tensor) -> None:
        self.held, self.missing = torch.cat([self.held, x]), torch.cat([self.missing, missing])
        if len(self.held) and (self.lost or self.most_gaps() > FEW_GAPS):
            self.lost = {output: self._lost(output) for output in self.tracked}
            self.held, self.missing = self.held[:0].clone(), self.missing[:0].clone()

    def _lost(self, output: int) -> Tensor:
        rows = self.held[self.missing[:, output]]
        return self.lost[output].addmm(rows.T, rows) if self.lost else rows.T @ rows

    def of(self, outputs: list[int]) -> tuple[Tensor, Tensor]:
        """``xx`` and ``xy`` for outputs that are observed in the same rows."""
        return self.xx - self._lost(outputs[0]), self.xy[:, outputs]
