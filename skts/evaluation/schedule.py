"""The origins of a backtest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ..forecasting.history import History
from ..series.panel import ranges
from ..series.stamps import localize, without_periods
from ..series.windows import Windows


@dataclass(frozen=True)
class Schedule:
    """When each series is forecast. These are offsets, not windows, as each refitted model has windows of its own.

    Attributes
    ----------
    base : ndarray of shape (series,)
        The offset at which each series' backtest starts.
    round, series, offset : ndarray of shape (origins,)
        The origins, in order of their rounds. A round has one origin for each series that it reaches.
    """

    base: np.ndarray
    round: np.ndarray
    series: np.ndarray
    offset: np.ndarray

    def elapsed(self) -> np.ndarray:
        """How many steps after the start each origin lies."""
        return self.offset - self.base[self.series]

    def in_groups(self, rounds: int) -> list["Schedule"]:
        """The schedule in consecutive parts of so many rounds."""
        cuts = np.flatnonzero(np.diff((self.round - self.round[0]) // rounds)) + 1
        parts = zip(*(np.split(values, cuts) for values in (self.round, self.series, self.offset)))
        return [Schedule(self.base, *part) for part in parts]


def _moment(starts: Windows, start: Any) -> pd.Timestamp:
    """A time that the user gave, in the zone of the data."""
    frequency = starts.schema.frequency
    if frequency is None or frequency.kind == "number":
        raise ValueError(f"start={start!r} is a time and X has no dates. Give a row number, and a stride in steps.")
    moment = start.start_time if isinstance(start, pd.Period) else pd.Timestamp(start)
    if moment.tz is not None and not frequency.zone:
        raise ValueError(f"start={start!r} has a time zone and X has none. Drop the zone.")
    if frequency.zone and moment.tz is None:
        return localize(pd.DatetimeIndex([moment]), starts.labels.no_times().tz)[0]
    return moment


def _offsets(starts: Windows, moments: pd.Index) -> np.ndarray:
    """For each moment and series, the offset of the first step at or after it."""
    assert starts.schema.frequency is not None
    return starts.schema.frequency.ceil(moments, starts.panel.phase) - starts.panel.steps(
        starts.series, starts.position
    )


def _base(history: History, starts: Windows, start: Any) -> np.ndarray:
    """Each series' offset at ``start``."""
    if not isinstance(start, int | np.integer):
        return _offsets(starts, pd.DatetimeIndex([_moment(starts, start)]))[0]
    if start < 0:
        return history.lengths + start
    if starts.schema.frequency is not None and starts.schema.frequency.kind == "number":
        return _offsets(starts, pd.Index([start]))[0]
    rows = history.windows
    counts = np.bincount(rows.series)
    position = np.sort(rows.position)[(counts.cumsum() - counts + start).clip(max=len(rows) - 1)]
    return np.where(start < counts, position - history.first, history.lengths)


def _by_steps(base: np.ndarray, lowest: np.ndarray, highest: np.ndarray, stride: int) -> Schedule:
    """Origins ``stride`` steps apart from ``base`` on, as far as they lie between the lowest and highest offsets."""
    if stride < 1:
        raise ValueError(f"stride={stride} must be at least 1.")
    skipped = -((base - lowest) // stride).clip(max=0)
    counts = ((highest - base) // stride + 1 - skipped).clip(min=0)
    series, rounds = np.arange(len(base)).repeat(counts), ranges(skipped, counts)
    order = np.argsort(rounds, kind="stable")
    return Schedule(base, rounds[order], series[order], (base[series] + rounds * stride)[order])


def _moments(first: pd.Timestamp, last: pd.Timestamp, stride: Any) -> pd.DatetimeIndex:
    """Times a pandas offset apart. Days and longer offsets keep to the local clock."""
    offset, last = to_offset(stride), last.tz_convert(first.tz) if first.tz else last
    if isinstance(offset, pd.offsets.Tick) and not isinstance(offset, pd.offsets.Day):
        return pd.date_range(first, last, freq=offset)
    return localize(pd.date_range(first.tz_localize(None), last.tz_localize(None), freq=offset), first.tz)


def schedule(history: History, start: Any, stride: Any, steps: int) -> Schedule:
    """The origins from ``start`` on that have some past before them and ``steps`` after them."""
    starts = history.labelled(history.starts())
    base, highest = _base(history, starts, start), history.lengths - steps
    lowest = (history.first == starts.panel.bounds[:-1]).astype(np.int64)
    if isinstance(stride, int | np.integer):
        return _by_steps(base, lowest, highest, int(stride))
    if isinstance(start, int | np.integer):
        start = without_periods(starts.times(starts.series, starts.position + base)).min()
    first, last = _moment(starts, start), starts.times(starts.series, starts.position + history.lengths - 1).max()
    offsets = _offsets(starts, _moments(first, _moment(starts, last), stride))
    usable = (offsets >= np.maximum(base, lowest)) & (offsets <= highest)
    usable[1:] &= offsets[1:] > offsets[:-1]
    rounds, series = np.nonzero(usable)
    return Schedule(base, rounds, series, offsets[usable])
