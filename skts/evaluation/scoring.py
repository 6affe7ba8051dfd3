"""Scorers for searches with no ``y``, or with gaps in it."""

from typing import Any

import numpy as np

from ..series.panel import ranges
from .binding import Binding
from .metrics import POINT_METRICS, ErrorSums, chunks_of
from .windowed import Request


class Scorer:
    """Minus a metric of the rolling forecast. :func:`scorer` makes these."""

    def __init__(self, metric: str, standardize: bool) -> None:
        self.metric, self.standardize = metric, standardize

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        binding = Binding(estimator, X, y)
        steps = binding.root.horizon
        counts = -(-binding.lengths // steps)
        series, offset = np.arange(len(counts)).repeat(counts), steps * ranges(np.zeros_like(counts), counts)
        forecasts = binding.root.forecaster(Request(series, offset, steps))
        sums = ErrorSums(*binding.scales(binding.lengths), steps)
        for part in chunks_of(len(series), steps * len(binding.names)):
            sums.add(series[part], binding.actual_at(series[part], offset[part], steps), forecasts(part))
        value = float(sums.metrics(standardize=self.standardize)[self.metric])
        if np.isnan(value):
            raise ValueError(f"{self.metric} is undefined on these rows: no varying target is observed in them.")
        return -value


def scorer(metric: str, *, standardize: bool = False) -> Scorer:
    """A ``scoring`` argument that needs no ``y`` and leaves out gaps.

    It is minus the metric of the rolling forecast that ``predict`` makes, so that greater is better. Steps that
    ``fill_absent`` stands for count too.

    Parameters
    ----------
    metric : {"mse", "mae", "rmse", "smape", "mase"}
        As :meth:`~skts.BacktestResult.metrics` defines them.
    standardize : bool, default=False
        Divide errors by their series' training deviation, so that every column and series counts alike.

    Examples
    --------
    >>> from skts import scorer
    >>> scorer("mae")
    scorer('mae')
    """
    if metric not in POINT_METRICS:
        raise ValueError(f"metric={metric!r} must be one of {list(POINT_METRICS)}.")
    return Scorer(metric, standardize)
