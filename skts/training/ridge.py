"""Ridge regression from sums of products, with targets that may be missing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..limits import require_memory
from .sums import Sums

PROBED_OUTPUTS = 4
GROUP_BYTES = 1 << 27
ROWS_FOR_EACH_GAP = 10  # with fewer, taking an output's gaps out of the common solution would lose digits

type Collector = Callable[[list[int]], dict[str, Sums]]


def _without_intercept(xx: Tensor, xy: Tensor, x_mean: Tensor, y_mean: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of products after subtracting the intercept feature times these means."""
    left = xx[:-1] - torch.outer(x_mean, xx[-1])
    cross = xy[:-1] - torch.outer(x_mean, xy[-1]) - torch.outer(left[:, -1], y_mean)
    return left[:, :-1] - torch.outer(left[:, -1], x_mean), cross


def _centre(xx: Tensor, xy: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    count = xx[-1, -1] if xx[-1, -1] > 1e-9 else torch.inf
    means = xx[-1, :-1] / count, xy[-1] / count
    return *_without_intercept(xx, xy, *means), *means


def _choose_alpha(train: Sums, valid: Sums | None, root: Tensor, probes: list[int]) -> float:
    """The penalty with the lowest validation error, or by generalised cross-validation without any."""
    alphas = max(train.rows, 1) * torch.logspace(-7, 3, 41, dtype=torch.float64)
    gappy = train.gappy or (valid is not None and valid.gappy)
    error = torch.zeros_like(alphas)
    for outputs in [[output] for output in probes] if gappy else [list(range(len(train.yy)))]:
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

    ``collect(tracked)`` passes over the data, and gives the :class:`Sums` of each part: "train", "valid" and any
    other that :meth:`solve` is given. One pass is enough, unless many targets are missing and the outputs are too many
    to track at once.
    """

    def __init__(self, collect: Collector, features: int, outputs: int, root: Tensor | None = None) -> None:
        size = 8 * (features + 1) ** 2
        require_memory(12 * size + 32 * features * outputs, "The exact solver", "Lower seq_len, or use solver='adam'.")
        self.collect, self.features, self.outputs = collect, features, outputs
        self.root = torch.eye(features, dtype=torch.float64) if root is None else root
        self.probes = torch.linspace(0, outputs - 1, PROBED_OUTPUTS).round().long().unique().tolist()
        self.groups = [group.tolist() for group in torch.arange(outputs).split(max(1, GROUP_BYTES // size))]
        self.parts = collect(self.groups[0] if len(self.groups) == 1 else self.probes)

    def choose_alpha(self) -> float:
        """The penalty under which the solution for "train" is best on "valid"."""
        train, valid = self.parts["train"], self.parts["valid"]
        return _choose_alpha(train, valid if valid.rows else None, self.root, self.probes)

    def solve(self, parts: Sequence[str], alpha: float) -> tuple[Tensor, Tensor]:
        """``v`` of shape ``(features, outputs)`` and the intercepts, for the rows of these parts."""
        sums = Sums.total(self.parts[part] for part in parts)
        if not sums.gappy:
            return self._solve_alike(sums.xx, sums.xy, alpha)
        if not sums.lost and sums.rows > ROWS_FOR_EACH_GAP * sums.most_gaps():
            return self._solve_with_few_gaps(sums, alpha)
        solutions = []
        for group in self.groups:
            if sums.lost and not set(group) <= set(sums.tracked):
                again = self.collect(group)
                sums = Sums.total(again[part] for part in parts)
            solutions += [self._solve_alike(*sums.of([output]), alpha) for output in group]
        weights, intercepts = zip(*solutions)
        return torch.cat(weights, 1), torch.cat(intercepts)

    @staticmethod
    def _penalty(system: Tensor, alpha: float) -> float:
        """``alpha``, or the least penalty that keeps the system regular."""
        return max(alpha, 1e-13 * float(system.trace()), 1e-30)

    def _solve_alike(self, xx: Tensor, xy: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        """The solution for outputs that are observed in the same rows."""
        xx, xy, x_mean, y_mean = _centre(xx, xy)
        system = self.root.T @ xx @ self.root
        system.diagonal().add_(self._penalty(system, alpha))
        weights = torch.linalg.solve(system, self.root.T @ xy)
        return weights, y_mean - (x_mean @ self.root) @ weights

    def _solve_with_few_gaps(self, sums: Sums, alpha: float) -> tuple[Tensor, Tensor]:
        """Solve as if the missing targets were 0, then take each output's rows out again by Woodbury's identity."""
        root = torch.block_diag(self.root, self.root.new_ones(1, 1))
        system, rows = root.T @ sums.xx @ root, sums.held @ root
        system.diagonal()[:-1] += self._penalty(system, alpha)
        solution, pulls = torch.linalg.solve(system, torch.cat([root.T @ sums.xy, rows.T], 1)).tensor_split(
            [self.outputs], 1
        )
        is_gap, row = sums.missing.T.double().topk(sums.most_gaps())  # (outputs, gaps), padded with other rows
        own = rows[row] * is_gap[..., None]
        leverage = torch.eye(row.shape[1], dtype=torch.float64) - own @ (pulls.T[row] * is_gap[..., None]).mT
        residuals = torch.linalg.solve(leverage, own @ solution.T[..., None])
        solution = solution + (residuals.mT @ pulls.T[row])[:, 0].T
        return solution[:-1], solution[-1]
