"""The windows from which to forecast past the end of a history, with what ``future`` says of those steps."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..series.locating import Located
from ..series.panel import FAR, extremes, find_ids
from ..series.table import Table, as_pandas, is_dated, read_table
from ..series.warnings import ShortHistoryWarning
from ..series.windows import Windows
from .composites import transform_with
from .history import History


def _through_earlier_steps(future: Any, history: History) -> Any:
    """``future`` after the steps before the Windowizer, which expect every column of the history."""
    before, past = history.route.before, as_pandas(history.X)
    if past is None:
        raise ValueError(
            f"{type(before[0]).__name__} comes before the Windowizer and needs whole rows, which are not remembered. "
            "Pass the history along with future."
        )
    if not (isinstance(future, pd.DataFrame) and isinstance(past, pd.DataFrame)):
        return transform_with(before, future)
    absent = [name for name in past.columns if name not in future.columns]
    results = []
    for rows in (np.arange(len(future)) % len(past), -1 - np.arange(len(future)) % len(past)):
        stand_ins = past[absent].iloc[rows].set_axis(future.index)
        results.append(transform_with(before, pd.concat([future, stand_ins], axis=1)[past.columns]))
    # Two different stand-ins show whether a known column is made from an absent one.
    first, second = (pd.DataFrame(as_pandas(result)) for result in results)
    schema = history.windows.schema
    made_up = [
        name
        for name in schema.known_columns
        if name in absent or (name in first and not first[name].equals(second[name]))
    ]
    if lacking := [name for name in made_up if name not in schema.static]:
        raise ValueError(f"future lacks the known column {lacking[0]!r}, or what it is made from. It lacks {absent}.")
    return first.drop(columns=made_up, errors="ignore") if made_up else results[0]


def _named(values: np.ndarray, history: History) -> pd.DataFrame:
    """An array of the known columns, or of all columns, as a frame."""
    windowizer = history.route.windowizer
    names = list(getattr(windowizer, "feature_names_in_", range(windowizer.n_features_in_)))
    if values.shape[1] != len(names):
        names = list(np.atleast_1d(np.array(windowizer.known, dtype=object)))
    if values.shape[1] != len(names):
        raise ValueError(f"future has {values.shape[1]} columns. Pass the known ones, {names}, or all.")
    return pd.DataFrame(values, columns=names).infer_objects()


def _read(future: Any, history: History, steps: int) -> Table:
    """The table of ``future``, in the form that the Windowizer knows."""
    future, windowizer, schema = as_pandas(future), history.route.windowizer, history.windows.schema
    if history.lost_dates and is_dated(future):
        future = history.rows_for(future, steps)
    if history.route.before:
        future = as_pandas(_through_earlier_steps(future, history))
    if not isinstance(future, pd.DataFrame):
        future = _named(np.asarray(future).reshape(len(future), -1), history)
    table = read_table(future, windowizer.time_col, windowizer.id_col, schema.spelling)
    if lacking := [name for name in schema.changing_columns if name not in table.columns]:
        raise ValueError(f"future lacks the known columns {lacking}. Add their values for the steps to forecast.")
    schema.check_form(table, "future")
    return table


def _known_series(history: History, table: Table) -> Windows:
    """The end of each series of the history, and of each other one in ``future`` that the Windowizer remembers."""
    ends = history.ends()
    if table.ids is None or ends.schema.frequency is None or history.X is None:
        return ends
    absent = table.ids[find_ids(ends.panel.ids, table.ids, 0) < 0]
    tail = history.route.windowizer.latest().panel
    match = find_ids(tail.ids, absent, 0) if len(absent) else np.empty(0, np.int64)
    if not len(match := match[match >= 0]):
        return ends
    lengths, fill = tail.lengths[match], ends.schema.fill_absent
    if fill is not None:  # such a series had no rows in the history, so all its steps there are absent
        lengths = np.maximum(lengths, ends.panel.stops.max() - tail.first[match])
    others = tail.excerpts(match, tail.bounds[match], lengths)
    if fill is not None:
        series = np.arange(len(match)).repeat(lengths)
        since = np.maximum(tail.stops[match], ends.panel.steps(ends.series, history.first).min())
        others.values[others.steps(series, np.arange(len(series))) >= since[series], : len(ends.schema.numeric)] = fill
    panel = ends.panel.join(others)
    return replace(ends, panel=panel).at(np.arange(panel.n_series), panel.bounds[1:])


def _name(windows: Windows, row: int) -> str:
    """A window's series, as the end of a phrase."""
    return "" if windows.panel.ids is None else f" of series {windows.panel.ids[windows.series[row]]!r}"


def _when(windows: Windows, row: int, ahead: int = 0) -> str:
    """The time that lies ``ahead`` of a window's origin."""
    if windows.schema.frequency is None:
        return f"step {ahead + 1}"
    return str(windows.times(windows.series[[row]], windows.position[[row]] + ahead)[0])


def _check_gaps(origins: Windows) -> None:
    """A series that ended early is forecast across its gap, with a warning. A gap after all history is refused."""
    panel = origins.panel
    gap = origins.position - panel.bounds[origins.series + 1]
    if not gap.any():
        return
    beyond = panel.steps(origins.series, origins.position).min() > panel.stops.max()
    row = int(np.flatnonzero(gap)[0])
    what = f"The history{_name(origins, row)} ends at {_when(origins, row, -int(gap[row]) - 1)}"
    if beyond:
        raise ValueError(
            f"{what}, and future lacks {_when(origins, row, -int(gap[row]))}: it starts at {_when(origins, row)}. "
            "Pass the rows in between as history, with NaN for what was not observed, or start future earlier."
        )
    others = f", as are {np.count_nonzero(gap) - 1:,} more" if np.count_nonzero(gap) > 1 else ""
    message = f"{what}, before its future starts at {_when(origins, row)}. It is forecast across the gap{others}."
    warnings.warn(f"{message} To skip a series, leave it out of future.", ShortHistoryWarning, stacklevel=6)


