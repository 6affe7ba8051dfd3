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
    """The Gram matrix and the sum of windows of ``span`` steps.

    Moving one step down the diagonal of that matrix shifts each run of consecutive windows by one, so an entry
    is its upper-left neighbour plus the product that enters at the run's end, less the one that leaves at its
    start. Only the first row needs a pass over the data.
    """

    def __init__(self, span: int) -> None:
        self.span, self.count = span, 0
        self.steps = torch.zeros(span, span, dtype=torch.float64)
        self.sum_steps = torch.zeros(span, dtype=torch.float64)

    def add(self, z: Tensor, starts: Tensor) -> None:
        """Add the windows of the finite, flat ``z`` that begin where ``starts`` is true."""
        span, spare = self.span, -len(z) % BLOCK
        padded = F.pad(z, (0, spare + span))
        leading = F.pad(z * starts, (0, spare)).view(-1, BLOCK)
        rows = F.pad(padded, (0, 2 * BLOCK - len(padded) % BLOCK)).view(-1, BLOCK)
        products = torch.cat([leading.T @ rows[i : i + len(leading)] for i in range(-(-span // BLOCK) + 1)], 1)
        self.steps[0] += products.as_strided((BLOCK, span), (products.shape[1] + 1, 1)).sum(0)
        self.sum_steps[0] += leading.sum()
        self.count += int(starts.count_nonzero())
        bordered = F.pad(starts, (1, 1))
        edges = (bordered[1:] != bordered[:-1]).nonzero().view(-1, 2)
        windows = padded.unfold(0, span - 1, 1)
        for part in edges.split(max(1, (1 << 20) // span)):
            leaving, entering = windows[part[:, 0]], windows[part[:, 1]]
            self.steps[1:, 1:].addmm_(entering.T, entering).addmm_(leaving.T, leaving, alpha=-1)
            self.sum_steps[1:] += entering.sum(0) - leaving.sum(0)

    def result(self) -> tuple[Tensor, Tensor]:
        """The Gram matrix and the sum of the windows."""
        upper = _diagonal_sums(self.steps.triu())
        return upper + upper.triu(1).T, self.sum_steps.cumsum(0)
