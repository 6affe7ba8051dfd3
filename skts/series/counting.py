"""The ways of counting time in steps.

Each class turns *ticks*, which are whole micro- or nanoseconds since 1970, into a step and a phase, and back.
The phase is ``OFF_GRID`` for a time that no series of that frequency could have.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

OFF_GRID = -1
FIRST_DAY = np.datetime64("1600-01-03")  # a Monday
FIRST_MONDAY = 4  # days from the start of 1970

type StepsAndPhases = tuple[np.ndarray, np.ndarray]


@dataclass
class EvenSteps:
    """Steps of ``stride`` ticks each. The phase is the remainder."""

    stride: int

    def locate(self, ticks: np.ndarray) -> StepsAndPhases:
        step = ticks // self.stride
        return step, ticks - step * self.stride

    def ticks(self, step: np.ndarray, phase: np.ndarray) -> np.ndarray:
        return step * self.stride + phase


def _last_days(months: np.ndarray) -> np.ndarray:
    return (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")


@dataclass
class Months:
    """Steps of ``stride`` months. The phase holds the month within the step, the day and the time of day.

    Days count back from the month's end if ``from_end``. Only with ``any_day`` may they be days that February lacks.
    """

    stride: int
    day: int
    from_end: bool
    any_day: bool

    def locate(self, ticks: np.ndarray) -> StepsAndPhases:
        dates, time = (ticks // self.day).astype("M8[D]"), ticks % self.day
        months = dates.astype("M8[M]")
        step, month = np.divmod(months.astype(np.int64), self.stride)
        day = (_last_days(months) - dates if self.from_end else dates - months).astype(np.int64)
        return step, np.where((day < 28) | self.any_day, (month * 31 + day) * self.day + time, OFF_GRID)

    def ticks(self, step: np.ndarray, phase: np.ndarray) -> np.ndarray:
        days, time = np.divmod(phase, self.day)
        month, day = np.divmod(days, 31)
        months = (step * self.stride + month).astype("M8[M]")
        first, last, shift = months.astype("M8[D]"), _last_days(months), day.astype("m8[D]")
        dates = last - shift if self.from_end else np.minimum(first + shift, last)
        return dates.astype(np.int64) * self.day + time


@dataclass
class OpenDays:
    """Steps of ``stride`` open days. The phase holds the day within the step and the time of day."""

    stride: int
    day: int
    weekmask: str
    holidays: np.ndarray

    def locate(self, ticks: np.ndarray) -> StepsAndPhases:
        dates, time = (ticks // self.day).astype("M8[D]"), ticks % self.day
        calendar = np.busdaycalendar(self.weekmask, self.holidays)
        step, day = np.divmod(np.busday_count(FIRST_DAY, dates, busdaycal=calendar), self.stride)
        return step, np.where(np.is_busday(dates, busdaycal=calendar), day * self.day + time, OFF_GRID)

    def ticks(self, step: np.ndarray, phase: np.ndarray) -> np.ndarray:
        day, time = np.divmod(phase, self.day)
        dates = np.busday_offset(FIRST_DAY, step * self.stride + day, "forward", self.weekmask, self.holidays)
        return dates.astype(np.int64) * self.day + time


class OpeningHours:
    """A step for each of the ``slots``, which are ticks since Monday began, in every week, except on holidays."""

    def __init__(self, slots: np.ndarray, day: int, holidays: np.ndarray) -> None:
        self.slots, self.day = slots, day
        midnights = holidays.astype(np.int64) * day
        spans = zip(self._count(midnights), self._count(midnights + day))
        self.closed = np.array([slot for start, stop in spans for slot in range(start, stop)], np.int64)

    def _count(self, ticks: np.ndarray) -> np.ndarray:
        """The number of the first slot at or after each time, counting holidays too."""
        week, since_monday = np.divmod(ticks - FIRST_MONDAY * self.day, 7 * self.day)
        return week * len(self.slots) + np.searchsorted(self.slots, since_monday)

    def locate(self, ticks: np.ndarray) -> StepsAndPhases:
        count = self._count(ticks)
        step = count - np.searchsorted(self.closed, count)
        return step, np.where(self.ticks(step, step) == ticks, 0, OFF_GRID)

    def ticks(self, step: np.ndarray, phase: np.ndarray) -> np.ndarray:
        count = step + np.searchsorted(self.closed - np.arange(len(self.closed)), step, "right")
        week, slot = np.divmod(count, len(self.slots))
        return (FIRST_MONDAY + 7 * week) * self.day + self.slots[slot]


@dataclass
class ListedDates:
    """A step for each date that pandas lists for ``freq``, with step 0 at the ``anchor``.

    ``usual`` is the usual number of ticks between two dates.
    """

    freq: str
    anchor: int
    unit: str
    usual: float

    def _listed(self, before: int, after: int) -> np.ndarray:
        anchor = pd.Timestamp(self.anchor, unit=self.unit)
        earlier = pd.date_range(end=anchor, periods=before + 1, freq=self.freq, unit=self.unit)
        later = pd.date_range(start=anchor, periods=after + 1, freq=self.freq, unit=self.unit)
        return np.append(earlier.asi8[:-1], later.asi8)

    def locate(self, ticks: np.ndarray) -> StepsAndPhases:
        distances = self.anchor - ticks.min(), ticks.max() - self.anchor
        before, after = (int(max(0, distance) / (0.8 * self.usual)) + 2 for distance in distances)
        listed = self._listed(before, after)
        found = np.searchsorted(listed, ticks).clip(max=len(listed) - 1)
        return found - before, np.where(listed[found] == ticks, 0, OFF_GRID)

    def ticks(self, step: np.ndarray, phase: np.ndarray) -> np.ndarray:
        before = max(0, -int(step.min()))
        return self._listed(before, max(0, int(step.max())))[step + before]


type Counter = EvenSteps | Months | OpenDays | OpeningHours | ListedDates
