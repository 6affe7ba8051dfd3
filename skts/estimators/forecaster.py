"""What all skts regressors share, whether or not a network makes their forecasts."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from ..forecasting.protocol import Forecast
from ..parameters import COUNT, one_of, parameter, parameters
from ..series.panel import Panel, ranges
from ..series.schema import Schema
from ..series.span import Span
from ..series.statistics import value_range
from ..series.targets import Targets
from ..series.windows import Windows, sample_windows
from ..training.encoding import require_same_schema
from .clipping import Signs, read_clip
from .inputs import WINDOWIZER_ADVICE, read_samples, require_same_kind, require_target
from .r_squared import r2_within_series


class ExternalTargetWarning(UserWarning):
    """The target is not a column of ``X``, so its own past is not used."""


def _end_to_end(samples: np.ndarray, y: np.ndarray) -> tuple[Windows, np.ndarray]:
    """Ready-made windows as a panel in which each is a series, and their targets at the steps that follow each."""
    (count, steps, channels), horizon = samples.shape, y.shape[1]
    values = np.full((count, steps + horizon, channels), np.nan, samples.dtype)
    targets = np.full((count, steps + horizon, y.shape[2]), np.nan)
    values[:, :steps], targets[:, steps:] = samples, y
    return sample_windows(values, steps), targets.reshape(-1, y.shape[2])


def _require_observed(lowest: np.ndarray, names: list[Any]) -> None:
    if (empty := np.isnan(lowest).all(0)).any():
        raise ValueError(f"The target {names[empty.argmax()]!r} is all NaN. Drop it, or pass rows that observe it.")


@parameters
class SeriesRegressor(RegressorMixin):
    """Mixin of a regressor that forecasts.

    A subclass calls :meth:`_learn_targets` and sets ``trained_span_`` in ``fit``, and implements :meth:`_forecast`.
    This class then gives it ``predict``, ``score`` and the :class:`~skts.extend.Forecaster` protocol.

    Attributes
    ----------
    horizon_ : int
        The steps in a forecast.
    target_channels_ : list or None
        The column of ``X`` that each target was recognised as, or None if they are not in ``X``.
    """

    pred_len: int | None = parameter(
        None,
        "int or None",
        "Steps to forecast. None is 1 behind a Windowizer, and the length of y without.",
        COUNT,
        None,
    )
    clip: Any = parameter(
        "auto",
        '"auto", (low, high) or None',
        'Bounds of forecasts and quantiles; either may be None. With "auto", a series that was never negative, in '
        "training or in the window, is not forecast below 0.",
        one_of("auto"),
        tuple,
        list,
        None,
    )

    def _forecast(self, windows: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        """The forecast before clipping. ``targets`` are linear in the channels of ``windows``, or are no channels."""
        raise NotImplementedError

    # Reading the input of fit

    def _learn_targets(self, X: Any, y: Any, warm: bool = False) -> tuple[Windows, Targets, np.ndarray | None]:
        """The windows of ``X``, the targets as they follow from those, and the targets' values at each position.

        The values are None where they are simply the channels. Ready-made windows become a panel here.
        """
        read_clip(self.clip)
        if warm:
            require_same_kind(isinstance(X, Windows), self.windowed_)
        earlier = self.targets_ if warm else None
        self.windowed_: bool = isinstance(X, Windows)
        windows, targets, values = (self._read_series if self.windowed_ else self._read_samples)(X, y, warm)
        if earlier is not None and earlier.channels != self.targets_.channels:
            raise ValueError(f"warm_start cannot change the targets from {earlier.names}. Set warm_start=False.")
        population = windows.population
        lowest = _lowest(windows.panel, targets, values) if population is None else population.lowest
        _require_observed(lowest, targets.names)
        signs = Signs.of((population or windows.panel).ids, lowest)
        self.signs_: Signs = self.signs_.union(signs) if warm else signs
        self.schema_: Schema = self.schema_ if warm else windows.schema
        return windows, targets, values

    def _read_series(self, X: Windows, y: Any, warm: bool) -> tuple[Windows, Targets, np.ndarray | None]:
        X = self._like_in_fit(X) if warm else X
        self.n_features_in_, self.seq_len_, self.horizon_ = X.shape[1], X.seq_len, int(self.pred_len or 1)
        windows = X.without_other_rows()
        found, given = Targets.find(windows, y if X.y is None else X.y)
        self.targets_: Targets = found
        targets, windows = found.in_units_of_y(windows)
        if targets.channels is None:
            warnings.warn(
                f"Not all of the targets {targets.names} are columns of X, so their own past is unused. Keep them "
                "in X, and do not shift y: the model cuts its own targets.",
                ExternalTargetWarning,
                stacklevel=4,
            )
        elif given is None or np.array_equal(
            np.isnan(given), np.isnan(windows.panel.values[windows.position[:, None], targets.channels])
        ):
            return windows, targets, None
        return windows, targets, targets.on_panel(windows, given)  # behind an imputer, only what y observes counts

    def _read_samples(self, X: Any, y: Any, warm: bool) -> tuple[Windows, Targets, np.ndarray | None]:
        samples = read_samples(self, X, reset=not warm)
        require_target(self, y)
        y = check_array(
            y, dtype=np.float64, ensure_2d=False, allow_nd=True, ensure_all_finite="allow-nan", input_name="y"
        )
        check_consistent_length(samples, y)
        self.horizon_, self.y_shape_ = y.shape[1] if y.ndim > 1 else 1, y.shape[1:]
        if y.ndim > 3 or self.pred_len not in (None, self.horizon_):
            raise ValueError(
                f"pred_len={self.pred_len} disagrees with y of shape {y.shape}: without a Windowizer, y holds each "
                f"window's targets, as (n,), (n, pred_len) or (n, pred_len, channels). {WINDOWIZER_ADVICE}"
            )
        windows, values = _end_to_end(samples, y.reshape(len(y), self.horizon_, -1))
        count = values.shape[1]
        self.targets_ = Targets(list(range(count)), None, np.ones(count), np.zeros(count), given=True)
        self.trained_span_: Span = Span.empty()
        return windows, self.targets_, values

    # Checking later input

    def _like_in_fit(self, windows: Windows) -> Windows:
        """Windows with the columns and the length of ``fit``. A warm start may have led "auto" to another length."""
        require_same_schema(self.schema_, windows.schema)
        if windows.seq_len == self.seq_len_:
            return windows
        if not windows.automatic:
            raise ValueError(f"The model was fitted with seq_len={self.seq_len_}, not {windows.seq_len}. Fit it anew.")
        return replace(windows, seq_len=self.seq_len_)

    def read_windows(self, X: Any) -> Windows:
        """The windows of ``X``, once it is known to be like the input of ``fit``."""
        if "signs_" not in vars(self):
            check_is_fitted(self, "signs_")
        require_same_kind(isinstance(X, Windows), self.windowed_)
        if isinstance(X, Windows):
            return self._like_in_fit(X)
        samples = read_samples(self, X, reset=False)
        windows = sample_windows(samples, samples.shape[1])
        require_same_schema(self.schema_, windows.schema)
        return windows

    # Forecasting

    def _clipped_forecast(self, windows: Windows, levels: np.ndarray | None = None) -> Forecast:
        targets, windows = self.targets_.in_units_of_y(windows)
        forecast = self._forecast(windows, targets, levels)
        if self.clip is None:
            return forecast
        low, high = read_clip(self.clip)
        if self.clip == "auto" and (low := self.signs_.floor(windows, targets, forecast)) is None:
            return forecast
        quantiles = forecast.quantiles
        if quantiles is not None:
            quantiles = np.clip(quantiles, np.expand_dims(low, -1), high, out=quantiles)
        return replace(forecast, points=np.clip(forecast.points, low, high), quantiles=quantiles)

    def predict_horizon(self, windows: Windows, quantiles: Sequence[float] | None = None) -> Forecast:
        """The ``horizon_`` steps after each window, and their quantiles at these rising levels."""
        levels = None if quantiles is None else np.asarray(quantiles, np.float64)
        return self._clipped_forecast(self.read_windows(windows), levels)

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """``(..., targets)`` within the bounds that hold for every series."""
        low, high = read_clip(self.clip)
        return np.clip(values, self.signs_.common_floor() if self.clip == "auto" else low, high)

    def predict(self, X: Any) -> np.ndarray:
        """One prediction per row of ``X``, in the shape of ``y``.

        Behind a Windowizer this is a rolling forecast: ``pred_len`` rows from the first, then the next
        ``pred_len`` given the actual values so far, and so on, for each series.
        """
        windows = self.read_windows(X)
        if not self.windowed_:
            return np.ascontiguousarray(self._clipped_forecast(windows).points).reshape(-1, *self.y_shape_)
        step = (windows.position - windows.spans()[0][windows.series]) % self.horizon_
        origins, rows, origin_of_row = np.unique(windows.position - step, return_index=True, return_inverse=True)
        predicted = self._clipped_forecast(windows.at(windows.series[rows], origins)).points[origin_of_row, step]
        return predicted[:, 0] if self.targets_.flat else predicted

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of :meth:`predict` over the observed values, within each series and target, averaged over those.

        ``y`` defaults to the series itself, and ``sample_weight`` to the Windowizer's ``weight_col``.
        """
        if isinstance(X, Windows):
            X, actual, weights = self._scored_steps(self.read_windows(X), y, sample_weight)
            predicted, series = self.predict(X), X.series
        else:
            predicted = self.predict(X)
            require_target(self, y)
            actual, weights, series = np.asarray(y, np.float64), sample_weight, np.zeros(len(predicted), np.int64)
        if actual.size != predicted.size:
            raise ValueError(f"y has shape {actual.shape} and the predictions {predicted.shape}. Pass the y of fit.")
        return r2_within_series(actual.reshape(len(series), -1), predicted.reshape(len(series), -1), series, weights)

    def _scored_steps(self, windows: Windows, y: Any, sample_weight: Any) -> tuple[Windows, np.ndarray, Any]:
        """The windows, actual values and weights of the steps to score. Those that ``fill_absent`` fills count too."""
        actual = self.targets_.on_panel(windows, None if y is None else self.targets_.read(y, windows))
        if sample_weight is not None:
            return windows, actual[windows.position], sample_weight
        if windows.schema.fill_absent is not None and windows.whole is None:
            first, end = windows.spans()
            windows = windows.at(np.arange(len(first)).repeat(end - first), ranges(first, end - first))
        weights = windows.panel.weights
        return windows, actual[windows.position], None if weights is None else weights[windows.position]

    @property
    def target_channels_(self) -> list[Any] | None:
        """The column of ``X`` that each target is, or None if they are not in ``X``."""
        channels = self.targets_.channels
        return None if channels is None else [self.schema_.numeric[i] for i in channels]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def _lowest(panel: Panel, targets: Targets, values: np.ndarray | None) -> np.ndarray:
    """The lowest value of each series and target, in the units of ``y``; one row for all if there are no ids."""
    bounds = panel.bounds[[0, -1]] if panel.ids is None else panel.bounds
    if values is not None:
        return value_range(values, bounds)[0]
    return np.minimum(*map(targets.from_channels, value_range(panel.values, bounds)))
