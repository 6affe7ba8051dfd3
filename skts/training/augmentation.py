"""New training windows made from others."""

import numpy as np
import torch
from torch import Tensor

from .cutter import to_device

DEVIATION = 0.7  # of the multiple that is added


def mix(x: Tensor, y: Tensor, share: float, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Add to a ``share`` of the windows, and to their targets, a random multiple of the one before in the batch.

    That keeps every linear relation between past and future, and the multiples average 0, so it keeps the calendar's
    effects too. A sum is NaN where either window is.
    """
    chosen = np.flatnonzero(random.random(len(x)) < share)
    partner, weight = np.arange(len(x)), np.zeros((len(x), 1, 1), np.float32)
    partner[chosen] = (chosen - 1) % len(x)
    weight[chosen] = random.normal(0, DEVIATION, (len(chosen), 1, 1))
    index, multiple = to_device(partner, x.device), to_device(weight, x.device)
    x, y = (torch.addcmul(part.mT, multiple, part.mT.index_select(0, index)).mT for part in (x, y))
    return x, y
