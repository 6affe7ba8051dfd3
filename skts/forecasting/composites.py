"""Looking inside scikit-learn's composite estimators."""

from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .protocol import Forecaster


@singledispatch
def steps_of(estimator: Any) -> list[Any]:
    """The steps that an estimator comes down to once pipelines, searches and frozen estimators are opened."""
    if "best_estimator_" in vars(estimator):  # the searches of every library have this, and no common class
        return steps_of(estimator.best_estimator_)
    if "cv_results_" in vars(estimator):
        raise ValueError("This search kept no fitted estimator. Run it with refit=True.")
    return [estimator]


@steps_of.register
def _steps_of_pipeline(pipeline: Pipeline) -> list[Any]:
    return [inner for _, step in pipeline.steps if step not in (None, "passthrough") for inner in steps_of(step)]


@steps_of.register
def _steps_of_frozen(frozen: FrozenEstimator) -> list[Any]:
    return steps_of(frozen.estimator)


def is_forecaster(estimator: Any) -> bool:
    """Whether an estimator follows the protocol. ``isinstance`` says the same, but takes far longer."""
    return (
        hasattr(estimator, "predict_horizon") and hasattr(estimator, "horizon_") and hasattr(estimator, "trained_span_")
    )


def forecasters_in(estimator: Any) -> Iterator[Forecaster]:
    """The fitted forecasters that an estimator is or holds, whatever kind of composite it is."""
    last = steps_of(estimator)[-1]
    if is_forecaster(last):
        yield last
        return
    for name, value in vars(last).items():
        for member in value if isinstance(value, list | tuple) else [value]:
            if name.endswith("_") and hasattr(member, "fit") and hasattr(member, "__dict__"):
                yield from forecasters_in(member)


def longest_horizon(estimator: Any) -> int:
    """The most steps that any model in an estimator forecasts at once."""
    return max((int(forecaster.horizon_) for forecaster in forecasters_in(estimator)), default=1)


def read_steps(estimator: Any, steps: Any) -> int:
    """The steps that a caller asked for, by default the estimator's longest horizon."""
    if steps is None:
        return longest_horizon(estimator)
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise ValueError(f"steps={steps!r} must be a positive whole number.")
    return int(steps)


def transform_with(transformers: Sequence[Any], data: Any) -> Any:
    """``data`` after each fitted transformer in turn."""
    for transformer in transformers:
        data = transformer.transform(data)
    return data


def _where_finite(function: Callable[[np.ndarray], Any], values: np.ndarray) -> np.ndarray:
    """Apply a function of tables to ``(..., targets)``. It never sees NaN or infinity, which come back as NaN."""
    table = values.reshape(-1, values.shape[-1])
    finite = np.isfinite(table)
    if not finite.any():
        return np.full(values.shape, np.nan)
    stand_ins = np.nan_to_num(table[finite.argmax(0), np.arange(table.shape[1])], posinf=0, neginf=0)
    with np.errstate(all="ignore"):
        result = np.asarray(function(np.where(finite, table, stand_ins)), np.float64).reshape(table.shape)
    return np.where(finite, result, np.nan).reshape(values.shape)


def transform_targets(transformers: Sequence[Any], values: np.ndarray) -> np.ndarray:
    """``(..., targets)`` as a regressor sees them behind these target transformers, the outermost first."""
    for transformer in transformers:
        values = _where_finite(transformer.transform, values)
    return values


def restore_targets(transformers: Sequence[Any], values: np.ndarray) -> np.ndarray:
    """The inverse of :func:`transform_targets`."""
    for transformer in reversed(transformers):
        values = _where_finite(transformer.inverse_transform, values)
    return values
