"""Plots of what a model has learned."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from ..forecasting.composites import steps_of
from ..nn.decomposition import decompose
from .common import DATA, MODEL, axes, finish, name_of, one_series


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
    epochs, ax = pd.DataFrame(history.to_list()).set_index("epoch"), axes(ax)
    ax.plot(epochs["train_loss"], color=DATA, marker=".", label="training")
    if "valid_loss" in epochs:
        ax.plot(epochs["valid_loss"], color=MODEL, marker=".", label="validation")
        ax.axvline(epochs["valid_loss"].idxmin(), color=MODEL, linestyle=":", label="best")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return finish(ax, "epoch", "loss")


def _dlinear(estimator: Any) -> Any:
    """The DLinear regressor in which an estimator ends."""
    model = steps_of(estimator)[-1]
    check_is_fitted(model)
    if not hasattr(model, "seasonal_coef_"):
        raise ValueError(f"This plot needs a DLinearRegressor, not {type(model).__name__}.")
    return model


def plot_weights(estimator: Any, part: str = "seasonal", *, channel: int = 0, ax: Any = None) -> Any:
    """Draw DLinear's weights: how much each lag counts for each step ahead.

    They apply to logarithms if the model's ``uses_logarithms_`` says so.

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
    ax, limit = axes(ax), np.quantile(np.abs(weights), 0.995)
    extent = (weights.shape[1] + 0.5, 0.5, 0.5, len(weights) + 0.5)
    image = ax.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit, extent=extent, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"{part} weight", extend="both")
    return finish(ax, "steps back", "steps ahead")


def plot_decomposition(estimator: Any, history: Any, *, target: Any = None, id: Any = None, ax: Any = None) -> Any:
    """Draw the last window of a series, and the trend and seasonal part into which DLinear splits it.

    The parts are in the series' own units, also where the model takes logarithms before it splits.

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
    frame, id = one_series(history, id, getattr(reader, "time_col", None), getattr(reader, "id_col", None))
    target = (model.target_channels_ or frame.columns)[0] if target is None else target
    window = frame[target].iloc[-model.layout_.seq_len :].astype(float)
    filled = torch.tensor(window.interpolate(limit_direction="both").to_numpy())
    seasonal, trend = decompose(filled, model.architecture_["kernel_size"])
    ax = axes(ax)
    ax.plot(window, color=DATA, linewidth=1, label="window")
    ax.plot(window.index, trend.numpy(), color=MODEL, label="trend")
    ax.plot(window.index, seasonal.numpy(), color="C1", linewidth=1, label="seasonal")
    return finish(ax, None, target, name_of(id))
