"""Counting time in steps of a frequency."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from .counting import OFF_GRID, Counter, EvenSteps, ListedDates, Months, OpenDays, OpeningHours
from .panel import extremes
from .stamps import localize

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
WEEK = 7 * 86400
MONTH = 365.25 / 12 * 86400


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

    The times of a regular series have consecutive steps and one phase, which says where within a step they fall,
    such as the weekday of weekly data. A frequency holds plain values only, so that it can be saved.

    Attributes
    ----------
    kind, stride
        What is counted, and how many of them make a step: a ``"number"``; ticks of ``"elapsed"`` time or of the
        local ``"wall"`` clock; a ``"month"`` or a ``"month_end"``; or ``"business"`` days. Opening ``"hours"``
        count ``slots``, usually ``stride`` ticks apart. A ``"calendar"`` counts the dates of ``freq`` from ``anchor``.
    times
        The kind of index, in the words of :func:`describe_times`.
    freq, period
        The pandas aliases of the step, and of the periods if the times are periods.
    unit, zone
        The length of a tick, and the time zone.
    weekmask, holidays, slots
        The open weekdays, the closed dates, and the open times in ticks since Monday began.
    jitter
        If the training stamps jittered, the ticks between the points of the grid that stamps are moved to.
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
    slots: tuple[int, ...] = ()
    jitter: int = 0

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
            return float(np.median(self._calendar_gaps(8)))
        if self.kind in ("month", "month_end", "business"):
            return self.stride * (86400 if self.kind == "business" else MONTH)
        return self.stride / PER_SECOND[self.unit]

    @property
    def mean_seconds(self) -> float:
        """The length of a step on average, closed times included."""
        if self.kind == "calendar":
            return float(self._calendar_gaps(48 // self.stride + 1).mean())
        if self.kind == "business":
            return WEEK * self.stride / self.weekmask.count("1")
        return WEEK / len(self.slots) if self.kind == "hours" else self.seconds

    def _calendar_gaps(self, count: int) -> np.ndarray:
        return np.diff(pd.date_range("2001-01-01", periods=count + 1, freq=self.freq, unit="s").asi8)

    @property
    def offset(self) -> Any:
        """The pandas offset, or the whole number between step numbers. For opening hours, the step while open."""
        if self.kind == "number":
            return self.stride
        if self.freq is None:
            return pd.DateOffset(months=self.stride)
        if self.kind == "business" and (self.holidays or self.weekmask != "1111100"):
            return offsets.CustomBusinessDay(self.stride, weekmask=self.weekmask, holidays=list(self.holidays))
        return to_offset(self.freq)

    @cached_property
    def counter(self) -> Counter:
        """What turns ticks into steps and back."""
        holidays = np.array(self.holidays, "M8[D]")
        if self.kind in ("month", "month_end"):
            return Months(self.stride, self.day, from_end=self.kind == "month_end", any_day=self.freq is None)
        if self.kind == "business":
            return OpenDays(self.stride, self.day, self.weekmask, holidays)
        if self.kind == "hours":
            return OpeningHours(np.array(self.slots), self.day, holidays)
        if self.kind == "calendar":
            return ListedDates(str(self.freq), self.anchor, self.unit, self.seconds * PER_SECOND[self.unit])
        return EvenSteps(self.stride)

    def ticks(self, times: pd.Index) -> np.ndarray:
        """Times as whole numbers: on the local clock, unless the steps count elapsed time."""
        if self.kind == "number":
            return times.to_numpy()
        if isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        if self.zone and self.kind != "elapsed":
            times = times.tz_convert(self.zone).tz_localize(None)
        return (times if times.unit == self.unit else times.as_unit(self.unit)).asi8

    def locate(self, times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Each time's step and phase. The phase is ``OFF_GRID`` where no series could have that time."""
        return self.counter.locate(self.ticks(times))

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

    def _counted_times(self, step: np.ndarray, phase: np.ndarray) -> pd.DatetimeIndex:
        """The times of steps on the clock that counts them: with the zone for elapsed time, and else without."""
        times = pd.DatetimeIndex(self.counter.ticks(step, phase).view(f"M8[{self.unit}]"))
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone and self.kind == "elapsed" else times

    def local(self, step: np.ndarray, phase: np.ndarray) -> pd.DatetimeIndex:
        """The wall-clock times of steps."""
        times = self._counted_times(step, phase)
        return times if times.tz is None else times.tz_localize(None)

    def stamps(self, step: np.ndarray, phase: np.ndarray, like: pd.Index) -> pd.Index:
        """The times of steps, with the type, zone and resolution of ``like``."""
        if self.kind == "number":
            return pd.Index(self.counter.ticks(step, phase))
        times = self._counted_times(step, phase)
        if self.period:
            return times.to_period(self.period)
        if self.zone:
            times = (localize(times, self.zone) if times.tz is None else times).tz_convert(like.tz)
        return times.as_unit(like.unit)
