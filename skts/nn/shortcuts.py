"""What every forecasting network gets for free, so that little data are enough.

A network would need many windows to learn that tomorrow resembles last week. These parts start from such simple
forecasts, and learn only how far to trust them. They work on the :class:`WindowScale`, with a row for each window
and target and with time last.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import output_layer
from .seasonal import phase_weights, recent_weights

HIDDEN = 64
TRAITS = 14
FIRST_TRUST = 0.7  # in the seasonal profiles, before training
RIDGE = 0.02  # for each observed step


def _repeat_phases(profile: Tensor, first: int, steps: int) -> Tensor:
    """A value for each phase, in the last axis, repeated over ``steps`` that start ``first`` steps into the horizon."""
    phase = torch.arange(first, first + steps, device=profile.device) % profile.shape[-1]
    return profile @ F.one_hot(phase, profile.shape[-1]).T.to(profile.dtype)


class SeasonalMean(nn.Module):
    """The mean of a window's observed steps at each point of a season."""

    weights: Tensor

    def __init__(self, steps: int, period: int) -> None:
        super().__init__()
        self.register_buffer("weights", phase_weights(steps, period, 1.0), persistent=False)

    def forward(self, z: Tensor, seen: Tensor, ahead: int = 0) -> Tensor:
        """The means, repeated over the window and ``ahead`` further steps. ``seen`` is 1 where observed, else 0."""
        profile = (z * seen) @ self.weights / (seen @ self.weights).clamp(min=1e-6)
        return _repeat_phases(profile, -z.shape[-1], z.shape[-1] + ahead)


class Shortcuts(nn.Module):
    """A mixture of the backbone's forecast, seasonal profiles, the last value and the trend.

    A small network reads the traits of the window, and weighs each ingredient by a smooth curve over the horizon.
    """

    averages: Tensor
    profiles: Tensor
    curves: Tensor

    def __init__(self, steps: int, horizon: int, periods: list[int]) -> None:
        super().__init__()
        self.horizon, self.seasonal = horizon, bool(periods)
        self.lag = periods[0] if periods and periods[0] < steps else 1
        spans = (0.01, 2, 6, max(periods[0] if periods else 4, 3), steps / 4)
        self.register_buffer("averages", recent_weights(steps, spans), persistent=False)
        # For each season: the latest one alone, and an average of the last few.
        tables = [phase_weights(steps, period, decay) for period in periods for decay in (0.0, 0.75)]
        tables = [_repeat_phases(table, 0, horizon) for table in tables or [phase_weights(steps, 1, 0.5)]]
        self.register_buffer("profiles", torch.cat(tables, 1), persistent=False)
        ahead = torch.arange(horizon)
        curves = [torch.ones(horizon), (ahead + 1) / horizon, torch.exp(-ahead / max(1, horizon / 6))]
        self.register_buffer("curves", torch.stack(curves), persistent=False)
        weights = output_layer(HIDDEN, len(curves) * (len(tables) + 4))
        self.weigh = nn.Sequential(nn.Linear(TRAITS, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU(), weights)

    def level(self, z: Tensor) -> Tensor:
        """The mean of about the last season, from which the backbone forecasts."""
        return z @ self.averages[:, 3:4]

    def traits(self, z: Tensor, level: Tensor, description: Tensor) -> Tensor:
        """The last value and other recent levels, slopes and roughness of ``z``, then the rest that is known of it."""
        changes = F.pad(z[..., self.lag :] - z[..., : -self.lag], (self.lag, 0))
        sizes = [(z[..., 1:] - z[..., :-1]).abs().sum(-1, keepdim=True) / z.shape[-1]]
        sizes.append(changes.abs() @ self.averages[:, 4:])
        roughness = (torch.cat(sizes, -1) + 0.02).log() / 2
        return torch.cat([z @ self.averages[:, :3], changes @ self.averages, roughness, level, description], -1)

    def forward(self, z: Tensor, traits: Tensor, forecast: Tensor) -> Tensor:
        """The mixture. ``z`` and the backbone's ``forecast`` are relative to the :meth:`level`."""
        profiles = (z @ self.profiles).unflatten(-1, (-1, self.horizon))
        weights = self.weigh(traits).unflatten(-1, (-1, len(self.curves)))
        last, slope = traits[..., :1], traits[..., 7:8]
        smooth = weights[..., 0, :] + weights[..., 1, :] * last + weights[..., 2, :] * slope
        trust = weights[..., 4:, :] @ self.curves + self.seasonal * FIRST_TRUST / profiles.shape[-2]
        return smooth @ self.curves + (1 + weights[..., 3, :] @ self.curves) * forecast + (trust * profiles).sum(-2)


class WindowEffects(nn.Module):
    """What numeric known covariates do, measured against their own values in the window.

    One part is linear, and shared by all series. The other is a ridge regression within the window, after the
    seasonal means are removed, so it follows a covariate whose effect differs between series or changes with time.
    """

    def __init__(self, steps: int, numeric: int, period: int, outputs: int) -> None:
        super().__init__()
        self.seasonal_mean = SeasonalMean(steps, period)
        self.linear = nn.Parameter(torch.zeros(outputs, numeric))
        self.trust = nn.Parameter(torch.tensor(0.08))  # a tenth of its size, so that it learns quickly

    def forward(self, z: Tensor, seen: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """The effects ``(batch, outputs, span)``, and the relative covariates ``(batch, numeric, span)``.

        ``z`` and ``seen`` are ``(batch, outputs, steps)``. ``known`` is ``(batch, numeric, span)``, NaN if unknown.
        """
        steps, given = z.shape[-1], (~known.isnan()).to(z.dtype)
        counted = given[..., :steps] * seen.amax(1, keepdim=True)
        count, known = counted.sum(2, keepdim=True).clamp(min=1), known.nan_to_num(0.0)
        centred = (known - (known[..., :steps] * counted).sum(2, keepdim=True) / count) * given
        deviation = ((centred[..., :steps].square() * counted).sum(2, keepdim=True) / count).sqrt()
        relative = torch.asinh(centred / (deviation + 0.1))
        unusual = (relative - self.seasonal_mean(relative[..., :steps], counted, known.shape[-1] - steps)) * given
        surprise = (z.detach() - self.seasonal_mean(z.detach(), seen)) * seen
        slopes = _ridge(unusual[..., :steps] * counted, surprise, RIDGE * count.amax(1, keepdim=True) + 1)
        return self.linear @ relative + 10 * self.trust * (slopes.mT @ unusual), relative


def _ridge(design: Tensor, targets: Tensor, penalty: Tensor, rounds: int = 6) -> Tensor:
    """Ridge slopes ``(batch, features, targets)`` by conjugate gradients: ONNX and CUDA graphs have no solver."""
    gram, residual = design @ design.mT, design @ targets.mT
    slopes, direction = torch.zeros_like(residual), residual
    for _ in range(min(rounds, design.shape[1])):
        size, pushed = residual.square().sum(1, keepdim=True), gram @ direction + penalty * direction
        step = size / (direction * pushed).sum(1, keepdim=True).clamp(min=1e-12)
        slopes, residual = slopes + step * direction, residual - step * pushed
        direction = residual + residual.square().sum(1, keepdim=True) / size.clamp(min=1e-12) * direction
    return slopes
