"""The roles of a table's columns, learned in ``fit`` and enforced afterwards."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..limits import require_memory
from .calendar import MARKS, default_marks
from .frequency import Frequency, describe_times
from .ids import id_columns, kind_of
from .inference import infer_frequency
from .recovery import Recovery
from .spelling import Spelling
from .stamps import refuse_packed_dates
from .table import Table, as_list, describe_column, is_numeric


def _labels(column: pd.Series) -> np.ndarray:
    return pd.factorize(np.array(column.dropna().unique().tolist(), dtype=object), sort=True)[1]


def _require_kind(fitted: str, given: np.ndarray, name: Any) -> None:
    """Refuse labels or ids of another type than in ``fit``, since none of them would be recognised."""
    if (kind := kind_of(given)) != fitted and "mixed" not in (fitted, kind):
        raise ValueError(
            f"{describe_column(name)} holds {kind}, such as {given[0]!r}, but in fit it held {fitted}, so none of its "
            "values would be recognised. Convert it with astype."
        )


def _codes(table: Table, name: Any, labels: np.ndarray) -> np.ndarray:
    """Each row's place among ``labels``: NaN if it has none."""
    codes, present = pd.factorize(table.column(name))
    present = np.fromiter(present.tolist(), object)
    _require_kind(kind_of(labels), present, name)
    places = pd.Index(labels, dtype=object).get_indexer(pd.Index(present, dtype=object))
    return np.append(np.where(places < 0, np.nan, places), np.nan)[codes]


def _marks(wanted: Any, frequency: Frequency | None) -> list[str]:
    """The calendar marks that ``time_features`` asks for."""
    if isinstance(wanted, str) or wanted is True:
        return default_marks(frequency)
    if wanted and (frequency is None or frequency.kind == "number" or not set(wanted) <= set(MARKS)):
        raise ValueError(f"time_features={wanted!r} needs input with dates, and names from {list(MARKS)}.")
    return list(wanted or [])


def _frequency(table: Table, freq: Any, fill_absent: float | None) -> Frequency | None:
    if table.times is not None:
        refuse_packed_dates(table.times, describe_column(table.time_name))
        return infer_frequency(table, freq, fill_absent is not None)
    if isinstance(table.data, pd.DataFrame):
        refuse_packed_dates(table.data.index, "The index", shortest=8)
    if freq is not None or fill_absent is not None:
        raise ValueError("freq and fill_absent need dated input. Give X a datetime index, or pass time_col.")
    return None


def one_hot(codes: np.ndarray, count: int) -> np.ndarray:
    """Indicators for category codes; all zero for an unknown one."""
    return codes[:, None] == np.arange(count)


