"""Scoring rows, or ready-made windows, by how far they depart from what training showed."""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import average_precision_score
from sklearn.utils import Tags, check_consistent_length

from .._sklearn import Interval
from ..parameters import COUNT, SHARE, one_of, parameter, parameters
from ..series.windows import Windows, sample_windows
from .anomalies.labels import anomalies_in
from .anomalies.observations import Observations
from .anomalies.profile import Profile, read_weights
from .anomalies.samples import SampleReader
from .anomalies.series import SeriesReader
from .inputs import read_samples, require_same_kind
from .odd_values import without_odd_values
from .reconstruction import NeuralReconstructor

LONGEST_STRETCH = 48
TALLEST_SPIKE = 4.0  # times the height of those that recur; a taller one in the training rows is an anomaly itself
FEWEST_PROFILED, MOST_PROFILED, PROFILED_VALUES = 2_000, 20_000, 500_000  # rows, rows, and rows × channels
RUN = 256  # consecutive rows, which share their forecasts


def _profiled_rows(windows: Windows) -> np.ndarray:
    """The rows from which to learn what is usual: all, or evenly spaced runs that end with the last row."""
    most = np.clip(PROFILED_VALUES // windows.panel.values.shape[1], FEWEST_PROFILED, MOST_PROFILED)
    run = np.arange(len(windows))[::-1] // RUN
    return np.flatnonzero(run % -(-len(windows) // most) == 0)


def _allowance(scores: np.ndarray, share: float, spans: list[int]) -> float:
    """How far below its estimate to put a threshold, since a short history has not shown its rarest stretches.

    The tail of the scores is taken to be exponential, and neighbouring rows to repeat each other.
    """
    tail = np.diff(np.percentile(scores, [5, 20]))[0] / np.log(4)
    return float(tail * np.log1p(np.mean(spans) / (share * len(scores))))


@parameters
class NeuralDetector(OutlierMixin, NeuralReconstructor):
    """Base class of the detectors.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an anomaly. No label is used to set it.
    score_weights_ : dict
        The weight of every part of the score.
    channels_ : list
        The names of the channels.
    steadiness_ : ndarray of shape (series, channels)
        1 where the level was steady in training, down to 0 where it drifted and so does not count.
    net_, module_, history_
        The skorch net, its torch module and its record of the epochs.
    """

    contamination: float = parameter(
        0.01, "float", "The share of normal rows to call anomalous.", Interval(Real, 0, 0.5, closed="right")
    )
    score_weights: dict[str, float] | None = parameter(
        None,
        "dict or None",
        'Weights for some parts of the score: "spike", "stretch", "shape", "quiet", "level" and "range". The others '
        "keep their defaults, and 0 turns a part off. They take effect in ``fit``.",
        dict,
        None,
    )
    stretch_len: Any = parameter(
        "auto",
        'int or "auto"',
        'Rows that are judged together, behind a Windowizer; at most half its ``seq_len``. "auto" is a third of '
        "``seq_len``, and at most 48.",
        COUNT,
        one_of("auto"),
    )
    validation_fraction: float = parameter(
        0.2,
        "float",
        "The latest share of each series, which the network does not learn from. It decides when to stop, and sets "
        "the threshold. With 0, the training rows set the threshold.",
        SHARE,
    )
    epoch_size: int | None = 2048
    loss: Any = "huber"

    def _read(self, X: Any, reset: bool) -> Windows:
        """Windows that end with the row to score, or the ready-made windows of ``X`` as a panel."""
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
            windows, _ = _in_order(replace(windows, panel=without_odd_values(windows.panel, TALLEST_SPIKE)))
            weights = read_weights(self.score_weights, windows.panel.values.shape[1])
            self._learn_encoding(windows, isinstance(X, Windows))
            self._give_constants_a_scale()
            self.reader_ = self._reader(X)
            held = self.reader_.held_out(windows, self.validation_fraction)
            self._learn_network(windows, held, seed)
            self._learn_profile(windows, held, weights)
        return self

    def _give_constants_a_scale(self) -> None:
        """A channel that never moved must count when it does, so it cannot take its scale from the window."""
        scaling = self.encoding_.scaling
        scale = np.where(scaling.scale > 0, scaling.scale, np.where(scaling.loc, np.abs(scaling.loc), 1.0))
        scale[-1] = scaling.scale[-1]
        self.encoding_ = replace(self.encoding_, scaling=replace(scaling, scale=scale))

    def _reader(self, X: Any) -> SeriesReader | SampleReader:
        if not isinstance(X, Windows):
            return SampleReader()
        wanted = min(X.seq_len // 3, LONGEST_STRETCH) if self.stretch_len == "auto" else self.stretch_len
        return SeriesReader(max(1, min(int(wanted), X.seq_len // 2)))

    def _learn_network(self, windows: Windows, held: np.ndarray, seed: int) -> None:
        reader = self.reader_
        train = ~held & reader.learnable(windows)
        split = np.flatnonzero(train if train.any() else ~held), np.flatnonzero(held)
        loss = reader.loss(self.loss, windows, self.encoding_.scaling)
        self._learn(windows, split, reader.hidden, loss, reader.repeats, seed)

    def _learn_profile(self, windows: Windows, held: np.ndarray, weights: dict[str, float]) -> None:
        """Learn what is usual, and set the threshold."""
        reader, rows = self.reader_, _profiled_rows(windows)
        some = windows.at(windows.series[rows], windows.position[rows])
        seen = Observations.join(reader.observe(some, self._restorer(reader.exact)))
        observed = np.any(seen.observed, axis=1)
        if not observed.any():
            raise ValueError("X is all NaN. Pass rows that observe something.")
        seen, held = seen.where(observed), held[rows][observed]
        settings = weights, reader.spans(windows.seq_len), reader.steadiness(windows, self.encoding_.scaling)
        self.profile_, scores = Profile.learn(seen, *settings)
        if not self.windowed_:  # scikit-learn's rule for independent samples: that share of them is flagged
            self.offset_ = self._threshold(self.profile_.scores(seen))
            return
        self.offset_ = self._threshold(scores)
        if held.any() and not held.all():
            # The held-out rows are scored as new rows will be, by a profile that has not seen them either.
            earlier, _ = Profile.learn(seen.where(~held), *settings)
            self.offset_ = min(self.offset_, self._threshold(earlier.scores(seen.where(held))))
        self.offset_ -= _allowance(scores.mean(1), self.contamination, reader.spans(windows.seq_len))

    def _threshold(self, channel_scores: np.ndarray) -> float:
        return float(np.percentile(channel_scores.mean(1), 100 * self.contamination))

    @property
    def channels_(self) -> list[Any]:
        """The names of the columns of :meth:`score_channels`."""
        return self.encoding_.schema.channels

    @property
    def score_weights_(self) -> dict[str, float]:
        """The weight of every part of the score."""
        return dict(self.profile_.weights)

    @property
    def steadiness_(self) -> np.ndarray:
        """How far the level of each training series and channel counts."""
        return self.profile_.levels.steadiness[:-1]

    def score_channels(self, X: Any) -> np.ndarray:
        """A score for each row and channel; lower is more abnormal."""
        self._fitted()
        require_same_kind(isinstance(X, Windows), self.windowed_)
        windows, order = _in_order(self._read(X, reset=False))
        self.encoding_.check(windows.schema)
        blocks = self.reader_.observe(windows, self._restorer(self.reader_.exact))
        scores = np.empty((len(windows), len(self.channels_)))
        scores[order] = np.concatenate([self.profile_.scores(seen) for seen in blocks])
        return scores

    def score_samples(self, X: Any) -> np.ndarray:
        """One score per row; lower is more abnormal. It is the mean of the channels' scores."""
        return self.score_channels(X).mean(1)

    def decision_function(self, X: Any) -> np.ndarray:
        """:meth:`score_samples` less ``offset_``: negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for anomalies and 1 for normal rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The average precision with which :meth:`score_samples` ranks the anomalies first.

        ``y`` marks anomalies with -1 among 1s, as :meth:`predict` does, or with True or a positive whole number
        among 0s. If it marks none, the score is 0, with a warning.
        """
        scores, abnormal = self.score_samples(X), anomalies_in(y)
        check_consistent_length(scores, abnormal)
        if not abnormal.any():
            warnings.warn("y marks no anomaly, so the average precision is set to 0.", UndefinedMetricWarning, 2)
            return 0.0
        return float(average_precision_score(abnormal, -scores, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _in_order(windows: Windows) -> tuple[Windows, np.ndarray]:
    """The windows in the panel's order, and where each one came from."""
    order = np.argsort(windows.position, kind="stable")
    return windows.at(windows.series[order], windows.position[order]), order
