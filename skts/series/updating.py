"""Taking new rows into the remembered end of each series."""

from dataclasses import replace

import numpy as np

from .absence import Layout, fill_absent_steps
from .ids import sorted_ids
from .locating import Located, common_stops
from .panel import FAR, Panel, ranges
from .placement import read_rows, require_room, write_rows
from .schema import Schema
from .table import Table


def _refuse_holes(history: Panel, table: Table, located: Located, schema: Schema) -> None:
    """Refuse rows that do not join on to the history. With ``fill_absent``, one series' rows speak for all."""
    assert schema.frequency is not None
    match, known = located.match, located.match >= 0
    if schema.fill_absent is None:
        due, remedy = history.stops[match], "with NaN for what was not observed"
        late = known & (located.start > due)
    else:
        due = np.full(table.n_series, history.stops.max())
        late = (located.start == located.start.min()) & (located.start > due)
        remedy = f"and for a time at which no series has a row, any one row with {schema.fill_absent}"
    shifted = known & (located.phase != history.phase[match])
    if not (late | shifted).any():
        return
    series = np.flatnonzero(late | shifted)[:1]
    rows = np.flatnonzero(table.series == series[0])
    start = table.describe(rows[located.step[rows].argmin()])
    phase = np.where(known, history.phase[match], located.phase)[series]
    expected = schema.frequency.stamps(due[series], phase, table.times)[0]
    if shifted[series[0]]:
        raise ValueError(f"{start} is off the remembered grid, whose next time is {expected}. Round it to that grid.")
    raise ValueError(
        f"The rows would leave a hole: they start at {start}, but the next time after the remembered rows is "
        f"{expected}. Pass the rows from then on, {remedy}."
    )


def _all_series(history: Panel, table: Table, match: np.ndarray) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """The sorted ids of the history and the table together, and the places of the series of each among them."""
    new = match < 0
    if history.ids is None or table.ids is None or not new.any():
        return history.ids, np.arange(history.n_series), match
    places, ids = sorted_ids(np.append(history.ids, table.ids[new]))
    match = match.copy()
    match[new] = history.n_series + np.arange(new.sum())
    return ids, places[: history.n_series], places[match]


def with_rows(history: Panel, table: Table, schema: Schema, length: int) -> Panel:
    """The last ``length`` steps of every series, after a table's rows have been added or have replaced old ones."""
    rows, located = read_rows(table, schema), Located.of(table, schema.frequency, history)
    _refuse_holes(history, table, located, schema)
    ids, old, given = _all_series(history, table, located.match)
    count = 1 if ids is None else len(ids)
    first, stop, phase = np.full(count, FAR), np.full(count, -FAR), np.zeros(count, np.int64)
    first[given], stop[given], phase[given] = located.start, located.stop, located.phase
    first[old], stop[old] = np.minimum(first[old], history.first), np.maximum(stop[old], history.stops)
    phase[old] = history.phase
    if schema.fill_absent is not None:
        stop = common_stops(stop, phase)
    require_room(table, located, int((stop - first).sum() - len(history.values)), rows)

    panel = history.blank(first, stop - first, phase, ids)
    panel.copy_from(history, old, np.arange(history.n_series), history.stops)
    table = replace(table, series=given[table.series], ids=ids)
    position = panel.positions(table.series, located.step)
    present = write_rows(panel, position, rows, table)
    fill_absent_steps(Layout(panel, position, _absent(panel, present, history, old)), schema, table, as_history=True)
    _keep_last_values(panel, history, old)
    return panel.tail(length)


def _absent(panel: Panel, present: np.ndarray, history: Panel, old: np.ndarray) -> np.ndarray:
    """The positions that have no row and were not remembered, before and after what the ``old`` series remembered."""
    start, stop = panel.bounds[:-1].copy(), panel.bounds[:-1].copy()
    start[old], stop[old] = panel.positions(old, history.first), panel.positions(old, history.stops)
    edges = np.column_stack([panel.bounds[:-1], start, stop, panel.bounds[1:]]).reshape(-1, 2)
    fresh = ranges(edges[:, 0], edges[:, 1] - edges[:, 0])
    return fresh[~present[fresh]]


def _keep_last_values(panel: Panel, history: Panel, old: np.ndarray) -> None:
    """Carry over what was last observed before the history, which rows from further back must not displace."""
    if history.earlier is None:
        return
    panel.earlier = np.full((panel.n_series, panel.values.shape[1]), np.nan)
    panel.earlier[old] = history.earlier
    series, channel = np.nonzero((panel.first[old] < history.first)[:, None] & ~np.isnan(history.earlier))
    # Only a history of full length has earlier values, so the step before it is cut off again.
    panel.values[panel.positions(old[series], history.first[series] - 1), channel] = history.earlier[series, channel]
