"""Finding the times of the week at which a shop or a market is closed. Those are not steps at all."""

from math import lgamma, log

import numpy as np

from .counting import FIRST_MONDAY

CHANCE = 1e-3  # of a time staying empty by accident, below which it counts as closed
LARGEST = 20_000_000  # steps that are examined at most
WEEKEND = np.arange(7) >= 5


def _closed(slot: np.ndarray, present: np.ndarray, count: int, least: int = 2) -> np.ndarray:
    """Which of ``count`` slots are closed, given the slot of each step and whether the step has a row.

    They are those that never have a row, if each came up ``least`` times and rows lost at random cannot explain it.
    """
    visits = np.bincount(slot, minlength=count)
    empty = (visits >= least) & (np.bincount(slot[present], minlength=count) == 0)
    if not empty.any():
        return empty
    slots, chosen = np.count_nonzero(visits), np.count_nonzero(empty)
    ways = lgamma(slots + 1) - lgamma(chosen + 1) - lgamma(slots - chosen + 1)
    return empty & (ways + visits[empty].sum() * log(1 - present.mean()) < log(CHANCE))


def open_weekdays(dates: np.ndarray, weekends_close: bool) -> np.ndarray:
    """Which weekdays are open, Monday first, given the days since 1970 that have rows.

    With ``weekends_close``, one weekend without rows is proof enough.
    """
    present = np.bincount(dates - dates.min()) > 0
    weekday = (np.arange(dates.min(), dates.max() + 1) - FIRST_MONDAY) % 7
    closed = _closed(weekday, present, 7)
    weekend = WEEKEND[weekday]
    if weekends_close and weekend.any() and not present[weekend].any():
        closed |= WEEKEND
    return ~closed


def _kept_to(present: np.ndarray, is_open: np.ndarray) -> bool:
    """Whether ``(days, times of day)`` show set hours. Daylight and stray stamps leave times that are seldom used."""
    visits = is_open.sum(0)
    usage = present.sum(0)[visits > 0] / visits[visits > 0]
    return bool(np.median(usage) >= 0.25 and usage.min() >= 0.4 * np.median(usage))


def opening_slots(ticks: np.ndarray, step: int, day: int) -> np.ndarray | None:
    """The open times of the week, in ticks since Monday began, or None if nothing is closed.

    ``ticks`` are the local times that have rows, on a grid of ``step`` ticks.
    """
    per_day, (date, time) = day // step, np.divmod(ticks, day)
    if day % step or per_day > 86400 or np.ptp(time % step):
        return None
    dates, row = np.unique(date, return_inverse=True)
    if len(dates) * per_day > LARGEST:
        return None
    present = np.zeros((len(dates), per_day), bool)
    present[row, time // step] = True
    # Only days with rows are examined, and of those nothing before the first row or after the last.
    examined, rows = np.zeros_like(present), np.flatnonzero(present)
    examined.flat[rows[0] : rows[-1] + 1] = True
    weekday = (dates - FIRST_MONDAY) % 7
    time_of_week = weekday[:, None] * per_day + np.arange(per_day)

    closed_daily = _closed(time_of_week[examined] % per_day, present[examined], per_day)
    is_open = open_weekdays(dates, weekends_close=bool(closed_daily.any()))[:, None] & ~closed_daily
    examined &= is_open[weekday]
    is_open &= ~_closed(time_of_week[examined], present[examined], 7 * per_day, least=3).reshape(7, per_day)
    if is_open.all() or not _kept_to(present, examined & is_open[weekday]):
        return None
    return np.flatnonzero(is_open) * step + time[0] % step
