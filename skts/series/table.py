"""Finding the ids, times and values in what a user passes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

from .ids import number_series
from .spelling import Spelling
from .stamps import holds_times, holds_times_or_text_dates, read_spelled_times

BLOCK = 1 << 21
EXTENT = "skts_extent"  # in the ``attrs`` of a partition: the first and the last time of the whole panel


def is_dask_frame(X: Any) -> bool:
    """Whether ``X`` is a Dask frame or one of its columns. Asking does not import Dask."""
    return type(X).__module__.startswith("dask.dataframe")


def _refuse_lazy(frame: nw.LazyFrame) -> NoReturn:
    """Name the call that brings a lazy frame into memory."""
    calls = {"duckdb": "df", "ibis": "to_pandas", "polars": "collect"}
    raise ValueError(
        f"X is a lazy frame. Call {calls.get(frame.implementation.value, 'toPandas')}() on it first. If it is too "
        "large for memory, write it to Parquet and pass dask.dataframe.read_parquet(path)."
    )


def as_pandas(X: Any) -> Any:
    """Any library's frame or series as a pandas frame; anything else as it is."""
    if isinstance(X, pd.DataFrame | np.ndarray):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame()
    if is_dask_frame(X):
        raise ValueError(
            "A Dask frame works only in fit, skts.forecast and skts.backtest of a pipeline that starts with a "
            "Windowizer and ends in a regressor. For anything else, call compute() on it, or use map_partitions."
        )
    native = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(native, nw.LazyFrame):
        _refuse_lazy(native)
    return as_pandas(native.to_pandas()) if isinstance(native, nw.DataFrame | nw.Series) else X


def flatten_quantiles(frame: pd.DataFrame) -> pd.DataFrame:
    """A forecast with its (target, quantile) columns, if it has any, named ``<target>_q<level>``."""
    if not isinstance(frame.columns, pd.MultiIndex):
        return frame
    return frame.set_axis([f"{target}_q{level:g}" for target, level in frame.columns], axis=1)


