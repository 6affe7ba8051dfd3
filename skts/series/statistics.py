"""Statistics per series and channel that leave out NaN, computed in blocks and in float64."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .panel import find_ids

BLOCK = 1 << 18
ODD = 40.0  # a value this many deviations from the rest of its series is odd, such as -9999 for "no reading"
ODD_SHARE = 0.01  # values that are more frequent than this belong to the series, however large they are
ROUNDING = 16  # a series that spans no more than this many units in its last digit is a constant


def blocks(values: np.ndarray, bounds: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Blocks of rows, each with the series that it touches and how many rows it has of each."""
    rows = max(64, BLOCK // max(1, values.shape[1]))
    for start in range(0, len(values), rows):
        stop = min(start + rows, len(values))
        low, high = np.searchsorted(bounds, start, "right") - 1, np.searchsorted(bounds, stop, "left")
        yield slice(start, stop), slice(low, high), np.diff(bounds[low : high + 1].clip(start, stop))


def _per_series(reduction: np.ufunc, block: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return reduction.reduceat(block, sizes.cumsum() - sizes, dtype=np.float64)


def value_range(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest values ``(series, channels)``; NaN where nothing is observed."""
    low, high = np.full((2, len(bounds) - 1, values.shape[1]), np.nan)
    for rows, series, sizes in blocks(values, bounds):
        low[series] = np.fmin(low[series], _per_series(np.fmin, values[rows], sizes))
        high[series] = np.fmax(high[series], _per_series(np.fmax, values[rows], sizes))
    return low, high


def moments(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and deviations ``(series, channels)``: exact for a constant, NaN where nothing is observed."""
    count, total, squares = np.zeros((3, len(bounds) - 1, values.shape[1]))
    anchor = np.full_like(count, np.nan)
    for rows, series, sizes in blocks(values, bounds):
        # Sums are taken about one of the series' own values, so that a large offset cancels exactly.
        if np.isnan(anchor[series]).any():
            lowest = _per_series(np.fmin, values[rows], sizes)
            anchor[series] = np.where(np.isnan(anchor[series]), lowest, anchor[series])
        block = values[rows] - (anchor[series] if len(sizes) == 1 else anchor[series].repeat(sizes, 0))
        count[series] += sizes[:, None]
        if (missing := np.isnan(block)).any():
            block[missing] = 0
            count[series] -= _per_series(np.add, missing, sizes)
        total[series] += _per_series(np.add, block, sizes)
        squares[series] += _per_series(np.add, np.square(block, out=block), sizes)
    count[count == 0] = np.nan
    return anchor + total / count, np.sqrt((squares / count - (total / count) ** 2).clip(min=0))


def _is_rounding(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether values in this range differ only in their last digits, in double or in single precision."""
    with np.errstate(over="ignore"):
        single = (low.astype(np.float32) == low) & (high.astype(np.float32) == high) & (low % 1 != 0)
    return high - low <= ROUNDING * np.abs(low) * np.where(single, 2.0**-25, 2.0**-52)


def _few(lengths: np.ndarray) -> np.ndarray:
    """How many values of series of these lengths may be odd."""
    return np.maximum(np.floor(ODD_SHARE * lengths), np.where(lengths < 50, 1, 2))


def _without_odd_values(column: np.ndarray) -> np.ndarray:
    """The observed values of one series and channel, less the few that lie very far from the others."""
    column = column[~np.isnan(column)].astype(np.float64)
    distance = np.abs(column - np.median(column))
    few = int(_few(np.array(len(column))))
    rest = column[np.argpartition(distance, -few)[:-few]]
    if len(rest) < 8 or _is_rounding(rest.min(), rest.max()):  # a rare sale among zeros is not odd
        return column
    return column[np.abs(column - rest.mean()) <= ODD * rest.std()]


def robust_moments(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As :func:`moments`, but odd values are left out, and a constant up to rounding has a deviation of 0."""
    mean, deviation = moments(values, bounds)
    low, high = value_range(values, bounds)
    deviation[_is_rounding(low, high)] = 0
    # An odd value inflates the deviation, but still lies far out in those units, so most series need no closer look.
    lengths = np.diff(bounds).clip(min=1)
    far = np.sqrt(0.6 / (_few(lengths) / lengths + ODD**-2))[:, None] * deviation
    for series, channel in np.argwhere((np.maximum(high - mean, mean - low) > far) & (deviation > 0)):
        kept = _without_odd_values(values[bounds[series] : bounds[series + 1], channel])
        mean[series, channel], deviation[series, channel] = kept.mean(), kept.std()
    return mean, deviation


def mean_change(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The mean absolute change between consecutive steps, which is the naive forecast's error."""
    count, total = np.zeros((2, len(bounds) - 1, values.shape[1]))
    for rows, series, sizes in blocks(values, bounds):
        block = values[rows]
        change = np.empty_like(block, np.float64)
        change[0] = block[0] - values[max(rows.start - 1, 0)]
        np.subtract(block[1:], block[:-1], out=change[1:])
        starts = bounds[series] - rows.start
        change[starts[starts >= 0]] = np.nan
        count[series] += _per_series(np.add, change == change, sizes)
        total[series] += _per_series(np.add, np.fmax(np.abs(change, out=change), 0, out=change), sizes)
    return total / np.where(count == 0, np.nan, count)


def quartiles(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """``(3, series, channels)``."""
    grouped = pd.DataFrame(values, dtype=np.float64).groupby(np.arange(len(bounds) - 1).repeat(np.diff(bounds)))
    return grouped.quantile([0.25, 0.5, 0.75]).to_numpy().reshape(-1, 3, values.shape[1]).transpose(1, 0, 2)


def typical(values: np.ndarray, otherwise: float) -> np.ndarray:
    """The median over series of what is not NaN, as one row."""
    if len(values) > 1:
        values = pd.DataFrame(values).median().to_numpy()[None]
    return np.where(np.isnan(values), otherwise, values)


@dataclass
class Scaling:
    """A location and a scale for each series and channel, and a last row for unseen series.

    A scale of 0 says that training showed no variation, so that only the data at hand can give one.
    """

    ids: np.ndarray | None
    loc: np.ndarray
    scale: np.ndarray

    @classmethod
    def standard(cls, values: np.ndarray, bounds: np.ndarray, ids: np.ndarray | None) -> "Scaling":
        """Means and deviations without odd values: per series where there are ids, else over all values."""
        return cls.with_unseen(ids, *robust_moments(values, bounds[[0, -1]] if ids is None else bounds))

    @classmethod
    def with_unseen(cls, ids: np.ndarray | None, loc: np.ndarray, scale: np.ndarray) -> "Scaling":
        """The statistics of each series, and a typical location for an unseen or unobserved one."""
        usual = typical(loc, 0.0)
        loc, scale = np.where(np.isnan(loc), usual, loc), np.nan_to_num(scale)
        return cls(ids, np.vstack([loc, usual]), np.vstack([scale, np.zeros_like(usual)]))

    @classmethod
    def identity(cls, channels: int) -> "Scaling":
        """No change."""
        return cls(None, np.zeros((2, channels)), np.ones((2, channels)))

    def of(self, ids: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The locations and scales of ``count`` series."""
        rows = find_ids(self.ids, ids, count)
        return self.loc[rows], self.scale[rows]

    def first_columns(self, count: int) -> "Scaling":
        """The statistics of the first channels."""
        return Scaling(self.ids, self.loc[:, :count], self.scale[:, :count])

    def typical_scale(self) -> np.ndarray:
        """The median of each channel's positive scales, or 0."""
        return typical(np.where(self.scale > 0, self.scale, np.nan)[:-1], 0.0)

    def extended(self, other: "Scaling") -> "Scaling":
        """These statistics, with ``other``'s for the series and channels that have none."""
        ids = self.ids
        if ids is not None and other.ids is not None:
            ids = np.concatenate([ids, other.ids[find_ids(ids, other.ids, 0) < 0]])
        (loc, scale), (new_loc, new_scale) = self.of(ids, 1), other.of(ids, 1)
        keep = scale > 0
        if ids is not None:
            keep = (keep & (find_ids(self.ids, ids, 0) >= 0)[:, None]) | (find_ids(other.ids, ids, 0) < 0)[:, None]
        loc, scale = np.where(keep, loc, new_loc), np.where(keep, scale, new_scale)
        return Scaling(ids, np.vstack([loc, self.loc[-1:]]), np.vstack([scale, self.scale[-1:]]))
