"""A table of the past, as each Windowizer of a fitted estimator reads it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.utils.validation import check_is_fitted

from ..preprocessing.windowizer import Windowizer
from ..series.inference import infer_frequency
from ..series.labels import Labels
from ..series.locating import locate_rows
from ..series.table import as_pandas, is_dated, library_of, read_table
from ..series.targets import Targets
from ..series.windows import Windows
from .composites import restore_targets, steps_of, transform_with


@dataclass(frozen=True)
class Route:
    """The way to one Windowizer: ``X`` passes the steps ``before`` it, and ``y`` the target ``transformers``."""

    windowizer: Windowizer
    before: tuple[Any, ...] = ()
    transformers: tuple[Any, ...] = ()

    @cached_property
    def targets(self) -> Targets:
        """What the Windowizer found its ``y`` to be."""
        check_is_fitted(self.windowizer)
        targets = self.windowizer.targets_
        if targets is None:
            raise ValueError("Forecasting needs a pipeline that ends in a regressor, and was fitted on numbers.")
        if self.before and not targets.given:
            raise ValueError(
                f"{type(self.before[0]).__name__} comes before the Windowizer, so the original units are known "
                "only through y. Fit the pipeline with y, as in fit(X, X)."
            )
        return targets

    def is_columns_of_x(self) -> bool:
        """Whether the user's own targets, before any target transformer, can be read from ``X``.

        A target transformer drops the name of ``y``. So its ``y`` is a column only if undoing it gives that column.
        """
        targets, means = self.targets, self.windowizer.means_
        if targets.channels is None or not self.transformers or self.before:
            return targets.channels is not None
        probe = (means.loc[0] + np.array([[0.0], [0.25]]) * means.scale[0])[:, targets.channels]
        for column, curve in enumerate(targets.curves or ()):
            if curve is not None and curve.knots is not None:  # a table is exact only at its knots
                probe[:, column] = np.quantile(curve.knots, [0.4, 0.6], method="nearest")
        restored = restore_targets(self.transformers, targets.from_channel_units(probe))
        return not (np.abs(restored - probe) > 1e-3 * np.abs(probe).max(0) + 1e-9).any()

    @cached_property
    def names(self) -> list[Any]:
        """The names of the user's targets."""
        names, channels = self.targets.names, self.targets.channels
        if channels is None:
            return names
        if not self.is_columns_of_x():
            return ["y"] if len(names) == 1 else [f"y{k}" for k in range(len(names))]
        schema = self.windowizer.schema_
        numbered = not schema.named and names == [schema.numeric[channel] for channel in channels]
        columns = self._columns_after_steps() if numbered else None
        return names if columns is None else [columns[number] for number in names]

    def _columns_after_steps(self) -> list[str] | None:
        """The names of the columns that the steps in front turned into an array, if those steps tell them."""
        tell = all(hasattr(step, "get_feature_names_out") for step in self.before)
        if not (self.before and tell and hasattr(self.before[0], "feature_names_in_")):
            return None
        columns = self.before[0].feature_names_in_
        for step in self.before:
            columns = step.get_feature_names_out(columns)
        return list(columns)


def _routes(estimator: Any, before: tuple[Any, ...], transformers: tuple[Any, ...]) -> Iterator[Route]:
    steps = steps_of(estimator)
    for place, step in enumerate(steps):
        if isinstance(step, Windowizer):
            yield Route(step, (*before, *steps[:place]), transformers)
            return
    last, before = steps[-1], (*before, *steps[:-1])
    if not isinstance(last, TransformedTargetRegressor | VotingRegressor | StackingRegressor):
        raise ValueError(
            f"This {type(last).__name__} holds no Windowizer that skts can reach. Pass a fitted "
            'Pipeline([("win", Windowizer()), ("m", regressor)]), or a search, vote, stack or target transformer '
            "of such pipelines."
        )
    check_is_fitted(last)
    if isinstance(last, TransformedTargetRegressor):
        yield from _routes(last.regressor_, before, (*transformers, last.transformer_))
    else:
        for member in last.estimators_:
            yield from _routes(member, before, transformers)


def routes_of(estimator: Any) -> list[Route]:
    """The routes to all Windowizers of a fitted estimator. There is one, but for a vote or a stack of pipelines."""
    return list(_routes(estimator, (), ()))


