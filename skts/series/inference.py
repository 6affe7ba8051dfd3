"""Inferring the frequency of times that may have gaps."""

from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from .frequency import PER_SECOND, Frequency
from .table import Table

SAMPLE = 100_000


def _sample(table: Table) -> tuple[pd.Index, np.ndarray]:
    """The sorted times of the longest series, and which neighbours among them are of one series."""
    assert table.times is not None
    times, series = table.times, table.series
    if table.n_series > 1 and len(table) > SAMPLE:
        counts = np.bincount(series)
        longest = np.argsort(-counts, kind="stable")
        chosen = np.zeros(len(counts), bool)
        chosen[longest[: 1 + np.searchsorted(counts[longest].cumsum(), SAMPLE)]] = True
        rows = np.flatnonzero(chosen[series])
        times, series = times[rows], series[rows]
    key = times.to_numpy() if times.dtype.kind == "i" else times.asi8
    order = np.lexsort((key, series))
    return times[order], (np.diff(series[order]) == 0) & (np.diff(key[order]) != 0)


def _wall_clock(times: pd.DatetimeIndex, pairs: np.ndarray) -> pd.DatetimeIndex:
    """Local times. One that ends a skipped hour is read as that hour's start, if the gaps are then more regular."""
    shown, second = times.tz_localize(None), np.timedelta64(1, "s")
    if times.tz is None:
        return shown
    due = (times - second).tz_localize(None) + second
    if not (skipped := due < shown).any():
        return shown
    readings = shown, due.where(skipped, shown)
    return min(readings, key=lambda wall: len(pd.unique(np.diff(wall.asi8)[pairs])))


def _step(gaps: np.ndarray, sparse: bool) -> int:
    """The step that the gaps are multiples of.

    One stray stamp must not halve the step, and random times must not pass as a fine grid that is nearly
    empty. In both cases the commonest gap is returned, and the stamps off its grid are then reported.
    """
    unit = int(np.gcd.reduce(gaps))
    values, counts = np.unique(gaps, return_counts=True)
    common = 5 * counts[values == unit].sum() >= counts.max()
    return unit if common and (sparse or np.median(gaps) <= 4 * unit) else int(values[counts.argmax()])


def _monthly(wall: pd.DatetimeIndex, pairs: np.ndarray) -> Any:
    months = np.diff(wall.year * 12 + wall.month)[pairs]
    if not months.all():
        return None
    n, month = _step(months, True), int(wall.month[0])
    if (begin := wall.is_month_start.all()) or wall.is_month_end.all():
        if n % 12 == 0:
            return (offsets.YearBegin if begin else offsets.YearEnd)(n // 12, month=month)
        if n % 3 == 0:
            first = (month - 1) % 3 + 1
            return (offsets.QuarterBegin if begin else offsets.QuarterEnd)(n // 3, startingMonth=first)
        return offsets.MonthBegin(n) if begin else offsets.MonthEnd(n)
    change, last = np.diff(wall.day), wall.is_month_end
    if not change[pairs].any():
        return pd.DateOffset(months=n)
    kinds = (offsets.BusinessMonthEnd(n), offsets.BusinessMonthBegin(n))
    # The 30th of each month is the 28th in February.
    cut_short = ((change == 0) | np.where(change < 0, last[1:], last[:-1]))[pairs].all()
    otherwise = pd.DateOffset(months=n) if cut_short else None
    return next((kind for kind in kinds if all(map(kind.is_on_offset, wall.unique()))), otherwise)


def _daily(wall: pd.DatetimeIndex, pairs: np.ndarray, days: np.ndarray, filled: bool) -> Any:
    if days.min() >= 26 and (offset := _monthly(wall, pairs)):
        return offset
    n = 1 if filled and np.gcd.reduce(days) == 1 else _step(days, True)
    if n == 1 and (wall.day_of_week < 5).all() and (np.diff(wall.day_of_week)[pairs] < 0).any():
        return offsets.BusinessDay()
    if (days % n).any() and len(distinct := wall.unique().sort_values()) > 2:
        for kind in (offsets.SemiMonthBegin(), offsets.SemiMonthEnd()):
            if all(map(kind.is_on_offset, distinct)):
                return kind
    return offsets.Week(n // 7, weekday=int(wall.day_of_week[0])) if n % 7 == 0 else offsets.Day(n)


def infer_frequency(table: Table, freq: Any = None, filled: bool = False) -> Frequency:
    """The frequency of a dated table. ``filled`` says that absent steps are expected, so that most may be."""
    assert table.times is not None
    times, pairs = _sample(table)
    if freq is None and (isinstance(times, pd.PeriodIndex) or not pairs.any()):
        freq = getattr(table.times, "freq", None)
        if freq is None and len(times) > table.n_series:
            freq = 1 if times.dtype.kind == "i" else "D"  # any will do: the repeated stamps are reported next
        if freq is None:
            raise ValueError("No series has two times, so the frequency is unknown. Pass freq, such as freq='h'.")
    if not isinstance(times, pd.DatetimeIndex):
        return Frequency.of(_step(np.diff(times.to_numpy())[pairs], True) if freq is None else freq, times)
    if freq is None and isinstance(declared := getattr(table.times, "freq", None), pd.offsets.CustomBusinessDay):
        freq = declared if declared.n > 0 else None
    wall = _wall_clock(times, pairs)
    elapsed, local = np.diff(times.asi8)[pairs], np.diff(wall.asi8)[pairs]
    day = 86400 * PER_SECOND[times.unit]
    if (
        freq is None
        and local.min() > 0
        and (local % day == 0).mean() > 0.9
        and (local % day == 0).sum() >= (elapsed % day == 0).sum()
    ):
        freq = _daily(wall, pairs, np.maximum(local // day, 1), filled)
    if freq is None:
        step = pd.Timedelta(_step(elapsed, filled), unit=times.unit)
        freq = offsets.Hour(step // pd.Timedelta(hours=1)) if step.value % (3600 * 10**9) == 0 else step
    if isinstance(freq, int | np.integer) or not isinstance(offset := to_offset(freq), offsets.Tick):
        return Frequency.of(freq, times)
    # Six-hourly local times, say, are regular on the wall clock and not in elapsed time.
    ticks = max(1, offset.nanos * PER_SECOND[times.unit] // 10**9)
    return Frequency.of(offset, times, wall=bool((elapsed % ticks).any() and not (local % ticks).any()))
