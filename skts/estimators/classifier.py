"""Classifying samples of any length, or each row from the rows before it."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from torch import Tensor

from ..nn.heads import Classifier
from ..parameters import one_of, parameter, parameters
from ..series.panel import ranges
from ..series.windows import Windows, sample_windows
from ..training.batches import Batch, Examples
from ..training.builder import BatchBuilder
from ..training.cutter import to_device
from ..training.losses import Loss
from .base import NeuralEstimator
from .inputs import read_samples, require_target


def _is_list_of_samples(X: Any) -> bool:
    listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1)
    return listed and len(X) > 0 and np.ndim(X[0]) > 0 and (np.ndim(X[0]) == 2 or len(set(map(len, X))) > 1)


def _stretch(sample: np.ndarray, steps: int) -> np.ndarray:
    at = np.linspace(0, len(sample) - 1, steps)
    low, high = sample[np.floor(at).astype(int)], sample[np.ceil(at).astype(int)]
    return low + (high - low) * (at % 1)[:, None]


def _latest_share(labels: np.ndarray, time: np.ndarray, fraction: float) -> np.ndarray:
    """Which samples are among the latest ``fraction`` of their class."""
    counts = np.bincount(labels)
    held = (counts * fraction).astype(np.int64)
    valid = np.zeros(len(labels), bool)
    valid[np.lexsort((time, labels))[ranges(counts.cumsum() - held, held)]] = True
    return valid


@parameters
class NeuralClassifier(ClassifierMixin, NeuralEstimator):
    """Base class of the classifiers.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of ``predict_proba``'s columns.
    net_, module_, history_
        The skorch net, its torch module and its record of the epochs.
    """

    loss: Any = parameter(
        "cross_entropy",
        '"cross_entropy" or torch loss',
        "The loss, of logits and class numbers.",
        one_of("cross_entropy"),
        callable,
    )
    class_weight: Any = parameter(
        None, 'dict, "balanced" or None', "Each class's weight in the cross-entropy.", dict, one_of("balanced"), None
    )
    lengths: str = parameter(
        "pad",
        '{"pad", "stretch"}',
        'How samples of unequal length are brought to one. "stretch" resamples them, which suits the same event '
        "at different speeds, and changes frequencies.",
        one_of("pad", "stretch"),
    )
    normalize: bool = False
    patience: int | str | None = 10

    _head = Classifier

    def _uses_marks(self) -> str | None:
        return None

    def _read(self, X: Any, reset: bool) -> Windows:
        if isinstance(X, Windows):
            self._read_windows(X, reset)
            return X.without_other_rows() if reset else X
        if not _is_list_of_samples(X):
            samples = read_samples(self, X, reset)
            return sample_windows(samples, samples.shape[1])
        arrays = [check_array(x, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan") for x in X]
        arrays = [x.reshape(len(x), -1) for x in arrays]
        if len(widths := {x.shape[1] for x in arrays}) > 1:
            raise ValueError(f"The samples have {sorted(widths)} channels. Pass each as (steps, channels).")
        if reset:
            self.n_features_in_ = max(map(len, arrays))
            self.padded_ = self.lengths == "pad" and min(map(len, arrays)) < self.n_features_in_
        if self.lengths_ == "stretch":
            arrays = [_stretch(x, self.n_features_in_) for x in arrays]
        return sample_windows(arrays, self.n_features_in_)

    def _inputs(self, windows: Windows, builder: BatchBuilder, index: np.ndarray | slice) -> dict[str, Tensor]:
        inputs = builder.take(index)[0]
        if not self.windowed_ and "observed" in inputs:
            length = windows.panel.bounds[builder.series[index] + 1] - builder.first[index]
            inputs["valid"] = to_device(np.arange(windows.seq_len) < length[:, None], builder.device)
        return inputs

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes.

        Parameters
        ----------
        X : array of shape (n, steps) or (n, steps, channels), list of (steps, channels) arrays, or Windows
            The samples. Those in a list may differ in length.
        y : array-like of shape (n,)
            Their labels.
        """
        with self._fitting() as seed:
            warm = self.__sklearn_is_fitted__()
            self.lengths_: str = self.lengths_ if warm else self.lengths
            windows = self._read(X, reset=not warm)
            require_target(self, y)
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
            check_consistent_length(windows.position, y)
            check_classification_targets(y)
            present = np.unique(y)
            if warm and not np.isin(present, self.classes_).all():
                raise ValueError(f"warm_start cannot add labels to {self.classes_}. Set warm_start=False.")
            self.classes_: np.ndarray = self.classes_ if warm else present
            if len(self.classes_) < 2:
                raise ValueError(f"y has only one class, {present[0]!r}. Pass samples of at least two.")
            labels, classes = np.searchsorted(self.classes_, y), len(self.classes_)
            self._learn_encoding(windows, isinstance(X, Windows))
            dropout = getattr(self, "dropout", 0.0)
            head = self._prepare(seed, windows, (windows.seq_len, 0), classes, classes=classes, dropout=dropout)
            device = self._device()
            builder = BatchBuilder(windows, self.encoding_, windows.seq_len, 1, device, passes=self.max_epochs)

            def gather(index: np.ndarray, random: np.random.Generator) -> Batch:
                return Batch(self._inputs(windows, builder, index), to_device(labels[index], device))

            time = windows.panel.steps(windows.series, windows.position)
            valid = _latest_share(labels, time, self.validation_fraction)
            order = np.argsort(windows.position, kind="stable")
            examples = Examples(order[~valid[order]], gather), Examples(order[valid[order]], gather)
            weights = self._class_weights(y, present, labels)
            if not warm:  # start from the classes' shares, which a short training could not reach
                mass = torch.from_numpy(np.bincount(labels)) * (1.0 if weights is None else weights)
                head.get_parameter("logits.bias").detach().copy_((mass / mass.mean()).clamp(min=1e-9).log())
            self._train(head, examples, seed, Loss(self.loss, weights))
        return self

    def _class_weights(self, y: np.ndarray, present: np.ndarray, labels: np.ndarray) -> Tensor | None:
        if self.class_weight is None:
            return None
        if not isinstance(self.loss, str):
            raise ValueError("class_weight applies to loss='cross_entropy'. Give a torch loss its own weights.")
        weights = np.ones(len(self.classes_))
        weights[np.searchsorted(self.classes_, present)] = compute_class_weight(self.class_weight, classes=present, y=y)
        return torch.from_numpy(weights / weights[labels].mean()).float()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities ``(n, classes)``. A sample longer than any in ``fit`` averages windows that cover it."""
        self._fitted()
        self._check_kind(isinstance(X, Windows))
        windows = self._read(X, reset=False)
        self.encoding_.check(windows.schema)
        owner, pieces = np.arange(len(windows)), np.ones(len(windows), np.int64)
        if not self.windowed_:
            excess = (windows.panel.lengths - windows.seq_len).clip(min=0)
            pieces += -(-excess // windows.seq_len)
            owner = owner.repeat(pieces)
            shift = ranges(np.zeros_like(pieces), pieces) * excess[owner] // (pieces[owner] - 1).clip(min=1)
            windows = windows.at(owner, windows.position[owner] + shift)
        module, device, dtype = self._inference(exact=not self.windowed_)
        builder = BatchBuilder(
            windows, self.encoding_, windows.seq_len, 1, device, adaptive=self.windowed_, dtype=dtype
        )
        logits = torch.cat(list(builder.map(lambda rows: module(**self._inputs(windows, builder, rows)), module)))
        probabilities = logits.cpu().double().softmax(1).numpy()
        return np.add.reduceat(probabilities, pieces.cumsum() - pieces) / pieces[:, None]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each sample."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
