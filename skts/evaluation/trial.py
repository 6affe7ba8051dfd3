"""A fitted estimator together with the rows on which it is judged."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from ..forecasting.adapters import open_estimator
from ..forecasting.history import History
from ..forecasting.protocol import Forecaster
from ..series.panel import cut, find_ids
from ..series.stamps import ticks
from ..series.statistics import mean_change, moments
from ..series.table import as_pandas
from ..series.windows import Windows


class Trial:
    """An estimator that forecasts ``steps`` from within some histories, and what then happened.

    Attributes
    ----------
    history : History
        The first of the histories. Origins are its windows, and offsets count from its series' first rows.
    forecaster : Forecaster
        The whole estimator.
    names : list
        The targets' names.
    """

    def __init__(self, estimator: Any, histories: list[History], y: Any, steps: int) -> None:
        self.estimator, self.history, self.y, self.steps = estimator, histories[0], y, steps
        self.forecaster: Forecaster = open_estimator(estimator, histories, [one.starts() for one in histories], steps)
        self.names = self.history.route.names

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, steps: int) -> "Trial":
        """The trial of an estimator on the rows ``X``, whose targets are ``y`` or else columns of ``X``."""
        return cls(estimator, History.of(estimator, X), y, steps)

    @cached_property
    def actual(self) -> np.ndarray:
        """The targets at every position of the history's panel, in the user's units, and NaN if unobserved."""
        history, windows = self.history, self.history.windows
        if self.y is None:
            return self._without_imputed(history.in_user_units(windows.panel.values))
        y = history.targets.read(self.y, windows)
        if not history.route.is_columns_of_x():
            return windows.on_panel(y)
        values = np.array(history.in_user_units(windows.panel.values), np.float64)
        values[windows.position] = y
        return values

    def _without_imputed(self, values: np.ndarray) -> np.ndarray:
        """A step before the Windowizer may have filled gaps, and filled values are not actual ones."""
        frame, position = as_pandas(self.history.X), self.history.windows.position
        if self.history.route.before and isinstance(frame, pd.DataFrame) and set(self.names) <= set(frame.columns):
            values = values.copy()
            values[position] = np.where(frame[self.names].isna(), np.nan, values[position])
        return values

    def actual_after(self, origins: Windows) -> np.ndarray:
        """What the forecasts from these origins should have been, ``(origins, steps, targets)``."""
        return cut(self.actual, origins.panel.bounds, origins.series, origins.position, self.steps)

    def weights_after(self, origins: Windows) -> np.ndarray | None:
        """How much each step after these origins counts, ``(origins, steps, 1)``, or None if all count alike."""
        panel = origins.panel
        if panel.weights is None:
            return None
        return cut(panel.weights[:, None], panel.bounds, origins.series, origins.position, self.steps)

    def actual_between(self, start: np.ndarray | None, until: np.ndarray) -> np.ndarray:
        """A copy of :attr:`actual` in which only each series' offsets from ``start`` to before ``until`` are left."""
        lengths = self.history.windows.panel.lengths
        offset = np.arange(len(self.actual)) - self.history.first.repeat(lengths)
        kept = (offset < until.repeat(lengths)) & (start is None or offset >= start.repeat(lengths))
        return np.where(kept[:, None], self.actual, np.nan)

    def scales(self, until: np.ndarray, refit: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each series' deviation and naive error in training, ``(series, targets)``.

        Where training showed no variation, or with ``refit``, they are of the steps before the offsets ``until``.
        """
        route, panel = self.history.route, self.history.windows.panel
        match = find_ids(route.windowizer.trained_span_.ids, panel.ids, panel.n_series)
        deviation, naive = route.windowizer.deviation_[match], route.windowizer.naive_error_[match]
        anew = (match < 0)[:, None] | ~(deviation > 0) | (refit or bool(route.transformers))
        if not anew.any():
            return deviation, naive
        values = self.actual_between(None, until)
        deviation = np.where(anew, moments(values, panel.bounds)[1], deviation)
        return deviation, np.where(anew, mean_change(values, panel.bounds), naive)

    def trained(self, fitted_only: bool = False) -> np.ndarray | None:
        """For each series, the offset at which training ended: 0 if it did not reach these rows. None without dates.

        With ``fitted_only``, the steps that only validated do not count as training.
        """
        history = self.history
        if history.windows.schema.frequency is not None:
            ends = self.forecaster.trained_span_.end_positions(history.windows.panel, fitted_only)
            return (ends - history.first).clip(min=0)
        last = history.route.windowizer.y_end_
        if fitted_only or last is None or not history.lost_dates:
            return None
        rows = history.labelled(history.windows)  # the dates of y told the Windowizer when training ended
        return np.array([np.count_nonzero(ticks(rows.times(rows.series, rows.position)) <= last)])

    def rows_before(self, until: np.ndarray) -> np.ndarray:
        """The numbers of the rows that lie before each series' offset in ``until``."""
        windows = self.history.windows
        return np.flatnonzero(self.history.offsets(windows) < until[windows.series])

    def data_before(self, until: np.ndarray) -> tuple[Any, Any]:
        """Those rows of ``X``, and of the ``y`` that ``fit`` needs."""
        history, rows, y = self.history, self.rows_before(until), self.y
        if y is None and history.targets.given:
            y = pd.DataFrame(self.actual[history.windows.position], columns=self.names)
            y = y.iloc[:, 0] if history.targets.flat else y
        return _safe_indexing(history.X, rows), None if y is None else _safe_indexing(y, rows)


def fit_clone(estimator: Any, X: Any, y: Any) -> Any:
    """A fresh copy of the estimator, fitted."""
    return clone(estimator).fit(X, y)
