"""Plots. Each takes matplotlib axes, or makes them, and returns them."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from ..estimators.dlinear import DLinearRegressor
from ..evaluation.parts import steps_of
from ..nn.decomposition import decompose
from ..series.stamps import holds_times, without_periods
from ..series.table import as_pandas, flatten_quantiles, read_table

DATA, MODEL, ALERT = "0.25", "C0", "C3"


def _axes(ax: Any) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(10, 3.6), layout="constrained")[1] if ax is None else ax


def _finish(ax: Any, xlabel: Any, ylabel: Any, title: Any = None) -> Any:
    from matplotlib import dates

    if isinstance(ax.xaxis.get_major_locator(), dates.DateLocator):
        zone = ax.xaxis.get_major_locator().tz
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=zone))
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, borderaxespad=0)
        ax.set_title("")
        ax.set_title(title or "", loc="left")
    return ax


def _one_series(data: Any, id: Any, time_col: Any, id_col: Any) -> tuple[pd.DataFrame, Any]:
    """One series of a frame or array, indexed by time and in order, and its id."""
    frame = pd.DataFrame(as_pandas(data))
    names = [*frame.columns, *frame.index.names]
    table = read_table(frame, *(name if name in names else None for name in (time_col, id_col)))
    rows = np.arange(len(table))
    if table.ids is not None:
        id = table.ids[0] if id is None else id
        if id not in table.ids:
            raise ValueError(f"There is no series {id!r}. The ids start with {table.ids[:5].tolist()}.")
        rows = rows[table.series == table.ids.tolist().index(id)]
    times = pd.RangeIndex(len(rows)) if table.times is None else without_periods(table.times[rows])
    if not times.is_unique:
        raise ValueError("These rows hold several series. Pass id_col.")
    return frame[table.columns].iloc[rows].set_axis(times).sort_index(), id


def _bands(ax: Any, times: Any, quantiles: dict[float, Any]) -> None:
    levels = sorted(quantiles)
    for depth, (low, high) in enumerate(zip(levels[: len(levels) // 2], levels[::-1])):
        label, alpha = f"{100 * (high - low):g}% interval", min(0.18 + 0.12 * depth, 0.6)
        ax.fill_between(times, quantiles[low], quantiles[high], color=MODEL, alpha=alpha, linewidth=0, label=label)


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
    frame = as_pandas(forecast)
    if not isinstance(frame, pd.DataFrame):
        if np.ndim(frame) > 2:
            raise ValueError("An array of quantiles does not say its levels. Forecast from a frame to plot bands.")
        frame = pd.DataFrame(frame)
    frame = flatten_quantiles(frame)
    time_col = frame.index.names[-1] if time_col is None else time_col
    id_col = frame.index.names[0] if id_col is None and frame.index.nlevels == 2 else id_col
    if id_col is None and frame.shape[1] > 2 and holds_times(frame.iloc[:, 1]):  # a panel without an index
        id_col = frame.columns[0]
    ahead, id = _one_series(frame, id, time_col, id_col)
    past = _one_series(history, id, time_col, id_col)[0]
    if isinstance(ahead.index, pd.RangeIndex):
        ahead.index += len(past)
    if target is None:
        first = ahead.columns[0]
        target = first if first in past.columns else str(first).rpartition("_q")[0] or first
    if target not in past.columns:
        raise ValueError(f"history has no column {target!r}. Pass a history that holds the target.")
    prefix = f"{target}_q"
    quantiles = {float(name[len(prefix) :]): ahead[name] for name in ahead if str(name).startswith(prefix)}
    ax = _axes(ax)
    ax.plot(past[target].iloc[-5 * max(len(ahead), 10) :], color=DATA, linewidth=1, label="history")
    _bands(ax, ahead.index, quantiles)
    centre = ahead[target] if target in ahead else quantiles[sorted(quantiles)[len(quantiles) // 2]]
    if target in ahead or len(quantiles) % 2:
        ax.plot(centre, color=MODEL, marker="." if len(ahead) < 4 else None, label="forecast")
    if actual is not None:
        later = _one_series(actual, id, time_col, id_col)[0]
        if isinstance(later.index, pd.RangeIndex):
            later.index += len(past)
        ax.plot(later[target].reindex(ahead.index), color=DATA, linestyle=":", label="actual")
    return _finish(ax, None, target, None if id is None else str(id))


def plot_backtest(frame: pd.DataFrame | None, errors: pd.Series, ax: Any) -> Any:
    """Draw one series and target of a backtest's frame, the errors by step, or in a new figure both."""
    if frame is None:
        ax = _axes(ax)
        ax.plot(errors, color=MODEL, marker="." if len(errors) < 50 else None)
        ax.set_ylim(0, 1.1 * errors.max() or 1)
        return _finish(ax, "steps ahead", "mean absolute error")
    if ax is None:
        import matplotlib.pyplot as plt

        _, (ax, side) = plt.subplots(1, 2, figsize=(12, 3.6), width_ratios=[4, 1], layout="constrained")
        plot_backtest(None, errors, side)
    drawn, end = [], None
    for _, one in frame.groupby("origin", sort=True):  # overlapping forecasts would hide each other
        if end is None or one["time"].iloc[0] > end:
            drawn.append(one)
            end = one["time"].iloc[-1]
    shown = pd.concat(drawn)
    actual = frame.drop_duplicates("time").sort_values("time")
    ax.plot(without_periods(actual["time"]), actual["actual"], color=DATA, linewidth=0.8, label="actual")
    times = without_periods(shown["time"])
    _bands(ax, times, {float(name[1:]): shown[name] for name in shown if name.startswith("q")})
    ax.plot(times, shown["forecast"], color=MODEL, linewidth=1, label="forecast")
    return _finish(ax, None, frame["target"].iloc[0], str(frame["id"].iloc[0]) if "id" in frame else None)


