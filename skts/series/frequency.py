"""Counting time in steps of a frequency."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from .panel import extremes
from .stamps import localize

MONTHS_IN = {
    offsets.MonthBegin: 1,
    offsets.MonthEnd: 1,
    offsets.QuarterBegin: 3,
    offsets.QuarterEnd: 3,
    offsets.YearBegin: 12,
    offsets.YearEnd: 12,
}
MONTH_ENDS = (offsets.MonthEnd, offsets.QuarterEnd, offsets.YearEnd)
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
OFF_GRID = -1
FIRST_DAY = np.datetime64("1600-01-03")


def describe_times(times: pd.Index) -> str:
    """The kind of an index of times. Input must keep the kind that it had in ``fit``."""
    if isinstance(times, pd.PeriodIndex):
        return f"periods of {times.freqstr}"
    if isinstance(times, pd.DatetimeIndex):
        return "times without a zone" if times.tz is None else "times with a zone"
    return "step numbers"


def zone_name(times: pd.DatetimeIndex) -> str | None:
    """The name of the times' zone, whichever library provides it."""
    return None if times.tz is None else pa.timestamp("us", times.tz).tz


@dataclass
class Frequency:
    """Maps times to ``(step, phase)`` and back.

    The times of a regular series have consecutive steps and one phase: their offset from the grid, such as
    the weekday of weekly data. A frequency holds plain values only, so that it can be saved.

    ``kind`` says what ``stride`` counts: ``"number"``; ticks of ``"elapsed"`` or of ``"wall"``-clock time;
    ``"month"``, ``"month_end"``, ``"business"`` days; or, for ``"calendar"``, nothing: the dates of ``freq``
    are counted from ``anchor``.
    """

    kind: str
    stride: int
    times: str
    freq: str | None = None
    unit: str = "us"
    zone: str | None = None
    period: str | None = None
    anchor: int = 0
    weekmask: str = "1111100"
    holidays: tuple[str, ...] = ()

    @classmethod
    def of(cls, offset: Any, times: pd.Index, wall: bool = False) -> "Frequency":
        """The frequency of a pandas offset, or of a whole number for step numbers."""
        if isinstance(offset, int | np.integer) != (describe_times(times) == "step numbers"):
            raise ValueError(
                f"freq={offset!r} does not suit {describe_times(times)}. Give a whole number for step numbers "
                "and a pandas frequency, such as 'h', for dates."
            )
        if isinstance(offset, int | np.integer):
            return cls("number", int(offset), "step numbers")
        offset = to_offset(offset)
        frequency = cls("calendar", offset.n, describe_times(times), offset.freqstr)
        if isinstance(times, pd.PeriodIndex):
            frequency.period, times = times.freqstr, times[:1].to_timestamp()
        frequency.unit = "ns" if times.unit == "ns" else "us"
        frequency.zone = zone_name(times)
        if isinstance(offset, offsets.Day | offsets.Week):
            frequency.kind, frequency.stride = (
                "wall",
                offset.n * frequency.day * (7 if isinstance(offset, offsets.Week) else 1),
            )
        elif isinstance(offset, offsets.Tick):
            frequency.kind = "wall" if wall else "elapsed"
            frequency.stride = offset.nanos * PER_SECOND[frequency.unit] // 10**9
        elif type(offset) in MONTHS_IN:
            frequency.kind = "month_end" if isinstance(offset, MONTH_ENDS) and not frequency.period else "month"
            frequency.stride = offset.n * MONTHS_IN[type(offset)]
        elif type(offset) is pd.DateOffset and offset.kwds and set(offset.kwds) <= {"months", "years"}:
            frequency.kind, frequency.freq = "month", None
            frequency.stride = offset.n * (offset.kwds.get("months", 0) + 12 * offset.kwds.get("years", 0))
        elif isinstance(offset, offsets.BusinessDay):
            frequency.kind = "business"
            if isinstance(offset, offsets.CustomBusinessDay):
                frequency.weekmask = "".join(str(int(day)) for day in offset.calendar.weekmask)
                frequency.holidays = tuple(map(str, offset.calendar.holidays))
        elif type(offset) is pd.DateOffset or to_offset(offset.freqstr) != offset:
            raise ValueError(f"freq={offset!r} is not supported. Use a frequency that has a pandas alias.")
        else:
            frequency.anchor = int(frequency.wall_ticks(times).min())
        if frequency.stride < 1:
            raise ValueError(f"freq={offset.freqstr!r} is not a positive step that these times can hold.")
        return frequency

    @property
    def day(self) -> int:
        """Ticks in a day."""
        return 86400 * PER_SECOND[self.unit]

    @property
    def name(self) -> Any:
        """The frequency as messages show it."""
        return self.freq or self.offset

    @cached_property
    def seconds(self) -> float:
        """The usual length of a step."""
        if self.kind == "calendar":
            dates = pd.date_range("2001-01-01", periods=9, freq=self.freq)
            return float(np.median(np.diff(dates.as_unit("s").asi8)))
        days = {"month": 30.4375, "month_end": 30.4375, "business": 1}.get(self.kind)
        return self.stride * (86400 * days if days else 1 / PER_SECOND[self.unit])

    @property
    def offset(self) -> Any:
        """The pandas offset, or the whole number between step numbers."""
        if self.kind == "number":
            return self.stride
        if self.freq is None:
            return pd.DateOffset(months=self.stride)
        if self.holidays or self.weekmask != "1111100":
            return offsets.CustomBusinessDay(self.stride, weekmask=self.weekmask, holidays=list(self.holidays))
        return to_offset(self.freq)

    def _ticks(self, times: pd.DatetimeIndex) -> np.ndarray:
        return (times if times.unit == self.unit else times.as_unit(self.unit)).asi8

    def wall_ticks(self, times: pd.Index) -> np.ndarray:
        """Ticks on the local wall clock."""
        if isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        return self._ticks(times.tz_convert(self.zone).tz_localize(None) if self.zone else times)

    def _dates(self, ticks: np.ndarray) -> np.ndarray:
        return ticks.view(f"M8[{self.unit}]")

    def _calendar(self, before: int, after: int) -> np.ndarray:
        anchor = pd.Timestamp(self.anchor, unit=self.unit)
        earlier = pd.date_range(end=anchor, periods=before + 1, freq=self.freq)
        later = pd.date_range(start=anchor, periods=after + 1, freq=self.freq)
        return np.concatenate([self._ticks(earlier)[:-1], self._ticks(later)])

    def locate(self, times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Each time's step and phase. The phase is ``OFF_GRID`` where no series could have that time."""
        if self.kind == "number":
            count = times.to_numpy()
        else:
            count = self._ticks(times) if self.kind == "elapsed" and not self.period else self.wall_ticks(times)
        if self.kind in ("number", "elapsed", "wall"):
            step = count // self.stride
            return step, count - step * self.stride
        if self.kind == "calendar":
            reach = self.seconds * PER_SECOND[self.unit] * 0.8
            before, after = (int(max(0, d) / reach) + 2 for d in (self.anchor - count.min(), count.max() - self.anchor))
            dates = self._calendar(before, after)
            found = np.searchsorted(dates, count).clip(max=len(dates) - 1)
            return found - before, np.where(dates[found] == count, 0, OFF_GRID)
        days, time = self._dates(count).astype("M8[D]"), count % self.day
        if self.kind == "business":
            calendar = np.busdaycalendar(self.weekmask, np.array(self.holidays, "M8[D]"))
            step, lag = np.divmod(np.busday_count(FIRST_DAY, days, busdaycal=calendar), self.stride)
            return step, np.where(np.is_busday(days, busdaycal=calendar), lag * self.day + time, OFF_GRID)
        months = days.astype("M8[M]")
        step, lag = np.divmod(months.astype(np.int64), self.stride)
        day = ((months + 1).astype("M8[D]") - 1 - days if self.kind == "month_end" else days - months).astype(int)
        return step, np.where((day < 28) | (self.freq is None), (lag * 31 + day) * self.day + time, OFF_GRID)

    def fits(self, times: pd.Index, step: np.ndarray, phase: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Whether each located time can belong to a series of the ``wanted`` phase.

        It can with another phase if it stands in for a time that does not exist: the 30th of February, or a
        midnight that daylight saving skips.
        """
        fits = (phase == wanted) & (wanted != OFF_GRID)
        odd = np.flatnonzero(~fits & (phase != OFF_GRID) & (wanted != OFF_GRID))
        if len(odd) and (self.zone or (self.freq is None and self.kind == "month")):
            others = times[odd] if self.period else times[odd].as_unit(self.unit)
            fits[odd] = self.stamps(step[odd], wanted[odd], others) == others
        return fits

    def phases(
        self, times: pd.Index, step: np.ndarray, phase: np.ndarray, series: np.ndarray, count: int, earlier: Any = None
    ) -> np.ndarray:
        """The phase that all of a series' times fit, or ``OFF_GRID``. In doubt it is the ``earlier`` one."""
        low, high = extremes(phase, series, count)
        found = np.where(low == high, low, OFF_GRID)
        for candidate in (low, high) if earlier is None else (low, high, earlier):
            if (untried := (candidate != found) & (candidate != OFF_GRID)).any():
                rows = np.flatnonzero(untried[series])
                fits = self.fits(times[rows], step[rows], phase[rows], candidate[series[rows]])
                untried[series[rows[~fits]]] = False
                found[untried] = candidate[untried]
        return found

    def ceil(self, moments: pd.Index, phase: np.ndarray) -> np.ndarray:
        """``(moments, phases)``: the first step at or after each moment, which need not be on the grid."""
        phases, which = np.unique(phase, return_inverse=True)
        step = self.locate(moments)[0][:, None] + np.zeros_like(phases) - 2
        moments = moments if self.kind == "number" else moments.as_unit(self.unit)
        for _ in range(4):
            times = self.stamps(step.ravel(), np.tile(phases, len(moments)), moments)
            step += ((times.to_timestamp() if self.period else times) < moments.repeat(len(phases))).reshape(step.shape)
        return step[:, which]

    def local(self, step: np.ndarray, phase: np.ndarray) -> pd.DatetimeIndex:
        """The wall-clock times of steps."""
        if self.kind in ("elapsed", "wall"):
            times = pd.DatetimeIndex(self._dates(step * self.stride + phase))
            if self.zone and self.kind == "elapsed":
                return times.tz_localize("UTC").tz_convert(self.zone).tz_localize(None)
            return times
        if self.kind == "calendar":
            before = max(0, -int(step.min()))
            return pd.DatetimeIndex(self._dates(self._calendar(before, max(0, int(step.max())))[step + before]))
        lag, time = np.divmod(phase, self.day)
        if self.kind == "business":
            calendar = np.busdaycalendar(self.weekmask, np.array(self.holidays, "M8[D]"))
            days = np.busday_offset(FIRST_DAY, step * self.stride + lag, "forward", busdaycal=calendar)
        else:
            months = (step * self.stride + lag // 31).astype("M8[M]")
            first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
            days = last - lag % 31 if self.kind == "month_end" else np.minimum(first + lag % 31, last)
        return pd.DatetimeIndex(self._dates(days.astype(np.int64) * self.day + time))

    def stamps(self, step: np.ndarray, phase: np.ndarray, like: pd.Index) -> pd.Index:
        """The times of steps, with the type, zone and resolution of ``like``."""
        if self.kind == "number":
            return pd.Index(step * self.stride + phase)
        if self.zone and self.kind == "elapsed":
            times = pd.DatetimeIndex(self._dates(step * self.stride + phase), tz="UTC")
        else:
            times = self.local(step, phase)
            if self.period:
                return times.to_period(self.period)
            if self.zone:
                times = localize(times, self.zone)
        return (times.tz_convert(like.tz) if self.zone else times).as_unit(like.unit)
