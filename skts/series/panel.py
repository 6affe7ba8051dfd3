"""Series laid end to end, one row per step.

A *step* numbers a time, and is the same in every series and every table. A *position* numbers a row of one panel.
"""

import weakref
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

FAR = 1 << 62  # beyond every step and position
MANY_IDS = 10_000

_LOOKUPS: dict[int, pd.Index] = {}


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
    low, high = np.full(count, FAR), np.full(count, -FAR)
    np.minimum.at(low, series, values)
    np.maximum.at(high, series, values)
    return low, high


def _lookup(ids: np.ndarray) -> pd.Index:
    """A hash table of ids. That of a large panel is kept while its ids live: each partition would build it again."""
    if (index := _LOOKUPS.get(id(ids))) is None:
        index = pd.Index(ids, dtype=object, copy=True)
        if len(ids) > MANY_IDS and index.is_unique:  # asking builds the table, before other threads can see it
            _LOOKUPS[id(ids)] = index
            weakref.finalize(ids, _LOOKUPS.pop, id(ids), None)
    return index


def find_ids(known: np.ndarray | None, ids: np.ndarray | None, count: int) -> np.ndarray:
    """The place of each of ``count`` series among the ``known`` ones, or -1."""
    if known is None or ids is None:
        return np.zeros(count, np.int64)
    if known is ids:
        return np.arange(len(ids))
    return _lookup(known).get_indexer(pd.Index(ids, dtype=object))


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


def copy_runs(target: np.ndarray, to: np.ndarray, source: np.ndarray, start: np.ndarray, lengths: np.ndarray) -> None:
    """For each run, ``target[to : to + length] = source[start : start + length]``."""
    if not source.size:
        return
    if len(lengths) > 100 and (longest := lengths.max()):
        # Runs of one length, which most are, move as whole blocks without an index for each row.
        whole = lengths == longest
        blocks = sliding_window_view(source, longest, axis=0)[start[whole]]
        sliding_window_view(target, longest, axis=0, writeable=True)[to[whole]] = blocks
        lengths = np.where(whole, 0, lengths)
    index = ranges(start, lengths)
    target[index + (to - start).repeat(lengths)] = source[index]


