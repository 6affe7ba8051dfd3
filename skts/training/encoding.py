"""What a model learns about its input, apart from weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..series.calendar import learnable_marks
from ..series.panel import find_ids
from ..series.schema import Schema
from ..series.seasons import DAY
from ..series.statistics import Scaling
from ..series.windows import Windows


def require_same_schema(fitted: Schema, given: Schema) -> None:
    """Refuse windows of other columns or another frequency than those of ``fit``."""
    if given is fitted:
        return
    for what, old, new in (
        ("channels", fitted.channels, given.channels),
        ("known columns", fitted.known_columns, given.known_columns),
        ("calendar marks", fitted.marks, given.marks),
        ("seconds per step", *(schema.frequency and schema.frequency.seconds for schema in (fitted, given))),
    ):
        if old != new:
            raise ValueError(f"The model was fitted with {what} {old}, not {new}. Fit it anew.")


@dataclass
class Encoding:
    """How a fitted model reads windows: its standardisation, category codes and calendar marks."""

    schema: Schema
    scaling: Scaling
    known: Scaling | None
    marks: list[str]
    cycles: list[int]
    calendar_effects: bool = False  # whether the marks have effects of their own even without known columns

    @classmethod
    def learn(cls, windows: Windows, use: str | None) -> "Encoding":
        """From the training windows. The backbone may ``use`` "all" or "learnable" marks."""
        schema, panel = windows.schema, windows.panel
        scaling = windows.channel_scaling()
        known = Scaling.standard(panel.known[:, : len(schema.known)], panel.bounds, None) if schema.known else None
        learnable = learnable_marks(schema.frequency, schema.marks, int(panel.lengths.max()))
        marks = schema.marks if use == "all" else learnable if use or schema.known_columns else []
        return cls(schema, scaling, known, marks, [i for i, name in enumerate(marks) if name in learnable])

    def with_yearly_effects(self, windows: Windows) -> "Encoding":
        """This encoding, with calendar effects if daily or weekly data show a year twice and no window holds two."""
        frequency = self.schema.frequency
        marks = learnable_marks(frequency, self.schema.marks, int(windows.panel.lengths.max()))
        if frequency is None or not {"day_of_year", "week"} & set(marks) or self.marks not in ([], marks):
            return self
        if frequency.seconds < DAY or windows.seq_len * frequency.mean_seconds > 2 * 360 * DAY:
            return self
        return replace(self, marks=marks, cycles=list(range(len(marks))), calendar_effects=True)

    def effects(self) -> dict[str, Any] | None:
        """The sizes of the component for known covariates, if there are any."""
        if not (self.schema.known_columns or self.calendar_effects):
            return None
        categories = [len(labels) for _, labels in self.schema.known_categorical]
        return {"numeric": len(self.schema.known), "categories": categories, "cycles": self.cycles}

    def check(self, schema: Schema) -> None:
        """Refuse windows of other columns or another frequency."""
        require_same_schema(self.schema, schema)

    def known_values(self, windows: Windows) -> np.ndarray:
        """The panel's known covariates in this model's category codes."""
        values, numeric = windows.panel.known, len(self.schema.known)
        pairs = zip(self.schema.known_categorical, windows.schema.known_categorical)
        for column, ((_, fitted), (_, given)) in enumerate(pairs, numeric):
            if not np.array_equal(fitted, given):
                places = np.append(find_ids(fitted, given, 0), -1)
                codes = places[np.nan_to_num(values[:, column], nan=-1).astype(np.int64)]
                values = values.copy()
                values[:, column] = np.where(codes < 0, np.nan, codes)
        return values

    def known_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The loc and scale of the known columns, which leave category codes as they are."""
        count, numeric = len(self.schema.known_columns), len(self.schema.known)
        loc, scale = np.zeros(count), np.ones(count)
        if self.known is not None:
            # A column that never varied in training has no learned effect, whatever it does later.
            loc[:numeric], scale[:numeric] = (
                self.known.loc[0],
                np.where(self.known.scale[0], self.known.scale[0], np.inf),
            )
        return loc, scale
