"""Adding the covariates of the steps to forecast."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..series.frequency import OFF_GRID
from ..series.panel import Panel, extremes, find_ids
from ..series.placement import count_rows
from ..series.table import Table, as_pandas, read_table
from ..series.windows import Windows
from .parts import transform_with


def _read(future: Any, windows: Windows, windowizer: Any) -> Table:
    schema = windows.schema
    future = as_pandas(future)
    if not isinstance(future, pd.DataFrame):
        values = np.asarray(future).reshape(len(future), -1)
        names = list(getattr(windowizer, "feature_names_in_", range(windowizer.n_features_in_)))
        if values.shape[1] != len(names):
            names = list(np.atleast_1d(np.array(windowizer.known, dtype=object)))
        if values.shape[1] != len(names):
            raise ValueError(f"future has {values.shape[1]} columns. Pass the known ones, {names}, or all.")
        future = pd.DataFrame(values, columns=names).infer_objects()
    table = read_table(future, windowizer.time_col, windowizer.id_col)
    if lacking := [name for name in schema.known_columns if name not in table.columns]:
        raise ValueError(f"future lacks the known columns {lacking}. Add their values for the steps to forecast.")
    schema.check_form(table, "future")
    return table


def prepare_future(future: Any, history: Any, before: list[Any], windowizer: Any) -> Any:
    """``future`` through the steps before the Windowizer, which expect every column of ``history``."""
    future, history = as_pandas(future), as_pandas(history)
    if not (isinstance(future, pd.DataFrame) and isinstance(history, pd.DataFrame)):
        return transform_with(before, future)
    absent = [name for name in history.columns if name not in future.columns]
    results = []
    for rows in (np.arange(len(future)) % len(history), -1 - np.arange(len(future)) % len(history)):
        stand_ins = history[absent].iloc[rows].set_axis(future.index)
        results.append(transform_with(before, pd.concat([future, stand_ins], axis=1)[history.columns]))
    # Two different stand-ins show whether a known column is made from an absent one.
    first, second = (pd.DataFrame(as_pandas(result)) for result in results)
    for name in windowizer.schema_.known_columns:
        if name in absent or (name in first and not first[name].equals(second[name])):
            raise ValueError(f"future lacks the known column {name!r}, or what it is made from. It lacks {absent}.")
    return results[0]


def with_future(windows: Windows, future: Any, steps: int, windowizer: Any) -> Windows:
    """``windows``, one per series, with ``steps`` of known covariates after each, and one per new series."""
    schema = windows.schema
    if future is None:
        if schema.known_columns:
            raise ValueError(f"The columns {schema.known_columns} are known in advance. Pass their values as future.")
        return windows
    table = _read(future, windows, windowizer)
    old, span = windows.isolated(steps).panel, windows.seq_len + steps
    match = find_ids(old.ids, table.ids, table.n_series)
    if schema.frequency:
        step, phase = schema.frequency.locate(table.times)
        own = schema.frequency.phases(table.times, step, phase, table.series, table.n_series)
        own = np.where(own == OFF_GRID, extremes(phase, table.series, table.n_series)[0], own)
    else:
        start = np.where(match < 0, 0, old.first[match] + windows.seq_len)
        step, own = count_rows(table) + start[table.series], np.zeros(table.n_series, np.int64)
    new = match < 0
    match[new] = old.n_series + np.arange(new.sum())
    count, blank = old.n_series + int(new.sum()), ((0, int(new.sum()) * span), (0, 0))
    panel = Panel(
        np.pad(old.values, blank, constant_values=np.nan),
        np.pad(old.known, blank, constant_values=np.nan),
        np.arange(count + 1) * span,
        np.append(old.first, extremes(step, table.series, table.n_series)[0][new] - windows.seq_len),
        np.append(old.phase, own[new]),
        None if old.ids is None or table.ids is None else np.append(old.ids, table.ids[new]),
    )
    series = match[table.series]
    ahead = step - panel.first[series] - windows.seq_len
    on_panel = schema.frequency.fits(table.times, step, phase, panel.phase[series]) if schema.frequency else True
    rows = np.flatnonzero((ahead >= 0) & (ahead < steps) & on_panel)
    slots = series[rows] * steps + ahead[rows]
    if (repeated := np.bincount(slots, minlength=1)[slots] > 1).any():
        raise ValueError(f"future has {table.describe(rows[repeated.argmax()])} twice. Keep one row per step.")
    panel.known[series[rows] * span + windows.seq_len + ahead[rows]] = schema.read_known(table)[rows]
    for name in schema.known_columns:
        given = np.zeros(count * steps, bool)
        given[slots] = table.column(name).notna().to_numpy()[rows]
        if not given.all():
            which, offset = divmod(int(given.argmin()), steps)
            when = f"step {offset + 1}"
            if schema.frequency:
                missing = panel.first[[which]] + windows.seq_len + offset
                when = str(schema.frequency.stamps(missing, panel.phase[[which]], table.times)[0])
            whose = "" if panel.ids is None else f" of series {panel.ids[which]!r}"
            raise ValueError(
                f"future lacks {name!r} at {when}{whose}. Give it for all {steps} steps after the history."
            )
    return replace(windows, panel=panel, series=np.arange(count), position=panel.bounds[:-1] + windows.seq_len)
