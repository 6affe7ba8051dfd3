"""Calendar marks: where in its hour, day, week and year a step falls."""

from collections.abc import Sequence

import numpy as np

from .frequency import Frequency

# Lowest value, highest value, and the seconds after which the mark repeats.
MARKS = {
    "second": (0, 59, 60),
    "minute": (0, 59, 3600),
    "hour": (0, 23, 86400),
    "day_of_week": (0, 6, 7 * 86400),
    "day": (1, 31, 31 * 86400),
    "day_of_year": (1, 366, 365 * 86400),
    "week": (1, 53, 365 * 86400),
    "month": (1, 12, 365 * 86400),
}


def default_marks(frequency: Frequency | None) -> list[str]:
    """The marks that suit a frequency."""
    if frequency is None or frequency.kind == "number" or frequency.seconds > 360 * 86400:
        return []
    if frequency.seconds >= 28 * 86400:
        return ["month"]
    if frequency.seconds >= 7 * 86400:
        return ["day", "week"]
    finer = [name for name, unit in (("second", 60), ("minute", 3600), ("hour", 86400)) if frequency.seconds % unit]
    return [*finer, "day_of_week", "day", "day_of_year"]


def learnable_marks(frequency: Frequency | None, names: list[str], steps: int) -> list[str]:
    """Those default marks whose effect a series of this length can show; marks chosen by hand all count.

    A cycle seen less than twice cannot be told from a trend. In data finer than daily, the day of the month
    mostly lets a network recognise single days.
    """
    if frequency is None or names != default_marks(frequency):
        return names
    repeated = [name for name in names if steps * frequency.mean_seconds >= 2 * MARKS[name][2]]
    return [name for name in repeated if name != "day" or frequency.seconds >= 86400]


def calendar_marks(frequency: Frequency, step: np.ndarray, phase: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """``(steps, marks)`` in local time, each scaled from its full range to [-0.5, 0.5]."""
    times = frequency.local(step, phase)
    marks = np.empty((len(times), len(names)), np.float32)
    for i, name in enumerate(names):
        low, high, _ = MARKS[name]
        values = times.isocalendar().week if name == "week" else getattr(times.array, name)
        marks[:, i] = (np.asarray(values, np.float64) - low) / (high - low) - 0.5
    return marks