def plot_history(estimator: Any, *, ax: Any = None) -> Any:
    """Draw the training and validation loss of each epoch.

    Parameters
    ----------
    estimator : fitted estimator
        An skts estimator, or a pipeline or search that ends in one.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    history = getattr(steps_of(estimator)[-1], "history_", None)
    if not history:
        raise ValueError("This model has no epochs: it is not fitted, or was solved exactly (use solver='adam').")
    epochs, ax = pd.DataFrame(history.to_list()).set_index("epoch"), _axes(ax)
    ax.plot(epochs["train_loss"], color=DATA, marker=".", label="training")
    if "valid_loss" in epochs:
        ax.plot(epochs["valid_loss"], color=MODEL, marker=".", label="validation")
        ax.axvline(epochs["valid_loss"].idxmin(), color=MODEL, linestyle=":", label="best")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return _finish(ax, "epoch", "loss")


def _dlinear(estimator: Any) -> DLinearRegressor:
    model = steps_of(estimator)[-1]
    if not isinstance(model, DLinearRegressor):
        raise ValueError(f"This plot needs a DLinearRegressor, not {type(model).__name__}.")
    model._fitted()
    return model


def plot_weights(estimator: Any, part: str = "seasonal", *, channel: int = 0, ax: Any = None) -> Any:
    """Draw DLinear's weights: how much each lag counts for each step ahead.

    Parameters
    ----------
    estimator : fitted estimator
        A :class:`~skts.DLinearRegressor`, or a pipeline or search that ends in one.
    part : {"seasonal", "trend"}, default="seasonal"
        Which weights.
    channel : int, default=0
        Whose, if ``individual``.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    if part not in ("seasonal", "trend"):
        raise ValueError(f"part={part!r} must be 'seasonal' or 'trend'.")
    weights = getattr(_dlinear(estimator), f"{part}_coef_")
    weights = weights[channel] if weights.ndim == 3 else weights
    ax, limit = _axes(ax), np.quantile(np.abs(weights), 0.995)
    extent = (weights.shape[1] + 0.5, 0.5, 0.5, len(weights) + 0.5)
    image = ax.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit, extent=extent, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"{part} weight", extend="both")
    return _finish(ax, "steps back", "steps ahead")


