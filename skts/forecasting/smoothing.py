"""Exponential smoothing of many windows at once, each with the parameters that suit it.

The seasons are taken off, a grid of smoothers runs over what is left, and their forecasts are averaged by how well
each has predicted the window. Nothing is learned from other windows.
"""

from itertools import product

import numpy as np

MOST_STEPS = 96  # of a window, over which the smoothers run
DAMPING = 0.9  # the share of a trend that is left after each step
LEVEL_RATES = (0.03, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0)
TREND_SHARES = (0.0, 0.1, 0.35)  # of the level's rate
LEVEL_RATE, TREND_SHARE = np.array(list(product(LEVEL_RATES, TREND_SHARES))).T[:, :, None]
SEASON_MEMORY = 0.8  # the weight of a season beside that of the next one
TINY = 1e-12


def observed_mean(values: np.ndarray, axis: int = -1, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The mean of the values that are not NaN, keeping the axis. It is 0 where there are none."""
    seen = ~np.isnan(values)
    total = (np.where(seen, values, 0) * weights).sum(axis, keepdims=True)
    return total / np.maximum((seen * weights).sum(axis, keepdims=True), TINY)


def by_season(past: np.ndarray, period: int) -> np.ndarray:
    """``(n, seasons, period)``, padded with NaN at the start. Phase 0 is that of the first step after the window."""
    padded = np.pad(past, ((0, 0), (-past.shape[1] % period, 0)), constant_values=np.nan)
    return padded.reshape(len(past), -1, period)


def _moving_mean(past: np.ndarray, period: int) -> np.ndarray:
    """The mean over a period around each step. Near the ends of what is observed, it is that of the nearest period."""
    steps, seen = past.shape[1], ~np.isnan(past)
    sums, counts = (np.pad(part.cumsum(1), ((0, 0), (1, 0))) for part in (np.where(seen, past, 0), seen))
    start = np.minimum(np.maximum(np.arange(steps) - period // 2, seen.argmax(1)[:, None]), steps - period)
    total, count = (np.take_along_axis(part[:, period:] - part[:, :-period], start, 1) for part in (sums, counts))
    return total / count.clip(min=1)


def _seasonal_profile(past: np.ndarray, period: int) -> np.ndarray:
    """``(n, period)``: what each phase adds to the level, shrunk as far as the differences may be chance."""
    seasons = by_season(past - _moving_mean(past, period), period)
    count = (~np.isnan(seasons)).sum(1)
    mean = observed_mean(seasons, 1)
    freedom = (count - 1).clip(min=0).sum(1, keepdims=True)
    noise = np.nansum((seasons - mean) ** 2, (1, 2))[:, None] / freedom.clip(min=1)
    signal = (count * mean[:, 0] ** 2).sum(1, keepdims=True) / (period - 1)
    trust = np.where(freedom >= period / 2, 1 - noise / (signal + TINY), 0.5).clip(0, 1)
    recency = SEASON_MEMORY ** np.arange(seasons.shape[1])[::-1, None]
    return trust * observed_mean(seasons, 1, recency)[:, 0]


def _slope(past: np.ndarray) -> np.ndarray:
    """``(n, 1)``: the slope of each window's straight line, shrunk as far as it may be chance."""
    time = np.where(np.isnan(past), np.nan, np.arange(past.shape[1]))
    time, past = time - observed_mean(time), past - observed_mean(past)
    slope = observed_mean(time * past) / (observed_mean(time**2) + TINY)
    explained = (~np.isnan(past)).sum(1, keepdims=True) * slope**2 * observed_mean(time**2)
    return slope * explained / (explained + 4 * observed_mean((past - slope * time) ** 2) + TINY)


def _smooth(past: np.ndarray, horizon: int) -> np.ndarray:
    """Forecasts of windows without seasons. Every smoother drifts by half of the window's slope, as Theta does."""
    drift = _slope(past) / 2
    past = (past - drift * np.arange(1 - past.shape[1], 1))[:, -MOST_STEPS:]
    seen = ~np.isnan(past)
    order = seen.cumsum(1)
    level, trend, squares = np.zeros((3, len(LEVEL_RATE), len(past)))
    for values, observed, count in zip(np.nan_to_num(past).T.copy(), seen.T.copy(), order.T.copy()):
        trend *= DAMPING
        level += trend
        error = (values - level) * observed
        level += np.maximum(LEVEL_RATE, 1 / count.clip(min=1)) * error  # a slow smoother starts as a running mean
        error *= count > 1
        trend += LEVEL_RATE * TREND_SHARE * error
        squares += error**2
    fit = -0.5 * order[:, -1] * np.log(squares + TINY) - (TREND_SHARE > 0)  # a trend must earn its parameter
    weights = np.exp(fit - fit.max(0))
    level, trend = ((weights * part).sum(0)[:, None] / weights.sum(0)[:, None] for part in (level, trend))
    ahead = np.arange(1, horizon + 1)
    return level + trend * (DAMPING**ahead).cumsum() + drift * ahead


def smooth_forecast(past: np.ndarray, periods: list[int], horizon: int) -> np.ndarray:
    """``(n, horizon)`` from ``(n, steps)`` with NaN where unobserved. Seasons of positive windows are factors."""
    steps = past.shape[1]
    unit = observed_mean(np.abs(past)) + TINY
    past = past / unit
    positive = ~(past <= 0.02).any(1, keepdims=True)
    rest = np.log(past, where=positive, out=past.copy())
    seasonal = np.zeros((len(past), horizon))
    for period in (period for period in periods if 1 < period <= steps / 1.5):
        profile = _seasonal_profile(rest, period)
        rest -= profile[:, np.arange(-steps, 0) % period]
        seasonal += profile[:, np.arange(horizon) % period]
    rest = np.exp(rest, where=positive, out=rest)
    centre = observed_mean(rest)
    level = centre + _smooth(rest - centre, horizon)
    return unit * np.where(positive, level * np.exp(seasonal * positive), level + seasonal)
