"""Validating ready-made windows, the input of an estimator with no Windowizer in front."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from ..series.table import as_pandas, is_dated

WINDOWIZER_ADVICE = 'To learn from a series, use Pipeline([("win", Windowizer()), ("m", model)]).'


def read_samples(estimator: Any, X: Any, reset: bool) -> np.ndarray:
    """``X`` as ``(n, steps, channels)``."""
    if is_dated(as_pandas(X)):
        raise ValueError(
            f"{type(estimator).__name__} got a frame with times, but without a Windowizer it takes each row for a "
            f"ready-made window. {WINDOWIZER_ADVICE}"
        )
    X = validate_data(
        estimator, X, reset=reset, dtype=[np.float64, np.float32], allow_nd=True, ensure_all_finite="allow-nan"
    )
    if X.ndim > 3 or not X.size:
        raise ValueError(f"X has shape {X.shape}. Pass (n, steps) or (n, steps, channels).")
    return X.reshape(*X.shape[:2], -1)


def require_target(estimator: Any, y: Any) -> None:
    """Refuse a missing ``y``, in the words that scikit-learn expects."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None. {WINDOWIZER_ADVICE}")


def require_same_kind(windowed: bool, windowed_in_fit: bool) -> None:
    """Refuse input that is not of the kind that ``fit`` saw."""
    if windowed != windowed_in_fit:
        how = "behind a Windowizer" if windowed_in_fit else "on ready-made windows, without a Windowizer"
        raise ValueError(f"This model was fitted {how}, and needs the same input now. {WINDOWIZER_ADVICE}")