def _empty_windows(ends: Windows, table: Table, located: Located, start: np.ndarray, steps: int) -> Windows:
    """A window for each series of ``future`` that has a ``start``, followed by ``steps`` that are yet to be filled."""
    wanted = np.flatnonzero(start < FAR)
    old, new = (wanted[side] for side in (located.match[wanted] >= 0, located.match[wanted] < 0))
    origins = ends.at(located.match[old], ends.panel.positions(located.match[old], start[old]))
    _check_gaps(origins)
    if not len(new):
        return origins.isolated(steps)
    assert table.ids is not None
    length = ends.seq_len
    panel = ends.panel.blank(start[new] - length, np.full(len(new), length + steps), located.phase[new], table.ids[new])
    panel = origins.isolated(steps).panel.join(panel) if len(old) else panel
    order = np.argsort(np.append(old, new))
    return replace(ends, panel=panel).at(order, panel.bounds[order] + length).isolated(steps)


def _locate(table: Table, ends: Windows) -> tuple[Located, np.ndarray]:
    """Where the rows of ``future`` lie, and each series' first step in it after its history, or ``FAR`` if none."""
    panel = ends.panel
    located = Located.of(table, ends.schema.frequency, panel)
    if ends.schema.frequency is None:  # rows without times simply follow their series
        located.match = find_ids(panel.ids, table.ids, table.n_series)
        located.step = located.step + np.where(located.match < 0, 0, panel.stops[located.match])[table.series]
    elif (shifted := (located.match >= 0) & (located.phase != panel.phase[located.match])).any():
        row = int(located.match[shifted.argmax()])
        raise ValueError(f"future lacks {_when(ends, row)}{_name(ends, row)}: its times are off the history's grid.")
    later = located.step >= np.where(located.match < 0, -FAR, panel.stops[located.match])[table.series]
    if not later.any():
        row = max(int(located.match[0]), 0)
        raise ValueError(f"future lacks {_when(ends, row)}{_name(ends, row)}. Give it the steps after the history.")
    return located, extremes(located.step[later], table.series[later], table.n_series)[0]


def _require_values(windows: Windows, table: Table, rows: np.ndarray, slots: np.ndarray, steps: int) -> None:
    """Refuse a ``future`` that has a step twice, or lacks a value that changes over time."""
    if (repeated := np.bincount(slots, minlength=1)[slots] > 1).any():
        raise ValueError(f"future has {table.describe(rows[repeated.argmax()])} twice. Keep one row per step.")
    for name in windows.schema.changing_columns:
        given = np.zeros(len(windows) * steps, bool)
        given[slots] = table.column(name).notna().to_numpy()[rows]
        if not given.all():
            row, ahead = divmod(int(given.argmin()), steps)
            remedy = "" if table.ids is None else ", ask for fewer steps, or leave the series out of future"
            raise ValueError(
                f"future lacks {name!r} at {_when(windows, row, ahead)}{_name(windows, row)}. Give it for all "
                f"{steps} steps after the history{remedy}."
            )


def _write_known(windows: Windows, table: Table, rows: np.ndarray, slots: np.ndarray, steps: int) -> None:
    """Put the known columns of these rows after the windows. A static value that is not given stays as it was."""
    schema, known = windows.schema, windows.panel.known
    position = windows.position[slots // steps] + slots % steps
    values, static = schema.read_known(table)[rows], schema.static_places
    values[:, static] = np.where(np.isnan(values[:, static]), known[position][:, static], values[:, static])
    known[position] = values
    if static:  # a new series may give its attributes in one row only
        ahead = known.reshape(len(windows), -1, known.shape[1])[:, windows.seq_len :]
        ahead[..., static] = np.where(
            np.isnan(ahead[..., static]), windows.static_values()[:, None], ahead[..., static]
        )


def final_windows(history: History, steps: int, future: Any = None) -> tuple[Windows, np.ndarray]:
    """One window for each series to forecast, followed by ``steps`` of known columns, and which series are new.

    ``future`` says which series these are, and from when. Without it, they are all those of the history, each
    from its own end. The window of a new series is empty.
    """
    schema = history.windows.schema
    if future is None:
        if schema.changing_columns:
            raise ValueError(
                f"The columns {schema.changing_columns} are known in advance. Pass their values as future."
            )
        ends = history.ends()
        return ends.isolated(steps) if schema.static else ends, np.zeros(len(ends), bool)
    table = _read(future, history, steps)
    ends = _known_series(history, table)
    located, start = _locate(table, ends)
    windows, new = _empty_windows(ends, table, located, start, steps), (located.match < 0)[start < FAR]
    if new.any() and (lacking := [name for name in schema.static if name not in table.columns + table.id_names]):
        raise ValueError(f"future lacks {lacking}, which the new rows{_name(windows, int(new.argmax()))} need. Add it.")
    ahead = located.step - start[table.series]
    rows = np.flatnonzero((ahead >= 0) & (ahead < steps))
    slots = (np.cumsum(start < FAR) - 1)[table.series[rows]] * steps + ahead[rows]
    _require_values(windows, table, rows, slots, steps)
    _write_known(windows, table, rows, slots, steps)
    return windows, new
