"""Ridge regression from sums of products, with targets that may be missing."""

from collections.abc import Callable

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


def solve(
    collect: Callable[[str, Sums], None],
    features: int,
    outputs: int,
    alpha: float | str,
    root: Tensor | None = None,
    final: str = "all",
) -> tuple[Tensor, Tensor, float]:
    """Minimise the squared error plus ``alpha * |v|²``, where the weights are ``root @ v``.

    ``collect(part, sums)`` adds the rows of the part "train", "valid" or "all"; ``final`` is the one to solve on.
    Returns ``v`` ``(features, outputs)``, the intercepts and ``alpha``.
    """
    size = 8 * (features + 1) ** 2
    require_memory(12 * size + 32 * features * outputs, "The exact solver", "Lower seq_len, or use solver='adam'.")
    root = torch.eye(features, dtype=torch.float64) if root is None else root

    def gather(part: str, tracked: list[int]) -> Sums:
        sums = Sums(features + 1, outputs, tracked)
        collect(part, sums)
        return sums

    if isinstance(alpha, str):
        probes = torch.linspace(0, outputs - 1, PROBED_OUTPUTS).round().long().unique().tolist()
        train, valid = gather("train", probes), gather("valid", probes)
        alpha = _choose_alpha(train, valid if valid.rows else None, root)
    weights, intercept = torch.zeros(features, outputs).double(), torch.zeros(outputs).double()
    for tracked in torch.arange(outputs).split(max(1, GROUP_BYTES // size)):
        sums = gather(final, tracked.tolist())
        for group in [[output] for output in sums.tracked] if sums.gappy else [list(range(outputs))]:
            xx, xy, x_mean, y_mean = _centre(*sums.of(group))
            system = root.T @ xx @ root
            system.diagonal().add_(max(alpha, 1e-13 * float(system.trace()), 1e-30))
            weights[:, group] = torch.linalg.solve(system, root.T @ xy)
            intercept[group] = y_mean - (x_mean @ root) @ weights[:, group]
        if not sums.gappy:
            break
    return weights, intercept, alpha
