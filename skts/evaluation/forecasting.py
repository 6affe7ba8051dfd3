"""Forecasting past the end of the data."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..forecasting.adapters import open_estimator
from ..forecasting.chunks import TICKS, join, predict, read_levels, split, with_progress
from ..forecasting.composites import read_steps, transform_with
from ..forecasting.future import final_windows
from ..forecasting.history import History, routes_of
from ..forecasting.newcomers import never_observed, pool_donors, with_donors
from ..forecasting.protocol import Forecast, Forecaster
from ..forecasting.totals import GRID, Totals
from ..forecasting.wrappers import clip_quantiles
from ..limits import require_memory
from ..series.panel import cut, find_ids
from ..series.statistics import moments
from ..series.table import is_dask_frame
from ..series.warnings import warn_of_short_history
from ..series.windows import Windows
from .conformal import ErrorPool, around
from .partitioned import NO_POOLING, forecast_partitions
from .trial import Trial


def forecast(
    estimator: Any,
    history: Any = None,
    steps: int | None = None,
    *,
    future: Any = None,
    quantiles: Any = None,
    cumulative: bool = False,
) -> Any:
    """Forecast the steps after ``history`` ends.

    Parameters
    ----------
    estimator : fitted estimator
        A pipeline that holds a :class:`~skts.Windowizer` and ends in any regressor; or a search, a
        ``TransformedTargetRegressor``, a ``VotingRegressor``, a ``StackingRegressor`` or a ``FrozenEstimator`` of
        such pipelines.
    history : frame or array, default=None
        Rows like those of ``fit``; the last window of each series is enough. By default, the rows that the
        estimator remembers from ``fit`` and :func:`~skts.update`.
    steps : int, default=None
        How far to forecast; by default the model's ``pred_len``. Beyond that, forecasts are fed back as
        inputs, which needs every input to be a target or known in advance.
    future : frame or array, default=None
        The ids and times to forecast, with the ``known`` columns that are not static. A series that it lacks is
        left out. One that is found only here is new, and is forecast from the series that are like it.
    quantiles : list of float, default=None
        Levels of quantiles to return in place of the point forecast. A model that has learned no spread takes
        them from its errors on ``history``, which should then include the training rows.
    cumulative : bool, default=False
        Forecast the running totals over the horizon. Their quantiles allow for errors that cancel.

    Returns
    -------
    frame or ndarray
        One column per target, or per (target, quantile), in the units of ``y``. The index is the time, behind a
        level for each id column. A polars history gives a polars frame, with ids and times as columns and
        ``<target>_q<level>`` for quantiles. An array gives ``(steps, targets)`` or ``(steps, targets, quantiles)``,
        without the targets' axis if ``y`` was one-dimensional. A Dask history gives a lazy Dask frame, with the
        columns of a polars one.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import DLinearRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=60)
    >>> pipe = make_pipeline(Windowizer(), DLinearRegressor(pred_len=24)).fit(df, df["load"])
    >>> forecast(pipe, df, quantiles=[0.1, 0.9]).columns.tolist()
    [('load', 0.1), ('load', 0.9)]
    """
    if isinstance(history, int):
        raise ValueError(f"history is the number {history}. To continue from memory, pass steps={history}.")
    routes, steps, levels = routes_of(estimator), read_steps(estimator, steps), read_levels(quantiles)
    if is_dask_frame(history):
        work = partial(_forecast, steps=steps, levels=levels, cumulative=cumulative, pools=False)
        return forecast_partitions(estimator, history, future, levels, work)
    for route in routes if history is None else ():
        route.windowizer.require_memory_of_all("Pass the history")
    return _forecast(estimator, history, future, steps, levels, cumulative)


def _forecast(
    estimator: Any,
    history: Any,
    future: Any,
    steps: int,
    levels: list[float] | None,
    cumulative: bool,
    pools: bool = True,
) -> Any:
    """The forecast from rows in memory. ``pools`` says that they are all there is, so their errors may be pooled."""
    histories = History.of(estimator, history, as_history=True)
    main = histories[0]
    size = len(main.lengths) * steps * len(main.route.names) * len(levels or [0])
    require_memory(32 * size, f"A forecast of {steps:,} steps", "Ask for fewer.")

    finals = [final_windows(one, steps, future) for one in histories]
    origins, rowless = finals[0]
    warn_of_short_history(origins.at(origins.series[~rowless], origins.position[~rowless]), stacklevel=3)
    new = rowless | never_observed(main, origins)
    windows = [with_donors(one, own, new, steps) for one, (own, _) in zip(histories, finals)]

    forecaster = open_estimator(estimator, histories, windows, steps)
    forecaster = Totals(forecaster) if cumulative else forecaster
    ahead = _predict_in_parts(forecaster, windows[0], len(main.route.names), levels)
    if levels and ahead.quantiles is None:
        if not pools:
            raise ValueError(NO_POOLING)
        pool = ErrorPool(Trial(estimator, histories, None, steps), main.lengths, levels, cumulative)
        ahead = _with_conformal_quantiles(ahead, forecaster, pool, main, windows[0])
    return _labelled(pool_donors(ahead, new, levels), main, origins, levels)


def _predict_in_parts(forecaster: Forecaster, windows: Windows, targets: int, levels: list[float] | None) -> Forecast:
    """The forecasts from all windows, with a progress bar if they take long."""
    each = 1 if levels is None else 1 + len(levels) + len(GRID) * isinstance(forecaster, Totals)
    parts = split(windows, forecaster.horizon_ * targets * each, TICKS)
    return join([predict(forecaster, part, targets, levels) for part in with_progress(parts, len(parts), "forecast")])


def _with_conformal_quantiles(
    ahead: Forecast, forecaster: Forecaster, pool: ErrorPool, history: History, windows: Windows
) -> Forecast:
    """A point forecast with the pool's errors around it. A series outside the history is scaled by its window."""
    panel = windows.panel
    match = find_ids(history.windows.panel.ids, panel.ids, panel.n_series)[windows.series]
    scale, outside = pool.scale[match], match < 0
    if outside.any():
        length = windows.seq_len
        past = cut(panel.values, panel.bounds, windows.series[outside], windows.position[outside] - length, length)
        own = moments(history.in_user_units(past.reshape(-1, past.shape[2])), np.arange(len(past) + 1) * length)[1]
        scale[outside] = np.where(np.isnan(own), pool.usual, own)
    return replace(ahead, quantiles=clip_quantiles(forecaster, around(ahead.points, scale, pool.error_quantiles())))


