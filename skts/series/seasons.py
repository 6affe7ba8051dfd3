"""The seasons that a frequency implies, and the look-back that suits them."""

import numpy as np

from .frequency import Frequency

HOUR, DAY = 3600, 86400
UNDATED_LOOK_BACK = 96
LONGEST_LOOK_BACK = 1024


def seasons(frequency: Frequency | None) -> list[int]:
    """The lengths in steps of the cycles that data of this frequency usually have, shortest first."""
    if frequency is None or frequency.kind == "number":
        return []
    if frequency.kind == "business":
        week = frequency.weekmask.count("1")
        cycles = [week / frequency.stride, 52 * week / frequency.stride]
    elif frequency.kind == "hours":
        per_day = np.unique(np.array(frequency.slots) // frequency.day, return_counts=True)[1]
        cycles = [per_day[0], per_day.sum()] if len(per_day) > 1 and not np.ptp(per_day) else [per_day.sum()]
    elif frequency.seconds < DAY:
        spans = [HOUR, DAY] if frequency.seconds < 5 * 60 else [DAY, 7 * DAY]
        cycles = [span / frequency.seconds for span in spans]
    elif frequency.seconds < 28 * DAY:
        cycles = [7 * DAY / frequency.seconds, round(364 * DAY / frequency.mean_seconds)]
    else:
        cycles = [round(365.25 * DAY / frequency.mean_seconds, 1)]
    return [int(cycle) for cycle in cycles if cycle >= 2 and cycle % 1 == 0]


def suitable_look_back(frequency: Frequency | None, lengths: np.ndarray) -> int:
    """A few seasons, as far as the series are long enough for them."""
    if frequency is None or frequency.kind == "number":
        return UNDATED_LOOK_BACK
    cycles = seasons(frequency)
    if not cycles:
        wanted = 12 if frequency.seconds > DAY else UNDATED_LOOK_BACK
    elif frequency.seconds < DAY:
        wanted = max(2 * cycles[-1], 4 * cycles[0]) if 2 * cycles[-1] <= LONGEST_LOOK_BACK else 3 * cycles[0]
    elif frequency.seconds < 7 * DAY:
        wanted = min(16 * cycles[0], 112)
    else:
        wanted = max(20, 4 * cycles[0]) if cycles[0] <= 12 else 2 * cycles[0]
    available = int(np.quantile(lengths, 0.75) * 0.6)
    steps = max(min(wanted, available, LONGEST_LOOK_BACK), 2)
    return max([steps - steps % cycle for cycle in cycles if cycle <= steps][-1:] or [steps])