def library_of(X: Any) -> tuple[str, list[str]]:
    """The name of the library that ``X`` belongs to, and which of its columns hold dates without a time of day."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return "pandas", []
    native = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if not isinstance(native, nw.DataFrame | nw.Series):
        return "numpy", []
    schema = native.schema if isinstance(native, nw.DataFrame) else {}
    return native.implementation.value, [name for name, dtype in schema.items() if dtype == nw.Date]


def to_library(frame: pd.DataFrame, library: str, dates: list[str]) -> Any:
    """``frame`` in a library. For one that has no index, a named index becomes columns, cast if they are ``dates``."""
    if library in ("pandas", "numpy"):
        return frame
    dates = [name for name in frame.index.names if name in dates]
    frame = flatten_quantiles(frame).reset_index(drop=frame.index.names == [None]).rename(columns=str)
    backend: Any = nw.Implementation.from_string(library)
    out = nw.from_arrow(frame, backend=backend)
    return (out.with_columns(nw.col(dates).cast(nw.Date)) if dates else out).to_native()


def in_library_of(frame: pd.DataFrame, original: Any) -> Any:
    """``frame`` in the library of ``original``."""
    return to_library(frame, *library_of(original))


def is_dated(X: Any) -> bool:
    """Whether ``X`` is a frame with times in its index or a column."""
    if not isinstance(X, pd.DataFrame):
        return False
    levels = X.index.levels if isinstance(X.index, pd.MultiIndex) else [X.index]
    return any(map(holds_times_or_text_dates, levels)) or bool(_time_columns(X))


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
    id_names: list[Hashable] = field(default_factory=list)
    time_name: Hashable = None
    spelling: Spelling | None = None  # how the times were read, if they were text

    def __len__(self) -> int:
        return len(self.series)

    @property
    def n_series(self) -> int:
        """How many series there are."""
        return 1 if self.ids is None else len(self.ids)

    @property
    def extent(self) -> pd.Index | None:
        """If this table is a partition of a larger panel, the first and the last time of that panel."""
        times = self.data.attrs.get(EXTENT) if isinstance(self.data, pd.DataFrame) else None
        return None if times is None else pd.Index(list(times), self.times.dtype)

    def column(self, name: Any) -> pd.Series:
        """One column, or one level of the index."""
        if isinstance(self.data, np.ndarray):
            return pd.Series(self.data[:, name])
        return self.data[name] if name in self.data.columns else pd.Series(self.data.index.get_level_values(name))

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


def as_list(names: Any) -> list[Any]:
    """None, one column label or several, as a list."""
    return [] if names is None else [names] if isinstance(names, str | int | np.integer) else list(names)


def _check_frame(frame: pd.DataFrame) -> None:
    if not len(frame):
        raise ValueError("X has no rows. Check the filter or date range that produced it.")
    if isinstance(frame.columns, pd.MultiIndex):
        raise ValueError("X has several levels of column names. Join them into one, or stack a level into an id.")
    if not frame.columns.is_unique:
        raise ValueError(f"Column {frame.columns[frame.columns.duplicated()][0]!r} appears twice. Rename or drop one.")


def _find_times(frame: pd.DataFrame, time_col: Hashable, id_cols: list[Any]) -> tuple[Any, int | None]:
    """The column or index level that dates the rows, or None, and the number of that level."""
    index = frame.index
    if time_col is not None:
        times = find_column(frame, time_col, "time_col")
        return times, None if isinstance(times, pd.Series) else index.names.index(time_col)
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    free = [i for i, name in enumerate(index.names) if name not in id_cols]
    if typed := [i for i in free if holds_times(levels[i])]:
        return _level(index, typed[-1]) if len(levels) > 1 else index, typed[-1]
    if columns := [name for name in _time_columns(frame) if name not in id_cols]:
        if len(columns) > 1:
            raise ValueError(f"Columns {columns} all hold times. Name one as time_col and drop the others.")
        return frame[columns[0]], None
    if len(levels) == 1:
        return (index, 0) if free and holds_times_or_text_dates(index) else (None, None)
    dated = [i for i in free if holds_times_or_text_dates(levels[i])] or free
    return (_level(index, dated[-1]), dated[-1]) if dated else (None, None)


def _level(index: pd.MultiIndex, number: int) -> pd.Index:
    """A level by its number, even where levels have numbers for names."""
    return index.set_names([None] * index.nlevels).get_level_values(number).rename(index.names[number])


def _find_ids(frame: pd.DataFrame, id_cols: list[Any], time_level: int | None) -> list[Any]:
    """The columns or index levels that tell the series apart."""
    if id_cols or not isinstance(frame.index, pd.MultiIndex):
        return [find_column(frame, name, "id_col") for name in id_cols]
    levels = [_level(frame.index, i) for i in range(frame.index.nlevels) if i != time_level]
    if time_level is None and levels[-1].name is None:
        levels.pop()  # the row numbers that pandas.concat leaves behind its keys
    return [level for level in levels if not holds_times(level)] or levels[:1]


def read_table(X: Any, time_col: Hashable = None, id_col: Any = None, spelling: Spelling | None = None) -> Table:
    """Split ``X``, the result of :func:`as_pandas`, into ids, times and the rest.

    Times that are text are read by ``spelling`` if it suits them.
    """
    id_cols = as_list(id_col)
    if not isinstance(X, pd.DataFrame):
        if time_col is None and not id_cols:
            X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="X")
            return Table(X, list(range(X.shape[1])), np.zeros(len(X), np.int32))
        X = pd.DataFrame(X).infer_objects()
    _check_frame(X)
    times, time_level = _find_times(X, time_col, id_cols)
    ids = _find_ids(X, id_cols, time_level)
    taken = [part.name for part in (*ids, times) if isinstance(part, pd.Series)]
    table = Table(X, [name for name in X.columns.tolist() if name not in taken], np.zeros(len(X), np.int32))
    if times is not None:
        table.time_name = times.name
        table.times, table.spelling = read_spelled_times(times, describe_column(times.name), spelling)
    if ids:
        table.id_names = [part.name for part in ids]
        table.series, table.ids = number_series(ids)
    return table


def describe_column(name: Hashable) -> str:
    """How a message begins that is about the times, or about an index without a name."""
    return "The index" if name is None else f"Column {name!r}"