def _labelled(ahead: Forecast, history: History, origins: Windows, levels: list[float] | None) -> Any:
    """A forecast in the form of the user's own data."""
    values = ahead.points if ahead.quantiles is None else ahead.quantiles
    if isinstance(history.X, np.ndarray | list | tuple) and origins.panel.ids is None:
        return values[0, :, 0] if history.targets.flat else values[0]
    origins, steps, columns = history.labelled(origins), values.shape[1], pd.Index(history.route.names)
    if levels:
        columns = pd.MultiIndex.from_product([columns, levels], names=["target", "quantile"])
    index = origins.index(origins.series.repeat(steps), (origins.position[:, None] + np.arange(steps)).ravel())
    if isinstance(index, pd.DatetimeIndex) and origins.schema.frequency is not None:
        # pandas refuses a frequency that its own ranges would not follow, and pandas 2 does so with pytz's errors.
        with suppress(Exception):
            index.freq = origins.schema.frequency.offset
    return origins.labels.in_library(pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False))


def update(estimator: Any, rows: Any) -> Any:
    """Take new rows into the history that an estimator remembers, without training.

    ``forecast(estimator)`` then continues from their end. Passing the same rows again changes nothing, and revised
    values replace the remembered ones. Rows that would leave a hole are refused.

    Parameters
    ----------
    estimator : fitted estimator
        As for :func:`~skts.forecast`, or any other pipeline that holds a :class:`~skts.Windowizer`. It is changed.
    rows : frame
        Dated rows like those of ``fit``. They may hold new series.

    Returns
    -------
    estimator
        The same estimator.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import DLinearRegressor, Windowizer, datasets, forecast, update
    >>> df = datasets.make_hourly(days=60)
    >>> pipe = make_pipeline(Windowizer(), DLinearRegressor(pred_len=24)).fit(df[:-24])
    >>> forecast(update(pipe, df[-24:])).equals(forecast(pipe, df))
    True
    """
    for route in routes_of(estimator):
        route.windowizer.update(transform_with(route.before, rows))
    return estimator
