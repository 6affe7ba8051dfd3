"""How far the actual values lie from a point forecast."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn import functional as F

from .scaling import ZERO
from .seasonal import phase_weights, recent_weights

SCORES = np.linspace(-3, 3, 25)  # the levels at which the errors' shape is stored, as normal scores
FLOOR = 0.003  # the least variation that a window is taken to have, in deviations of its series
LOG_SCALE_RANGE = (-8, 4)


class Situation(NamedTuple):
    """Forecasts of n windows, each of one target, in standardised units.

    Attributes
    ----------
    past : Tensor of shape (n, seq_len)
        The windows, NaN where unobserved.
    zero : Tensor of shape (n, 1)
        What a raw value of 0 is in these units.
    points : Tensor of shape (n, steps)
        The point forecasts, at some or all steps of the horizon.
    known : Tensor of shape (n, steps, features)
        The known covariates at those steps, as :func:`known_features` gives them.
    """

    past: Tensor
    zero: Tensor
    points: Tensor
    known: Tensor

    @classmethod
    def of(cls, past: Tensor, zero: Tensor, points: Tensor, known: Tensor) -> "Situation":
        """From batches whose last axis holds the targets. ``known`` has no such axis."""
        known = known[:, None].expand(-1, points.shape[2], -1, -1).flatten(0, 1)
        past, zero, points = (part.mT.flatten(0, 1) for part in (past, zero, points))
        return cls(past, zero, points, known)


class Evidence(NamedTuple):
    """What the spread follows.

    Attributes
    ----------
    unit : Tensor of shape (n, 1)
        The window's mean absolute deviation. The spread is a multiple of it.
    window : Tensor of shape (n, features)
        What the window shows of its noise, level, zeros and gaps. The first feature is 1.
    step : Tensor of shape (n, steps, features)
        What is particular to a step: its forecast, its place in the season and its known covariates.
    """

    unit: Tensor
    window: Tensor
    step: Tensor


def known_features(known: Tensor, categories: list[int], most_labels: int = 32) -> Tensor:
    """Standardised numbers and their squares, and indicators for the labels of the codes that follow them."""
    numeric = known.shape[-1] - len(categories)
    numbers = known[..., :numeric].nan_to_num(0.0).clamp(-4, 4)
    features = [numbers / 2, numbers.square() / 8]
    for column, count in enumerate(categories, numeric):
        if count <= most_labels:
            features.append((known[..., column, None] == torch.arange(count)).to(known.dtype))
    return torch.cat(features, -1)


def _naive_errors(x: Tensor, seen: Tensor, lag: int) -> tuple[Tensor, Tensor]:
    """The absolute change over ``lag`` steps, which is a naive forecast's error, and 1 where it is observed."""
    both = F.pad(seen[:, lag:] * seen[:, :-lag], (min(lag, x.shape[1]), 0))
    return F.pad((x[:, lag:] - x[:, :-lag]).abs(), (min(lag, x.shape[1]), 0)) * both, both


def gather_evidence(situation: Situation, periods: list[int], steps: Tensor) -> Evidence:
    """The evidence at those ``steps`` of the horizon. Sizes are logarithms, relative to the window's unit."""
    past, zero, points, known = situation
    length, seen = past.shape[1], (~past.isnan()).to(past.dtype)
    periods = [period for period in periods if period < length] or [1]
    averages = recent_weights(length, (1e9, max(periods[0], 4, length / 8), 1.5))  # all, recent and latest steps
    count = seen.sum(1, keepdim=True)
    mean = past.nan_to_num(0.0).sum(1, keepdim=True) / count.clamp(min=1)
    centred = (past - mean).nan_to_num(0.0)
    # One or two observed steps say little about the variation, so the series' own deviation counts too.
    unit = centred.abs().sum(1, keepdim=True) / count.clamp(min=1) + FLOOR + 0.7 / count.clamp(min=1) ** 3

    def relative(size: Tensor, least: float = 0.01) -> Tensor:
        return ((size.abs() + FLOOR) / unit + least).clamp(max=100).log()

    def usual(errors: Tensor, observed: Tensor, weights: Tensor) -> Tensor:
        return relative((errors @ weights + 1e-4 * unit) / (observed @ weights + 1e-4))

    by_lag = {lag: _naive_errors(centred, seen, lag) for lag in {1, periods[0], periods[-1]}}
    rough, seasonal = usual(*by_lag[1], averages), usual(*by_lag[periods[0]], averages)
    zeros = ((past - zero).abs() < ZERO).to(past.dtype) @ averages[:, :2]
    window = [torch.ones_like(unit), rough, seasonal, usual(*by_lag[periods[-1]], averages[:, :1]), zeros]
    window += [relative(mean - zero, 0.1), 1 - count / length]
    # Beside its series, a calm window is likely to get rougher. One that is far rougher shows a new level instead.
    window.append(torch.where(unit > 3, 0.75, unit).log().clamp(min=-3) / 2)
    in_phase = usual(*by_lag[periods[0]], phase_weights(length, periods[0], 0.95)) - seasonal[:, :1]
    last = mean + centred @ averages[:, 2:] / (seen @ averages[:, 2:] + 1e-4)
    step = [in_phase[:, steps % periods[0]], relative(points - zero, 0.1), relative(points - mean, 0.5)]
    step.append(relative(points - last, 0.5))
    return Evidence(unit, torch.cat(window, 1), torch.cat([torch.stack(step, 2), known], 2))


