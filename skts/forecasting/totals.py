"""Running totals over the horizon, and their quantiles.

The quantiles of a total are not sums of quantiles, because errors partly cancel. Each step's mean, deviation and
skewness are read off its quantiles. With the correlation of the steps these give the same three of each total,
and a shifted gamma distribution with those gives its quantiles. Nothing is sampled.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincinv, ndtr

from ..series.windows import Windows
from .correlation import correlation_of, implied_persistence
from .protocol import Forecast
from .wrappers import Levels, Wrapper, bounds_of

NORMAL_POINTS = np.linspace(-2.8, 2.8, 15)  # moments are integrals over a normal variable, taken at these points
GRID = ndtr(NORMAL_POINTS)
MASS = np.exp(-(NORMAL_POINTS**2) / 2) / np.exp(-(NORMAL_POINTS**2) / 2).sum()
SKEWS = np.sinh(np.linspace(-3, 3, 120))  # at which the gamma's quantiles are tabulated; 0 is not among them


def _moments(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, deviation and skewness of distributions, from their quantiles at ``GRID`` in the last axis."""
    mean = quantiles @ MASS
    centred = quantiles - mean[..., None]
    squares = centred * centred
    variance = squares @ MASS
    skewness = (squares * centred) @ MASS / np.where(variance > 0, variance * np.sqrt(variance), np.inf)
    return mean, np.sqrt(variance / (NORMAL_POINTS**2 @ MASS)), skewness  # the grid lacks the far tails


def _running_moments(deviation: np.ndarray, skewness: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, ...]:
    """The deviation and skewness of running totals, given those of the steps as ``(forecasts, steps)``."""
    deviation, lopsided = deviation.T.copy(), (skewness * deviation).T.copy()
    variance, third = np.empty_like(deviation), np.empty_like(deviation)
    shared = np.zeros_like(deviation)  # each step's covariance with the total, over its own deviation
    for step in range(len(deviation)):
        so_far = slice(step + 1)
        shared[:step] += correlation[:step, step, None] * deviation[step]
        shared[step] = correlation[step, so_far] @ deviation[so_far]
        variance[step] = np.einsum("sf,sf->f", deviation[so_far], shared[so_far])
        third[step] = np.einsum("sf,sf,sf->f", lopsided[so_far], shared[so_far], shared[so_far])
    total = np.sqrt(variance.clip(min=0))
    return total.T, (third / np.where(total > 0, total**3, np.inf)).T


def _gamma_quantiles(skewness: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Quantiles, in a new last axis, of gamma distributions with mean 0, deviation 1 and these skewnesses."""
    shape, asked = 4 / SKEWS[:, None] ** 2, np.asarray(levels)
    table = (gammaincinv(shape, np.where(SKEWS[:, None] > 0, asked, 1 - asked)) - shape) * SKEWS[:, None] / 2
    place = np.interp(skewness, SKEWS, np.arange(len(SKEWS)))
    below = place.astype(np.int64).clip(max=len(SKEWS) - 2)
    return table[below] + (place - below)[..., None] * np.diff(table, axis=0)[below]


def total_quantiles(grid: np.ndarray, correlation: np.ndarray | None, levels: Sequence[float]) -> np.ndarray:
    """Quantiles ``(forecasts, steps, levels)`` of running totals, from the steps' quantiles at ``GRID``."""
    mean, deviation, skewness = _moments(grid)
    if correlation is not None:
        spread, skew = _running_moments(deviation, skewness, correlation)
    else:
        persistence = implied_persistence(deviation)
        spread, skew = np.empty_like(mean), np.empty_like(mean)
        for share in np.unique(persistence):
            rows, assumed = persistence == share, correlation_of(share, mean.shape[1])
            spread[rows], skew[rows] = _running_moments(deviation[rows], skewness[rows], assumed)
    totals = mean.cumsum(1)[..., None] + spread[..., None] * _gamma_quantiles(skew, levels)
    return totals.clip(grid[..., :1].cumsum(1), grid[..., -1:].cumsum(1))


class Totals(Wrapper):
    """A forecaster of the running totals of another's forecasts."""

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        levels = np.union1d(quantiles or [], GRID)
        steps = self.inner.predict_horizon(windows, levels.tolist() if quantiles else None)
        if not quantiles or steps.quantiles is None:
            return Forecast(steps.points.cumsum(1))
        origins, horizon, targets = steps.points.shape
        each = steps.quantiles.swapaxes(1, 2).reshape(origins * targets, horizon, len(levels))
        totals = total_quantiles(each[..., np.searchsorted(levels, GRID)], steps.correlation, quantiles)
        totals[:, 0] = each[:, 0, np.searchsorted(levels, quantiles)]  # the first total is the first step itself
        rising = (each[..., 0] >= 0).all(1)  # a total of values that are never negative never falls
        totals[rising] = np.maximum.accumulate(totals[rising], axis=1)
        return Forecast(steps.points.cumsum(1), totals.reshape(origins, targets, horizon, -1).swapaxes(1, 2))

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """Totals ``(origins, steps, ..., targets)`` within the sums of the steps' bounds."""
        low, high = bounds_of(self.inner, values.shape[-1])
        count = np.arange(1, self.horizon_ + 1).reshape(-1, *[1] * (values.ndim - 2))
        values = np.clip(values, count * low, count * high)
        return np.where(low >= 0, np.maximum.accumulate(values, axis=1), values)
