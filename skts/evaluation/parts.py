"""Forecasting through scikit-learn's composite estimators.

A fitted composite becomes a tree of parts. ``part.forecaster(where)`` returns a function from a slice of the
origins in ``where`` to their forecasts, ``(origins, steps, targets)``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import Pipeline

from ..estimators.regressor import NeuralRegressor
from ..preprocessing.normalizers import SeriesScaler, WindowNormalizer
from ..series.windows import Windows

Forecasts = Callable[[slice], np.ndarray]


def best(estimator: Any) -> Any:
    """A search's best estimator, or anything else itself."""
    while "best_estimator_" in vars(estimator):
        estimator = estimator.best_estimator_
    if "cv_results_" in vars(estimator):
        raise ValueError("This search kept no fitted estimator. Run it with refit=True.")
    return estimator


def steps_of(estimator: Any) -> list[Any]:
    """The steps of a pipeline, nested ones and searches opened up; or the estimator alone."""
    estimator = best(estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner for _, step in estimator.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def transform_with(transformers: list[Any], data: Any) -> Any:
    """``data`` after each fitted transformer in turn."""
    for transformer in transformers:
        data = transformer.transform(data)
    return data


class Part:
    """Something that forecasts ``horizon`` steps."""

    horizon: int = 1

    def forecaster(self, where: Any) -> Forecasts:
        """The function that makes the forecasts."""
        raise NotImplementedError

    def children(self) -> list["Part"]:
        """The parts that this one combines."""
        return []

    def clip(self, values: np.ndarray) -> np.ndarray:
        """``(..., targets)`` within the bounds that forecasts keep to."""
        return self.children()[0].clip(values) if self.children() else values

    def bounds(self, targets: int) -> np.ndarray:
        """The lowest and highest forecast of each target, ``(2, targets)``."""
        return self.clip(np.array([[-np.inf], [np.inf]]).repeat(targets, 1))

    def outward(self, values: np.ndarray) -> np.ndarray:
        """Targets in the units of the first Windowizer's ``y``, in the units of this part's."""
        return self.children()[0].outward(values) if self.children() else values

    def walk(self) -> Iterator["Part"]:
        """This part and all below it."""
        yield self
        for child in self.children():
            yield from child.walk()


@dataclass
class Network(Part):
    """An skts regressor."""

    model: NeuralRegressor

    def __post_init__(self) -> None:
        self.model._fitted()
        self.horizon = self.model.horizon_

    def forecaster(self, where: Windows) -> Forecasts:
        self.model._accept(where)
        return self.model._forecaster(where)

    def clip(self, values: np.ndarray) -> np.ndarray:
        return self.model._clipped(values)


@dataclass
class OneStep(Part):
    """Any other regressor, which predicts a row from its lags."""

    steps: list[Any]

    def forecaster(self, where: Windows) -> Forecasts:
        def forecast(rows: slice) -> np.ndarray:
            # A series each, so that nothing downstream takes two origins for one rolling forecast.
            data = where.at(where.series[rows], where.position[rows]).isolated(1)
            predicted = self.steps[-1].predict(transform_with(self.steps[:-1], data))
            return np.asarray(predicted, np.float64).reshape(len(data), 1, -1)

        return forecast


@dataclass
class Normalised(Part):
    """A part behind lazy normalisers."""

    normalisers: list[Any]
    inner: Part

    def __post_init__(self) -> None:
        self.horizon = self.inner.horizon

    def children(self) -> list[Part]:
        return [self.inner]

    def forecaster(self, where: Windows) -> Forecasts:
        return self.inner.forecaster(transform_with(self.normalisers, where))


@dataclass
class Transformed(Part):
    """A ``TransformedTargetRegressor``."""

    transformer: Any
    inner: Part

    def __post_init__(self) -> None:
        self.horizon = self.inner.horizon

    def children(self) -> list[Part]:
        return [self.inner]

    def _back(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.transformer.inverse_transform(values.reshape(-1, values.shape[-1]))).reshape(
            values.shape
        )

    def outward(self, values: np.ndarray) -> np.ndarray:
        return self._back(self.inner.outward(values))

    def clip(self, values: np.ndarray) -> np.ndarray:
        bounds = self.inner.bounds(values.shape[-1])
        for side, (bound, tighten) in enumerate(zip(bounds, (np.maximum, np.minimum))):
            if np.isfinite(bound).all():
                values = tighten(values, self._back(bounds[side : side + 1])[0])
        return values

    def forecaster(self, where: Any) -> Forecasts:
        inner = self.inner.forecaster(where)
        return lambda rows: self._back(inner(rows))


@dataclass
class Averaged(Part):
    """A ``VotingRegressor``."""

    members: list[Part]
    weights: list[float] | None

    def __post_init__(self) -> None:
        self.horizon = min(member.horizon for member in self.members)

    def children(self) -> list[Part]:
        return self.members

    def clip(self, values: np.ndarray) -> np.ndarray:
        bounds = np.stack([member.bounds(values.shape[-1]) for member in self.members])
        return np.clip(values, bounds[:, 0].min(0), bounds[:, 1].max(0))

    def forecaster(self, where: Any) -> Forecasts:
        members = [member.forecaster(where) for member in self.members]

        def forecast(rows: slice) -> np.ndarray:
            each = [member(rows) for member in members]
            steps = min(part.shape[1] for part in each)
            return np.average([part[:, :steps] for part in each], axis=0, weights=self.weights)

        return forecast


def open_composite(estimator: Any, part_of: Callable[[Any], Part]) -> Part | None:
    """The part for a target transformer or a vote, whose members ``part_of`` opens; else None."""
    if isinstance(estimator, TransformedTargetRegressor):
        return Transformed(estimator.transformer_, part_of(estimator.regressor_))
    if isinstance(estimator, VotingRegressor):
        weights = estimator.weights
        if weights is not None:
            weights = [weight for weight, (_, member) in zip(weights, estimator.estimators) if member != "drop"]
        return Averaged([part_of(member) for member in estimator.estimators_], weights)
    return None


def behind_windowizer(steps: list[Any]) -> Part:
    """The part for what follows a Windowizer."""
    if not steps or not is_regressor(steps[-1]):
        raise ValueError("Forecasting needs a pipeline that ends in a regressor, such as DLinearRegressor.")
    if not all(isinstance(step, SeriesScaler | WindowNormalizer) for step in steps[:-1]):
        return OneStep(steps)
    last = steps[-1]
    part = (
        Network(last)
        if isinstance(last, NeuralRegressor)
        else open_composite(last, lambda e: behind_windowizer(steps_of(e)))
    )
    if part is None:
        return OneStep(steps)
    return Normalised(steps[:-1], part) if steps[:-1] else part


def continued(part: Part, windows: Windows, steps: int, into_channels: Callable[[np.ndarray], np.ndarray]) -> Forecasts:
    """Forecasts beyond the horizon, each stretch made from the ones before it."""
    total = -(-steps // part.horizon) * part.horizon

    def forecast(rows: slice) -> np.ndarray:
        own = windows.at(windows.series[rows], windows.position[rows]).isolated(total)
        future = own.panel.values.reshape(len(own), own.seq_len + total, -1)[:, own.seq_len :]
        future[:] = np.nan
        stretches = []
        for start in range(0, total, part.horizon):
            stretches.append(part.forecaster(replace(own, position=own.position + start))(slice(None)))
            future[:, start : start + part.horizon] = into_channels(stretches[-1])
        return np.concatenate(stretches, 1)[:, :steps]

    return forecast