def step_curves(horizon: int) -> Tensor:
    """``(horizon, 3)``: 1, and a logarithm of the step that runs from 0 towards 1, and its square."""
    ahead = np.log(np.arange(1, horizon + 1)) / np.log(horizon + 1)
    return torch.from_numpy(np.vander(ahead, 3, increasing=True).astype(np.float32))


def error_ratio(scale: Tensor, situation: Situation) -> Tensor:
    """Near 0 where errors are small beside the forecast, and near 1 where the forecast is nearly nothing."""
    return scale / (scale + (situation.points - situation.zero).abs())


def correlation_patterns(steps: np.ndarray) -> np.ndarray:
    """``(steps, steps, 4)``: the correlations of a wrong level, a random walk, and errors that fade fast or slowly."""
    lag = np.abs(steps[:, None] - steps)
    walk = np.sqrt(np.minimum.outer(steps + 1, steps + 1) / np.maximum.outer(steps + 1, steps + 1))
    return np.stack([np.ones_like(walk), walk, 0.5**lag, 0.9**lag], 2)


@dataclass
class Spread:
    """Quantiles around any point forecast: the point, plus a scale times a standard error of the wanted level.

    ``training.spread_fitting`` fits it. It is the same for every model, and runs on the CPU.

    Attributes
    ----------
    periods : list of int
        The seasons over which the naive errors of a window are taken.
    window_weights : ndarray of shape (window features, 3)
        The logarithm of the scale is linear in the :class:`Evidence`. These weigh each of the :func:`step_curves`.
    step_weights : ndarray of shape (step features,)
        The weights of what is particular to a step.
    widening : ndarray of shape (2,)
        How much larger the logarithm of the scale was on unseen rows, at the first step and at the last.
    ratios, shapes : ndarray of shape (rows,) and (rows, scores)
        The standard errors, with a row for each of several values of the :func:`error_ratio`, because errors are
        skewed where it is large, as in small counts.
    persistence : ndarray of shape (4,)
        The share of each of the :func:`correlation_patterns` in the errors.
    near_zero : float
        Where many values are exactly 0, so is a quantile that lies less than this many scales above it.
    """

    periods: list[int]
    window_weights: np.ndarray
    step_weights: np.ndarray
    widening: np.ndarray
    ratios: np.ndarray
    shapes: np.ndarray
    persistence: np.ndarray
    near_zero: float

    def _standard_errors(self, levels: np.ndarray) -> Tensor:
        """The table ``(rows, levels)``. Beyond the stored levels, the tails continue at their recent slope."""
        scores = ndtri(levels)
        inside = np.stack([np.interp(scores, SCORES, row) for row in self.shapes])
        lower, upper = self.shapes[:, [4]] - self.shapes[:, [0]], self.shapes[:, [-1]] - self.shapes[:, [-5]]
        table = inside + lower * np.minimum(scores - SCORES[0], 0) + upper * np.maximum(scores - SCORES[-1], 0)
        return torch.from_numpy(table.astype(np.float32))

    def quantiles(self, situation: Situation, levels: np.ndarray) -> Tensor:
        """``(n, horizon, levels)`` for forecasts of the whole horizon."""
        horizon = situation.points.shape[1]
        evidence, curves = gather_evidence(situation, self.periods, torch.arange(horizon)), step_curves(horizon)
        window_weights, step_weights, ratios = map(torch.tensor, (self.window_weights, self.step_weights, self.ratios))
        log_scale = evidence.window @ window_weights @ curves.T + evidence.step @ step_weights
        widening = float(self.widening[0]) + float(self.widening[1] - self.widening[0]) * curves[:, 1]
        scale = evidence.unit * (log_scale.clamp(*LOG_SCALE_RANGE) + widening).exp()
        table = self._standard_errors(levels)
        # The table is interpolated: the change from each row to the next is added as far as the ratio has passed it.
        ratio = error_ratio(scale, situation)[..., None]
        passed = ((ratio - ratios[:-1]) / (ratios[1:] - ratios[:-1] + 1e-6)).clamp(0, 1)
        quantiles = situation.points[..., None] + scale[..., None] * (table[0] + passed @ (table[1:] - table[:-1]))
        if not self.near_zero:
            return quantiles
        zero = situation.zero[..., None] - ZERO  # a little below, so that rounding cannot leave a 0 outside the band
        ramp = (2 * (quantiles - zero - self.near_zero * scale[..., None])).clamp(min=0)
        return torch.minimum(quantiles, zero + ramp)

    def correlation(self, horizon: int) -> np.ndarray:
        """How the errors of the steps correlate, ``(horizon, horizon)``."""
        correlation = correlation_patterns(np.arange(horizon)) @ self.persistence
        np.fill_diagonal(correlation, 1)
        return correlation
