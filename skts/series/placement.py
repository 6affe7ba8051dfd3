"""Putting a table's rows on a grid, behind any history that provably precedes them."""

import numpy as np

from ..limits import require_memory
from .clock import OFF_GRID, Clock
from .grid import Grid, bounds_of, extremes, find_ids, ranges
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


def locate_rows(table: Table, clock: Clock, earlier: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's step and each series' phase, which in doubt is the ``earlier`` one."""
    assert table.times is not None
    step, phase = clock.locate(table.times)
    found = clock.phases(table.times, step, phase, table.series, table.n_series, earlier)
    if (wrong := found == OFF_GRID).any():
        rows = np.flatnonzero(table.series == wrong.argmax())
        _refuse_duplicates(table, rows[table.times[rows].duplicated()])
        phases, counts = np.unique(phase[rows], return_counts=True)
        usual = phases[np.where(phases == OFF_GRID, 0, counts).argmax()]
        row = rows[clock.fits(table.times[rows], step[rows], phase[rows], np.full(len(rows), usual)).argmin()]
        raise ValueError(
            f"Times are irregular: {table.describe(row)} is off the grid of frequency "
            f"{clock.freq or clock.offset!r}. Resample or round them to the frequency of fit, or pass freq."
        )
    return step, found


def _check_rows(table: Table, schema: Schema, position: np.ndarray, present: np.ndarray, grid: Grid) -> None:
    if np.count_nonzero(present) < len(table):
        _refuse_duplicates(table, np.flatnonzero(np.bincount(position)[position] > 1))
    adjacent = present[1:] & present[:-1]
    adjacent[grid.bounds[1:-1] - 1] = False
    if schema.clock and schema.fill_absent is None and len(table) > grid.n_series + 1 and not adjacent.any():
        raise ValueError(
            f"No two rows are one step apart at the frequency of fit, {schema.clock.freq or schema.clock.offset!r}: "
            f"X has a coarser one ({table.describe(0)}, {table.describe(1)}, …). Resample X, or fit again."
        )


def _fill_absent(grid: Grid, absent: np.ndarray, schema: Schema) -> None:
    grid.values[absent, : len(schema.numeric)] = schema.fill_absent
    if grid.known.shape[1]:
        # Were they left unknown, a model would learn that unknown covariates mean an absent step.
        source = np.where(absent, 0, np.arange(len(absent)))
        source[grid.bounds[:-1]] = grid.bounds[:-1]
        grid.known[:] = grid.known[np.maximum.accumulate(source)]


def place(table: Table, schema: Schema, history: Grid | None = None, reach: int = 0) -> tuple[Grid, np.ndarray]:
    """The grid of a table and each row's position in it, with up to ``reach`` earlier steps of ``history``."""
    values, known = schema.read(table)
    count, earlier = table.n_series, None
    if history is not None and schema.clock:
        match = find_ids(history.ids, table.ids, count)
        earlier = np.where(match < 0, OFF_GRID, history.phase[match])
    if schema.clock:
        step, phase = locate_rows(table, schema.clock, earlier)
    else:
        step, phase = count_rows(table), np.zeros(count, np.int64)
    start, last = extremes(step, table.series, count)
    if schema.clock and schema.fill_absent is not None:
        # A series with no recent rows has not ended: its recent steps are absent.
        latest = table.times[np.full(count, table.times.argmax())]
        end, end_phase = schema.clock.locate(latest)
        last = np.maximum(last, end - ((phase > end_phase) & ~schema.clock.fits(latest, end, end_phase, phase)))
    first, copied = start, np.zeros(count, np.int64)
    if history is not None and schema.clock:
        begin = np.maximum(history.first[match], start - reach)
        copied = np.minimum(history.first[match] + history.lengths[match], start) - begin
        copied = np.where(earlier == phase, copied.clip(min=0), 0)
        first = np.where(copied > 0, begin, start)
    bounds = bounds_of(last - first + 1)
    position = step + (bounds[:-1] - first)[table.series if count > 1 else 0]
    grid = Grid(values, known, bounds, first, phase, table.ids)
    size = int(bounds[-1])
    if size == len(table) and (position[1:] > position[:-1]).all() and (count == 1 or size > 2 * count):
        return grid, position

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
    _check_rows(table, schema, position, present, grid)
    grid.values, grid.known = (np.full((size, part.shape[1]), np.nan) for part in (values, known))
    grid.values[position], grid.known[position] = values, known
    if history is not None and copied.any():
        target = ranges(bounds[:-1], copied)
        source = ranges(history.bounds[match] + first - history.first[match], copied)
        grid.values[target], grid.known[target] = history.values[source], history.known[source]
        present[target] = True
        # Nothing says what happened between the end of the history and the start of the table.
        present[ranges(bounds[:-1] + copied, (start.min() - first - copied).clip(min=0))] = True
    if schema.fill_absent is not None:
        _fill_absent(grid, ~present, schema)
    return grid, position