def last_observed(
    values: np.ndarray, bounds: np.ndarray, series: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's last value before the positions, and where it is: NaN and ``-FAR`` if the series has none."""
    shape = len(series), values.shape[1]
    start, previous = bounds[series], np.minimum(position, bounds[series + 1]) - 1
    inside = previous >= start
    if not inside.any():
        return np.full(shape, np.nan), np.full(shape, -FAR)
    previous = previous.clip(min=0)
    found, at = values[previous].astype(np.float64), previous[:, None].repeat(shape[1], 1)
    for column in np.flatnonzero(np.isnan(found[inside]).any(0)):
        observed = np.append(-1, np.flatnonzero(~np.isnan(values[:, column])))
        at[:, column] = observed[np.searchsorted(observed, previous, "right") - 1]
        found[:, column] = values[at[:, column], column]
    none = (at < start[:, None]) | ~inside[:, None]
    found[none], at[none] = np.nan, -FAR
    return found, at


def _joined(parts: list[np.ndarray | None], sizes: list[int], default: float) -> np.ndarray | None:
    """Optional arrays end to end, with ``default`` in place of those that are None."""
    given = next((part for part in parts if part is not None), None)
    if given is None:
        return None
    return np.concatenate([np.full((n, *given.shape[1:]), default) if p is None else p for p, n in zip(parts, sizes)])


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
        None for a single series without an id. With several id columns, each id is a tuple.
    weights : ndarray of shape (positions,) or None
        How much each step counts as a target, or None if all count alike.
    earlier : ndarray of shape (series, channels) or None
        The last value observed before each series' first position, where the series was cut from a longer one.
    holes : ndarray of shape (series, 2) or None
        The range of steps, if any, that lie between the remembered rows of a series and the given ones.
    """

    values: np.ndarray
    known: np.ndarray
    bounds: np.ndarray
    first: np.ndarray
    phase: np.ndarray
    ids: np.ndarray | None = None
    weights: np.ndarray | None = None
    earlier: np.ndarray | None = None
    holes: np.ndarray | None = None

    @classmethod
    def of_samples(cls, values: np.ndarray, lengths: np.ndarray) -> "Panel":
        """Undated samples that lie end to end in ``values``."""
        zeros = np.zeros(len(lengths), np.int64)
        return cls(values, values[:, :0], bounds_of(lengths), zeros, zeros)

    def blank(self, first: np.ndarray, lengths: np.ndarray, phase: np.ndarray, ids: np.ndarray | None) -> "Panel":
        """A writable panel with the columns of this one, for other series, in which nothing is observed."""
        bounds = bounds_of(lengths)
        values, known = (np.full((bounds[-1], part.shape[1]), np.nan) for part in (self.values, self.known))
        return Panel(values, known, bounds, first, phase, ids, None if self.weights is None else np.ones(bounds[-1]))

    def join(self, other: "Panel") -> "Panel":
        """The series of this panel, followed by those of another."""
        series, positions = [self.n_series, other.n_series], [len(self.values), len(other.values)]
        return Panel(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.known, other.known]),
            bounds_of(np.append(self.lengths, other.lengths)),
            np.append(self.first, other.first),
            np.append(self.phase, other.phase),
            None if self.ids is None or other.ids is None else np.append(self.ids, other.ids),
            _joined([self.weights, other.weights], positions, 1.0),
            _joined([self.earlier, other.earlier], series, np.nan),
            _joined([self.holes, other.holes], series, 0),
        )

    @property
    def n_series(self) -> int:
        """How many series there are."""
        return len(self.first)

    @property
    def lengths(self) -> np.ndarray:
        """Steps in each series."""
        return np.diff(self.bounds)

    @property
    def stops(self) -> np.ndarray:
        """The step after each series' last."""
        return self.first + self.lengths

    def steps(self, series: np.ndarray, position: np.ndarray) -> np.ndarray:
        """The step at positions, which may lie outside their series."""
        return (self.first - self.bounds[:-1])[series] + position

    def positions(self, series: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The position of steps, which may lie outside their series."""
        return (self.bounds[:-1] - self.first)[series] + step

    def series_at(self, position: np.ndarray) -> np.ndarray:
        """The series that positions belong to."""
        return np.searchsorted(self.bounds, position, "right") - 1

    def last_observed(self, series: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's last value before the positions, and its position: ``-FAR`` if that precedes the panel."""
        found, at = last_observed(self.values, self.bounds, series, position)
        return found if self.earlier is None else np.where(at == -FAR, self.earlier[series], found), at

    def copy_from(self, source: "Panel", series: np.ndarray, source_series: np.ndarray, stop: np.ndarray) -> None:
        """Write into some series the steps before ``stop`` that they share with some series of ``source``."""
        start = np.maximum(self.first[series], source.first[source_series])
        lengths = (np.minimum(stop, source.stops[source_series]) - start).clip(min=0)
        to, position = self.positions(series, start), source.positions(source_series, start)
        copy_runs(self.values, to, source.values, position, lengths)
        copy_runs(self.known, to, source.known, position, lengths)
        if self.weights is not None and source.weights is not None:
            copy_runs(self.weights, to, source.weights, position, lengths)

    def tail(self, length: int) -> "Panel":
        """A copy of the last ``length`` steps of each series."""
        kept = np.minimum(self.lengths, length)
        tail = self.excerpts(np.arange(self.n_series), self.bounds[1:] - kept, kept)
        return replace(tail, ids=self.ids, earlier=tail.earlier if length else None, holes=None)

    def excerpts(self, series: np.ndarray, first: np.ndarray, length: int | np.ndarray) -> "Panel":
        """A writable panel with one series for each stretch of ``length`` steps from the positions ``first``."""
        step, lengths = self.steps(series, first), np.zeros_like(first) + length
        panel = self.blank(step, lengths, self.phase[series], None if self.ids is None else self.ids[series])
        panel.copy_from(self, np.arange(len(series)), series, step + lengths)
        panel.earlier = self.last_observed(series, first)[0]
        panel.holes = None if self.holes is None else self.holes[series]
        return panel
