"""Measuring each series of the training data, in memory or a partition at a time."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..series.labels import Labels
from ..series.panel import Panel
from ..series.partitions import Partitions, shared
from ..series.placement import place
from ..series.population import Population
from ..series.schema import Schema
from ..series.statistics import Scaling, mean_change, moments, robust_moments, value_range
from ..series.table import Table, read_table
from ..series.targets import Targets
from ..series.windows import Windows


def unmeasured_windows(panel: Panel, table: Table, position: np.ndarray, schema: Schema, labels: Labels) -> Windows:
    """The windows of a table's rows, as yet without a length or statistics."""
    unscaled = Scaling.identity(panel.values.shape[1] + len(schema.known))
    return Windows(panel, table.series, position, 1, schema, unscaled, labels=labels)


def find_targets(windows: Windows, y: Any) -> tuple[Targets | None, np.ndarray | None]:
    """The targets and their values, or None for class labels and for a ``y`` that the model will refuse itself."""
    targets, values = None, None
    with suppress(ValueError, TypeError):
        targets, values = Targets.find(windows, y)
    if targets is not None and values is not None:
        targets.refuse_known(windows, values)
    return targets, values


class Measures(NamedTuple):
    """A row for each series.

    Attributes
    ----------
    ids : ndarray or None
        The series' ids.
    loc, scale : ndarray of shape (series, columns)
        The mean and deviation of the channels, followed by those of the numeric known columns. NaN if unobserved.
    deviation, naive_error : ndarray of shape (series, targets)
        What metrics are scaled by, whichever regressor follows.
    """

    ids: np.ndarray | None
    loc: np.ndarray
    scale: np.ndarray
    deviation: np.ndarray
    naive_error: np.ndarray

    @classmethod
    def of(cls, windows: Windows, y: np.ndarray | None) -> "Measures":
        """The measures of the series of some windows, whose targets have the values ``y`` or are channels."""
        panel, targets = windows.panel, windows.targets
        columns = [panel.values, panel.known[:, : len(windows.schema.known)]]
        loc, scale = map(np.hstack, zip(*(robust_moments(part, panel.bounds) for part in columns if part.shape[1])))
        if targets is None:
            return cls(panel.ids, loc, scale, loc[:, :0], loc[:, :0])
        actual = targets.on_panel(windows, y)
        if targets.channels is None or targets.curves is not None:
            deviation = moments(actual, panel.bounds)[1]
        else:
            deviation = np.nan_to_num(scale[:, targets.channels]) * np.abs(targets.slope)
        return cls(panel.ids, loc, scale, deviation, mean_change(actual, panel.bounds))

    @property
    def means(self) -> Scaling:
        """The means and deviations, with those for an unseen series."""
        return Scaling.with_unseen(self.ids, self.loc, self.scale)


@dataclass(frozen=True)
class PartitionReader:
    """Reads a partition as ``fit`` read the sample."""

    time_col: Hashable
    id_col: Any
    schema: Schema
    targets: Targets

    def __call__(self, frame: pd.DataFrame, seq_len: int) -> Windows:
        table = read_table(frame, self.time_col, self.id_col, self.schema.spelling)
        self.schema.check(table)
        panel, position = place(table, self.schema)
        windows = unmeasured_windows(panel, table, position, self.schema, Labels.of(table, frame))
        return replace(windows, seq_len=seq_len, targets=self.targets)


def _survey_partition(frame: pd.DataFrame, read: PartitionReader) -> tuple[Any, ...]:
    windows = read(frame, 1)
    panel = windows.panel
    lowest = read.targets.from_channels(value_range(panel.values, panel.bounds)[0])
    return *Measures.of(windows, None), panel.lengths, panel.stops, lowest


def survey(partitions: Partitions, read: PartitionReader) -> tuple[Measures, Population]:
    """Measure every series of a Dask frame, in one pass."""
    *measures, lengths, stops, lowest = map(np.concatenate, zip(*partitions.map(_survey_partition, shared(read))))
    return Measures(*measures), Population(partitions, read, measures[0], lengths, stops, lowest)
