"""The ids of series. With several id columns, an id is a tuple."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

KINDS = {
    "string": "text",
    "integer": "numbers",
    "floating": "numbers",
    "mixed-integer-float": "numbers",
    "decimal": "numbers",
    "boolean": "booleans",
    "date": "dates",
    "datetime": "time stamps",
    "datetime64": "time stamps",
    "period": "periods",
}


def kind_of(labels: Any) -> str:
    """The type of labels or ids, in words. Two of different kinds never match, and "mixed" ones may match any."""
    return KINDS.get(types.infer_dtype(labels), "mixed")


def id_columns(ids: np.ndarray) -> list[pd.Index]:
    """The ids as one index for each id column, each in its natural type."""
    if len(ids) and isinstance(ids[0], tuple):
        return [pd.Index([parts[column] for parts in ids]) for column in range(len(ids[0]))]
    return [pd.Index(ids.tolist())]


def _number_column(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among a column's sorted values, and those values."""
    codes, labels = pd.factorize(column)
    if codes.min() < 0:
        raise ValueError(f"Column {column.name!r} has no id in row {codes.argmin()}. Drop such rows or fill it.")
    if isinstance(labels[0], tuple):
        raise ValueError(f"Column {column.name!r} holds tuples. Give each part a column, and pass a list as id_col.")
    if isinstance(labels, pd.CategoricalIndex):  # the order of the categories must not decide that of the series
        labels = labels.astype(labels.categories.dtype)
    rank, labels = pd.factorize(labels, sort=True)
    return rank.astype(np.int32)[codes], np.fromiter(labels.tolist(), object, len(labels))


def number_series(columns: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's series, as its place among the sorted ids, and those ids."""
    numbered = [_number_column(column) for column in columns]
    series, ids = numbered[0]
    if len(numbered) == 1:
        return series, ids
    for codes, labels in numbered[1:]:
        series, distinct = pd.factorize(series.astype(np.int64) * len(labels) + codes, sort=True)
    row = np.empty(len(distinct), np.int64)  # any one row of each series
    row[series] = np.arange(len(series))
    parts = [labels[codes[row]] for codes, labels in numbered]
    return series.astype(np.int32), np.fromiter(zip(*parts), object, len(row))


def sorted_ids(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of some distinct ids' place in the order of :func:`number_series`, and the ids in that order."""
    return number_series(id_columns(ids))
