"""A table with a row for each window and step ahead, from which trees can learn.

Values are told as differences from the window's smoothed forecast, in units of the window's noise. So one model serves
series of any level and size.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .smoothing import TINY, by_season, observed_mean, smooth_forecast

LATEST_LAGS, SEASONAL_LAGS = 3, 3
LOWEST = 0.02  # beside its mean, of a window that is read as logarithms
RIDGE = 0.05  # the penalty of the regression on known columns within a window, per observed step


class Covariates(NamedTuple):
    """What is known in advance, ``(n, steps, columns)``.

    Attributes
    ----------
    numbers : ndarray
        The numeric columns that change, over the window and the horizon.
    others : ndarray
        Category codes, static columns and calendar marks, over the horizon.
    """

    numbers: np.ndarray
    others: np.ndarray


@dataclass
class Table:
    """The features ``(n, steps, features)``, and how values of the target map to what the trees predict.

    ``unit`` is the mean of each window that is read as logarithms, and NaN for the others.
    """

    features: np.ndarray
    base: np.ndarray
    noise: np.ndarray
    unit: np.ndarray
    squashed: bool

    def encode(self, actual: np.ndarray) -> np.ndarray:
        """``(n, steps)`` actual values, as the trees should predict them."""
        relative = (_logged(actual, self.unit) - self.base) / self.noise
        return np.arcsinh(relative) if self.squashed else relative

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`encode`."""
        values = self.base + self.noise * (np.sinh(predicted) if self.squashed else predicted)
        return np.where(np.isnan(self.unit), values, self.unit * np.exp(values.clip(max=-np.log(LOWEST))))


