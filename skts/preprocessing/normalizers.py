"""Normalisation per series and per window."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from ..nn.normalization import InstanceNorm
from ..parameters import one_of
from ..series.statistics import Scaling, moments, quartiles, value_range
from ..series.windows import Windows

FLOATS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class _ArrayTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """The part of a normaliser whose output ``set_output`` may turn into a frame."""

    _allow_nd = False

    def _apply(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        values = validate_data(self, X, reset=False, allow_nd=self._allow_nd, **FLOATS)
        return self._apply(values).astype(values.dtype, copy=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Normalizer(_ArrayTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Lets ``Windows`` bypass ``set_output``."""

    def _mark(self, windows: Windows) -> Windows:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        """Normalise an array, or mark ``Windows`` for the model to normalise."""
        check_is_fitted(self)
        if not isinstance(X, Windows):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._mark(X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """``fit``, then ``transform``."""
        return self.fit(X, y).transform(X)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)
        cls._sklearn_auto_wrap_output_keys = {"transform"}


class SeriesScaler(_Normalizer):
    """Scale each channel of each series by statistics of the training data.

    After a :class:`~skts.Windowizer` it stays lazy: an skts model uses these statistics in place of its own
    means and deviations, and answers in the original units. An unseen series gets the pooled statistics. On
    arrays and frames it is an ordinary scaler.

    Parameters
    ----------
    method : {"standard", "robust", "minmax"}, default="standard"
        Mean and deviation; median and interquartile range; or minimum and range.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (channels,)
        The statistics pooled over all series.

    Examples
    --------
    >>> from skts import SeriesScaler
    >>> SeriesScaler("minmax").fit_transform([[10.0], [15.0], [30.0]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    _parameter_constraints = {"method": [one_of("standard", "robust", "minmax")]}

    def __init__(self, method: str = "standard") -> None:
        self.method = method

    def _statistics(self, values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.method == "minmax":
            low, high = value_range(values, bounds)
            return low, high - low
        mean, deviation = moments(values, bounds)
        if self.method == "standard":
            return mean, deviation
        low, median, high = quartiles(values, bounds)
        return median, np.where(high > low, high - low, deviation)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the statistics, leaving out NaN."""
        self._validate_params()
        if lazy := isinstance(X, Windows):
            X.require_whole("SeriesScaler")
        values = validate_data(self, X, skip_check_array=lazy, **FLOATS)
        panel = X.without_other_rows().panel if lazy else None
        values = values if panel is None else panel.values
        pooled = own = self._statistics(values, np.array([0, len(values)]))
        if panel is not None and panel.ids is not None:
            own = self._statistics(values, panel.bounds)
        loc, scale = (np.nan_to_num(np.vstack([np.where(np.isnan(a), b, a), b])) for a, b in zip(own, pooled))
        self.scaling_ = Scaling(None if panel is None else panel.ids, loc, scale)
        self.center_, self.scale_ = loc[-1], np.where(scale[-1] > 0, scale[-1], 1.0)
        return self

    def _mark(self, windows: Windows) -> Windows:
        return replace(windows, scaling=self.scaling_)

    def _apply(self, X: np.ndarray) -> np.ndarray:
        return (X - self.center_) / self.scale_

    def inverse_transform(self, X: Any) -> Any:
        """Return to the original units."""
        check_is_fitted(self)
        if isinstance(X, Windows):
            return replace(X, scaling=None)
        values = check_array(X, **FLOATS)
        if values.shape[1] != len(self.scale_):
            raise ValueError(f"X has {values.shape[1]} columns, but fit saw {len(self.scale_)}. Pass them all.")
        restored = (values * self.scale_ + self.center_).astype(values.dtype, copy=False)
        return pd.DataFrame(restored, X.index, X.columns) if isinstance(X, pd.DataFrame) else restored


class WindowNormalizer(_Normalizer):
    """Normalise each window by its own statistics.

    After a :class:`~skts.Windowizer` it stays lazy: an skts model uses this method in place of its own
    ``normalize``, and answers in the original units. On arrays, ``(n, seq_len)`` or ``(n, seq_len, channels)``,
    each row is a window.

    Parameters
    ----------
    method : {"standard", "mean", "last"}, default="standard"
        Subtract the mean and divide by ``sqrt(variance + 1e-5)``, as the networks do; subtract the mean; or
        subtract the last value.

    Attributes
    ----------
    n_features_in_ : int
        Columns seen in ``fit``.

    Examples
    --------
    >>> from skts import WindowNormalizer
    >>> WindowNormalizer("last").fit_transform([[1.0, 2.0, 4.0]])
    array([[-3., -2.,  0.]])
    """

    _parameter_constraints = {"method": [one_of("standard", "mean", "last")]}
    _allow_nd = True

    def __init__(self, method: str = "standard") -> None:
        self.method = method

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the number of features; there is nothing else to learn."""
        self._validate_params()
        validate_data(self, X, skip_check_array=isinstance(X, Windows), allow_nd=True, **FLOATS)
        return self

    def _mark(self, windows: Windows) -> Windows:
        return replace(windows, normalization=self.method)

    def _apply(self, X: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(np.array(X, np.float64, order="C").reshape(*X.shape[:2], -1))
        observed = ~x.isnan()
        z = InstanceNorm(self.method, persistence=1.0)(x, observed)[0]
        return torch.where(observed, z, torch.nan).numpy().reshape(X.shape)
