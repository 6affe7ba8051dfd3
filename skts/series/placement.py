"""Putting a table's rows into a panel, behind any history that provably precedes them."""

from dataclasses import replace

import numpy as np

from ..limits import require_memory
from .absence import Layout, fill_absent_steps
from .locating import Located, refuse_duplicates
from .panel import Panel, bounds_of, ranges
from .schema import Schema
from .table import Table

EMPTIEST = 1000  # steps per row, beyond which a large panel is taken for a mistyped stamp


def hide_weightless(values: np.ndarray, weights: np.ndarray | None, schema: Schema) -> np.ndarray:
    """The values, with the targets unobserved in rows of weight 0."""
    if weights is None or weights.all() or not schema.target_channels:
        return values
    values = np.array(values)
    values[np.flatnonzero(weights == 0)[:, None], schema.target_channels] = np.nan
    return values


def read_rows(table: Table, schema: Schema) -> Panel:
    """A table's numbers as they come, before they are sorted into series."""
    values, known = schema.read(table)
    weights = schema.read_weights(table, values)
    rows = Panel.of_samples(hide_weightless(values, weights, schema), np.array([len(table)]))
    return replace(rows, known=known, weights=weights)


def require_room(table: Table, located: Located, size: int, rows: Panel) -> None:
    """Refuse a panel of ``size`` steps if it would not fit into memory, or would be nearly empty."""
    if size <= len(table):
        return
    longest = np.flatnonzero(table.series == (located.stop - located.start).argmax())
    start, end = (table.describe(longest[pick(located.step[longest])]) for pick in (np.argmin, np.argmax))
    width = 8 * (rows.values.shape[1] + rows.known.shape[1] + 1)
    require_memory(
        size * width,
        f"A grid of {size:,} steps for {len(table):,} rows (the longest series runs from {start} to {end})",
        "Look for a mistyped stamp, or resample to a coarser frequency.",
        max(1e9, EMPTIEST * len(table) * width),
    )


def write_rows(panel: Panel, position: np.ndarray, rows: Panel, table: Table) -> np.ndarray:
    """Write a table's rows at their positions, and return which positions have a row."""
    present = np.zeros(len(panel.values), bool)
    present[position] = True
    if np.count_nonzero(present) < len(table):
        refuse_duplicates(table, np.flatnonzero(np.bincount(position)[position] > 1))
    panel.values[position], panel.known[position] = rows.values, rows.known
    if panel.weights is not None:
        panel.weights[position] = rows.weights
    return present


def _refuse_coarser(panel: Panel, present: np.ndarray, table: Table, schema: Schema) -> None:
    if schema.frequency is None or schema.fill_absent is not None or len(table) <= table.n_series + 1:
        return
    adjacent = present[1:] & present[:-1]
    adjacent[panel.bounds[1:-1] - 1] = False
    if not adjacent.any():
        raise ValueError(
            f"No two rows are one step apart at the frequency of fit, {schema.frequency.name!r}: "
            f"X has a coarser one ({table.describe(0)}, {table.describe(1)}, …). Resample X, or fit again."
        )


def _continuing(located: Located, history: Panel | None) -> np.ndarray:
    """The series whose remembered steps begin before their rows, or with them."""
    series = np.flatnonzero(located.match >= 0)
    if history is None:
        return series
    old = located.match[series]
    return series[(history.phase[old] == located.phase[series]) & (history.first[old] <= located.start[series])]


def _link(panel: Panel, history: Panel, located: Located, series: np.ndarray, filled: bool) -> np.ndarray:
    """Put the history in front of the rows of the continuing ``series``.

    Returns the step of each series from which the table speaks for it, so that a step without a row is absent.
    """
    old, start = located.match[series], located.start[series]
    if (panel.first[series] < start).any():
        panel.copy_from(history, series, old, start)
    panel.earlier = np.full((panel.n_series, panel.values.shape[1]), np.nan)
    panel.earlier[series] = history.last_observed(old, history.positions(old, panel.first[series]))[0]
    # A table speaks for a series from its first row on, or with fill_absent from the first row of any series.
    remembered = np.minimum(history.stops[old], start)
    given = np.maximum(located.earliest(), remembered) if filled else start
    if (given > remembered).any():
        panel.holes = np.zeros((panel.n_series, 2), np.int64)
        panel.holes[series] = np.column_stack([remembered, given])
    covered = panel.first.copy()
    covered[series] = np.maximum(given, panel.first[series])
    return covered


def _first_steps(located: Located, history: Panel, series: np.ndarray, reach: int, filled: bool) -> np.ndarray:
    """Where each series begins: up to ``reach`` steps before its rows, if something is known about those steps."""
    old, start = located.match[series], located.start[series]
    begin = np.maximum(history.first[old], start - reach)
    first = located.start.copy()
    first[series] = np.where((history.stops[old] > begin) | filled, begin, start)
    return first


def lay_out(table: Table, schema: Schema, history: Panel | None = None, reach: int = 0) -> Layout:
    """The panel of a table, with up to ``reach`` earlier steps of ``history``. Absent steps are left unobserved."""
    rows, located = read_rows(table, schema), Located.of(table, schema.frequency, history)
    filled, continuing = schema.fill_absent is not None, _continuing(located, history)
    first = located.start if history is None else _first_steps(located, history, continuing, reach, filled)
    # With fill_absent, a series without recent rows has not ended: its recent steps are absent.
    stop = located.filled_stops() if filled else located.stop
    panel = replace(rows, bounds=bounds_of(stop - first), first=first, phase=located.phase, ids=table.ids)
    position = located.step + (panel.bounds[:-1] - first)[table.series if table.n_series > 1 else 0]
    present = None
    # Sorted rows without gaps are a panel as they are, and are not copied.
    if panel.bounds[-1] != len(table) or not (position[1:] > position[:-1]).all():
        require_room(table, located, int(panel.bounds[-1]), rows)
        panel = rows.blank(first, stop - first, located.phase, table.ids)
        present = write_rows(panel, position, rows, table)
        _refuse_coarser(panel, present, table, schema)
    covered = first
    if history is not None and len(continuing):
        covered = _link(panel, history, located, continuing, filled)
    if present is None or (stop - covered).sum() == len(table):
        return Layout(panel, position, position[:0])
    spoken_for = ranges(panel.bounds[1:] - (stop - covered), stop - covered)
    return Layout(panel, position, spoken_for[~present[spoken_for]])


def place(
    table: Table, schema: Schema, history: Panel | None = None, reach: int = 0, as_history: bool = False
) -> tuple[Panel, np.ndarray]:
    """The panel of :func:`lay_out` with its absent steps filled in, and each row's position in it."""
    layout = lay_out(table, schema, history, reach)
    fill_absent_steps(layout, schema, table, as_history)
    return layout.panel, layout.position
