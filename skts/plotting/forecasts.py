"""The plot of a forecast."""

from typing import Any

import numpy as np
import pandas as pd

from ..series.stamps import holds_times
from ..series.table import as_pandas, flatten_quantiles
from .common import DATA, MODEL, axes, draw_bands, finish, name_of, one_series


def _as_frame(forecast: Any) -> pd.DataFrame:
    """Any result of ``forecast`` as a frame with one level of column names."""
    frame = as_pandas(forecast)
    if np.ndim(frame) > 2:
        raise ValueError("An array of quantiles does not say its levels. Forecast from a frame to plot bands.")
    return flatten_quantiles(pd.DataFrame(frame))


def _id_names(forecast: pd.DataFrame) -> list[Any]:
    """A forecast's id columns: the levels before its times, or where it has no index, the columns before them."""
    if forecast.index.nlevels > 1:
        return forecast.index.names[:-1]
    dated = [place for place, name in enumerate(forecast) if holds_times(forecast[name])]
    return forecast.columns[: dated[0] if dated else 0].tolist()


def _after(past: pd.DataFrame, later: pd.DataFrame) -> pd.DataFrame:
    """Rows that follow the past. If they have no times, they are numbered on from it."""
    return later.set_axis(later.index + len(past)) if isinstance(later.index, pd.RangeIndex) else later


def plot_forecast(
    history: Any,
    forecast: Any,
    actual: Any = None,
    *,
    target: Any = None,
    id: Any = None,
    time_col: Any = None,
    id_col: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the end of the history, a forecast with its bands, and what then happened.

    Parameters
    ----------
    history : frame or array
        What :func:`~skts.forecast` was given. The last five horizons are drawn.
    forecast : frame or array
        What it returned.
    actual : frame or array, default=None
        Later rows like ``history``'s.
    target, id : labels, default=None
        What to draw; by default the first of each.
    time_col, id_col : column labels, default=None
        As in the Windowizer; by default, the names of the forecast's index.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    frame = _as_frame(forecast)
    time_col = frame.index.names[-1] if time_col is None else time_col
    id_col = _id_names(frame) if id_col is None else id_col
    ahead, id = one_series(frame, id, time_col, id_col)
    past = one_series(history, id, time_col, id_col, required=False)[0]
    ahead = _after(past, ahead)
    if target is None:
        first = ahead.columns[0]
        target = first if first in past.columns else str(first).rpartition("_q")[0] or first
    if target not in past.columns:
        raise ValueError(f"history has no column {target!r}. Pass a history that holds the target.")
    ax = axes(ax)
    if len(past):  # a new series has none
        ax.plot(past[target].iloc[-5 * max(len(ahead), 10) :], color=DATA, linewidth=1, label="history")
    _draw_forecast(ax, ahead, target)
    if actual is not None:
        later = _after(past, one_series(actual, id, time_col, id_col)[0])
        ax.plot(later[target].reindex(ahead.index), color=DATA, linestyle=":", label="actual")
    return finish(ax, None, target, name_of(id))


def _draw_forecast(ax: Any, ahead: pd.DataFrame, target: Any) -> None:
    """Draw a target's bands, and its point forecast or its middle quantile."""
    prefix = f"{target}_q"
    quantiles = {float(name[len(prefix) :]): ahead[name] for name in ahead if str(name).startswith(prefix)}
    draw_bands(ax, ahead.index, quantiles)
    if target in ahead or len(quantiles) % 2:
        centre = ahead[target] if target in ahead else quantiles[sorted(quantiles)[len(quantiles) // 2]]
        ax.plot(centre, color=MODEL, marker="." if len(ahead) < 4 else None, label="forecast")
