"""The score of a regressor."""

from typing import Any

import numpy as np


def r2_within_series(actual: np.ndarray, predicted: np.ndarray, series: np.ndarray, weights: Any = None) -> float:
    """The mean R² over series and targets, of ``(rows, targets)`` with NaN where nothing was observed.

    Over a whole panel at once, R² would be near 1 for knowing no more than that some series are larger than others.
    As in scikit-learn, a constant scores 1 if it is forecast exactly and 0 if not.
    """
    groups = (series[:, None].astype(np.int64) * actual.shape[1] + np.arange(actual.shape[1])).ravel()
    row_weights = np.ones(len(actual)) if weights is None else np.asarray(weights, np.float64)
    weight = (~np.isnan(actual) * row_weights[:, None]).ravel()
    counted = np.flatnonzero(weight)
    groups, weight, actual, predicted = (part.ravel()[counted] for part in (groups, weight, actual, predicted))
    scored = np.bincount(groups) > 1
    if not scored.any():
        raise ValueError("No series observes a target twice in these rows, so R² is undefined. Score more rows.")
    anchor = np.zeros(len(scored))
    anchor[groups] = actual  # one of the group's own values, so that a constant has no variance at all
    shifted = actual - anchor[groups]
    mean = np.bincount(groups, weight * shifted) / np.bincount(groups, weight).clip(min=1e-300)
    total = np.bincount(groups, weight * (shifted - mean[groups]) ** 2)[scored]
    left = np.bincount(groups, weight * (actual - predicted) ** 2)[scored]
    return float(np.where(total > 0, 1 - left / np.where(total > 0, total, 1), left == 0).mean())
