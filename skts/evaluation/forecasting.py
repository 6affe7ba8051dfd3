"""Forecasting past the end of the data."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..limits import require_memory
from ..series.table import in_library_of
from .binding import Binding
from .conformal import Calibration, read_levels
from .windowed import Request


def forecast(
    estimator: Any, history: Any, steps: int | None = None, *, future: Any = None, quantiles: Any = None
) -> Any:
    """Forecast the steps after ``history`` ends.

    Parameters
    ----------
    estimator : fitted estimator
        A pipeline that holds a :class:`~skts.Windowizer` and ends in any regressor, or a search, a
        ``TransformedTargetRegressor`` or a ``VotingRegressor`` around such pipelines.
    history : frame or array
        Rows like those of ``fit``. Each series is forecast from its own end.
    steps : int, default=None
        How far to forecast; by default the model's ``pred_len``. Beyond that, forecasts are fed back as
        inputs, which needs every input to be a target or known in advance.
    future : frame or array, default=None
        The ``known`` columns for those steps, with their times and ids. An id found only here is a new series.
    quantiles : list of float, default=None
        Levels of conformal quantiles to return in place of the point forecast. ``history`` should then
        include the training rows.

    Returns
    -------
    frame or ndarray
        One column per target, or per (target, quantile), indexed by time or by (id, time), in the units of
        ``y``. A polars history gives a polars frame, with ids and times as columns and ``<target>_q<level>``
        for quantiles. An array gives ``(steps, targets)`` or ``(steps, targets, quantiles)``, without the
        targets' axis if ``y`` was one-dimensional.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import DLinearRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=60)
    >>> pipe = make_pipeline(Windowizer(), DLinearRegressor(pred_len=24)).fit(df, df["load"])
    >>> forecast(pipe, df, quantiles=[0.1, 0.9]).columns.tolist()
    [('load', 0.1), ('load', 0.9)]
    """
    binding = Binding(estimator, history)
    steps, count = binding.steps(steps), len(binding.lengths)
    require_memory(32 * count * steps * len(binding.names), f"A forecast of {steps:,} steps", "Ask for fewer.")
    request = Request(np.arange(count), binding.lengths, steps, final=True, future=binding.aligned(future, steps))
    binding.warn_if_blind(request.series, request.offset)
    values, origins = binding.root.forecaster(request)(slice(None)), binding.main.origins(request)
    columns = pd.Index(binding.names)
    if quantiles is not None:
        levels = read_levels(quantiles)
        calibration = Calibration(binding, binding.lengths, steps, levels)
        values = np.moveaxis(
            binding.root.clip(calibration.around(values, origins.series, calibration.offsets())), 0, -1
        )
        columns = pd.MultiIndex.from_product([columns, levels], names=["target", "quantile"])
    if isinstance(history, np.ndarray | list | tuple) and binding.ids is None:
        return values[0, :, 0] if binding.main.targets.flat else values[0]
    series = origins.series.repeat(steps)
    index = binding.stamps(origins, series, (origins.position[:, None] + np.arange(steps)).ravel())
    if origins.panel.ids is not None:
        codes, times = pd.factorize(index, sort=True)
        names = [binding.main.table.id_name, "step" if binding.frequency is None else index.name]
        index = pd.MultiIndex([pd.Index(origins.panel.ids.tolist()), times], [series, codes], names=names)
    elif isinstance(index, pd.DatetimeIndex) and binding.frequency is not None:
        with suppress(ValueError):  # a declared frequency may be anchored elsewhere than the data
            index.freq = binding.frequency.offset
    return in_library_of(pd.DataFrame(values.reshape(len(index), -1), index, columns, copy=False), history)
