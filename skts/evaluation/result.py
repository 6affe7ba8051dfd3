"""What a backtest returns."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..forecasting.chunks import progress_bar
from ..limits import require_memory
from ..plotting.backtests import plot_backtest, plot_calibration, plot_errors, plot_worst
from ..series.ids import id_columns
from ..series.windows import Windows
from .metrics import ErrorSums, Outcome, metrics_of, read_season, seasonal_error
from .replay import Replay
from .trial import Trial

MOST_KEPT = 1 << 23  # forecast values; more are made again when they are asked for
WORST = 6  # series in the small multiples of a panel


def _past(trial: Trial, base: np.ndarray, refit: bool) -> Windows:
    """A window at each series' first row, on a panel of the actual values that seasonal errors are taken from.

    Those are the training rows, or all rows before the backtest if there are none or the model is refitted.
    """
    trained = None if refit else trial.trained()
    values = trial.actual_between(None, base if trained is None else np.where(trained > 0, trained, base))
    starts = trial.history.labelled(trial.history.starts())
    return replace(starts, panel=replace(starts.panel, values=values, known=values[:, :0], weights=None))


class BacktestResult:
    """The forecasts of :func:`~skts.backtest`, and their errors.

    A result is a value: it can be pickled, and nothing that happens later to the estimator or the data changes it.
    If its forecasts are too many to keep, it keeps copies of those two and makes the forecasts again when asked.

    Attributes
    ----------
    n_origins : int
        How many forecasts were made, over all series.
    steps : int
        The steps of each that are in the result.
    gap : int
        The steps before those that were left out.
    levels : list of float or None
        The levels of the quantiles.
    """

    def __init__(self, replay: Replay, trial: Trial, refit: bool = False, copies: bool = True) -> None:
        self.n_origins = sum(len(schedule.round) for schedule in replay.schedules)
        self.steps, self.gap = replay.steps - replay.gap, replay.gap
        self._names, self.levels, base = trial.names, replay.levels, replay.schedules[0].base
        self._size = self.n_origins * self.steps * len(self._names)
        self._sums = ErrorSums(len(base), self.n_origins, len(self._names), self.steps, self.levels)
        keep = self._size * (1 + len(self.levels or ())) <= MOST_KEPT
        self._kept: list[Outcome] = []
        with progress_bar(self.n_origins, "backtest") as bar:
            for outcome in replay.outcomes(trial):
                self._sums.add(outcome)
                self._kept += [outcome] if keep else []
                bar.update(len(outcome.series))
        self._deviation, self._naive = trial.scales(base, refit)
        self._starts = _past(trial, base, refit)
        self._replay = None if keep else copy.deepcopy(replay) if copies else replay

    def __repr__(self) -> str:
        return f"BacktestResult(origins={self.n_origins}, steps={self.steps}, targets={len(self._names)})"

    def _times(self, series: np.ndarray, offset: np.ndarray) -> pd.Index:
        return self._starts.times(series, self._starts.position[series] + offset)

    def _ids(self) -> pd.Index:
        """The series' ids: one level called "id", or a level for each of several id columns."""
        ids = self._starts.panel.ids
        if ids is None:
            raise ValueError("This backtest is of a single series, which has no id.")
        columns = id_columns(ids)
        if len(columns) == 1:
            return columns[0].rename("id")
        return pd.MultiIndex.from_arrays(columns, names=self._starts.labels.id_names)

    def _naive_error(self, season: int) -> np.ndarray:
        if read_season(season) == 1:
            return self._naive
        error = seasonal_error(self._starts.panel.values, self._starts.panel.bounds, season)
        if np.isnan(error).all():
            raise ValueError(
                f"season={season} needs more than {season} steps before start. Pass the training rows too."
            )
        return error

    def metrics(self, by: str | None = None, *, season: int = 1, standardize: bool = False) -> pd.Series | pd.DataFrame:
        """The errors over all observed values, each weighted by the Windowizer's ``weight_col`` if it has one.

        ``mse``, ``mae`` and ``rmse`` are as usual, and ``smape`` is in percent, from 0 to 200. ``mase`` divides by
        the series' mean absolute change over ``season`` steps in training. ``wape`` is the sum of the absolute
        errors over that of the absolute actual values. ``bias`` is the same with the errors' signs, positive if the
        forecasts are too high. With quantiles, ``coverage`` is the share of values from the lowest to the highest,
        ``pinball`` is their mean pinball loss, and ``sql`` is that loss scaled as ``mase`` is.

        Parameters
        ----------
        by : {"step", "target", "id", "origin"}, default=None
            Return a frame with a row for each, in place of a Series.
        season : int, default=1
            The lag of the naive forecast that scales ``mase`` and ``sql``.
        standardize : bool, default=False
            Divide errors by the training deviation of their series and target, as papers do.
        """
        totals = self.totals(by, season, standardize)
        metrics = metrics_of({name: totals[name].to_numpy() for name in totals})
        if by is None:
            return pd.Series({name: values[0] for name, values in metrics.items()}, dtype=float)
        return pd.DataFrame(metrics, totals.index)

    def totals(self, by: str | None = None, season: int = 1, standardize: bool = False) -> pd.DataFrame:
        """The sums behind :meth:`metrics`, with a row for each group. Those of different series can be added."""
        choices = ["step", "target", "origin"] + ["id"] * (self._starts.panel.ids is not None)
        if by is not None and by not in choices:
            raise ValueError(f"by={by!r} must be None or one of {choices}.")
        naive, deviation = self._naive_error(season), self._deviation if standardize else None
        if by == "origin":
            groups, times = pd.factorize(self._times(self._sums.series, self._sums.offset), sort=True)
            return pd.DataFrame(self._sums.totals(naive, deviation, groups), times.rename(by))
        labels = {None: [0], "step": range(self.gap + 1, self.gap + self.steps + 1), "target": self._names}
        index = self._ids() if by == "id" else pd.Index(labels[by], name=by)
        return pd.DataFrame(self._sums.totals(naive, deviation, by), index)

    def ranks(self) -> np.ndarray:
        """``(levels, 2)``: the weight of the actual values below each quantile, and of those at or below it."""
        return self._sums.ranks.T

    def calibration(self) -> pd.DataFrame:
        """For each level, the share of the actual values that lay ``below`` its quantile, and ``at_or_below`` it.

        The quantiles are calibrated if each level lies between the two. These differ only for values such as counts.
        """
        if not self.levels:
            raise ValueError("This backtest has no quantiles. Run it with quantiles=[0.1, 0.5, 0.9], for example.")
        shares = self.ranks() / self.totals()["count"].sum()
        return pd.DataFrame(shares, pd.Index(self.levels, name="quantile"), ["below", "at_or_below"])

    def _outcomes(self, series: np.ndarray | None = None) -> Iterable[Outcome]:
        if self._replay is not None:
            return self._replay.outcomes(series=series)
        return self._kept if series is None else (one.take(np.isin(one.series, series)) for one in self._kept)

    def _frame(self, outcomes: Iterable[Outcome], targets: list[int]) -> pd.DataFrame:
        """A row for each forecast value of these targets, by series, origin, step and target."""
        series, offset, values = map(np.concatenate, zip(*(_columns(outcome, targets) for outcome in outcomes)))
        order = np.lexsort((offset, series))
        series, offset, each = series[order], offset[order], self.steps * len(targets)
        ahead = np.arange(self.gap, self.gap + self.steps)
        times = self._times(series.repeat(self.steps), (offset[:, None] + ahead).ravel())
        ids = None if self._starts.panel.ids is None else self._ids()[series.repeat(each)]
        columns = {} if ids is None else {name: ids.get_level_values(name) for name in ids.names}
        columns |= {
            "origin": self._times(series, offset).repeat(each),
            "time": times.repeat(len(targets)),
            "step": np.tile((ahead + 1).repeat(len(targets)), len(series)),
            "target": pd.Index(self._names)[np.tile(targets, len(times))],
        }
        names = ["actual", "forecast", *(f"q{level:g}" for level in self.levels or ())]
        return pd.DataFrame(columns | dict(zip(names, values[order].reshape(-1, len(names)).T)))

    def to_frame(self) -> Any:
        """One row per forecast value.

        The columns are ``id`` (for a panel; or each of several id columns), ``origin`` (the time of the forecast's
        first step, gap included), ``time``, ``step``, ``target``, ``actual``, ``forecast``, and ``q<level>`` for
        each quantile.
        """
        require_memory(120 * self._size, f"A frame of {self._size:,} forecasts", "Use metrics(), or a larger stride.")
        return self._starts.labels.in_library(self._frame(self._outcomes(), list(range(len(self._names)))))

    def plot(
        self, ax: Any = None, *, by: str | None = None, target: Any = None, id: Any = None, last: Any = "auto"
    ) -> Any:
        """Draw the latest forecasts over the actual values, and return the axes.

        Given neither ``id`` nor ``ax``, a panel is drawn as small multiples of the six series with the highest
        ``mase``. The worst comes first, and its axes are returned.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw. By default a new figure, which shows the error by step beside the forecasts.
        by : {"step", "origin"}, default=None
            Draw only the mean absolute error of each step, or of each origin.
        target, id : labels, default=None
            What to draw; by default the first target and the worst series.
        last : int, "auto" or None, default="auto"
            How many of the latest steps to draw: by default as many as stay readable, and with None all.
        """
        if by not in (None, "step", "origin"):
            raise ValueError(f"by={by!r} must be None, 'step' or 'origin'.")
        if by is not None:
            return plot_errors(self.metrics(by)["mae"], ax)
        if target is not None and target not in self._names:
            raise ValueError(f"The backtest has no target={target!r}. Its targets are {self._names[:10]}.")
        column = 0 if target is None else self._names.index(target)
        series = self._worst(column)[: WORST if ax is None else 1] if id is None else [self._place_of(id)]
        outcomes, ids = list(self._outcomes(np.array(series))), self._starts.panel.ids
        frames = {
            None if ids is None else ids[one]: self._frame((o.take(o.series == one) for o in outcomes), [column])
            for one in series
        }
        if len(frames) > 1:
            return plot_worst(frames, last)
        return plot_backtest(*frames.popitem(), self.metrics("step")["mae"], last, ax)

    def plot_calibration(self, ax: Any = None) -> Any:
        """Draw :meth:`calibration` against the diagonal on which it should lie, and return the axes."""
        return plot_calibration(self.calibration(), ax)

    def _place_of(self, id: Any) -> int:
        ids = self._ids().tolist()
        if id not in ids or ids.index(id) not in self._sums.series:
            raise ValueError(f"The backtest has no forecast of id={id!r}. Its ids start with {ids[:5]}.")
        return ids.index(id)

    def _worst(self, target: int) -> list[int]:
        """The series that were forecast, by falling ``mase`` of one target. Those that have none come last."""
        naive = np.where(np.arange(len(self._names)) == target, self._naive, np.nan)
        series = np.unique(self._sums.series)
        return series[
            np.argsort(-metrics_of(self._sums.totals(naive, None, "id"))["mase"][series], kind="stable")
        ].tolist()


def _columns(outcome: Outcome, targets: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The origins of an outcome, and in a last axis its actual values, points and quantiles of some targets."""
    parts = [outcome.actual[..., None], outcome.points[..., None], outcome.quantiles]
    return outcome.series, outcome.offset, np.concatenate([p[:, :, targets] for p in parts if p is not None], -1)
