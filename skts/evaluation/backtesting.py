"""Forecasting from many past origins."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from ..estimators.imputer import NeuralImputer
from .binding import Binding, fit_clone
from .conformal import Calibration, read_levels
from .metrics import ErrorSums, chunks_of
from .result import BacktestResult, Chunk
from .schedule import schedule
from .windowed import Request

UPDATES = 50  # of the quantiles, at most, between two fits


def _refuse_leaks(binding: Binding, series: np.ndarray, offset: np.ndarray, refit: bool) -> None:
    for leaf in binding.leaves:
        if any(isinstance(step, NeuralImputer) for step in leaf.before):
            raise ValueError(
                "An imputer before the Windowizer fills each gap from both sides, which leaks the future into a "
                "backtest. Remove it: skts regressors handle gaps themselves."
            )
    trained = binding.trained()
    if not refit and (inside := offset < trained[series]).any():
        which = series[[inside.argmax()]]
        end = binding.stamps(binding.main.windows, which, binding.main.first[which] + trained[which] - 1)[0]
        raise ValueError(
            f"The backtest starts inside the training span, which ends at {end}. Start after that, fit on "
            "earlier rows only, or pass refit."
        )


def _require_one_start(binding: Binding, base: np.ndarray) -> None:
    """Refits and quantiles pool the series, so one series' past must not be another's future."""
    if binding.frequency is not None and binding.frequency.kind != "number":
        steps = binding.main.windows.panel.steps(np.arange(len(base)), binding.main.first + base)
        if np.ptp(steps):
            raise ValueError(
                "That row number is a different time in different series, so refit and quantiles would learn "
                "from later times. Give start as a time."
            )


def backtest(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    start: Any,
    steps: int | None = None,
    stride: Any = None,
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
        The rows to test on, with those before them.
    y : array-like, default=None
        The actual values, row-aligned with ``X``. Needed only for targets that are not columns of ``X``.
    start : time or int
        The first step to forecast: a time, or a row number within each series, negative from its end. Where
        ``time_col`` holds step numbers, a number that is not negative is one of those.
    steps : int, default=None
        The horizon; by default the model's ``pred_len``.
    stride : int or pandas offset, default=None
        The distance between origins; by default the horizon. Papers use 1.
    refit : bool or int, default=False
        Fit a clone on the earlier rows at the first origin and at every ``refit``-th after it.
    quantiles : list of float, default=None
        Levels of conformal quantiles, each from errors that precede its origin.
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
    binding = Binding(estimator, X, y)
    horizon, levels = binding.steps(steps), None if quantiles is None else read_levels(quantiles)
    base, rounds, series, offset = schedule(binding, start, horizon if stride is None else stride, horizon)
    if not len(rounds):
        raise ValueError(f"No origin from start={start!r} has {horizon} steps after it and a row before. Move start.")
    _refuse_leaks(binding, series, offset, bool(refit))
    if (refit or levels is not None) and isinstance(start, int | np.integer):
        _require_one_start(binding, base)
    binding.warn_if_blind(series, offset)
    elapsed = offset - base[series]

    def groups(rows: np.ndarray, size: int) -> list[np.ndarray]:
        return np.split(rows, np.flatnonzero(np.diff((rounds[rows] - rounds[rows[0]]) // size)) + 1)

    segments = groups(np.arange(len(rounds)), int(refit) or int(rounds[-1]) + 1)
    cuts = [base + elapsed[rows].min() for rows in segments]
    models = [estimator]
    if refit:
        models = Parallel(n_jobs=n_jobs)(delayed(fit_clone)(estimator, *binding.earlier(until)) for until in cuts)

    def chunks() -> Iterator[Chunk]:
        calibration = None
        for model, rows, until, stop in zip(models, segments, cuts, [*cuts[1:], base + elapsed.max()]):
            own = Binding(model, X, y) if refit else binding
            if levels is not None:
                calibration = calibration or Calibration(own, until, horizon, levels)
                calibration.add(own, until, stop)
            span = int(rounds[rows[-1]] - rounds[rows[0]]) + 1
            for block in [rows] if calibration is None else groups(rows, -(-span // UPDATES)):
                if calibration is not None:
                    shifts = calibration.offsets(int((offset[block] - calibration.base[series[block]]).min()))
                block = block[np.argsort(series[block], kind="stable")]
                forecasts = own.root.forecaster(Request(series[block], offset[block], horizon))
                for part in chunks_of(len(block), horizon * len(own.names)):
                    which, at, predicted = series[block[part]], offset[block[part]], forecasts(part)
                    bands = None if calibration is None else own.root.clip(calibration.around(predicted, which, shifts))
                    yield Chunk(which, at, own.actual_at(which, at, horizon), predicted, bands)

    sums = ErrorSums(*binding.scales(base, bool(refit)), horizon, levels)
    return BacktestResult(binding, chunks, sums, len(rounds), horizon)
