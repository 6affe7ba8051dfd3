"""Turning a pandas offset, such as "h" or BusinessDay(), into a Frequency."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from .counting import FIRST_MONDAY
from .frequency import PER_SECOND, Frequency, describe_times, zone_name

MONTHS_IN = {
    offsets.MonthBegin: 1,
    offsets.MonthEnd: 1,
    offsets.QuarterBegin: 3,
    offsets.QuarterEnd: 3,
    offsets.YearBegin: 12,
    offsets.YearEnd: 12,
}
MONTH_ENDS = (offsets.MonthEnd, offsets.QuarterEnd, offsets.YearEnd)


def _open_days(offset: Any) -> tuple[str, tuple[str, ...]]:
    """The weekdays on which a business offset is open, as seven digits, and its holidays."""
    if not isinstance(offset, offsets.CustomBusinessDay | offsets.CustomBusinessHour):
        return "1111100", ()
    return "".join(str(int(day)) for day in offset.calendar.weekmask), tuple(map(str, offset.calendar.holidays))


def _business_hours(base: Frequency, offset: Any, first: int) -> Frequency | None:
    """The slots of business hours that begin at the tick ``first``, if they are the same every week."""
    weekmask, holidays = _open_days(offset)
    plain = offsets.CustomBusinessHour(offset.n, weekmask=weekmask, start=offset.start, end=offset.end)
    start, week = pd.Timestamp(first, unit=base.unit), 7 * base.day
    ticks = pd.date_range(start, start + pd.Timedelta(weeks=3), freq=plain).as_unit(base.unit).asi8
    one, two = (ticks[(ticks - first) // week == number] for number in (0, 1))
    if not np.array_equal(one + week, two):
        return None
    slots = tuple(np.sort((one - FIRST_MONDAY * base.day) % week).tolist())
    stride, freq = offset.n * base.day // 24, offsets.Hour(offset.n).freqstr
    return replace(base, kind="hours", stride=stride, freq=freq, slots=slots, holidays=holidays)


def _counted(base: Frequency, offset: Any, times: pd.Index, wall: bool) -> Frequency | None:
    """``base`` with the kind and the stride that count an offset's steps, or None if there are none."""
    if isinstance(offset, offsets.Day | offsets.Week):
        return replace(base, kind="wall", stride=offset.n * base.day * (7 if isinstance(offset, offsets.Week) else 1))
    if isinstance(offset, offsets.Tick):
        return replace(base, kind="wall" if wall else "elapsed", stride=offset.nanos * PER_SECOND[base.unit] // 10**9)
    if type(offset) in MONTHS_IN:
        kind = "month_end" if isinstance(offset, MONTH_ENDS) and not base.period else "month"
        return replace(base, kind=kind, stride=offset.n * MONTHS_IN[type(offset)])
    if type(offset) is pd.DateOffset:
        if not offset.kwds or set(offset.kwds) - {"months", "years"}:
            return None
        months = offset.kwds.get("months", 0) + 12 * offset.kwds.get("years", 0)
        return replace(base, kind="month", freq=None, stride=offset.n * months)
    if isinstance(offset, offsets.BusinessDay):
        weekmask, holidays = _open_days(offset)
        return replace(base, kind="business", weekmask=weekmask, holidays=holidays)
    first = int(base.ticks(times).min())
    if isinstance(offset, offsets.BusinessHour):
        return _business_hours(base, offset, first)
    return replace(base, anchor=first) if to_offset(offset.freqstr) == offset else None


def frequency_of(offset: Any, times: pd.Index, wall: bool = False) -> Frequency:
    """The frequency of a pandas offset, or of a whole number for step numbers, for times like these.

    With ``wall``, steps shorter than a day follow the local clock through daylight saving.
    """
    form, whole = describe_times(times), isinstance(offset, int | np.integer)
    if whole != (form == "step numbers"):
        raise ValueError(
            f"freq={offset!r} does not suit {form}. Give a whole number for step numbers and a pandas frequency, "
            "such as 'h', for dates."
        )
    if whole:
        return Frequency("number", int(offset), form)
    offset = to_offset(offset)
    base = Frequency("calendar", offset.n, form, offset.freqstr)
    if isinstance(times, pd.PeriodIndex):
        base.period = times.freqstr
    else:
        base.unit, base.zone = "ns" if times.unit == "ns" else "us", zone_name(times)
    if (frequency := _counted(base, offset, times, wall)) is None:
        raise ValueError(
            f"freq={offset!r} is not supported. Use a frequency that has a pandas alias, or give each period a step "
            "number and pass that column as time_col."
        )
    if frequency.stride < 1:
        raise ValueError(f"freq={offset.freqstr!r} is not a positive step that these times can hold.")
    return frequency
