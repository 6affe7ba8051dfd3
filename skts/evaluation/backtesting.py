"""Forecasting from many past origins."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from ..estimators.imputer import NeuralImputer
from ..forecasting.chunks import read_levels, with_progress
from ..forecasting.composites import read_steps
from ..forecasting.history import routes_of
from ..preprocessing.sampling import target_columns
from ..series.table import is_dask_frame
from ..series.warnings import warn_of_short_history
from .partitioned import NO_POOLING
from .partitioned_result import PartitionedResult
from .replay import Replay, read_gap
from .result import BacktestResult
from .schedule import Schedule, schedule
from .trial import Trial, fit_clone


def backtest(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    start: Any,
    steps: int | None = None,
    stride: Any = None,
    gap: int = 0,
    refit: bool | int = False,
    quantiles: Any = None,
    n_jobs: int | None = None,
) -> BacktestResult:
    """Forecast from every ``stride``-th origin that has a whole horizon left, and measure the errors.

    Parameters
    ----------
    estimator : fitted estimator
        As for :func:`~skts.forecast`.
    X : frame or array
        The rows to test on, with those before them. They may be a Dask frame of many series.
    y : array-like, default=None
        The actual values, row-aligned with ``X``. Needed only for targets that are not columns of ``X``.
    start : time or int
        The first step to forecast: a time, or a row number within each series, negative from its end. Where
        ``time_col`` holds step numbers, a number that is not negative is one of those.
    steps : int, default=None
        The horizon; by default the model's ``pred_len``.
    stride : int or pandas offset, default=None
        The distance between origins; by default the horizon. Papers use 1. ``"D"`` keeps to one local time of
        day across clock changes, which 24 hourly steps do not.
    gap : int, default=0
        Leave the first ``gap`` of each forecast's ``steps`` out of the result: the lead time between making a
        forecast and the period that it is for.
    refit : bool or int, default=False
        Fit a clone on the earlier rows at the first origin and at every ``refit``-th after it.
    quantiles : list of float, default=None
        Levels of quantiles. A model that has learned no spread gets them from errors that precede each origin.
    n_jobs : int, default=None
        Refits to run at once, through joblib.

    Returns
    -------
    BacktestResult

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import DLinearRegressor, Windowizer, backtest, datasets
    >>> df = datasets.make_hourly(days=60)
    >>> pipe = make_pipeline(Windowizer(), DLinearRegressor(pred_len=24)).fit(df[:-240])
    >>> backtest(pipe, df, start=-240)
    BacktestResult(origins=10, steps=24, targets=3)
    """
    if not isinstance(refit, int | np.integer) or refit < 0:
        raise ValueError(f"refit={refit!r} must be False, or the number of origins between fits.")
    _refuse_imputers(estimator)
    steps, levels = read_steps(estimator, steps), read_levels(quantiles)
    settings = Settings(start, steps, steps if stride is None else stride, read_gap(gap, steps), levels, refit, n_jobs)
    result: BacktestResult | None
    if is_dask_frame(X):
        settings.require_partitionable()
        target_columns(X, y)
        result = PartitionedResult.of(estimator, X, partial(settings.run, whole=False))
    else:
        result = settings.run(estimator, X, y)
    if result is None:
        raise ValueError(f"No origin from start={start!r} has {steps} steps after it and a row before. Move start.")
    return result


@dataclass(frozen=True)
class Settings:
    """The arguments of :func:`backtest`, once they are checked."""

    start: Any
    steps: int
    stride: Any
    gap: int
    levels: list[float] | None
    refit: int
    n_jobs: int | None

    def require_partitionable(self) -> None:
        """Refuse what one partition of a Dask frame cannot do without the others."""
        if self.refit:
            raise ValueError("refit does not work on a Dask frame. Fit on the earlier rows, and backtest each fit.")
        if isinstance(self.start, int | np.integer) and not isinstance(self.stride, int | np.integer):
            raise ValueError(f"On a Dask frame, stride={self.stride!r} needs start as a time.")

    def run(self, estimator: Any, X: Any, y: Any = None, whole: bool = True) -> BacktestResult | None:
        """The backtest of rows in memory, or None if they have no origin. They are the ``whole``, or a partition."""
        trial = Trial.of(estimator, X, y, self.steps)
        plan = schedule(trial.history, self.start, self.stride, self.steps)
        if not len(plan.round):
            return None
        warn_of_short_history(trial.history.at(plan.series, plan.offset), stacklevel=3)
        replay = Replay([estimator], [plan], X, y, self.steps, self.gap, self.levels)
        if self.refit:
            _require_one_start(trial, plan, self.start)
            replay.schedules = plan.in_groups(int(self.refit))
            replay.models = _refitted(trial, replay.schedules, self.n_jobs)
        _refuse_training_rows(*next(replay.trials(trial)), refit=bool(self.refit))
        if replay.needs_errors(trial):
            if not whole:
                raise ValueError(NO_POOLING)
            _require_one_start(trial, plan, self.start)
            replay.gather_errors(trial)
        return BacktestResult(replay, trial, refit=bool(self.refit), copies=whole)


def _refitted(trial: Trial, schedules: list[Schedule], n_jobs: int | None) -> list[Any]:
    """For each schedule, a clone that is fitted on the rows before its first origin."""
    cuts = (part.base + part.elapsed().min() for part in schedules)
    fits = (delayed(fit_clone)(trial.estimator, *trial.data_before(cut)) for cut in cuts)
    return list(with_progress(Parallel(n_jobs=n_jobs, return_as="generator")(fits), len(schedules), "refit"))


def _refuse_imputers(estimator: Any) -> None:
    if any(isinstance(step, NeuralImputer) for route in routes_of(estimator) for step in route.before):
        raise ValueError(
            "An imputer before the Windowizer fills each gap from both sides, which leaks the future into a "
            "backtest. Remove it: skts regressors handle gaps themselves."
        )


def _refuse_training_rows(trial: Trial, plan: Schedule, refit: bool) -> None:
    """Refuse origins inside the rows that the model learned from."""
    trained = trial.trained()
    if trained is None or not (inside := plan.offset < trained[plan.series]).any():
        return
    series = plan.series[[inside.argmax()]]
    last = trial.history.labelled(trial.history.at(series, trained[series] - 1))
    remedy = "A frozen estimator is never refitted, so start after that."
    raise ValueError(
        f"The backtest starts inside the training span, which ends at {last.times(series, last.position)[0]}. "
        + (remedy if refit else "Start after that, fit on earlier rows only, or pass refit.")
    )


def _require_one_start(trial: Trial, plan: Schedule, start: Any) -> None:
    """Refits and conformal quantiles pool the series, so one series' past must not be another's future."""
    starts = trial.history.at(np.arange(len(plan.base)), plan.base)
    frequency = starts.schema.frequency
    dated = frequency is not None and frequency.kind != "number"
    if dated and isinstance(start, int | np.integer) and np.ptp(starts.panel.steps(starts.series, starts.position)):
        raise ValueError(
            "That row number is a different time in different series, so refit and quantiles would learn "
            "from later times. Give start as a time."
        )
