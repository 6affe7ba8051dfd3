"""Plots of imputed gaps and of anomalies."""

from typing import Any

import pandas as pd

from ..forecasting.composites import steps_of
from ..series.table import as_pandas
from .common import ALERT, DATA, MODEL, axes, finish, name_of, one_series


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
    (given, id), (filled, _) = (one_series(part, id, time_col, id_col) for part in (X, imputed))
    target = given.isna().sum().idxmax() if target is None else target
    gaps, ax = given[target].isna(), axes(ax)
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
    return finish(ax, None, target, name_of(id))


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
    frame, id = one_series(frame, id, getattr(steps[0], "time_col", None), getattr(steps[0], "id_col", None))
    scores, offset, ax = frame["_score"], steps[-1].offset_, axes(ax)
    ax.plot(scores, color=DATA, linewidth=0.8, label="score")
    ax.axhline(offset, color=MODEL, linestyle=":", label="threshold")
    ax.plot(scores[scores < offset], ".", color=ALERT, label="anomaly")
    return finish(ax, None, "score (lower is more abnormal)", name_of(id))
