"""Dropout that does not spend its time drawing random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

OFFSETS = 1 << 18
LARGEST = 1 << 23

_GENERATOR: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def drawing_from(generator: torch.Generator) -> Iterator[None]:
    """Inside the block, this thread's layers draw from ``generator`` instead of torch's global one."""
    token = _GENERATOR.set(generator)
    try:
        yield
    finally:
        _GENERATOR.reset(token)


def random_integers(high: int, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """``torch.randint``, heeding :func:`drawing_from`."""
    if torch.compiler.is_compiling():
        return torch.randint(high, shape, device=device)
    return torch.randint(high, shape, device=device, generator=_GENERATOR.get())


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
        if not x.is_cpu or torch.compiler.is_compiling():
            return F.dropout(x, self.p)
        if x.dtype != torch.float32 or x.numel() > LARGEST:
            return x * torch.empty_like(x).bernoulli_(1 - self.p, generator=_GENERATOR.get()) / (1 - self.p)
        table = _table(self.p, 1 << max(20, (x.numel() - 1).bit_length()))
        offset = int(random_integers(OFFSETS, (), x.device))
        return x * table[offset : offset + x.numel()].view(x.shape)