def plot_decomposition(estimator: Any, history: Any, *, target: Any = None, id: Any = None, ax: Any = None) -> Any:
    """Draw the last window of a series, and the trend and seasonal part into which DLinear splits it.

    Parameters
    ----------
    estimator : fitted estimator
        A pipeline or search that ends in a :class:`~skts.DLinearRegressor`.
    history : frame or array
        Rows like those of ``fit``.
    target, id : labels, default=None
        What to draw; by default the first of each.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    model, reader = _dlinear(estimator), steps_of(estimator)[0]
    frame, id = _one_series(history, id, getattr(reader, "time_col", None), getattr(reader, "id_col", None))
    target = (model.target_channels_ or frame.columns)[0] if target is None else target
    window = frame[target].iloc[-model.blueprint_["layout"]["seq_len"] :].astype(float)
    filled = torch.tensor(window.interpolate(limit_direction="both").to_numpy())
    seasonal, trend = decompose(filled, model.blueprint_["architecture"]["kernel_size"])
    ax = _axes(ax)
    ax.plot(window, color=DATA, linewidth=1, label="window")
    ax.plot(window.index, trend.numpy(), color=MODEL, label="trend")
    ax.plot(window.index, seasonal.numpy(), color="C1", linewidth=1, label="seasonal")
    return _finish(ax, None, target, None if id is None else str(id))


def plot_imputation(
    X: Any,
    imputed: Any,
    *,
    target: Any = None,
    id: Any = None,
    time_col: Any = None,
    id_col: Any = None,
    ax: Any = None,
) -> Any:
    """Draw a series and the values that fill its gaps.

    Parameters
    ----------
    X, imputed : frame or array
        An imputer's input and output.
    target, id : labels, default=None
        What to draw; by default the column with most gaps, in the first series.
    time_col, id_col : column labels, default=None
        As in the imputer.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    (given, id), (filled, _) = (_one_series(part, id, time_col, id_col) for part in (X, imputed))
    target = given.isna().sum().idxmax() if target is None else target
    gaps, ax = given[target].isna(), _axes(ax)
    joined = gaps | gaps.shift(1, fill_value=False) | gaps.shift(-1, fill_value=False)
    ax.plot(
        filled[target].where(joined).astype(float),
        color=ALERT,
        linewidth=1,
        marker=".",
        markevery=gaps.to_numpy(),
        label="imputed",
    )
    ax.plot(given[target].astype(float), color=DATA, linewidth=1, label="observed")
    return _finish(ax, None, target, None if id is None else str(id))


def plot_anomalies(estimator: Any, X: Any, *, id: Any = None, ax: Any = None) -> Any:
    """Draw a detector's score of each row, its threshold, and the rows beyond it.

    Parameters
    ----------
    estimator : fitted estimator
        An skts detector, or a pipeline or search that ends in one.
    X : frame or array
        The rows to score.
    id : label, default=None
        The series to draw; by default the first.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    steps = steps_of(estimator)
    frame = pd.DataFrame(as_pandas(X)).assign(_score=estimator.score_samples(X))
    frame, id = _one_series(frame, id, getattr(steps[0], "time_col", None), getattr(steps[0], "id_col", None))
    scores, offset, ax = frame["_score"], steps[-1].offset_, _axes(ax)
    ax.plot(scores, color=DATA, linewidth=0.8, label="score")
    ax.axhline(offset, color=MODEL, linestyle=":", label="threshold")
    ax.plot(scores[scores < offset], ".", color=ALERT, label="anomaly")
    return _finish(ax, None, "score (lower is more abnormal)", None if id is None else str(id))
