"""Scorers for searches with no ``y``, with gaps in it, or between different horizons."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..forecasting.chunks import read_levels
from ..forecasting.composites import read_steps
from ..series.panel import ranges
from .metrics import POINT_METRICS, ErrorSums, metrics_of, read_season, seasonal_error
from .replay import Replay, read_gap
from .schedule import Schedule
from .trial import Trial

QUANTILE_LOSSES = ("pinball", "sql")
DECILES = [level / 10 for level in range(1, 10)]


@dataclass(frozen=True, repr=False, eq=False)
class Scorer:
    """Minus a metric of rolling forecasts. :func:`scorer` makes these."""

    metric: str
    standardize: bool = False
    steps: int | None = None
    gap: int = 0
    quantiles: list[float] | None = None
    season: int = 1

    def __repr__(self) -> str:
        default = vars(Scorer(self.metric))
        options = "".join(f", {name}={value!r}" for name, value in vars(self).items() if value != default[name])
        return f"scorer({self.metric!r}{options})"

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        steps = read_steps(estimator, self.steps)
        trial, gap = Trial.of(estimator, X, y, steps), read_gap(self.gap, steps)
        plan = _rolling(trial.history.lengths, steps, gap)
        replay = Replay([estimator], [plan], X, y, steps, gap, self.quantiles)
        if replay.needs_errors(trial):
            raise ValueError(
                f"{self.metric} needs a model that has learned its spread, as skts regressors have: a fold holds no "
                "earlier errors to take quantiles from. Score a point metric, or compare the models with backtest."
            )
        sums = ErrorSums(len(plan.base), len(plan.round), len(trial.names), steps - gap, self.quantiles)
        for outcome in replay.outcomes(trial):
            sums.add(outcome)
        value = float(metrics_of(sums.totals(*self._scales(trial)))[self.metric])
        if np.isnan(value):
            raise ValueError(f"{self.metric} is undefined on these rows: no varying target is observed in them.")
        return -abs(value)

    def _scales(self, trial: Trial) -> tuple[np.ndarray, np.ndarray | None]:
        """The naive error and, to standardise, the deviation. Neither depends on the candidate."""
        lengths = trial.history.lengths
        deviation, naive = trial.scales(lengths)
        if self.season > 1:
            fold = trial.actual_between(np.zeros_like(lengths), lengths)
            naive = seasonal_error(fold, trial.history.windows.panel.bounds, self.season)
        return naive, deviation if self.standardize else None


def _rolling(lengths: np.ndarray, steps: int, gap: int) -> Schedule:
    """Origins from each series' first row on, whose scored steps follow one another to its end."""
    counts = -(-(lengths - gap).clip(min=0) // (steps - gap))
    if not counts.any():
        raise ValueError(f"gap={gap} leaves nothing to score in a fold of {lengths.max()} steps. Use longer folds.")
    series, rounds = np.arange(len(counts)).repeat(counts), ranges(np.zeros_like(counts), counts)
    order = np.argsort(rounds, kind="stable")
    return Schedule(np.zeros_like(lengths), rounds[order], series[order], rounds[order] * (steps - gap))


def scorer(
    metric: str,
    *,
    steps: int | None = None,
    gap: int = 0,
    quantiles: Any = None,
    season: int = 1,
    standardize: bool = False,
) -> Scorer:
    """A ``scoring`` argument that needs no ``y``, leaves out gaps, and follows ``weight_col``.

    It is minus the metric of rolling forecasts from the first row of a fold, so that greater is better. By default
    these are the forecasts that ``predict`` makes. Steps that ``fill_absent`` stands for count too.

    Parameters
    ----------
    metric : {"mse", "mae", "rmse", "smape", "mase", "wape", "bias", "pinball", "sql"}
        As :meth:`~skts.BacktestResult.metrics` defines them. ``bias`` counts by its size, whatever its sign.
    steps : int, default=None
        The horizon at which every candidate is scored; by default each one's own ``pred_len``.
    gap : int, default=0
        Leave out the first ``gap`` of each forecast's ``steps``.
    quantiles : list of float, default=None
        The levels for ``pinball`` and ``sql``; by default 0.1, 0.2, ..., 0.9.
    season : int, default=1
        The lag of the naive forecast that scales ``mase`` and ``sql``. Above 1, its error is taken on the fold.
    standardize : bool, default=False
        Divide errors by their series' training deviation, so that every column and series counts alike.

    Examples
    --------
    >>> from skts import scorer
    >>> scorer("wape", steps=14)
    scorer('wape', steps=14)
    """
    if metric not in POINT_METRICS + QUANTILE_LOSSES:
        raise ValueError(f"metric={metric!r} must be one of {[*POINT_METRICS, *QUANTILE_LOSSES]}.")
    if steps is not None:
        read_gap(gap, read_steps(None, steps))
    levels = read_levels(quantiles) or DECILES
    return Scorer(metric, standardize, steps, gap, levels if metric in QUANTILE_LOSSES else None, read_season(season))
