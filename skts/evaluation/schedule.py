"""The origins of a backtest."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ..series.panel import ranges
from ..series.stamps import localize
from .binding import Binding


def _moment(binding: Binding, start: Any) -> pd.Timestamp:
    if binding.frequency is None or binding.frequency.kind == "number":
        raise ValueError(f"start={start!r} is a time and X has no dates. Give a row number, and a stride in steps.")
    moment = start.start_time if isinstance(start, pd.Period) else pd.Timestamp(start)
    if moment.tz is not None and not binding.frequency.zone:
        raise ValueError(f"start={start!r} has a time zone and X has none. Drop the zone.")
    if binding.frequency.zone and moment.tz is None:
        return localize(pd.DatetimeIndex([moment]), binding.times.tz)[0]
    return moment


def _offsets(binding: Binding, moments: pd.Index) -> np.ndarray:
    """For each moment and series, the offset of the first step at or after it."""
    assert binding.frequency is not None
    panel, series = binding.main.windows.panel, np.arange(len(binding.lengths))
    step = binding.frequency.ceil(moments, panel.phase if binding.phase is None else binding.phase)
    return step - panel.steps(series, binding.main.first) - binding.shift


def schedule(
    binding: Binding, start: Any, stride: Any, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each series' first offset, and the round, series and offset of every origin, in order of rounds."""
    counted, numbered = isinstance(stride, int | np.integer), isinstance(start, int | np.integer)
    if counted and stride < 1:
        raise ValueError(f"stride={stride} must be at least 1.")
    lengths, windows = binding.lengths, binding.main.windows
    if not numbered:
        base = _offsets(binding, pd.DatetimeIndex([_moment(binding, start)]))[0]
    elif start < 0:
        base = lengths + start
    elif binding.frequency is not None and binding.frequency.kind == "number":
        base = _offsets(binding, pd.Index([start]))[0]
    else:
        counts = np.bincount(windows.series)
        row = np.sort(windows.position)[(counts.cumsum() - counts + start).clip(max=len(windows) - 1)]
        base = np.where(start < counts, row - binding.main.first, lengths)
    lowest = (binding.main.first == windows.panel.bounds[:-1]).astype(np.int64)  # an origin needs some past
    if counted:
        skipped = -((base - lowest) // stride).clip(max=0)
        counts = ((lengths - steps - base) // stride + 1 - skipped).clip(min=0)
        series, rounds = np.arange(len(base)).repeat(counts), ranges(skipped, counts)
        order = np.argsort(rounds, kind="stable")
        return base, rounds[order], series[order], (base[series] + rounds * stride)[order]
    every = np.arange(len(base))
    first = _moment(binding, binding.stamps(windows, every, binding.main.first + base).min() if numbered else start)
    last = _moment(binding, binding.times.max())
    offset, last = to_offset(stride), last.tz_convert(first.tz) if first.tz else last
    if isinstance(offset, pd.offsets.Tick):
        moments = pd.date_range(first, last, freq=offset)
    else:
        moments = localize(pd.date_range(first.tz_localize(None), last.tz_localize(None), freq=offset), first.tz)
    offsets = _offsets(binding, moments)
    usable = (offsets >= np.maximum(base, lowest)) & (offsets <= lengths - steps)
    usable[1:] &= offsets[1:] > offsets[:-1]
    rounds, series = np.nonzero(usable)
    return base, rounds, series, offsets[usable]
