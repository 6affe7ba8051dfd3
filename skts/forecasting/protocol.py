"""What a model must offer to be forecast with, backtested and scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from ..series.span import Span
from ..series.windows import Windows


@dataclass(frozen=True)
class Forecast:
    """Forecasts from some origins, in the units of the ``y`` that the model was fitted on.

    Attributes
    ----------
    points : ndarray of shape (origins, steps, targets)
        The point forecasts.
    quantiles : ndarray of shape (origins, steps, targets, levels) or None
        The quantiles that were asked for. A model that has learned no spread leaves this None, and skts then
        takes conformal quantiles from its errors on the history.
    correlation : ndarray of shape (steps, steps) or None
        How the errors of the steps correlate, if the model knows. The quantiles of running totals use it.
    """

    points: np.ndarray
    quantiles: np.ndarray | None = None
    correlation: np.ndarray | None = None


@runtime_checkable
class Forecaster(Protocol):
    """A fitted regressor that forecasts several steps at once from behind a Windowizer.

    Attributes
    ----------
    horizon_ : int
        The steps in a forecast.
    trained_span_ : Span
        The rows that the model learned from: ``Span.of(windows)`` in ``fit``, or ``Span.empty()`` if none.
    """

    horizon_: int
    trained_span_: Span

    def predict_horizon(self, windows: Windows, quantiles: Sequence[float] | None = None) -> Forecast:
        """The ``horizon_`` steps after each window, and their quantiles at these rising levels."""
        ...
