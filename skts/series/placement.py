"""Putting a table's rows into a panel, behind any history that provably precedes them."""

import numpy as np

from ..limits import require_memory
from .frequency import OFF_GRID, Frequency
from .panel import Panel, bounds_of, extremes, find_ids, ranges
from .schema import Schema
from .table import Table

EMPTIEST = 1000  # steps per row, beyond which a large grid is taken for a mistyped stamp


def count_rows(table: Table) -> np.ndarray:
    """Each row's number within its series."""
    step = np.arange(len(table))
    if table.n_series > 1:
        counts = np.bincount(table.series)
        step[np.argsort(table.series, kind="stable")] = ranges(np.zeros_like(counts), counts)
    return step


def _refuse_duplicates(table: Table, rows: np.ndarray) -> None:
    if len(rows):
        raise ValueError(
            f"Duplicate timestamps: {table.describe(rows[0])} appears more than once. Aggregate or drop the "
            "duplicates; pass id_col if these are several series; localise times that daylight saving repeats."
        )


def locate_rows(table: Table, frequency: Frequency, earlier: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's step and each series' phase, which in doubt is the ``earlier`` one."""
    assert table.times is not None
    step, phase = frequency.locate(table.times)
    found = frequency.phases(table.times, step, phase, table.series, table.n_series, earlier)
    if (wrong := found == OFF_GRID).any():
        rows = np.flatnonzero(table.series == wrong.argmax())
        _refuse_duplicates(table, rows[table.times[rows].duplicated()])
        phases, counts = np.unique(phase[rows], return_counts=True)
        usual = phases[np.where(phases == OFF_GRID, 0, counts).argmax()]
        row = rows[frequency.fits(table.times[rows], step[rows], phase[rows], np.full(len(rows), usual)).argmin()]
        raise ValueError(
            f"Times are irregular: {table.describe(row)} is off the grid of frequency "
            f"{frequency.freq or frequency.offset!r}. Resample or round them to the frequency of fit, or pass freq."
        )
    return step, found


def _check_rows(table: Table, schema: Schema, position: np.ndarray, present: np.ndarray, panel: Panel) -> None:
    if np.count_nonzero(present) < len(table):
        _refuse_duplicates(table, np.flatnonzero(np.bincount(position)[position] > 1))
    adjacent = present[1:] & present[:-1]
    adjacent[panel.bounds[1:-1] - 1] = False
    if schema.frequency and schema.fill_absent is None and len(table) > panel.n_series + 1 and not adjacent.any():
        raise ValueError(
            f"No two rows are one step apart at the frequency of fit, {schema.frequency.offset!r}: "
            f"X has a coarser one ({table.describe(0)}, {table.describe(1)}, …). Resample X, or fit again."
        )


def _fill_absent(panel: Panel, absent: np.ndarray, schema: Schema) -> None:
    panel.values[absent, : len(schema.numeric)] = schema.fill_absent
    if panel.known.shape[1]:
        # Were they left unknown, a model would learn that unknown covariates mean an absent step.
        source = np.where(absent, 0, np.arange(len(absent)))
        source[panel.bounds[:-1]] = panel.bounds[:-1]
        panel.known[:] = panel.known[np.maximum.accumulate(source)]


def place(table: Table, schema: Schema, history: Panel | None = None, reach: int = 0) -> tuple[Panel, np.ndarray]:
    """The panel of a table and each row's position in it, with up to ``reach`` earlier steps of ``history``."""
    values, known = schema.read(table)
    count, earlier = table.n_series, None
    if history is not None and schema.frequency:
        match = find_ids(history.ids, table.ids, count)
        earlier = np.where(match < 0, OFF_GRID, history.phase[match])
    if schema.frequency:
        step, phase = locate_rows(table, schema.frequency, earlier)
    else:
        step, phase = count_rows(table), np.zeros(count, np.int64)
    start, last = extremes(step, table.series, count)
    if schema.frequency and schema.fill_absent is not None:
        # A series with no recent rows has not ended: its recent steps are absent.
        latest = table.times[np.full(count, table.times.argmax())]
        end, end_phase = schema.frequency.locate(latest)
        last = np.maximum(last, end - ((phase > end_phase) & ~schema.frequency.fits(latest, end, end_phase, phase)))
    first, copied = start, np.zeros(count, np.int64)
    if history is not None and schema.frequency:
        begin = np.maximum(history.first[match], start - reach)
        copied = np.minimum(history.first[match] + history.lengths[match], start) - begin
        copied = np.where(earlier == phase, copied.clip(min=0), 0)
        first = np.where(copied > 0, begin, start)
    bounds = bounds_of(last - first + 1)
    position = step + (bounds[:-1] - first)[table.series if count > 1 else 0]
    panel = Panel(values, known, bounds, first, phase, table.ids)
    size = int(bounds[-1])
    if size == len(table) and (position[1:] > position[:-1]).all() and (count == 1 or size > 2 * count):
        return panel, position

    if size > len(table):
        rows = np.flatnonzero(table.series == (last - first).argmax())
        ends = table.describe(rows[step[rows].argmin()]), table.describe(rows[step[rows].argmax()])
        width = 8 * (values.shape[1] + known.shape[1] + 1)
        require_memory(
            size * width,
            f"A grid of {size:,} steps for {len(table):,} rows (the longest series runs from {ends[0]} to {ends[1]})",
            "Look for a mistyped stamp, or resample to a coarser frequency.",
            max(1e9, EMPTIEST * len(table) * width),
        )
    present = np.zeros(size, bool)
    present[position] = True
    _check_rows(table, schema, position, present, panel)
    panel.values, panel.known = (np.full((size, part.shape[1]), np.nan) for part in (values, known))
    panel.values[position], panel.known[position] = values, known
    if history is not None and copied.any():
        target = ranges(bounds[:-1], copied)
        source = ranges(history.bounds[match] + first - history.first[match], copied)
        panel.values[target], panel.known[target] = history.values[source], history.known[source]
        present[target] = True
        # Nothing says what happened between the end of the history and the start of the table.
        present[ranges(bounds[:-1] + copied, (start.min() - first - copied).clip(min=0))] = True
    if schema.fill_absent is not None:
        _fill_absent(panel, ~present, schema)
    return panel, position
