"""The scales on which a forecasting network sees a window. Windows are ``(batch, steps, channels)``."""

from typing import NamedTuple

import torch
from torch import Tensor

from .normalization import observed_mean

ZERO = 1e-5  # a standardised value this close to a raw 0 is one
LEAST_UNIT = 0.05  # in deviations of the series
LEAST_SHARE_OF_LEVEL = 0.02
LARGEST_OUTPUT = 6.0  # on the asinh scale, which is 200 units
LOG_MARGIN = 2.0  # how far a forecast of logarithms may lie beyond the window's range


class WindowScale(NamedTuple):
    """Each window and channel in deviations from its own mean, passed through asinh.

    Near the mean this is plain standardisation. Far from it, it is a logarithm, so that a spike weighs little.
    """

    mean: Tensor
    unit: Tensor

    @classmethod
    def of(cls, x: Tensor, observed: Tensor | None, zero: Tensor) -> "WindowScale":
        """The scale of windows in which ``zero`` stands for a raw value of 0."""
        x = x.detach()
        mean = observed_mean(x, observed)
        deviation = 1.25 * observed_mean((x - mean).abs(), observed)  # as large as a normal distribution's
        # A calm window must not make the next ordinary change look huge.
        least = (LEAST_SHARE_OF_LEVEL * (mean - zero).abs()).clamp(LEAST_UNIT, 0.5)
        return cls(mean, torch.maximum(deviation, least))

    def apply(self, x: Tensor) -> Tensor:
        """Values on this scale."""
        return torch.asinh((x - self.mean) / self.unit)

    def invert(self, z: Tensor) -> Tensor:
        """The inverse of :meth:`apply`."""
        return torch.addcmul(self.mean, torch.sinh(z.clamp(-LARGEST_OUTPUT, LARGEST_OUTPUT)), self.unit)


class LogScale(NamedTuple):
    """Logarithms of positive series, relative to each window's mean."""

    mean: Tensor
    level: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, x: Tensor, observed: Tensor | None, zero: Tensor) -> "LogScale":
        """The scale of windows. One that reaches 0, though training did not, is lifted until it is positive."""
        mean = observed_mean(x, observed)
        centred = x - mean if observed is None else torch.where(observed, x - mean, 0.0)
        lowest, highest = centred.amin(1, keepdim=True), centred.amax(1, keepdim=True)
        level = (mean - zero).clamp(max=1e3)
        level = torch.where(level + lowest > 1e-3 * level.abs(), level, (highest - 2 * lowest).clamp(min=1e-3))
        return cls(mean, level, torch.log1p(lowest / level) - LOG_MARGIN, torch.log1p(highest / level) + LOG_MARGIN)

    def apply(self, x: Tensor) -> Tensor:
        """Values on this scale."""
        return torch.log1p((x - self.mean) / self.level)

    def invert(self, z: Tensor) -> Tensor:
        """The inverse of :meth:`apply`."""
        return torch.addcmul(self.mean, torch.expm1(torch.minimum(torch.maximum(z, self.low), self.high)), self.level)


def hide_odd_values(x: Tensor, limit: float) -> Tensor:
    """Standardised windows with NaN for a few values beyond ``limit``. Where there are more, the level has moved."""
    odd = x.abs() > limit
    isolated = odd.to(x.dtype).sum(1, keepdim=True) <= max(1, x.shape[1] // 20)
    return torch.where(odd & isolated, torch.nan, x) if x.shape[1] > 2 else x
