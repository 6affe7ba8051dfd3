"""Series laid end to end, one row per step."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """``arange(start, start + length)`` for each pair, joined."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    """Where pieces of these lengths start when laid end to end, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def extremes(values: np.ndarray, series: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each series' lowest and highest integer; lowest exceeds highest for a series with none."""
    if count == 1 and len(values):
        return values.min(keepdims=True), values.max(keepdims=True)
    low, high = np.full(count, 1 << 62), np.full(count, -(1 << 62))
    np.minimum.at(low, series, values)
    np.maximum.at(high, series, values)
    return low, high


def find_ids(known: np.ndarray | None, ids: np.ndarray | None, count: int) -> np.ndarray:
    """The place of each of ``count`` series among the ``known`` ones, or -1."""
    if known is None or ids is None:
        return np.zeros(count, np.int64)
    return pd.Index(known, dtype=object).get_indexer(pd.Index(ids, dtype=object))


def cut(values: np.ndarray, bounds: np.ndarray, series: np.ndarray, first: np.ndarray, length: int) -> np.ndarray:
    """A float64 copy ``(windows, length, columns)`` from positions ``first``; NaN outside each one's series."""
    low, high = bounds[series], bounds[series + 1]
    if len(first) and (first >= low).all() and (first + length <= high).all():
        return sliding_window_view(values, length, axis=0)[first].astype(np.float64, copy=False).mT
    if not len(values):
        return np.full((len(first), length, values.shape[1]), np.nan)
    index = first[:, None] + np.arange(length)
    out = values[index.clip(0, len(values) - 1)].astype(np.float64, copy=False)
    out[(index < low[:, None]) | (index >= high[:, None])] = np.nan
    return out


@dataclass
class Panel:
    """Any number of regular series.

    Attributes
    ----------
    values : ndarray of shape (positions, channels)
        NaN where unobserved. It may be the caller's own memory, and is never written to.
    known : ndarray of shape (positions, known columns)
        The covariates known in advance: numbers, then category codes.
    bounds : ndarray of shape (series + 1,)
        Series ``s`` takes the positions from ``bounds[s]`` to ``bounds[s + 1]``.
    first, phase : ndarray of shape (series,)
        The step at each series' first position, and its phase.
    ids : ndarray of shape (series,) or None
        None for a single series without an id.
    weights : ndarray of shape (positions,) or None
        How much each step counts as a target, or None if all count alike.
    """

    values: np.ndarray
    known: np.ndarray
    bounds: np.ndarray
    first: np.ndarray
    phase: np.ndarray
    ids: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def of_samples(cls, values: np.ndarray, lengths: np.ndarray) -> "Panel":
        """Undated samples that lie end to end in ``values``."""
        zeros = np.zeros(len(lengths), np.int64)
        return cls(values, values[:, :0], bounds_of(lengths), zeros, zeros)

    @property
    def n_series(self) -> int:
        """How many series there are."""
        return len(self.first)

    @property
    def lengths(self) -> np.ndarray:
        """Steps in each series."""
        return np.diff(self.bounds)

    def steps(self, series: np.ndarray, position: np.ndarray) -> np.ndarray:
        """The step at positions, which may lie outside their series."""
        return (self.first - self.bounds[:-1])[series] + position

    def tail(self, length: int) -> "Panel":
        """A copy of the last ``length`` steps of each series."""
        kept = np.minimum(self.lengths, length)
        index = ranges(self.bounds[1:] - kept, kept)
        first = self.first + self.lengths - kept
        values, known = np.array(self.values[index]), np.array(self.known[index])
        return replace(self, values=values, known=known, bounds=bounds_of(kept), first=first)

    def excerpts(self, series: np.ndarray, first: np.ndarray, length: int) -> "Panel":
        """A writable panel with one series for each stretch of ``length`` steps from ``first``."""
        size = len(first) * length
        values, known = (cut(part, self.bounds, series, first, length) for part in (self.values, self.known))
        return Panel(
            np.ascontiguousarray(values).reshape(size, -1),
            np.ascontiguousarray(known).reshape(size, self.known.shape[1]),
            np.arange(len(first) + 1) * length,
            self.steps(series, first),
            self.phase[series],
            None if self.ids is None else self.ids[series],
        )