class History:
    """The rows ``X`` as the Windowizer at the end of a route reads them, or without ``X`` those that it remembers.

    With ``as_history``, only what comes after the rows will be forecast.

    Attributes
    ----------
    windows : Windows
        One window for each row. Without ``X``, one at the end of each series.
    first : ndarray of shape (series,)
        The position of each series' first row. An *offset* is a number of steps after that row.
    lengths : ndarray of shape (series,)
        The steps from there to each series' end.
    """

    def __init__(self, route: Route, X: Any = None, as_history: bool = False) -> None:
        self.route, self.X, self.targets = route, X, route.targets
        if X is None:
            self.windows = route.windowizer.latest()
            self.first = self.windows.panel.bounds[:-1]
        else:
            self.windows = route.windowizer.read(transform_with(route.before, X), as_history)[1]
            self.first = self.windows.spans()[0]
        self.lengths = self.windows.panel.bounds[1:] - self.first
        self._labelled = self._with_labels_of(X) if route.before and X is not None else self.windows

    @classmethod
    def of(cls, estimator: Any, X: Any = None, as_history: bool = False) -> list["History"]:
        """A history for each of an estimator's Windowizers. Results are labelled by the first."""
        return [cls(route, X, as_history) for route in routes_of(estimator)]

    def _with_labels_of(self, X: Any) -> Windows:
        """The windows with the library and the dates of ``X``, which a step in front may have dropped."""
        windows, frame = self.windows, as_pandas(X)
        if windows.schema.frequency is not None or windows.panel.ids is not None or not is_dated(frame):
            library, dates = library_of(X)
            return replace(windows, labels=replace(windows.labels, library=library, dates=dates))
        table = read_table(frame)
        frequency = infer_frequency(table)
        step, phase = locate_rows(table, frequency)
        if (np.diff(step) != 1).any():
            raise ValueError(
                "A step before the Windowizer drops the dates, and the rows are not consecutive and in time "
                "order. Keep the dates with pipeline.set_output(transform='pandas')."
            )
        panel, schema = (
            replace(windows.panel, first=step[:1], phase=phase),
            replace(windows.schema, frequency=frequency),
        )
        return replace(windows, panel=panel, schema=schema, labels=Labels.of(table, X))

    @property
    def lost_dates(self) -> bool:
        """Whether ``X`` has dates that the Windowizer does not see."""
        return self._labelled.schema is not self.windows.schema

    def labelled(self, windows: Windows) -> Windows:
        """Windows of this history that tell their times, and give results, as the user does."""
        own = self._labelled
        if own is self.windows:
            return windows
        if self.lost_dates:
            panel = windows.panel
            panel = replace(panel, first=panel.first + own.panel.first[0], phase=panel.phase + own.panel.phase[0])
            windows = replace(windows, panel=panel)
        return replace(windows, schema=own.schema, labels=own.labels)

    def at(self, series: np.ndarray, offset: np.ndarray) -> Windows:
        """The windows before these offsets."""
        return self.windows.at(series, self.first[series] + offset)

    def starts(self) -> Windows:
        """One window for each series, before its first row."""
        return self.windows.at(np.arange(len(self.first)), self.first)

    def ends(self) -> Windows:
        """One window for each series, after its last step."""
        return self.windows.at(np.arange(len(self.first)), self.first + self.lengths)

    def offsets(self, windows: Windows) -> np.ndarray:
        """The offsets of some of this history's windows."""
        return windows.position - self.first[windows.series]

    def in_user_units(self, channels: np.ndarray) -> np.ndarray:
        """The user's own targets, given the channels in the last axis."""
        route = self.route
        if not route.is_columns_of_x():
            raise ValueError(f"The targets {route.names} are not columns of X. Pass their values as y to backtest.")
        if route.transformers and not route.before:
            return channels[..., self.targets.channels]
        return restore_targets(route.transformers, self.targets.from_channels(channels))

    def rows_for(self, future: pd.DataFrame, steps: int) -> pd.DataFrame:
        """The rows of a dated ``future`` for the next steps, in order, for a Windowizer that sees no dates."""
        ends = self.labelled(self.ends())
        wanted = ends.times(np.zeros(steps, np.int64), ends.position + np.arange(steps))
        rows = read_table(future).times.get_indexer(wanted)
        if (rows < 0).any():
            raise ValueError(f"future lacks {wanted[rows.argmin()]}. Give it all {steps} steps after the history.")
        return future.iloc[rows]