def _logged(values: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The logarithm of values over their ``unit``, or the values themselves where that is NaN."""
    return np.where(np.isnan(unit), values, np.log(np.maximum(values / unit, LOWEST)))


def _changes(values: np.ndarray, lag: int) -> np.ndarray:
    return values[:, lag:] - values[:, :-lag]


def _spans(steps: int, period: int) -> list[int]:
    """The lengths of the recent stretches whose means are features."""
    return sorted({min(span, steps) for span in (max(period // 2, 3), max(period, 6), 2 * max(period, 6), steps)})


def _level_features(past: np.ndarray, base: np.ndarray, periods: list[int], steps: np.ndarray) -> list[np.ndarray]:
    """Values of the window, less the smoothed forecast. All are in units of the noise."""
    features = [past[:, [-lag]] - base for lag in range(1, min(LATEST_LAGS, past.shape[1]) + 1)]
    features += [observed_mean(past[:, -span:]) - base for span in _spans(past.shape[1], periods[0])]
    features += [np.fmin.reduce(past, 1, keepdims=True) - base, np.fmax.reduce(past, 1, keepdims=True) - base]
    for period in (period for period in periods if period > 1):
        seasons = by_season(past, period)
        alike = np.take_along_axis(seasons, steps[:, None] % period, 2)
        features += list((alike[:, -SEASONAL_LAGS:] - base[:, None]).swapaxes(0, 1))
        features.append(observed_mean(alike, 1)[:, 0] - base)
        # The last season, and the usual one, moved to the level at which the window ends.
        usual = observed_mean(seasons, 1)[:, 0]
        lately = observed_mean(seasons[:, -1] - usual), past[:, -1:] - usual[:, -1:]
        features += [np.take_along_axis(usual, steps % period, 1) + shift - base for shift in lately]
    return features


def _movement_features(past: np.ndarray, periods: list[int]) -> list[np.ndarray]:
    """How the window has lately changed from step to step and from season to season, and how rough it is."""
    features = []
    for lag in sorted({1, *periods}):
        changes = _changes(past, lag)
        for span in (1, max(periods[0], 4), past.shape[1]):
            features.append(observed_mean(changes[:, -span:]))
        features.append(observed_mean(np.abs(changes[:, -max(periods[0], 4) :])))
    return features


def _zero_features(past: np.ndarray) -> list[np.ndarray]:
    """The share of zeros, and the steps since the last value that was not 0 and since the first."""
    sold = np.abs(past) > 0
    zeros = observed_mean(np.where(np.isnan(past), np.nan, ~sold))
    since = [np.where(sold.any(1), order.argmax(1), past.shape[1])[:, None] for order in (sold[:, ::-1], sold)]
    return [zeros, *since]


def _regression(past: np.ndarray, known: np.ndarray, period: int, steps: np.ndarray) -> np.ndarray:
    """A forecast by each window's own ridge regression on the standardised ``known`` columns and the phase."""
    length, seen = past.shape[1], ~np.isnan(past)
    period = period if 3 * period <= length else 1
    values = np.concatenate([past[:, None], np.where(seen[:, None], known[:, :length].mT, np.nan)], 1)
    usual = observed_mean(by_season(values.reshape(-1, length), period), 1).reshape(len(past), -1, period)
    centred = np.nan_to_num(values - usual[..., np.arange(-length, 0) % period])
    moments = centred[:, 1:] @ centred.mT / seen.sum(1).clip(min=1)[:, None, None]
    slopes = np.linalg.solve(moments[..., 1:] + RIDGE * np.eye(known.shape[2]), moments[..., :1])
    usual = np.take_along_axis(usual, steps[:, None] % period, 2).mT
    ahead = np.take_along_axis(known, length + steps[..., None], 1) - usual[..., 1:]
    return usual[..., 0] + (np.nan_to_num(ahead) @ slopes)[..., 0]


def _known_features(known: np.ndarray, length: int, periods: list[int], steps: np.ndarray) -> list[np.ndarray]:
    """The standardised known columns at each step, and their differences from steps with which it is compared."""

    def at(offsets: np.ndarray) -> np.ndarray:
        return np.take_along_axis(known, length + offsets[..., None], 1)

    now, recent = at(steps), observed_mean(known[:, max(length - max(periods[0], 4), 0) : length], 1)
    features = [now, now - at(steps - 1), now - known[:, [length - 1]], now - recent]
    features += [now - at(steps % period - period) for period in periods if period > 1]
    features.append(np.broadcast_to(observed_mean(known[:, length:], 1) - recent, now.shape))
    return [column for feature in features for column in np.moveaxis(feature, 2, 0)]


def build_table(
    past: np.ndarray, known: Covariates, periods: list[int], steps: np.ndarray, sparse: bool, usual: np.ndarray
) -> Table:
    """The table for windows ``(n, seq_len)`` at some ``steps`` ``(n, k)`` of their horizons, counted from 0.

    ``usual`` has the noise to assume of each target in a window of zeros.
    """
    length, horizon = past.shape[1], known.others.shape[1]
    periods = [period for period in periods if period < length] or [1]
    size = observed_mean(np.abs(past))
    # Known columns, such as promotions, mostly act in proportion. Without any, logarithms would only steepen trends.
    linear = sparse or not known.numbers.shape[2]
    unit = np.where((past <= LOWEST * size).any(1, keepdims=True) | (size == 0) | linear, np.nan, size)
    past, size = _logged(past, unit), np.where(np.isnan(unit), size, 1.0)
    base, centre = np.take_along_axis(smooth_forecast(past, periods, horizon), steps, 1), observed_mean(past)
    noise = 0.5 * observed_mean(np.abs(_changes(past, periods[0]))) + 0.1 * observed_mean(np.abs(past - centre))
    noise = np.where(noise > 1e-9 * size, noise, np.where(size > 0, 0.01 * size, np.resize(usual, size.shape)))
    scaled, scaled_base = past / noise, base / noise
    features = [steps, scaled_base, np.log(size / noise + TINY), (~np.isnan(past)).sum(1, keepdims=True)]
    features.append(np.isnan(unit))
    features += _level_features(scaled, scaled_base, periods, steps) + _movement_features(scaled, periods)
    if sparse:
        features += [size, *_zero_features(past)]
    if known.numbers.shape[2]:
        centred = known.numbers - observed_mean(known.numbers[:, :length], 1)
        deviation = np.sqrt(observed_mean(centred[:, :length] ** 2, 1))
        standard = centred / np.where(deviation > 1e-9 * np.abs(known.numbers - centred), deviation, np.inf)
        features += _known_features(standard, length, periods, steps)
        features += list(np.moveaxis(np.take_along_axis(centred, length + steps[..., None], 1), 2, 0))
        features.append(_regression(scaled, standard, periods[0], steps) - scaled_base)
    plain = np.concatenate([known.numbers[:, length:], known.others], 2)
    features += list(np.moveaxis(np.take_along_axis(plain, steps[..., None], 1), 2, 0))
    return Table(np.stack(np.broadcast_arrays(*features), 2), base, noise, unit, not sparse)
