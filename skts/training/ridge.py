"""Ridge regression from sums of products, with targets that may be missing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..limits import require_memory

PROBED_OUTPUTS = 4
GROUP_BYTES = 1 << 28


class Sums:
    """Sums of products of ``features`` and ``outputs``. The last feature is the intercept's.

    A row counts for an output only where that output is observed. For the ``tracked`` outputs, ``lost`` holds
    what the other rows added to ``xx``.
    """

    def __init__(self, features: int, outputs: int, tracked: list[int]) -> None:
        self.xx = torch.zeros(features, features, dtype=torch.float64)
        self.xy = torch.zeros(features, outputs, dtype=torch.float64)
        self.yy = torch.zeros(outputs, dtype=torch.float64)
        self.rows, self.gappy, self.tracked = 0, False, tracked
        self.lost: dict[int, Tensor] = {}

    def add(self, x: Tensor, y: Tensor) -> None:
        """Add float64 rows; NaN in ``y`` is unobserved."""
        missing = y.isnan()
        if missing.any():
            self.gappy, y = True, y.nan_to_num(0.0)
            for output in self.tracked:
                part = x[missing[:, output]]
                self.lost[output] = self.lost.get(output, 0) + part.T @ part
        self.xx.addmm_(x.T, x)
        self.xy.addmm_(x.T, y)
        self.yy += y.square().sum(0)
        self.rows += len(x)

    def include(self, other: "Sums") -> None:
        """Add the rows of other sums that track the same outputs."""
        for own, more in ((self.xx, other.xx), (self.xy, other.xy), (self.yy, other.yy)):
            own += more
        self.rows, self.gappy = self.rows + other.rows, self.gappy or other.gappy
        for output, lost in other.lost.items():
            self.lost[output] = self.lost.get(output, 0) + lost

    def of(self, outputs: list[int]) -> tuple[Tensor, Tensor]:
        """``xx`` and ``xy`` for outputs that are observed in the same rows."""
        return self.xx - self.lost.get(outputs[0], 0), self.xy[:, outputs]


def _without_intercept(xx: Tensor, xy: Tensor, x_mean: Tensor, y_mean: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of products after subtracting the intercept feature times these means."""
    left = xx[:-1] - torch.outer(x_mean, xx[-1])
    cross = xy[:-1] - torch.outer(x_mean, xy[-1]) - torch.outer(left[:, -1], y_mean)
    return left[:, :-1] - torch.outer(left[:, -1], x_mean), cross


def _centre(xx: Tensor, xy: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    count = xx[-1, -1] if xx[-1, -1] > 1e-9 else torch.inf
    means = xx[-1, :-1] / count, xy[-1] / count
    return *_without_intercept(xx, xy, *means), *means


def _choose_alpha(train: Sums, valid: Sums | None, root: Tensor) -> float:
    """The penalty with the lowest validation error, or by generalised cross-validation without any."""
    alphas = max(train.rows, 1) * torch.logspace(-7, 3, 41, dtype=torch.float64)
    gappy = train.gappy or (valid is not None and valid.gappy)
    error = torch.zeros_like(alphas)
    for outputs in [[output] for output in train.tracked] if gappy else [list(range(len(train.yy)))]:
        xx, xy, x_mean, y_mean = _centre(*train.of(outputs))
        values, vectors = torch.linalg.eigh(root.T @ xx @ root)
        basis, values = root @ vectors, values.clamp(min=0)
        cross, shrink = basis.T @ xy, 1 / (values + alphas[:, None])
        if valid is None:
            total = (train.yy[outputs] - y_mean * train.xy[-1, outputs]).sum()
            explained = (shrink * (2 - values * shrink)) @ cross.square().sum(1)
            free = (train.rows - 1 - shrink @ values).clamp(min=1e-9)
            error += (total - explained).clamp(min=1e-14 * float(total.abs())) / free**2
        else:
            xx, xy = _without_intercept(*valid.of(outputs), x_mean, y_mean)
            curvature = (basis.T @ xx @ basis) * (cross @ cross.T)
            error += ((shrink @ curvature) * shrink).sum(1) - 2 * shrink @ (cross * (basis.T @ xy)).sum(1)
    return float(alphas[error.argmin()])


class Ridge:
    """Minimises the squared error plus ``alpha * |v|²``, where the weights are ``root @ v``.

    ``collect(part, sums)`` adds the rows of a part: "train", "valid" or any other that :meth:`solve` is given. Each
    part is collected once, unless targets are missing: then every output has rows of its own.
    """

    def __init__(
        self, collect: Callable[[str, Sums], None], features: int, outputs: int, root: Tensor | None = None
    ) -> None:
        size = 8 * (features + 1) ** 2
        require_memory(12 * size + 32 * features * outputs, "The exact solver", "Lower seq_len, or use solver='adam'.")
        self.collect, self.features, self.outputs = collect, features, outputs
        self.root = torch.eye(features, dtype=torch.float64) if root is None else root
        self.probes = torch.linspace(0, outputs - 1, PROBED_OUTPUTS).round().long().unique().tolist()
        self.kept: dict[str, Sums] = {}

    def _sums(self, part: str, tracked: list[int] | None = None) -> Sums:
        """A part's sums, which track the probed outputs unless others are named."""
        if part in self.kept and (tracked is None or not self.kept[part].gappy):
            return self.kept[part]
        sums = Sums(self.features + 1, self.outputs, tracked or self.probes)
        self.collect(part, sums)
        if tracked is None or not sums.gappy:
            self.kept[part] = sums
        return sums

    def choose_alpha(self) -> float:
        """The penalty under which the solution for "train" is best on "valid"."""
        train, valid = self._sums("train"), self._sums("valid")
        return _choose_alpha(train, valid if valid.rows else None, self.root)

    def solve(self, parts: Sequence[str], alpha: float) -> tuple[Tensor, Tensor]:
        """``v`` of shape ``(features, outputs)`` and the intercepts, for the rows of these parts."""
        weights = torch.zeros(self.features, self.outputs, dtype=torch.float64)
        intercept = torch.zeros(self.outputs, dtype=torch.float64)
        for tracked in torch.arange(self.outputs).split(max(1, GROUP_BYTES // (8 * (self.features + 1) ** 2))):
            sums = Sums(self.features + 1, self.outputs, tracked.tolist())
            for part in parts:
                sums.include(self._sums(part, sums.tracked))
            for group in [[output] for output in sums.tracked] if sums.gappy else [list(range(self.outputs))]:
                weights[:, group], intercept[group] = self._solve_group(*sums.of(group), alpha)
            if not sums.gappy:
                break
        return weights, intercept

    def _solve_group(self, xx: Tensor, xy: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        xx, xy, x_mean, y_mean = _centre(xx, xy)
        system = self.root.T @ xx @ self.root
        system.diagonal().add_(max(alpha, 1e-13 * float(system.trace()), 1e-30))
        weights = torch.linalg.solve(system, self.root.T @ xy)
        return weights, y_mean - (x_mean @ self.root) @ weights
