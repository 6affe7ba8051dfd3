"""Finding the ids, times and values in what a user passes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

from .stamps import holds_times, read_times

BLOCK = 1 << 21


def as_pandas(X: Any) -> Any:
    """Any library's frame or series as a pandas frame; anything else as it is."""
    if isinstance(X, pd.DataFrame | np.ndarray):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame()
    native = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(native, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Call collect() on it first.")
    return as_pandas(native.to_pandas()) if isinstance(native, nw.DataFrame | nw.Series) else X


def flatten_quantiles(frame: pd.DataFrame) -> pd.DataFrame:
    """A forecast with its (target, quantile) columns, if it has any, named ``<target>_q<level>``."""
    if not isinstance(frame.columns, pd.MultiIndex):
        return frame
    return frame.set_axis([f"{target}_q{level:g}" for target, level in frame.columns], axis=1)


def in_library_of(frame: pd.DataFrame, original: Any) -> Any:
    """``frame`` in the library of ``original``; for those without an index, a named index becomes columns."""
    native = nw.from_native(original, eager_only=True, allow_series=True, pass_through=True)
    if not isinstance(native, nw.DataFrame | nw.Series) or native.implementation.is_pandas():
        return frame
    frame = flatten_quantiles(frame).reset_index(drop=frame.index.names == [None]).rename(columns=str)
    out = nw.from_arrow(frame, backend=native.implementation)
    schema = native.schema if isinstance(native, nw.DataFrame) else {}
    dates = [name for name in out.columns[:2] if schema.get(name) == nw.Date]  # the id and the time come first
    return out.with_columns(nw.col(name).cast(nw.Date) for name in dates).to_native() if dates else out.to_native()


def is_dated(X: Any) -> bool:
    """Whether ``X`` is a frame with times in its index or a column."""
    if not isinstance(X, pd.DataFrame):
        return False
    levels = X.index.levels if isinstance(X.index, pd.MultiIndex) else [X.index]
    return any(map(holds_times, levels)) or bool(_time_columns(X))


def require_finite(values: np.ndarray, names: Any) -> None:
    """Refuse infinity, naming its column."""
    rows = max(1, BLOCK // max(1, values.shape[1]))
    for start in range(0, len(values), rows):
        if (infinite := np.isinf(values[start : start + rows])).any():
            row, column = np.argwhere(infinite)[0]
            raise ValueError(
                f"Column {names[column]!r} holds infinity in row {start + row}. "
                "Replace it by NaN to have it treated as unobserved."
            )


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds real numbers or booleans, whatever its storage."""
    if column.dtype == object:
        numbers = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
        return types.infer_dtype(column, skipna=True) in numbers
    return column.dtype.kind in "iufb" or str(column.dtype).startswith(("decimal", "null"))


def numbers(frame: pd.DataFrame, columns: list[Any]) -> np.ndarray:
    """These columns as floats, without a copy where they are stored so."""
    part = frame if columns == frame.columns.tolist() else frame[columns]
    dtypes = part.dtypes.tolist()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iufb" for dtype in dtypes):
        values = part.to_numpy(np.float32 if set(dtypes) == {np.dtype(np.float32)} else np.float64)
    else:
        for name in columns:
            if not is_numeric(part[name]):
                example = part[name].dropna().head(3).tolist()
                raise ValueError(
                    f"Column {name!r} is not numeric: it holds {example}. Drop it, convert it with "
                    "pandas.to_numeric, name it as time_col, id_col or known, or make it a past covariate "
                    "with astype('category')."
                )
        values = np.column_stack([part[name].to_numpy(np.float64, na_value=np.nan) for name in columns])
    require_finite(values, columns)
    return values


def read_target(y: Any, rows: int) -> tuple[np.ndarray, list[Any] | None, bool]:
    """``y`` as float64 ``(rows, targets)``, its names if it has any, and whether it was one-dimensional."""
    flat, names = np.ndim(y) == 1 if not hasattr(y, "shape") else len(y.shape) == 1, None
    frame = as_pandas(y)
    if isinstance(frame, pd.DataFrame):
        values = numbers(frame, frame.columns.tolist())
        names = None if getattr(y, "name", True) in (None, "") else frame.columns.tolist()
    else:
        values = check_array(y, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y")
    if len(values) != rows:
        raise ValueError(
            f"y has {len(values)} rows and X has {rows}. Pass the target series row-aligned with X, neither "
            "shifted nor trimmed."
        )
    return np.asarray(values, dtype=np.float64).reshape(rows, -1), names, flat


def _time_columns(frame: pd.DataFrame) -> list[Any]:
    unsure = [name for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist()) if dtype.kind in "MO"]
    return [name for name in unsure if holds_times(frame[name])]


def find_column(frame: pd.DataFrame, name: Hashable, role: str) -> Any:
    """A column or index level, which the parameter ``role`` named."""
    if name in frame.columns:
        return frame[name]
    if name in frame.index.names:
        return frame.index.get_level_values(name)
    raise ValueError(f"{role}={name!r} is not among the columns {frame.columns.tolist()[:20]}. Check its name.")


@dataclass
class Table:
    """Input in the caller's row order.

    ``series`` numbers each row's series by its place in the sorted ``ids``. ``columns`` are those that are
    neither id nor time.
    """

    data: pd.DataFrame | np.ndarray
    columns: list[Any]
    series: np.ndarray
    ids: np.ndarray | None = None
    times: Any = None  # a pandas index, or None if undated
    id_name: Hashable = None
    time_name: Hashable = None

    def __len__(self) -> int:
        return len(self.series)

    @property
    def n_series(self) -> int:
        """How many series there are."""
        return 1 if self.ids is None else len(self.ids)

    def column(self, name: Any) -> pd.Series:
        """One column."""
        return pd.Series(self.data[:, name]) if isinstance(self.data, np.ndarray) else self.data[name]

    def numbers(self, columns: list[Any]) -> np.ndarray:
        """Some columns as finite floats or NaN."""
        if not isinstance(self.data, np.ndarray):
            return numbers(self.data, columns)
        values = self.data if len(columns) == self.data.shape[1] else self.data[:, columns]
        require_finite(values, columns)
        return values

    def describe(self, row: int) -> str:
        """A row's time and series, for messages."""
        when = f"row {row}" if self.times is None else str(self.times[row])
        return when if self.ids is None else f"{when} of series {self.ids[self.series[row]]!r}"


def read_table(X: Any, time_col: Hashable = None, id_col: Hashable = None) -> Table:
    """Split ``X``, the result of :func:`as_pandas`, into ids, times and the rest."""
    if not isinstance(X, pd.DataFrame):
        if time_col is None and id_col is None:
            X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="X")
            return Table(X, list(range(X.shape[1])), np.zeros(len(X), np.int32))
        X = pd.DataFrame(X).infer_objects()
    if not len(X):
        raise ValueError("X has no rows. Check the filter or date range that produced it.")
    if isinstance(X.columns, pd.MultiIndex):
        raise ValueError("X has several levels of column names. Join them into one, or stack a level into an id.")
    if not X.columns.is_unique:
        raise ValueError(f"Column {X.columns[X.columns.duplicated()][0]!r} appears twice. Rename or drop one.")
    ids = None if id_col is None else find_column(X, id_col, "id_col")
    times = None if time_col is None else find_column(X, time_col, "time_col")
    if isinstance(X.index, pd.MultiIndex) and (ids is None or times is None):
        levels = [X.index.get_level_values(i) for i in range(X.index.nlevels)]
        if len(levels) != 2:
            raise ValueError(f"The index has {len(levels)} levels. Use (id, time), or pass id_col and time_col.")
        if holds_times(levels[0]) or any(
            name is not None and name == level.name for name, level in zip((time_col, id_col), levels)
        ):
            levels.reverse()
        ids, times = levels[0] if ids is None else ids, levels[1] if times is None else times
    elif times is None and holds_times(X.index):
        times = X.index
    elif times is None and (dated := [name for name in _time_columns(X) if name != id_col]):
        if len(dated) > 1:
            raise ValueError(f"Columns {dated} all hold times. Name one as time_col and drop the others.")
        times = X[dated[0]]
    taken = [part.name for part in (ids, times) if isinstance(part, pd.Series)]
    table = Table(X, [name for name in X.columns.tolist() if name not in taken], np.zeros(len(X), np.int32))
    if times is not None:
        label = "The index" if times.name is None else f"Column {times.name!r}"
        table.times, table.time_name = read_times(times, label), times.name
    if ids is not None:
        codes, labels = pd.factorize(ids)
        if codes.min() < 0:
            raise ValueError(f"Column {ids.name!r} has no id in row {codes.argmin()}. Drop such rows or fill it.")
        if isinstance(labels[0], tuple):
            raise ValueError(f"Column {ids.name!r} holds tuples. Join their parts into one string.")
        rank, table.ids = pd.factorize(np.array(labels.tolist(), dtype=object), sort=True)
        table.series, table.id_name = rank.astype(np.int32)[codes], ids.name
    return table
