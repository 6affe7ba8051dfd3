"""A fitted pipeline, opened up and applied to one table."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from ..preprocessing.windowizer import ShortHistoryWarning
from ..series.inference import infer_frequency
from ..series.panel import cut, find_ids
from ..series.placement import locate_rows
from ..series.stamps import ticks
from ..series.statistics import mean_change, moments
from ..series.table import as_pandas, is_dated, read_table
from ..series.windows import Windows
from .parts import Transformed
from .windowed import Windowed, open_estimator


class Binding:
    """A fitted estimator applied to ``X``. Steps are counted from each series' first row, as offsets."""

    def __init__(self, estimator: Any, X: Any, y: Any = None) -> None:
        self.estimator, self.X, self.y = estimator, X, y
        self.root = open_estimator(estimator, X, [])
        self.leaves = [part for part in self.root.walk() if isinstance(part, Windowed)]
        self.main = main = self.leaves[0]
        self.names, self.lengths, self.ids = main.targets.names, main.end - main.first, main.table.ids
        self.frequency, self.times, self.time_name = (
            main.windows.schema.frequency,
            main.table.times,
            main.table.time_name,
        )
        self.shift = 0
        self.phase: np.ndarray | None = None
        if self.frequency is None and main.before and self.ids is None and is_dated(frame := as_pandas(X)):
            self._recover_dates(frame)

    def _recover_dates(self, frame: pd.DataFrame) -> None:
        """Date the output even though a step before the Windowizer turned the frame into an array."""
        table = read_table(frame)
        self.frequency, self.times, self.time_name = infer_frequency(table), table.times, table.time_name
        step, phase = locate_rows(table, self.frequency)
        if (np.diff(step) != 1).any():
            raise ValueError(
                "A step before the Windowizer drops the dates, and the rows are not consecutive and in time "
                "order. Keep the dates with pipeline.set_output(transform='pandas')."
            )
        self.shift, self.phase = int(step[0]), phase

    def steps(self, steps: Any) -> int:
        """``steps``, by default the model's horizon."""
        if steps is not None and (not isinstance(steps, int | np.integer) or steps < 1):
            raise ValueError(f"steps={steps!r} must be a positive whole number.")
        return int(steps or self.root.horizon)

    def stamps(self, windows: Windows, series: np.ndarray, position: np.ndarray) -> pd.Index:
        """The times of positions; row numbers within the series if there are no dates."""
        step = windows.panel.steps(series, position) + self.shift
        if self.frequency is None:
            return pd.Index(step)
        phase = windows.panel.phase if self.phase is None else self.phase
        return self.frequency.stamps(step, phase[series], self.times).rename(self.time_name)

    def warn_if_blind(self, series: np.ndarray, offset: np.ndarray) -> None:
        """Warn if most of these origins have hardly any history."""
        windows = self.main.windows
        have = self.main.first[series] + offset - windows.panel.bounds[series]
        short = (4 if windows.schema.frequency else 1) * have < windows.seq_len
        if 2 * short.sum() > len(short):
            message = f"Forecasting from {have[short][0]} steps of history. Pass the last {windows.seq_len} rows."
            warnings.warn(message, ShortHistoryWarning, stacklevel=3)

    @cached_property
    def actual(self) -> np.ndarray:
        """The targets on the panel, in the user's units."""
        windows, targets = self.main.windows, self.main.targets
        y = None if self.y is None else targets.read(self.y, windows)
        if y is not None and self._rescaled():
            values = (
                windows.on_panel(y) if targets.channels is None else self.root.outward(targets.on_panel(windows, None))
            )
            values = values.copy()
            values[windows.position] = y
            return values
        values = self.root.outward(targets.on_panel(windows, y))
        frame = as_pandas(self.X) if y is None and self.main.before else None
        if isinstance(frame, pd.DataFrame) and set(self.names) <= set(frame.columns):
            # A step in front may have filled gaps, and filled values are not actual ones.
            values = values.copy()
            values[windows.position] = np.where(frame[self.names].isna(), np.nan, values[windows.position])
        return values

    def actual_at(self, series: np.ndarray, offset: np.ndarray, steps: int) -> np.ndarray:
        """What forecasts from these origins should have been: ``(origins, steps, targets)``."""
        return cut(self.actual, self.main.windows.panel.bounds, series, self.main.first[series] + offset, steps)

    def _rescaled(self) -> bool:
        """Whether the Windowizer saw a transformed ``y``."""
        return any(isinstance(part, Transformed) and self.main in part.walk() for part in self.root.walk())

    def scales(self, until: np.ndarray, refit: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each series' deviation and naive error in training.

        Where training showed no variation, or with ``refit``, they are of the steps before the offsets ``until``.
        """
        windowizer, panel = self.main.windowizer, self.main.windows.panel
        match = find_ids(windowizer.tail_.ids, panel.ids, panel.n_series)
        scales = windowizer.deviation_[match], windowizer.naive_error_[match]
        new = (match < 0)[:, None] | ~(scales[0] > 0) | (refit or self._rescaled())
        if not new.any():
            return scales
        early = np.arange(len(self.actual)) < (self.main.first + until).repeat(panel.lengths)
        values = np.where(early[:, None], self.actual, np.nan)
        own = moments(values, panel.bounds)[1], mean_change(values, panel.bounds)
        return np.where(new, own[0], scales[0]), np.where(new, own[1], scales[1])

    def trained(self) -> np.ndarray:
        """For each series, the offset at which training ended, or -1 if no dates tell."""
        ends = [leaf.trained() for leaf in self.leaves]
        if self.phase is not None and (last := self.main.windowizer.y_end_) is not None:
            ends.append(np.array([np.count_nonzero(ticks(self.times) <= last)]))
        return np.max(ends, 0)

    def aligned(self, future: Any, steps: int) -> Any:
        """``future``'s rows for the next steps, in order, if a step before the Windowizer will drop its dates."""
        if self.phase is None or not is_dated(frame := as_pandas(future)):
            return future
        wanted = self.stamps(self.main.windows, np.zeros(steps, np.int64), self.main.end + np.arange(steps))
        rows = read_table(frame).times.get_indexer(wanted)
        if (rows < 0).any():
            raise ValueError(f"future lacks {wanted[rows.argmin()]}. Give it all {steps} steps after the history.")
        return frame.iloc[rows]

    def earlier(self, until: np.ndarray) -> tuple[Any, Any]:
        """The rows of ``X``, and of the ``y`` that ``fit`` needs, before each series' offset in ``until``."""
        windows = self.main.windows
        rows = np.flatnonzero(windows.position < (self.main.first + until)[windows.series])
        y = self.y
        if y is None and self.main.targets.given:
            y = pd.DataFrame(self.actual[windows.position], columns=self.names)
            y = y.iloc[:, 0] if self.main.targets.flat else y
        return _safe_indexing(self.X, rows), None if y is None else _safe_indexing(y, rows)


def fit_clone(estimator: Any, X: Any, y: Any) -> Any:
    """A fresh copy of the estimator, fitted."""
    return clone(estimator).fit(X, y)
