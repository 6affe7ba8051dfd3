"""New samples for a classifier, made from those of a batch in a way that suits the data."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .cutter import to_device

SHARE = 0.7  # of the samples are varied; the others keep exact positions and frequencies learnable
REACH = 0.1  # the largest shift, and the largest stretch at each end, as a share of the length
FEWEST_STEPS = 32  # in shorter samples, each step tends to have a meaning of its own


def _read_at(x: Tensor, steps: np.ndarray) -> Tensor:
    """Each sample of ``(batch, steps, channels)`` at its own ``steps``, which may lie between two."""
    steps = steps[..., None]
    before, after = (to_device(side(steps).astype(np.int64), x.device).expand_as(x) for side in (np.floor, np.ceil))
    return torch.lerp(x.gather(1, before), x.gather(1, after), to_device((steps % 1).astype(np.float32), x.device))


@dataclass(frozen=True)
class Warp:
    """Shifts, stretches and bends smooth samples in time, each within its own length. Gaps move with them.

    ``unit`` steps stay together. Above 1, they are several signals that take turns.
    """

    unit: int

    def __call__(self, x: Tensor, lengths: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Tensor:
        step = np.arange(x.shape[1])
        place, within = np.divmod(step, self.unit)
        last = lengths[:, None] // self.unit - 1
        along = place / last.clip(min=1)
        shift, stretch = random.uniform(-1, 1, (2, *last.shape))
        bend = sum(random.normal(size=last.shape) * np.sin(np.pi * k * along) / (2 * k) for k in (1, 2, 3))
        moved = np.clip(place + REACH * last * (shift + stretch * (2 * along - 1) + bend), 0, last)
        moved = moved if self.unit == 1 else moved.round() * self.unit + within
        chosen = (random.random(last.shape) < SHARE) & (place <= last)
        return _read_at(x, np.where(chosen, moved, step))


@dataclass(frozen=True)
class Blend:
    """Blends each rough sample with two others of its class, and shifts it by up to ``jitter`` whole steps.

    Warping would change the frequencies of such samples. A blend's weights, and their squares, sum to 1. It therefore
    keeps the mean and the spectrum of its class, but its noise is new and cannot be memorised.
    """

    jitter: int

    def __call__(self, x: Tensor, lengths: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Tensor:
        following = np.arange(len(x))  # the next sample of the same class
        for members in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            if len(members) >= 3:
                following[members] = np.roll(members, -1)
        chosen = random.random(len(x)) < SHARE
        angle = chosen * random.uniform(0, 2 * np.pi, len(x))
        blend = torch.zeros_like(x)
        for turn, source in enumerate([np.arange(len(x)), following, following[following]]):
            weight = (1 + 2 * np.cos(angle + 2 * np.pi * turn / 3)) / 3
            blend += to_device(weight.astype(np.float32), x.device)[:, None, None] * x[to_device(source, x.device)]
        blend = torch.where(blend.isnan(), x, blend)
        step, last = np.arange(x.shape[1]), lengths[:, None] - 1
        shift = (chosen * random.integers(-self.jitter, self.jitter + 1, len(x)))[:, None]
        return _read_at(blend, np.where(step <= last, np.clip(step + shift, 0, last), step))


def _is_smooth(x: Tensor, lag: int) -> bool:
    """Whether steps ``lag`` apart correlate above one half, in most of the samples and channels that vary."""
    change = (x[:, lag:] - x[:, :-lag]).square().nanmean(1)
    variance = (x - x.nanmean(1, keepdim=True)).square().nanmean(1)
    return bool((change < variance).sum() > (variance > 0).sum() / 2)


def suitable_variation(x: Tensor, group: int) -> Warp | Blend | None:
    """How to vary samples like ``x``, whose steps a network joins into groups of ``group``."""
    if x.shape[1] < FEWEST_STEPS:
        return None
    for unit in (2**power for power in range(group.bit_length())):
        if _is_smooth(x, unit):
            return Warp(unit)
    return Blend(jitter=group // 2)  # so that the network does not depend on where its groups begin
