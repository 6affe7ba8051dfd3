"""The roles of a table's columns, learned in ``fit`` and enforced afterwards."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..limits import require_memory
from .calendar import MARKS, default_marks
from .frequency import Frequency, describe_times
from .inference import infer_frequency
from .table import Table, is_numeric


def _labels(column: pd.Series) -> np.ndarray:
    return pd.factorize(np.array(column.dropna().unique().tolist(), dtype=object), sort=True)[1]


def _codes(table: Table, name: Any, labels: np.ndarray) -> np.ndarray:
    """Each row's place among ``labels``: NaN if it has none."""
    codes, present = pd.factorize(table.column(name))
    places = pd.Index(labels, dtype=object).get_indexer(pd.Index(present.tolist(), dtype=object))
    return np.append(np.where(places < 0, np.nan, places), np.nan)[codes]


def one_hot(codes: np.ndarray, count: int) -> np.ndarray:
    """Indicators for category codes; all zero for an unknown one."""
    return codes[:, None] == np.arange(count)


@dataclass
class Schema:
    """What the columns mean.

    ``numeric`` columns can be forecast. ``categorical`` ones are past covariates, with a channel per label.
    ``known`` and ``known_categorical`` are known in advance. Categorical entries are ``(name, labels)``.
    """

    numeric: list[Any]
    categorical: list[tuple[Any, np.ndarray]] = field(default_factory=list)
    known: list[Any] = field(default_factory=list)
    known_categorical: list[tuple[Any, np.ndarray]] = field(default_factory=list)
    named: bool = False
    has_ids: bool = False
    frequency: Frequency | None = None
    marks: list[str] = field(default_factory=list)
    fill_absent: float | None = None

    @classmethod
    def learn(
        cls, table: Table, known: Any = None, freq: Any = None, marks: Any = "auto", fill_absent: float | None = None
    ) -> "Schema":
        """The schema of a training table."""
        declared = [] if known is None else [known] if isinstance(known, str | int) else list(known)
        if missing := [name for name in declared if name not in table.columns]:
            raise ValueError(f"known names {missing}, which are not among the value columns {table.columns[:20]}.")
        frame = table.data if isinstance(table.data, pd.DataFrame) else None
        schema = cls([], named=frame is not None, has_ids=table.ids is not None, fill_absent=fill_absent)
        dtypes = {} if frame is None else frame.dtypes.to_dict()
        for name in table.columns:
            if name in declared and is_numeric(table.column(name)):
                schema.known.append(name)
            elif name in declared:
                schema.known_categorical.append((name, _labels(table.column(name))))
            elif isinstance(dtypes.get(name), pd.CategoricalDtype):
                schema.categorical.append((name, _labels(dtypes[name].categories.to_series())))
            else:
                schema.numeric.append(name)
        if not schema.numeric:
            raise ValueError("X has no numeric column besides ids, times and known covariates. Keep the target in X.")
        if table.times is not None:
            schema.frequency = infer_frequency(table, freq, fill_absent is not None)
        elif freq is not None or fill_absent is not None:
            raise ValueError("freq and fill_absent need dated input. Give X a datetime index, or pass time_col.")
        if isinstance(marks, str) or marks is True:
            schema.marks = default_marks(schema.frequency)
        elif marks:
            if schema.frequency is None or schema.frequency.kind == "number" or not set(marks) <= set(MARKS):
                raise ValueError(f"time_features={marks!r} needs input with dates, and names from {list(MARKS)}.")
            schema.marks = list(marks)
        return schema

    @property
    def channels(self) -> list[Any]:
        """The names of the channels: numeric columns, then one per label of each categorical one."""
        return self.numeric + [f"{name}={label}" for name, labels in self.categorical for label in labels]

    @property
    def known_columns(self) -> list[Any]:
        """The columns known in advance, in the panel's order."""
        return self.known + [name for name, _ in self.known_categorical]

    def check_form(self, table: Table, name: str = "X") -> None:
        """Refuse a table with other kinds of ids or times than the training one."""
        fitted, given = (
            ("a panel" if panel else "one series") + f" with {times or 'no times'}"
            for panel, times in (
                (self.has_ids, self.frequency and self.frequency.times),
                (table.ids is not None, None if table.times is None else describe_times(table.times)),
            )
        )
        if fitted != given:
            raise ValueError(f"{name} is {given}, but in fit it was {fitted}. Pass it in the same form.")

    def check(self, table: Table) -> None:
        """Refuse a table unlike the training one."""
        self.check_form(table)
        expected = self.numeric + [name for name, _ in self.categorical] + self.known_columns
        if set(table.columns) != set(expected):
            lacking = [name for name in expected if name not in table.columns]
            extra = [name for name in table.columns if name not in expected]
            raise ValueError(f"X lacks columns {lacking} and adds {extra}. Pass the columns that fit saw.")

    def read(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The channels and the known covariates, a row for each of the table's."""
        values = table.numbers(self.numeric)
        if self.categorical:
            what = f"A channel for every label of {[name for name, _ in self.categorical]}"
            require_memory(8 * len(table) * len(self.channels), what, "Name such columns in known, or drop them.")
            codes = [(_codes(table, name, labels), len(labels)) for name, labels in self.categorical]
            values = np.hstack([values, *(np.where(np.isnan(c)[:, None], np.nan, one_hot(c, n)) for c, n in codes)])
        return values, self.read_known(table)

    def read_known(self, table: Table) -> np.ndarray:
        """The known covariates: numbers, then category codes."""
        known = [table.numbers(self.known)] if self.known else [np.empty((len(table), 0))]
        return np.column_stack(known + [_codes(table, *entry) for entry in self.known_categorical])
