"""New training windows made from others."""

import numpy as np
import torch
from torch import Tensor

from .cutter import to_device

DEVIATION = 0.5  # of the multiple that is added


def mix(
    x: Tensor, y: Tensor, share: float, random: np.random.Generator, channels: list[int] | None = None
) -> tuple[Tensor, Tensor]:
    """Add to a ``share`` of the windows, and to their targets, a random multiple of the one before in the batch.

    That keeps every linear relation between past and future, and the multiples average 0, so it keeps the calendar's
    effects too. The other window's own mean is left out, so that a window keeps its level, and its gaps add nothing.
    ``channels`` are those of ``x`` that ``y`` continues; by default all.
    """
    weight = random.normal(0, DEVIATION, (len(x), 1, 1)) * (random.random((len(x), 1, 1)) < share)
    multiple = to_device(weight.astype(np.float32), x.device)
    level = x.nanmean(1, keepdim=True)
    others = x - level, y - (level if channels is None else level[..., channels])
    x, y = (torch.addcmul(own, multiple, other.nan_to_num_(0.0).roll(1, 0)) for own, other in zip((x, y), others))
    return x, y
