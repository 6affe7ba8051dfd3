"""Forecasters made of other estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..series.span import Span
from ..series.windows import Windows
from .composites import restore_targets, transform_with
from .protocol import Forecast, Forecaster

type Levels = Sequence[float] | None


def clip_values(forecaster: Forecaster, values: np.ndarray) -> np.ndarray:
    """``(..., targets)`` within a forecaster's bounds. It has some if it has a method of this name."""
    return forecaster.clip_values(values) if hasattr(forecaster, "clip_values") else values


def clip_quantiles(forecaster: Forecaster, quantiles: np.ndarray) -> np.ndarray:
    """``(..., targets, levels)`` within a forecaster's bounds."""
    return clip_values(forecaster, quantiles.swapaxes(-1, -2)).swapaxes(-1, -2)


def bounds_of(forecaster: Forecaster, targets: int) -> np.ndarray:
    """The lowest and the highest value that a forecaster gives for each target, ``(2, targets)``."""
    return clip_values(forecaster, np.array([[-np.inf], [np.inf]]).repeat(targets, 1))


class Wrapper:
    """The base of forecasters that change what goes into another one, or what comes out."""

    def __init__(self, inner: Forecaster, steps: int | None = None) -> None:
        self.inner = inner
        self.horizon_ = steps or int(inner.horizon_)
        self.trained_span_ = inner.trained_span_

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """``(..., targets)`` within the inner forecaster's bounds."""
        return clip_values(self.inner, values)


class Shortened(Wrapper):
    """The first steps of a longer forecast."""

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        whole, steps = self.inner.predict_horizon(windows, quantiles), self.horizon_
        return Forecast(
            whole.points[:, :steps],
            None if whole.quantiles is None else whole.quantiles[:, :steps],
            None if whole.correlation is None else whole.correlation[:steps, :steps],
        )


class Preprocessed(Wrapper):
    """A forecaster behind steps that turn windows into windows, as the normalisers do."""

    def __init__(self, inner: Forecaster, before: list[Any]) -> None:
        super().__init__(inner)
        self.before = before

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        prepared = transform_with(self.before, windows)
        if not isinstance(prepared, Windows):
            names = [type(step).__name__ for step in self.before]
            raise ValueError(f"{names} turn the windows into a table, and the model needs windows. Remove them.")
        return self.inner.predict_horizon(prepared, quantiles)


class Rewindowed(Wrapper):
    """A member of a vote that has a Windowizer of its own, and is asked with the windows of another member.

    ``own`` and ``asked`` hold one window for each series, at the same time, as the two Windowizers make it.
    """

    def __init__(self, inner: Forecaster, own: Windows, asked: Windows) -> None:
        super().__init__(inner)
        if len(own) != len(asked):
            raise ValueError("The members of this estimator know different series. Fit them on the same rows.")
        self.own, self.shift = own, own.position - asked.position
        if (own.schema.frequency is None) != (asked.schema.frequency is None):
            self.trained_span_ = Span.empty()  # its steps are not counted as the other's are

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        own = self.own.at(windows.series, windows.position + self.shift[windows.series])
        return self.inner.predict_horizon(own, quantiles)


class Transformed(Wrapper):
    """A forecaster of a transformed target, which answers in the original units."""

    def __init__(self, inner: Forecaster, transformer: Any) -> None:
        super().__init__(inner)
        self.transformer = transformer

    def _restore(self, values: np.ndarray) -> np.ndarray:
        return restore_targets([self.transformer], values)

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        # A decreasing transform turns the quantile at q into that at 1 - q, so both are asked for.
        asked = np.array(quantiles or [])
        both = np.unique(np.round(np.append(asked, 1 - asked), 14))
        inner = self.inner.predict_horizon(windows, both.tolist() or None)
        points = self._restore(inner.points)
        if not np.isfinite(points).all():
            raise ValueError(
                f"The model forecasts values that {type(self.transformer).__name__} cannot transform back. Bound "
                "them with the regressor's clip, or use a transform that reaches every number, such as a logarithm."
            )
        if inner.quantiles is None or not quantiles:
            return Forecast(points)
        restored = self._restore(inner.quantiles.swapaxes(-1, -2)).swapaxes(-1, -2)
        bands = np.sort(_filled_outwards(restored, points), axis=-1)
        return Forecast(points, bands[..., np.searchsorted(both, np.round(asked, 14))], inner.correlation)

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """``(..., targets)`` within the inner bounds. A decreasing transform makes a lower bound an upper one."""
        bounds = bounds_of(self.inner, values.shape[-1])
        finite = np.where(np.isfinite(bounds), bounds, np.nan)
        inside = finite + np.array([[1e-3], [-1e-3]]) * np.maximum(np.abs(finite), 1e-3)
        edges, near = self._restore(finite), self._restore(inside)
        low, high = np.where(near > edges, edges, -np.inf).max(0), np.where(near < edges, edges, np.inf).min(0)
        return np.clip(values, low, high)


def _filled_outwards(quantiles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Quantiles at symmetric levels, where each that a transform could not restore takes its inner neighbour."""
    if np.isfinite(quantiles).all():
        return quantiles
    count = quantiles.shape[-1]
    for side in (range(count // 2, count), range(count // 2 - 1, -1, -1)):
        neighbour = points
        for level in side:
            neighbour = np.where(np.isfinite(quantiles[..., level]), quantiles[..., level], neighbour)
            quantiles[..., level] = neighbour
    return quantiles


class Vote:
    """The weighted mean of several forecasters. It has quantiles if all of them have."""

    def __init__(self, members: list[Forecaster], weights: list[float] | None) -> None:
        self.members, self.weights = members, weights
        self.horizon_ = int(members[0].horizon_)
        self.trained_span_ = Span.latest(member.trained_span_ for member in members)

    def _mean(self, values: list[Any]) -> Any:
        return None if any(value is None for value in values) else np.average(values, axis=0, weights=self.weights)

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        each = [member.predict_horizon(windows, quantiles) for member in self.members]
        return Forecast(
            self._mean([one.points for one in each]),
            self._mean([one.quantiles for one in each]),
            self._mean([one.correlation for one in each]),
        )

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """``(..., targets)`` within the widest of the members' bounds."""
        bounds = np.stack([bounds_of(member, values.shape[-1]) for member in self.members])
        return np.clip(values, bounds[:, 0].min(0), bounds[:, 1].max(0))


class Stack:
    """Several forecasters of one target, whose forecasts a regressor combines step by step."""

    def __init__(self, members: list[Forecaster], final: Any, span: Span) -> None:
        self.members, self.final = members, final
        self.horizon_ = int(members[0].horizon_)
        self.trained_span_ = Span.latest([span, *(member.trained_span_ for member in members)])

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        table = np.column_stack([member.predict_horizon(windows).points.ravel() for member in self.members])
        return Forecast(np.asarray(self.final.predict(table), np.float64).reshape(len(windows), self.horizon_, 1))


@dataclass
class OneStep:
    """Any other regressor, with the steps in front of it. It predicts a row from the lag table."""

    steps: list[Any]
    trained_span_: Span
    horizon_: int = 1

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        # Each window becomes a series, so that nothing downstream takes two origins for one rolling forecast.
        predicted = self.steps[-1].predict(transform_with(self.steps[:-1], windows.isolated(1)))
        return Forecast(np.asarray(predicted, np.float64).reshape(len(windows), 1, -1))
