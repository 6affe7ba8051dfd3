"""Sums of products over sliding windows, without the windows."""

import torch
from torch import Tensor
from torch.nn import functional as F

BLOCK = 64


def _diagonal_sums(matrix: Tensor) -> Tensor:
    """``out[i, j] = matrix[i, j] + matrix[i - 1, j - 1] + …`` on and above the diagonal."""
    size = len(matrix)
    # With rows one longer than they are, diagonals become columns.
    skewed = F.pad(matrix.flatten(), (0, size)).view(size, size + 1).cumsum(0)
    return skewed.flatten()[: size * size].view(size, size).triu()


class SlidingGram:
    """The weighted Gram matrix and the weighted sum of windows of ``span`` steps.

    Moving one step down the diagonal of that matrix shifts each run of consecutive windows of one weight by one,
    so an entry is its upper-left neighbour plus the product that enters at the run's end, less the one that leaves
    at its start. Only the first row needs a pass over the data; the rest costs as much as one window for each run.
    """

    def __init__(self, span: int) -> None:
        self.span, self.count, self.weight = span, 0, 0.0
        self.steps = torch.zeros(span, span, dtype=torch.float64)
        self.sum_steps = torch.zeros(span, dtype=torch.float64)

    def add(self, z: Tensor, weights: Tensor) -> None:
        """Add the windows of the finite, flat ``z`` with the weight that stands at their first step."""
        span, spare = self.span, -len(z) % BLOCK
        padded = F.pad(z, (0, spare + span))
        leading = F.pad(z * weights, (0, spare)).view(-1, BLOCK)
        rows = F.pad(padded, (0, 2 * BLOCK - len(padded) % BLOCK)).view(-1, BLOCK)
        products = torch.cat([leading.T @ rows[i : i + len(leading)] for i in range(-(-span // BLOCK) + 1)], 1)
        self.steps[0] += products.as_strided((BLOCK, span), (products.shape[1] + 1, 1)).sum(0)
        self.sum_steps[0] += leading.sum()
        self.count += int(weights.count_nonzero())
        self.weight += float(weights.sum())
        falls = -F.pad(weights, (1, 1)).diff()
        windows = padded.unfold(0, span - 1, 1)
        for edges in falls.nonzero()[:, 0].split(max(1, (1 << 20) // span)):
            crossing = windows[edges]
            weighted = crossing * falls[edges, None]
            self.steps[1:, 1:].addmm_(weighted.T, crossing)
            self.sum_steps[1:] += weighted.sum(0)

    def result(self) -> tuple[Tensor, Tensor]:
        """The Gram matrix and the sum of the windows."""
        upper = _diagonal_sums(self.steps.triu())
        return upper + upper.triu(1).T, self.sum_steps.cumsum(0)
