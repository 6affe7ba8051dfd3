"""Finding a known column's value at a step that has no row.

Only a column that depends on time alone can be recovered. Its value is then the same whether or not the row exists,
so it cannot tell a model that a row is absent.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .frequency import Frequency

WEEKLY = ("weekday", "time_of_day", "time_of_week")
ONCE = ("date", "step")
KEYS = (*WEEKLY, *ONCE, "day", "month", "week", "day_of_year")  # what a column may depend on, in the order tried


def tabulate(codes: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """The one value that goes with each code from 0 up, or None if some code has two. NaN counts as a value."""
    table = np.full(codes.max() + 1, np.nan)
    table[codes] = values
    return table if np.array_equal(table[codes], values, equal_nan=True) else None


def _keys(key: str, step: np.ndarray, frequency: Frequency, phase: int) -> np.ndarray:
    """The weekday, date or the like of each step, as a whole number."""
    if key == "step" or not len(step):
        return step
    codes, distinct = pd.factorize(step)
    times = frequency.local(distinct, np.full(len(distinct), phase))
    ticks, day = times.asi8, frequency.day
    cyclic = {"weekday": ticks // day % 7, "time_of_day": ticks % day, "time_of_week": ticks % (7 * day)}
    if key in WEEKLY:
        return cyclic[key][codes]
    keys = ticks // day if key == "date" else times.isocalendar().week if key == "week" else getattr(times, key)
    return np.asarray(keys, np.int64)[codes]


@dataclass
class Recovery:
    """A known column as a function of ``key``, one of ``KEYS``, with its ``values`` at the ``keys`` of training."""

    column: Any
    key: str
    phase: int
    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def learn(
        cls, column: Any, values: np.ndarray, step: np.ndarray, needed: np.ndarray | None, grid: tuple[Frequency, int]
    ) -> "Recovery | None":
        """How to recover a column that has these ``values`` at the rows' steps, or None if there is no way.

        ``grid`` is the frequency and a phase. If there are ``needed`` steps, the way must serve them all.
        """
        codes, steps = pd.factorize(step)
        if (by_step := tabulate(codes, values)) is None:
            return None
        rows = np.bincount(codes)
        for key in ("step",) if grid[0].kind == "number" else KEYS:
            key_codes, keys = pd.factorize(_keys(key, steps, *grid))
            if (by_key := tabulate(key_codes, by_step)) is None:
                continue
            # Any column is a function of a key that no two rows share, and of a cycle that was seen once.
            if np.median(np.bincount(key_codes, rows if key in ONCE else None)) < 2:
                continue
            if key in WEEKLY or (needed is not None and np.isin(_keys(key, needed, *grid), keys).all()):
                return cls(column, key, grid[1], keys, by_key)
            if needed is None:
                return cls(column, key, grid[1], keys[:0], by_key[:0])  # each table must show the values itself
        return None

    def at(
        self, wanted: np.ndarray, values: np.ndarray, step: np.ndarray, frequency: Frequency
    ) -> tuple[np.ndarray, np.ndarray]:
        """The column at the ``wanted`` steps, given its ``values`` at the rows' steps, and where it was found.

        If the rows contradict training, only a value that they all share at that very step is used.
        """
        key = self.key
        codes, keys = pd.factorize(np.append(self.keys, _keys(key, step, frequency, self.phase)))
        table = tabulate(codes, np.append(self.values, values))
        if table is None:
            key, (codes, keys) = "step", pd.factorize(step)
            table = tabulate(codes, values)
        if table is None:
            return np.full(len(wanted), np.nan), np.zeros(len(wanted), bool)
        places = pd.Index(keys).get_indexer(_keys(key, wanted, frequency, self.phase))
        # A time of the week that never has a row is unknown every week, which says nothing about any one row.
        return np.append(table, np.nan)[places], (places >= 0) | (key in WEEKLY)
