"""Inferring the frequency of times that may have gaps, closed hours or jitter."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from .frequency import PER_SECOND, Frequency
from .jitter import TOLERANCE, lateness, round_steps
from .offsets import frequency_of
from .opening import open_weekdays, opening_slots
from .table import Table

SAMPLE = 100_000
FEWEST_JITTERED = 8  # gaps; fewer irregular ones may lie near a grid by chance


def _sample(table: Table) -> tuple[pd.Index, np.ndarray]:
    """The sorted times of the longest series, and which neighbours among them are of one series."""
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


@dataclass
class Gaps:
    """A sample of a table's local times, which neighbours are ``pairs`` of one series, and the ticks between those.

    The ticks are counted as they ``elapsed`` and on the ``local`` clock. A ``day`` has so many.
    """

    wall: pd.DatetimeIndex
    pairs: np.ndarray
    elapsed: np.ndarray
    local: np.ndarray
    day: int

    @classmethod
    def of(cls, times: pd.DatetimeIndex, pairs: np.ndarray) -> "Gaps":
        """The gaps of a :func:`_sample`."""
        wall = _wall_clock(times, pairs)
        return cls(wall, pairs, np.diff(times.asi8)[pairs], np.diff(wall.asi8)[pairs], 86400 * PER_SECOND[times.unit])

    def are_days(self) -> bool:
        """Whether nearly all gaps are whole days on the local clock."""
        whole = self.local % self.day == 0
        return self.local.min() > 0 and whole.mean() > 0.9 and whole.sum() >= (self.elapsed % self.day == 0).sum()

    def are_even(self) -> bool:
        """Whether all gaps are multiples of the shortest, on either clock."""
        return any(gaps.min() > 0 and not (gaps % gaps.min()).any() for gaps in (self.elapsed, self.local))


def _step(gaps: np.ndarray, sparse: bool) -> int:
    """The step that the gaps are multiples of.

    One stray stamp must not halve the step, and random times must not pass as a fine grid that is nearly
    empty. In both cases the commonest gap is returned, and the stamps off its grid are then reported.
    """
    unit = int(np.gcd.reduce(gaps))
    values, counts = np.unique(gaps, return_counts=True)
    common = 5 * counts[values == unit].sum() >= counts.max()
    return unit if common and (sparse or np.median(gaps) <= 4 * unit) else int(values[counts.argmax()])


def _month_edges(months: int, month: int, begin: bool) -> Any:
    """The offset of steps of some ``months`` that fall on the first or last day, and once in this ``month``."""
    if months % 12 == 0:
        return (offsets.YearBegin if begin else offsets.YearEnd)(months // 12, month=month)
    if months % 3 == 0:
        return (offsets.QuarterBegin if begin else offsets.QuarterEnd)(months // 3, startingMonth=(month - 1) % 3 + 1)
    return offsets.MonthBegin(months) if begin else offsets.MonthEnd(months)


def _first_that_fits(candidates: list[Any], wall: pd.DatetimeIndex) -> Any:
    return next((offset for offset in candidates if all(map(offset.is_on_offset, wall.unique()))), None)


def _monthly(wall: pd.DatetimeIndex, pairs: np.ndarray) -> Any:
    """The offset of dates that are whole months apart, or None."""
    months = np.diff(wall.year * 12 + wall.month)[pairs]
    if not months.all():
        return None
    n, first = _step(months, True), wall[0]
    if (begin := wall.is_month_start.all()) or wall.is_month_end.all():
        return _month_edges(n, first.month, begin)
    change, last = np.diff(wall.day), wall.is_month_end
    if not change[pairs].any():
        return pd.DateOffset(months=n)
    candidates = [offsets.BusinessMonthEnd(n), offsets.BusinessMonthBegin(n)]
    if len(pd.unique(np.diff(wall.asi8)[pairs])) > 1:  # or they are simply some weeks apart
        candidates.append(offsets.LastWeekOfMonth(n, weekday=first.weekday()))
        candidates.append(offsets.WeekOfMonth(n, week=min(3, (first.day - 1) // 7), weekday=first.weekday()))
    # The 30th of each month is the 28th in February.
    cut_short = ((change == 0) | np.where(change < 0, last[1:], last[:-1]))[pairs].all()
    return _first_that_fits(candidates, wall) or (pd.DateOffset(months=n) if cut_short else None)


def _open_days(table: Table, gaps: Gaps, days: np.ndarray, step: int, filled: bool) -> Any:
    """The business offset of daily times that skip some weekdays, or None. ``step`` is their usual gap in days."""
    if np.median(days) >= 7 and step > 1:
        return None
    weekday = gaps.wall.day_of_week
    skips_weekends = (weekday < 5).all() and (np.diff(weekday)[gaps.pairs] < 0).any()
    if not filled and np.gcd.reduce(days) == 1 and days.max() > 1:
        is_open = open_weekdays(table.times.unique().tz_localize(None).asi8 // gaps.day, skips_weekends and step == 1)
        if not is_open.all() and is_open.tolist() != [True] * 5 + [False] * 2:
            return offsets.CustomBusinessDay(weekmask="".join(str(int(day)) for day in is_open))
    if not skips_weekends:
        return None
    dates = gaps.wall.to_numpy().astype("M8[D]")
    stride = 1 if step == 1 else int(np.gcd.reduce(np.busday_count(dates[:-1], dates[1:])[gaps.pairs]))
    return offsets.BusinessDay(stride) if step == 1 or (stride > 1 and np.ptp(days)) else None


def _daily(table: Table, gaps: Gaps, filled: bool) -> Any:
    """The offset of times that are whole days apart."""
    wall, days = gaps.wall, np.maximum(gaps.local // gaps.day, 1)
    if days.min() >= 26 and (offset := _monthly(wall, gaps.pairs)):
        return offset
    step = 1 if filled and np.gcd.reduce(days) == 1 else _step(days, True)
    if offset := _open_days(table, gaps, days, step, filled):
        return offset
    halves = [offsets.SemiMonthBegin(), offsets.SemiMonthEnd()]
    if (days % step).any() and wall.nunique() > 2 and (offset := _first_that_fits(halves, wall)):
        return offset
    return offsets.Week(step // 7, weekday=int(wall.day_of_week[0])) if step % 7 == 0 else offsets.Day(step)


def _even(offset: Any, times: pd.DatetimeIndex, gaps: Gaps) -> Frequency:
    """The frequency of an offset. Six-hourly local times, say, are regular on the wall clock only."""
    if isinstance(offset, int | np.integer) or not isinstance(to_offset(offset), offsets.Tick):
        return frequency_of(offset, times)
    ticks = max(1, to_offset(offset).nanos * PER_SECOND[times.unit] // 10**9)
    return frequency_of(offset, times, wall=bool((gaps.elapsed % ticks).any() and not (gaps.local % ticks).any()))


def _tick_offset(ticks: int, unit: str) -> Any:
    """The offset of some ticks of elapsed time, which for 24 hours is not a calendar day."""
    step, hour = pd.Timedelta(ticks, unit=unit), pd.Timedelta(hours=1)
    return to_offset(step) if step % hour else offsets.Hour(step // hour)


def _opening_hours(table: Table, gaps: Gaps) -> Frequency | None:
    """The frequency of times that keep to opening hours, or None."""
    if gaps.local.min() <= 0 or np.ptp(gaps.elapsed) == 0 or np.ptp(gaps.local) == 0:
        return None
    times = table.times.unique()
    frequency = frequency_of(_tick_offset(_step(gaps.local, False), times.unit), times, wall=True)
    step = int(np.gcd.reduce(np.append(gaps.local, gaps.day))) * (frequency.day // gaps.day)
    # A step that does not divide the day, such as 7 hours, has no times of its own.
    if frequency.stride >= frequency.day or (frequency.day % frequency.stride and gaps.are_even()):
        return None
    slots = opening_slots(frequency.ticks(times), step, frequency.day)
    return None if slots is None else replace(frequency, kind="hours", slots=tuple(slots.tolist()))


def _of_exact_times(table: Table, gaps: Gaps, freq: Any, filled: bool) -> Frequency:
    if freq is not None:
        return _even(freq, table.times, gaps)
    if gaps.are_days():
        return _even(_daily(table, gaps, filled), table.times, gaps)
    # With fill_absent, a time without rows is one at which nothing happened, and stays a step.
    if not filled and (frequency := _opening_hours(table, gaps)):
        return frequency
    return _even(_tick_offset(_step(gaps.elapsed, filled), table.times.unit), table.times, gaps)


def _grain(gaps: Gaps, freq: Any, unit: str) -> int | None:
    """The ticks between the points of a grid that uneven times might jitter around."""
    if len(gaps.elapsed) < FEWEST_JITTERED or gaps.are_even() or isinstance(freq, int | np.integer):
        return None
    if freq is not None and isinstance(offset := to_offset(freq), offsets.Tick | offsets.Day):
        return offset.nanos * PER_SECOND[unit] // 10**9 or None
    usual, steps = np.median(gaps.elapsed), round_steps(unit)
    nearest = int(steps[np.abs(np.log(steps / usual)).argmin()])
    return nearest if abs(usual / nearest - 1) < 0.1 else gaps.day if usual > gaps.day else None


def _without_jitter(table: Table, gaps: Gaps, grain: int) -> Table | None:
    """The table with its times moved onto a grid, or None if they need no moving or too much."""
    times = table.times
    if grain == gaps.day and not (gaps.local % grain).any():
        return None
    ticks = times.tz_localize(None).asi8 if grain >= gaps.day else times.asi8
    late = lateness(ticks, table.series, grain, times.unit)
    if not 0 < np.abs(late).max() <= TOLERANCE * grain:
        return None
    # Stamps that miss the grid in the same way every day follow a timetable.
    given, moved = (len(pd.unique(part % gaps.day)) for part in (ticks, ticks - late))
    if grain < gaps.day and given == moved and 2 * given <= len(pd.unique(ticks)):
        return None
    return replace(table, times=times - late.astype(f"m8[{times.unit}]"))


def _declared(times: pd.DatetimeIndex) -> Frequency | None:
    """The calendar that an index declares, if it can be used. Steps of a fixed length are plain from the times."""
    if times.freq is not None and not isinstance(times.freq, offsets.Tick) and type(times.freq) is not pd.DateOffset:
        with suppress(ValueError):
            return frequency_of(times.freq if times.freq.n > 0 else -times.freq, times)
    return None


def _without_gaps_to_go_by(table: Table, sample: pd.Index) -> Any:
    """The offset of periods, or of times of which no series has two."""
    if (declared := getattr(table.times, "freq", None)) is not None:
        return declared
    if len(sample) > table.n_series:
        return 1 if sample.dtype.kind == "i" else "D"  # any will do: the repeated stamps are reported next
    raise ValueError("No series has two times, so the frequency is unknown. Pass freq, such as freq='h'.")


def infer_frequency(table: Table, freq: Any = None, filled: bool = False) -> Frequency:
    """The frequency of a dated table. ``filled`` says that absent steps are expected, so that most may be."""
    times, pairs = _sample(table)
    if isinstance(times, pd.PeriodIndex) or not pairs.any():
        return frequency_of(_without_gaps_to_go_by(table, times) if freq is None else freq, times)
    if not isinstance(times, pd.DatetimeIndex):
        return frequency_of(_step(np.diff(times.to_numpy())[pairs], True) if freq is None else freq, times)
    if freq is None and (declared := _declared(table.times)):
        return declared
    gaps = Gaps.of(times, pairs)
    if (grain := _grain(gaps, freq, times.unit)) and (exact := _without_jitter(table, gaps, grain)):
        frequency = _of_exact_times(exact, Gaps.of(*_sample(exact)), freq, filled)
        return replace(frequency, jitter=grain * (frequency.day // gaps.day))
    return _of_exact_times(table, gaps, freq, filled)
