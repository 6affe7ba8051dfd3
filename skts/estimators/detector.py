"""Scoring rows, or ready-made windows, by how badly they are reconstructed."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from .._sklearn import Interval
from ..parameters import parameter, parameters
from ..series.windows import Windows, sample_windows
from ..training.builder import BatchBuilder
from ..training.origins import held_out
from .inputs import read_samples
from .reconstruction import NeuralReconstructor, restore

FOLDS = 4  # passes over a ready-made window, each hiding every fourth step
MOST_CALIBRATION_WINDOWS = 20_000
SHRINKAGE = 0.1  # of the channels' correlations, towards none
TAIL = 10.0  # degrees of freedom of the Student t by which deviations are scored
ERROR_WEIGHT = 0.3  # one-step errors have far heavier tails than levels; chosen on anomalies injected into normal data
RANGE_MARGIN = 0.25  # standardised units beyond the training range that count as one deviation
SMALLEST_ERROR = 1e-2  # in standardised units


def _surprise(deviation: np.ndarray) -> np.ndarray:
    return TAIL * np.log1p(deviation**2 / TAIL)


@parameters
class NeuralDetector(OutlierMixin, NeuralReconstructor):
    """Base class of the detectors.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an anomaly, set from the training data alone.
    net_, module_, history_
        The skorch net, its torch module and its record of the epochs.
    """

    contamination: float = parameter(
        0.01, "float", "The share of training rows to call anomalous.", Interval(Real, 0, 0.5, closed="right")
    )

    def _hidden(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        time = np.arange(shape[1])[:, None]
        if self.windowed_:
            return time == shape[1] - 1
        return time % FOLDS == random.integers(min(FOLDS, shape[1]), size=(shape[0], 1, 1))

    def _read(self, X: Any, reset: bool) -> Windows:
        """Windows whose last step is the one to score."""
        if not isinstance(X, Windows):
            samples = read_samples(self, X, reset)
            return sample_windows(samples, samples.shape[1])
        self._read_windows(X, reset)
        windows = X.without_other_rows() if reset else X
        return replace(windows, position=X.position + 1, seq_len=X.seq_len + 1)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is normal from ``Windows``, or from ready-made windows. ``y`` is ignored."""
        with self._fitting() as seed:
            windows = self._read(X, reset=not self.__sklearn_is_fitted__())
            panel = windows.panel
            self._learn_encoding(windows, isinstance(X, Windows))
            # A channel that never moved must count when it does, so it cannot take its scale from the window.
            scaling = self.encoding_.scaling
            scale = np.where(scaling.scale > 0, scaling.scale, np.where(scaling.loc, np.abs(scaling.loc), 1.0))
            scale[-1] = scaling.scale[-1]
            self.encoding_ = replace(self.encoding_, scaling=replace(scaling, scale=scale))
            order = np.argsort(windows.position, kind="stable")
            windows = windows.at(windows.series[order], windows.position[order])
            if self.windowed_:
                held = held_out(panel.lengths, self.validation_fraction, 1)
                valid = windows.position > (panel.bounds[1:] - held)[windows.series]
            else:
                valid = np.arange(len(windows)) >= len(windows) - int(self.validation_fraction * len(windows))
            self._learn(windows, np.flatnonzero(~valid), np.flatnonzero(valid), seed)
            self._calibrate(windows)
        return self

    def _deviations(self, windows: Windows) -> Iterator[tuple[np.ndarray, ...]]:
        """Standardised values, reconstruction errors, and how blind each reconstruction was, from 0 to 1.

        Each is ``(windows, scored steps, channels)``. Errors are NaN where the value is unobserved.
        """
        module, device, dtype = self._inference(exact=not self.windowed_)
        steps = windows.seq_len
        builder = BatchBuilder(windows, self.encoding_, steps, 0, device, adaptive=self.windowed_, dtype=dtype)
        time = np.arange(steps)[:, None]
        patterns = [time == steps - 1] if self.windowed_ else [time % FOLDS == i for i in range(min(FOLDS, steps))]
        scored = slice(-1, None) if self.windowed_ else slice(None)

        def compare(rows: slice) -> tuple[np.ndarray, ...]:
            inputs = builder.take(rows)[0]
            x, missing = inputs["x"][:, scored], inputs["x"].isnan().to(dtype)
            error, blind = torch.full_like(x, torch.nan), missing.mean(1, keepdim=True)
            for hidden in patterns:
                estimate, checkable = restore(module, inputs, hidden)
                error = torch.where(checkable[:, scored], x - estimate[:, scored], error)
            if self.windowed_:
                blind = torch.maximum(blind, missing[:, -2:-1])
            return tuple(part.cpu().double().numpy() for part in (x, error, blind.expand_as(x)))

        return builder.map(compare, module)

    def _calibrate(self, windows: Windows) -> None:
        some = slice(None, None, -(-len(windows) // MOST_CALIBRATION_WINDOWS))
        parts = list(self._deviations(windows.at(windows.series[some], windows.position[some])))
        values, errors, blind = (np.concatenate(part) for part in zip(*parts))
        channels, seen = values.shape[2], ~np.isnan(values)
        if not seen.any():
            raise ValueError("X is all NaN. Pass rows that observe something.")

        def mean(of: np.ndarray, where: np.ndarray) -> np.ndarray:
            return np.where(where, of, 0).sum((0, 1)) / where.sum((0, 1)).clip(min=1)

        # A reconstruction from a window with gaps is allowed a larger error, by as much as training showed.
        sighted = seen & (blind <= np.median(blind, (0, 1)))
        self.error_variance_ = mean(errors**2, sighted) + SMALLEST_ERROR**2
        excess = mean(errors**2 - self.error_variance_, seen & ~sighted).clip(min=0)
        share = mean(blind, seen & ~sighted)
        self.blind_variance_ = np.where(share > 0, excess / np.where(share > 0, share, 1), 1.0)
        self.centre_ = mean(values, seen)
        centred = np.nan_to_num(values - self.centre_).reshape(-1, channels) / np.sqrt(seen.sum((0, 1)).clip(min=1))
        covariance = centred.T @ centred
        spread = np.where(covariance.diagonal() > 0, covariance.diagonal(), SMALLEST_ERROR**2)
        variances, axes = np.linalg.eigh((1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(spread))
        self.whitening_ = axes / np.sqrt(variances) @ axes.T
        self.low_, self.high_ = np.fmin.reduce(values, (0, 1)), np.fmax.reduce(values, (0, 1))
        scores = -self._combine(values, errors, blind).mean(1)[seen.any((1, 2))]
        self.offset_ = float(np.percentile(scores, 100 * self.contamination))

    def _combine(self, values: np.ndarray, errors: np.ndarray, blind: np.ndarray) -> np.ndarray:
        """How abnormal each channel is: its error, its distance from the training data, and how far past their range.

        The last two keep a level shift abnormal after the network, which follows the window, has adapted.
        """
        distance = np.nan_to_num(values - self.centre_) @ self.whitening_
        error = errors / np.sqrt(self.error_variance_ + blind * self.blind_variance_)
        beyond = np.nan_to_num(np.maximum(values - self.high_, self.low_ - values).clip(min=0)) / RANGE_MARGIN
        return np.nan_to_num(ERROR_WEIGHT * _surprise(error) + _surprise(distance) + _surprise(beyond)).mean(1)

    @property
    def channels_(self) -> list[Any]:
        """The names of the columns of :meth:`score_channels`."""
        return self.encoding_.schema.channels

    def score_channels(self, X: Any) -> np.ndarray:
        """A score for each row and channel; lower is more abnormal."""
        self._fitted()
        self._check_kind(isinstance(X, Windows))
        windows = self._read(X, reset=False)
        self.encoding_.check(windows.schema)
        return -np.concatenate([self._combine(*part) for part in self._deviations(windows)])

    _channel_scores = score_channels

    def score_samples(self, X: Any) -> np.ndarray:
        """One score per row; lower is more abnormal. It is the mean of the channels' scores."""
        return self.score_channels(X).mean(1)

    def decision_function(self, X: Any) -> np.ndarray:
        """:meth:`score_samples` less ``offset_``: negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for anomalies and 1 for normal rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