@dataclass
class Schema:
    """What the columns mean.

    Attributes
    ----------
    numeric, categorical
        The columns that can be forecast, and past covariates with a channel per label, as ``(name, labels)``.
    known, known_categorical
        The same for the columns that are known in advance.
    static
        Those known columns that never changed within a series in training.
    recoveries
        How other known columns are found at steps without a row. None leaves them unknown there.
    ignored
        Columns declared as known that no model may read, because they would show which rows exist.
    weight, target_channels
        The column that weighs rows, and the channels that are forecast, which a weight of 0 makes unobserved.
    id_kinds
        The type of each id column, in the words of ``kind_of``.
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
    static: list[Any] = field(default_factory=list)
    recoveries: list[Recovery] | None = None
    ignored: list[Any] = field(default_factory=list)
    weight: Any = None
    target_channels: list[int] = field(default_factory=list)
    id_kinds: list[str] = field(default_factory=list)
    spelling: Spelling | None = None

    @classmethod
    def learn(
        cls,
        table: Table,
        known: Any = None,
        freq: Any = None,
        marks: Any = "auto",
        fill_absent: float | None = None,
        weight: Any = None,
    ) -> "Schema":
        """The schema of a training table."""
        schema = cls([], fill_absent=fill_absent, weight=weight, spelling=table.spelling)
        schema.named, schema.has_ids = isinstance(table.data, pd.DataFrame), table.ids is not None
        schema._sort_columns(table, as_list(known))
        schema.frequency = _frequency(table, freq, fill_absent)
        schema.marks = _marks(marks, schema.frequency)
        if table.ids is not None:
            schema.id_kinds = [kind_of(column) for column in id_columns(table.ids[:100])]
        return schema

    def _sort_columns(self, table: Table, known: list[Any]) -> None:
        """Give each column its role. An id column that is declared as known is a category, even if it is a number."""
        if missing := [name for name in known if name not in table.columns + table.id_names]:
            raise ValueError(f"known names {missing}, which are not among the value columns {table.columns[:20]}.")
        if self.weight is not None and (self.weight not in table.columns or self.weight in known):
            raise ValueError(
                f"weight_col={self.weight!r} must be one of the columns {table.columns[:20]}, and not be in known."
            )
        dtypes = table.data.dtypes.to_dict() if isinstance(table.data, pd.DataFrame) else {}
        for name in table.columns:
            if name in known and is_numeric(table.column(name)):
                self.known.append(name)
            elif name in known:
                self.known_categorical.append((name, _labels(table.column(name))))
            elif isinstance(dtypes.get(name), pd.CategoricalDtype) and name != self.weight:
                self.categorical.append((name, _labels(dtypes[name].categories.to_series())))
            elif name != self.weight:
                self.numeric.append(name)
        self.known_categorical += [(name, _labels(table.column(name))) for name in table.id_names if name in known]
        if not self.numeric:
            raise ValueError("X has no numeric column besides ids, times and known covariates. Keep the target in X.")

    def ignoring(self, names: list[Any]) -> "Schema":
        """This schema without some known columns."""
        return replace(
            self,
            known=[name for name in self.known if name not in names],
            known_categorical=[entry for entry in self.known_categorical if entry[0] not in names],
            ignored=names,
        )

    @property
    def channels(self) -> list[Any]:
        """The names of the channels: numeric columns, then one per label of each categorical one."""
        return self.numeric + [f"{name}={label}" for name, labels in self.categorical for label in labels]

    @property
    def known_columns(self) -> list[Any]:
        """The columns known in advance, in the panel's order."""
        return self.known + [name for name, _ in self.known_categorical]

    @property
    def static_places(self) -> list[int]:
        """Where the static columns are among the known ones."""
        return [place for place, name in enumerate(self.known_columns) if name in self.static]

    @property
    def changing_columns(self) -> list[Any]:
        """The known columns that are not static, whose future values the user must give."""
        return [name for name in self.known_columns if name not in self.static]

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
        if table.ids is None or not self.id_kinds:
            return
        if len(table.id_names) != len(self.id_kinds):
            raise ValueError(f"{name} has the ids {table.id_names}, but fit saw {len(self.id_kinds)}. Pass the same.")
        for kind, column, id_name in zip(self.id_kinds, id_columns(table.ids[:100]), table.id_names):
            _require_kind(kind, column.to_numpy(object), id_name)

    def check(self, table: Table) -> None:
        """Refuse a table unlike the training one."""
        self.check_form(table)
        expected = self.numeric + [name for name, _ in self.categorical] + self.known_columns + self.ignored
        expected = [
            name for name in expected + as_list(self.weight) if name not in table.id_names or name in table.columns
        ]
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
        """The known covariates: numbers, then category codes. A static column that the table lacks is NaN."""
        known = np.full((len(table), len(self.known_columns)), np.nan)
        given = [name for name in self.known if name in table.columns or name not in self.static]
        if given:
            known[:, [self.known.index(name) for name in given]] = table.numbers(given)
        for place, (name, labels) in enumerate(self.known_categorical, len(self.known)):
            if name in table.columns + table.id_names or name not in self.static:
                known[:, place] = _codes(table, name, labels)
        return known

    def read_weights(self, table: Table, values: np.ndarray) -> np.ndarray | None:
        """The rows' weights. A row whose ``values`` are all NaN needs none."""
        if self.weight is None:
            return None
        weights = table.numbers([self.weight])[:, 0].astype(np.float64)
        weights[np.isnan(weights) & np.isnan(values).all(1)] = 0
        if (wrong := ~(weights >= 0)).any():
            raise ValueError(
                f"weight_col={self.weight!r} holds {weights[wrong][0]} at {table.describe(int(wrong.argmax()))}. Give "
                "every row a weight of 0 or more; 0 means that its targets were not observed."
            )
        return weights
