"""Finding the step of each of a table's rows."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from .frequency import OFF_GRID, Frequency
from .jitter import snapped
from .panel import Panel, extremes, find_ids, ranges
from .table import Table


def count_rows(table: Table) -> np.ndarray:
    """Each row's number within its series."""
    step = np.arange(len(table))
    if table.n_series > 1:
        counts = np.bincount(table.series)
        step[np.argsort(table.series, kind="stable")] = ranges(np.zeros_like(counts), counts)
    return step


def refuse_duplicates(table: Table, rows: np.ndarray) -> None:
    """Refuse these rows, if there are any, for sharing their steps with others."""
    if len(rows):
        raise ValueError(
            f"Duplicate timestamps: {table.describe(rows[0])} appears more than once. Aggregate or drop the "
            "duplicates; pass id_col if these are several series; localise times that daylight saving repeats."
        )


def _refuse_irregular(table: Table, times: pd.Index, frequency: Frequency, rows: np.ndarray) -> NoReturn:
    """Name the first of a series' rows that is off the grid which most of them keep to."""
    times = times[rows]
    refuse_duplicates(table, rows[times.duplicated()])
    step, phase = frequency.locate(times)
    phases, counts = np.unique(phase, return_counts=True)
    usual = phases[np.where(phases == OFF_GRID, 0, counts).argmax()]
    row = rows[frequency.fits(times, step, phase, np.full(len(rows), usual)).argmin()]
    if frequency.kind in ("hours", "business") and (phase[rows == row] == OFF_GRID).all():
        always = "D" if frequency.kind == "business" else frequency.freq
        remedy = (
            "If it is a closed time, drop the row. To make every time a step, fit with a row for each, NaN where "
            f"nothing was observed, or with Windowizer(freq={always!r})."
        )
    else:
        remedy = (
            "Resample the times to one frequency, or pass freq. Where each row is a period of its own length, as in a "
            "fiscal calendar, give the periods step numbers and pass those as time_col."
        )
    raise ValueError(
        f"Times are irregular: {table.describe(row)} is off the grid of frequency {frequency.name!r}. {remedy}"
    )


def locate_rows(table: Table, frequency: Frequency, earlier: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's step and each series' phase, which in doubt is the ``earlier`` one. Jitter is taken off."""

    def locate(times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        step, phase = frequency.locate(times)
        return step, frequency.phases(times, step, phase, table.series, table.n_series, earlier)

    if not frequency.jitter:
        step, phases = locate(table.times)
        moved = earlier is not None and ((earlier != OFF_GRID) & (earlier != phases)).any()
        if not moved and (phases != OFF_GRID).all():
            return step, phases
    times = snapped(table.times, table.series, frequency, earlier)
    step, phases = locate(times)
    if (wrong := phases == OFF_GRID).any():
        _refuse_irregular(table, times, frequency, np.flatnonzero(table.series == wrong.argmax()))
    return step, phases


def common_stops(stop: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """The step after each series' last, if every series ran on to the latest time of any."""
    latest = stop.max()
    return latest - (phase > phase[stop == latest].max())


@dataclass
class Located:
    """Where a table's rows lie in time.

    Attributes
    ----------
    step : ndarray of shape (rows,)
        Each row's step.
    phase, start, stop : ndarray of shape (series,)
        Each series' phase, its first step, and the step after its last.
    match : ndarray of shape (series,)
        Each series' place in the history, or -1.
    extent : pair of ndarray of shape (2,), or None
        The steps and phases of the first and last time of the panel that the table is a partition of.
    """

    step: np.ndarray
    phase: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    match: np.ndarray
    extent: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def of(cls, table: Table, frequency: Frequency | None, history: Panel | None) -> "Located":
        """Locate a table. Rows without times count from 0 in each series, and continue no history."""
        count = table.n_series
        match, earlier = np.full(count, -1), None
        if frequency is None:
            step, phase = count_rows(table), np.zeros(count, np.int64)
        else:
            if history is not None:
                match = find_ids(history.ids, table.ids, count)
                earlier = np.where(match < 0, OFF_GRID, history.phase[match])
            step, phase = locate_rows(table, frequency, earlier)
        start, last = extremes(step, table.series, count)
        extent = None if frequency is None or table.extent is None else frequency.locate(table.extent)
        return cls(step, phase, start, last + 1, match, extent)

    def earliest(self) -> int:
        """The first step of any series."""
        return int(self.start.min() if self.extent is None else self.extent[0][0])

    def filled_stops(self) -> np.ndarray:
        """The step after each series' last, if every series ran on to the latest time of any."""
        if self.extent is None:
            return common_stops(self.stop, self.phase)
        step, phase = self.extent
        return common_stops(np.append(self.stop, step[1] + 1), np.append(self.phase, phase[1]))[:-1]
