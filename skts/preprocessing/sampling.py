"""Drawing whole series from every partition of a Dask frame, for what a fit must have in memory."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..series.partitions import Partitions
from ..series.table import Table, as_list, is_numeric, read_table

SAMPLE_CELLS = 6_000_000  # rows times columns
FEWEST_ROWS_OF_A_SERIES = 10_000  # a longer series may be cut to its latest rows


class Drawn(NamedTuple):
    """Some rows of a panel, and every label that its categorical columns have in any row."""

    frame: pd.DataFrame
    labels: dict[Any, np.ndarray]


def _first_that_changes(table: Table, name: Any) -> np.ndarray:
    """One series in which a column changes, if there is any. Without it, the column would pass for static."""
    codes = pd.factorize(table.column(name))[0]
    any_code = np.empty(table.n_series, codes.dtype)
    any_code[table.series] = codes
    return np.sort(table.series[codes != any_code[table.series]])[:1]


def _labels(table: Table, known: list[Any]) -> dict[Any, np.ndarray]:
    labels = {}
    for name in dict.fromkeys(table.columns + table.id_names):
        column = table.column(name)
        if name in known and (name in table.id_names or not is_numeric(column)):
            labels[name] = np.fromiter(column.dropna().unique().tolist(), object)
        elif name in table.columns and isinstance(column.dtype, pd.CategoricalDtype):
            labels[name] = column.cat.categories.to_numpy(object)
    return labels


def _draw(frame: pd.DataFrame, time_col: Hashable, id_col: Any, known: list[Any], share: float) -> Drawn:
    """That share of a partition's rows, as whole series."""
    table = read_table(frame, time_col, id_col)
    if table.times is None:
        raise ValueError("A Dask frame needs times, since its rows have no fixed order. Pass Windowizer(time_col=...).")
    wanted, order = math.ceil(share * len(table)), np.random.default_rng(0).permutation(table.n_series)
    chosen = [order[: 1 + np.searchsorted(np.bincount(table.series)[order].cumsum(), wanted)]]
    chosen += [_first_that_changes(table, name) for name in known if name in table.columns]
    rows = np.flatnonzero(np.isin(table.series, np.concatenate(chosen)))
    age = pd.Series(table.times[rows]).groupby(table.series[rows]).rank(ascending=False).to_numpy()
    return Drawn(frame.iloc[rows[age <= max(wanted, FEWEST_ROWS_OF_A_SERIES)]].copy(), _labels(table, known))


def draw_sample(partitions: Partitions, columns: int, time_col: Hashable, id_col: Any, known: Any) -> Drawn:
    """Some whole series from each partition. Where the panel is small, that is all of it."""
    parts = partitions.map(_draw, time_col, id_col, as_list(known), min(1, SAMPLE_CELLS / columns / partitions.rows))
    frames, labels = [part.frame for part in parts], {}
    for name in parts[0].labels:
        labels[name] = pd.factorize(np.concatenate([part.labels[name] for part in parts]), sort=True)[1]
    # Partitions may each have categories of their own, which pandas would not join as categories.
    categorical = frames[0].select_dtypes("category").columns
    types = {name: pd.CategoricalDtype(labels[name].tolist()) for name in categorical if name in labels}
    return Drawn(pd.concat([frame.astype(types) for frame in frames]), labels)


def target_columns(X: Any, y: Any) -> Any:
    """The column or the list of columns of a Dask frame that ``y`` is, or None if there is no ``y``."""
    from dask.base import is_dask_collection, tokenize

    if y is None:
        return None
    names = (y.name if y.ndim == 1 else list(y.columns)) if is_dask_collection(y) and hasattr(y, "dtypes") else None
    if names is None or not set(as_list(names)) <= set(X.columns) or tokenize(y) not in map(tokenize, (X[names], X)):
        raise ValueError(
            "With a Dask frame, y must be columns of that frame, as in fit(X, X['sales']). To forecast anything "
            "else, first make it a column with X.assign."
        )
    return names
