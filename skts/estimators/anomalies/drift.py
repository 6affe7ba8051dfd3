"""Telling channels that keep their level from those that trend or wander."""

import numpy as np

from ...series.frequency import Frequency
from ...series.panel import Panel, ranges
from .observations import mean_of_observed

YEAR = 360 * 86400  # seconds
BLOCKS = 10
SHORTEST = 3 * BLOCKS  # steps in a series
TRENDING = 0.5  # block means whose squared steps are below this share of their variance follow a trend
WANDERING = 1.3  # and below this they are no cycle; for unrelated means the share is 2
SLOW = 1.25  # a wandering level varies this many times as much between blocks as within them


def _displacement(means: np.ndarray) -> np.ndarray:
    """The distance from the first observed block to the last, as a share of the range: 0 after a whole season."""
    seen = ~np.isnan(means)
    first, last = seen.argmax(1, keepdims=True), BLOCKS - 1 - seen[:, ::-1].argmax(1, keepdims=True)
    distance = np.abs(np.take_along_axis(means, last, 1) - np.take_along_axis(means, first, 1))[:, 0]
    return np.nan_to_num(distance / (np.fmax.reduce(means, 1) - np.fmin.reduce(means, 1)).clip(min=1e-9))


def steadiness(values: np.ndarray, panel: Panel, frequency: Frequency | None) -> np.ndarray:
    """For each series and channel of standardised ``values``, 1 if the level is steady, down to 0 if it drifts.

    A series is cut into blocks. It drifts if the blocks' means move one way, or if they move smoothly and much more
    than the values within a block do. Later rows of such a series will leave the range that training showed. But a
    level that has come back after a year or more is taken to follow the seasons.
    """
    steady, long = np.ones((panel.n_series, values.shape[1])), panel.lengths >= SHORTEST
    if not long.any():
        return steady
    lengths = panel.lengths[long]
    values = values[ranges(panel.bounds[:-1][long], lengths)]
    starts = ((lengths.cumsum() - lengths)[:, None] + lengths[:, None] * np.arange(BLOCKS) // BLOCKS).ravel()
    count = np.add.reduceat(~np.isnan(values), starts, dtype=np.float64)
    count[count == 0] = np.nan
    shape = (len(lengths), BLOCKS, -1)
    means, squares = ((np.add.reduceat(np.nan_to_num(values) ** n, starts) / count).reshape(shape) for n in (1, 2))
    within = mean_of_observed(squares - means**2, 1, otherwise=0).clip(min=1e-9)
    between = mean_of_observed((means - mean_of_observed(means, 1)[:, None]) ** 2, 1, otherwise=0)
    roughness = mean_of_observed(np.diff(means, axis=1) ** 2, 1, otherwise=np.inf) / between.clip(min=1e-9)
    trend = ((2 / roughness.clip(min=0.05)) ** 3 - (2 / TRENDING) ** 3).clip(min=0)
    wander = 2 * ((between / within) ** 3 - SLOW**3).clip(min=0) * (roughness < WANDERING)
    whole_year = lengths[:, None] * (frequency.seconds if frequency and frequency.kind != "number" else 0) >= YEAR
    steady[long] = 1 / (1 + between * (trend + wander) * np.where(whole_year, _displacement(means) ** 4, 1))
    return steady
