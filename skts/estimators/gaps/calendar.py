"""The usual value of each channel by the time of day, the weekday and the month."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...series.calendar import MARKS, learnable_marks
from ...series.panel import Panel
from ...series.schema import Schema
from ...series.statistics import Scaling
from ...series.windows import Windows
from ...training.builder import window_marks
from .cycles import sums_around

# Each table explains what those before it have left. A mark that the data lacks, or cannot show, is skipped.
TABLES = [["hour"], ["day_of_week"], ["day_of_week", "hour"], ["minute"], ["hour", "minute"], ["month"]]


def _keys(panel: Panel, schema: Schema, tables: list[list[str]]) -> list[tuple[np.ndarray, int]]:
    """For each table: the entry that each row of the panel falls in, and the number of entries."""
    if not tables:
        return []
    names = sorted({name for table in tables for name in table})
    position, series = np.arange(len(panel.values)), np.arange(panel.n_series).repeat(panel.lengths)
    marks, rows = window_marks(Windows(panel, series, position, 1, schema, Scaling.identity(0)), names, position, 1)
    sizes = {name: MARKS[name][1] - MARKS[name][0] + 1 for name in names}
    numbers = {name: np.rint((mark + 0.5) * (sizes[name] - 1)).astype(np.int64) for name, mark in zip(names, marks.T)}
    shapes = [[sizes[name] for name in table] for table in tables]
    return [
        (np.ravel_multi_index([numbers[name] for name in table], shape)[rows], int(np.prod(shape)))
        for table, shape in zip(tables, shapes)
    ]


def _without_trend(values: np.ndarray, panel: Panel, cycle: int) -> np.ndarray:
    """The values less their moving mean over ``cycle`` steps; NaN where a series has no whole cycle around them."""
    span = cycle // 2, cycle - cycle // 2
    bridged = pd.DataFrame(values).interpolate(limit_direction="both").fillna(0).to_numpy()
    whole = sums_around(np.ones((len(values), 1)), panel, *span) == cycle
    return np.where(whole, values - sums_around(bridged, panel, *span) / cycle, np.nan)


def _shrunk_means(values: np.ndarray, key: np.ndarray, size: int) -> np.ndarray:
    """The mean of each entry, shrunk to 0 as far as chance explains the differences between the entries."""
    seen = ~np.isnan(values)
    total, count = np.zeros((2, size, values.shape[1]))
    np.add.at(total, key, np.where(seen, values, 0))
    np.add.at(count, key, seen)
    rows, entries = count.sum(0).clip(min=1), (count > 0).sum(0)
    total -= count * total.sum(0) / rows
    explained = (total**2 / count.clip(min=1)).sum(0)
    noise = (np.nansum(values**2, 0) - explained) / (rows - entries).clip(min=1)
    signal = np.where(rows > 2 * entries, explained - entries * noise, 0).clip(min=0) / rows
    return total * signal / (count * signal + noise + 1e-12)


@dataclass
class Calendar:
    """Tables of standardised values.

    Attributes
    ----------
    tables : list of list of str
        The marks by which each table is looked up.
    means : list of ndarray of shape (entries, channels)
    reach, prior_rows, largest : numbers
        A pattern's amplitude changes over time. It is measured over ``reach`` steps on each side, starts from the
        weight of ``prior_rows`` rows at the amplitude of training, and is at most ``largest`` times that.
    """

    tables: list[list[str]]
    means: list[np.ndarray]
    reach: int = 336
    prior_rows: float = 20.0
    largest: float = 3.0

    @classmethod
    def learn(cls, values: np.ndarray, panel: Panel, schema: Schema) -> "Calendar":
        """From the standardised values of a panel."""
        learnable = set(learnable_marks(schema.frequency, schema.marks, int(panel.lengths.max())))
        learnable |= {"month"} if learnable & {"day_of_year", "week"} else set()
        tables, means = [table for table in TABLES if set(table) <= learnable], []
        for table, (key, size) in zip(tables, _keys(panel, schema, tables)):
            assert schema.frequency is not None
            cycle = max(2, round(max(MARKS[name][2] for name in table) / schema.frequency.seconds))
            means.append(_shrunk_means(_without_trend(values, panel, cycle), key, size))
            values = values - means[-1][key]
        return cls(tables, means)

    def usual(self, values: np.ndarray, panel: Panel, schema: Schema) -> np.ndarray:
        """The usual value at each position, with the amplitude that the standardised ``values`` around it show."""
        total = np.zeros(values.shape)
        for (key, _), means in zip(_keys(panel, schema, self.tables), self.means):
            total += means[key]
        for column, usual in zip(values.T, total.T if self.tables else ()):
            usual *= self._amplitude(column, usual, panel)
        return total

    def _amplitude(self, values: np.ndarray, usual: np.ndarray, panel: Panel) -> np.ndarray:
        """The slope of one channel on its usual values nearby, shrunk to 1."""
        seen = ~np.isnan(values)
        x, u = np.where(seen, values, 0), np.where(seen, usual, 0)
        terms = np.column_stack([seen, x, u, x * x, x * u, u * u])
        count, x, u, xx, xu, uu = sums_around(terms, panel, self.reach, self.reach).T
        count = count.clip(min=1)
        prior = self.prior_rows * (xx - x * x / count).clip(min=0) / count + 1e-6
        return ((xu - x * u / count + prior) / ((uu - u * u / count).clip(min=0) + prior)).clip(0, self.largest)
