"""Dropout that does not spend its time drawing random numbers."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

OFFSETS = 1 << 18
LARGEST = 1 << 23


@lru_cache(maxsize=8)
def _table(p: float, size: int) -> Tensor:
    keep = np.random.default_rng(0).random(size + OFFSETS, dtype=np.float32) >= p
    return torch.from_numpy(keep * np.float32(1 / (1 - p)))


class Dropout(nn.Dropout):
    """Dropout whose CPU masks are slices, at a random offset, of one table of independent draws.

    Each mask has exactly the usual distribution and costs one random number.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu or x.dtype != torch.float32 or torch.compiler.is_compiling() or x.numel() > LARGEST:
            return F.dropout(x, self.p)
        table = _table(self.p, 1 << max(20, (x.numel() - 1).bit_length()))
        offset = int(torch.randint(OFFSETS, ()))
        return x * table[offset : offset + x.numel()].view(x.shape)
