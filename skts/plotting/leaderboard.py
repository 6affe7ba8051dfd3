"""The plot of an ensemble's members."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..estimators.ensemble import BASELINE, WHOLE
from ..forecasting.composites import steps_of
from .common import DATA, axes, finish


def plot_leaderboard(estimator: Any, *, ax: Any = None) -> Any:
    """Draw each member's validation error against the time that it took, beside the seasonal naive's error.

    Parameters
    ----------
    estimator : fitted estimator
        An :class:`~skts.EnsembleRegressor`, or a pipeline or search that ends in one.
    ax : matplotlib axes, default=None
        Where to draw.
    """
    model = steps_of(estimator)[-1]
    check_is_fitted(model)
    if not hasattr(model, "leaderboard_"):
        raise ValueError(f"{type(model).__name__} has no leaderboard. Pass an EnsembleRegressor.")
    board = model.leaderboard_
    if board["error"].isna().all():
        raise ValueError("The series were too short to hold any rows out, so the members have no errors to draw.")
    ax = axes(ax, (8, 4))
    if BASELINE in board.index:
        ax.axhline(board.loc[BASELINE, "error"], color=DATA, linestyle=":", label="seasonal naive")
    for name, row in board.drop(index=[] if BASELINE in model.weights_ else BASELINE, errors="ignore").iterrows():
        style = {"marker": "*", "color": DATA} if name == WHOLE else {}
        label = name if name == WHOLE else f"{name}, weight {row['weight']:.0%}"
        ax.scatter(row["seconds"], row["error"], s=30 + 170 * row["weight"], label=label, **style)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
    ax.margins(0.1)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return finish(ax, "seconds in fit", "scaled quantile loss", legend=False)
