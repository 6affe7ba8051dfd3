"""Steps that have no row. Nothing that a model reads over its horizon may show that a row is absent."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .panel import Panel, last_observed
from .recovery import Recovery, tabulate
from .schema import Schema
from .table import Table


@dataclass
class Layout:
    """A panel, the position of each of a table's rows in it, and the rising positions whose rows are absent."""

    panel: Panel
    position: np.ndarray
    absent: np.ndarray

    def steps(self, position: np.ndarray) -> np.ndarray:
        """The step at positions."""
        return self.panel.steps(self.panel.series_at(position), position)


def _describe(panel: Panel, position: np.ndarray, schema: Schema, table: Table) -> str:
    """The time and series of the first of some positions, for messages."""
    assert schema.frequency is not None
    series = panel.series_at(position[:1])
    when = schema.frequency.stamps(panel.steps(series, position[:1]), panel.phase[series], table.times)[0]
    return f"{when}" if panel.ids is None else f"{when} of series {panel.ids[series[0]]!r}"


def _learn_recoveries(layout: Layout, schema: Schema, table: Table) -> list[Recovery]:
    if schema.frequency is None or not schema.changing_columns:
        return []
    panel = layout.panel
    step, grid = panel.steps(table.series, layout.position), (schema.frequency, int(panel.phase[0]))
    needed = None if schema.fill_absent is None else pd.unique(layout.steps(layout.absent))
    found = [
        Recovery.learn(name, panel.known[layout.position, schema.known_columns.index(name)], step, needed, grid)
        for name in schema.changing_columns
    ]
    return [recovery for recovery in found if recovery is not None]


def learn_known_columns(layout: Layout, schema: Schema, table: Table) -> tuple[Layout, Schema]:
    """Learn which known columns are static and which can be recovered; with ``fill_absent``, leave out the others."""
    panel, names = layout.panel, schema.known_columns
    columns = zip(names, panel.known.T)
    static = [name for name, column in columns if tabulate(table.series, column[layout.position]) is not None]
    schema = replace(schema, static=static)
    schema.recoveries = _learn_recoveries(layout, schema, table)
    recovered = [recovery.column for recovery in schema.recoveries]
    lost = [name for name in schema.changing_columns if name not in recovered]
    if schema.fill_absent is None or not len(layout.absent) or not lost:
        return layout, schema
    warnings.warn(
        f"The known columns {lost} are left out. They have no value where a row is absent, as at "
        f"{_describe(panel, layout.absent, schema, table)}, so they would show the model which steps fill_absent "
        f"stands for. To use them, add the absent rows, with {schema.fill_absent} and the columns' true values.",
        stacklevel=4,
    )
    kept = [place for place, name in enumerate(names) if name not in lost]
    return replace(layout, panel=replace(panel, known=panel.known[:, kept])), schema.ignoring(lost)


def _spread_static(panel: Panel, schema: Schema) -> None:
    """Give static columns their latest value wherever they have none.

    With ``fill_absent`` they take it everywhere, or a column that changed after all would differ at absent steps.
    """
    for place in schema.static_places:
        column = panel.known[:, place]
        unknown = np.isnan(column) | (schema.fill_absent is not None)
        if unknown.any():
            latest = last_observed(column[:, None], panel.bounds, np.arange(panel.n_series), panel.bounds[1:])[0]
            np.copyto(column, latest[:, 0].repeat(panel.lengths), where=unknown)


def _carry_forward(panel: Panel, place: int, position: np.ndarray) -> None:
    """Give a known column, at some rising positions, the value that it had before each run of them."""
    opens = np.append(True, np.diff(position) > 1)
    source = position[opens][opens.cumsum() - 1] - 1
    inside = source >= panel.bounds[panel.series_at(position)]
    panel.known[position[inside], place] = panel.known[source[inside], place]


def _recover(layout: Layout, schema: Schema, name: Any, table: Table) -> np.ndarray:
    """Write a known column at the absent steps where it can be recovered, and return the other positions."""
    recovery = next((recovery for recovery in schema.recoveries or [] if recovery.column == name), None)
    if recovery is None or schema.frequency is None:
        return layout.absent
    column = layout.panel.known[:, schema.known_columns.index(name)]
    step = layout.panel.steps(table.series, layout.position)
    values, found = recovery.at(layout.steps(layout.absent), column[layout.position], step, schema.frequency)
    column[layout.absent] = values
    return layout.absent[~found]


def _fill_known(layout: Layout, schema: Schema, table: Table, as_history: bool) -> None:
    """Recover the changing known columns at absent steps. Where that fails, they keep their previous value.

    That is harmless where absent steps are never targets. With ``fill_absent`` they are, unless ``as_history``.
    """
    for name in schema.changing_columns:
        if not len(lost := _recover(layout, schema, name, table)):
            continue
        if schema.fill_absent is not None and not as_history:
            raise ValueError(
                f"The known column {name!r} has no value at {_describe(layout.panel, lost, schema, table)}, where no "
                "row exists, so it would show the model which steps fill_absent stands for. Add the absent rows, "
                f"with {schema.fill_absent} and the column's true value, or fit without it."
            )
        _carry_forward(layout.panel, schema.known_columns.index(name), lost)


def _fill_weights(layout: Layout, weights: np.ndarray) -> None:
    """Absent steps weigh as much as their series' other steps do on average, so that neither kind is favoured."""
    panel = layout.panel
    weights[layout.absent] = 0
    total, count = (np.add.reduceat(part, panel.bounds[:-1], dtype=np.float64) for part in (weights, weights > 0))
    weights[layout.absent] = np.where(count > 0, total / count.clip(min=1), 1.0)[panel.series_at(layout.absent)]


def fill_absent_steps(layout: Layout, schema: Schema, table: Table, as_history: bool) -> None:
    """Write into the panel what is known about the steps that have no row."""
    panel = layout.panel
    _spread_static(panel, schema)
    if not len(layout.absent):
        return
    if schema.fill_absent is not None:
        panel.values[layout.absent, : len(schema.numeric)] = schema.fill_absent
    if schema.fill_absent is not None or schema.recoveries is not None:
        _fill_known(layout, schema, table, as_history)
    if panel.weights is not None:
        _fill_weights(layout, panel.weights)
