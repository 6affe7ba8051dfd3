"""Classifying samples of any length, or each row from the rows before it."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from torch import nn

from .._sklearn import Options
from ..nn.heads.classify import ClassHead, class_head
from ..parameters import COUNT, POSITIVE, SHARE, one_of, parameter, parameters
from ..series.windows import Windows, sample_windows
from ..training.builder import BatchBuilder
from ..training.calibration import best_sharpness, evidence_size, settle_batch_norms
from ..training.classification import CrossEntropy, automatic_plan, latest_of_each_class
from ..training.labelled import LabelledSamples, Samples
from ..training.losses import Loss
from ..training.plan import Plan
from ..training.variation import suitable_variation
from . import samples as reading
from .base import NeuralEstimator
from .inputs import read_samples, require_same_kind, require_target

FEWEST_TO_STOP_ON = 50  # validation samples
REHEARSAL_FRACTION = 0.25  # of the samples, which the rehearsal leaves out
FEWEST_STEPS_TO_REHEARSE = 100  # a shorter training has no time to grow overconfident
INDEPENDENT_WIDTH = 8  # the most views of a few channels that go to a backbone whose cost grows with its channels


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

    max_epochs: Any = parameter(
        "auto",
        'int or "auto"',
        'The most epochs to train for. "auto" gives a few hundred samples about 600 steps, and more samples 5 to 30 '
        "epochs.",
        COUNT,
        one_of("auto"),
    )
    lr: Any = parameter(
        "auto",
        'float or "auto"',
        'The peak of the learning rate\'s one cycle. "auto" is 8e-3 with ``pooling``, and 2e-3 without.',
        POSITIVE,
        one_of("auto"),
    )
    batch_size: Any = parameter(
        "auto",
        'int or "auto"',
        'Samples in a step; -1 for all. "auto" is 16, and 32 from 500 samples.',
        COUNT,
        Options(Integral, {-1}),
        one_of("auto"),
    )
    loss: Any = parameter(
        "cross_entropy",
        '"cross_entropy" or torch loss',
        "The loss, of logits and class numbers. With a torch loss, the probabilities are left uncalibrated.",
        one_of("cross_entropy"),
        callable,
    )
    validation_fraction: float = parameter(
        0.1,
        "float",
        "The latest share of each class, which decides when to stop and calibrates the probabilities. If that is "
        "under 50 samples, all samples train, and a short rehearsal calibrates. 0 turns both off.",
        SHARE,
    )
    patience: Any = parameter(
        "auto",
        'int, "auto" or None',
        'Epochs without a lower validation loss before stopping at the best weights. "auto" is half of the epochs. '
        "A number, like any callback, asks for validation samples however few they are.",
        COUNT,
        one_of("auto"),
        None,
    )
    class_weight: Any = parameter(
        None, 'dict, "balanced" or None', "Each class's weight in the cross-entropy.", dict, one_of("balanced"), None
    )
    label_smoothing: float = parameter(
        0.05, "float", "The share of each label that the cross-entropy spreads over all classes.", SHARE
    )
    pooling: bool = parameter(
        True,
        "bool",
        "Show the network the changes beside the values, with the steps of long samples grouped, and pool its "
        "features over time. False gives the papers' head, which weighs every step's features.",
        "boolean",
    )
    augment: bool = parameter(
        True,
        "bool",
        "Vary ready-made samples of 32 steps or more in training: smooth ones are shifted and stretched a little, and "
        "rough ones are blended with others of their class.",
        "boolean",
    )
    lengths: str = parameter(
        "pad",
        '{"pad", "stretch"}',
        'How samples of unequal length are brought to one. "stretch" resamples them, which suits the same event '
        "at different speeds, and changes frequencies.",
        one_of("pad", "stretch"),
    )
    channels_first: Any = parameter(
        "auto",
        'bool or "auto"',
        'Whether each sample is (channels, steps) rather than (steps, channels). "auto" reads (steps, channels), but '
        "refuses samples that look like the other.",
        "boolean",
        one_of("auto"),
    )
    normalize: bool = parameter(
        False,
        "bool",
        "Normalise each sample by its own statistics. Its mean and deviation reach the last layer either way.",
        "boolean",
    )

    _head = staticmethod(class_head)
    _most_steps: ClassVar[int] = 64  # that the backbone is given under pooling; longer samples are grouped

    def _uses_marks(self) -> str | None:
        return None

    # Reading

    def _read_ready_made(self, X: Any, reset: bool) -> Windows:
        """An array or a list of samples as a panel, with one window at the start of each."""
        channels_first = self.channels_first != "auto" and bool(self.channels_first)
        samples: np.ndarray | list[np.ndarray]
        if reading.is_list_of_samples(X):
            samples = self._with_one_length(reading.read_list(X, channels_first), reset)
        else:
            samples = read_samples(self, np.swapaxes(X, 1, 2) if channels_first and np.ndim(X) == 3 else X, reset)
        if reset and self.channels_first == "auto":
            reading.refuse_channels_first(samples)
        return sample_windows(samples, self.n_features_in_)

    def _with_one_length(self, samples: list[np.ndarray], reset: bool) -> list[np.ndarray]:
        """The samples, stretched to the network's length if they are not to be padded."""
        if reset:
            self.n_features_in_ = max(map(len, samples))
            self.padded_ = self.lengths_ == "pad" and min(map(len, samples)) < self.n_features_in_
        return samples if self.lengths_ == "pad" else [reading.stretch(x, self.n_features_in_) for x in samples]

    def _read(self, X: Any, reset: bool) -> Windows:
        if not isinstance(X, Windows):
            return self._read_ready_made(X, reset)
        self._read_windows(X, reset)
        return X.without_other_rows() if reset else X

    def read_windows(self, X: Any) -> Windows:
        """The windows that the fitted model reads from ``X``: one for each row or sample, from the sample's start."""
        self._fitted()
        require_same_kind(isinstance(X, Windows), self.windowed_)
        reading.refuse_long_frame(X, steps=self.n_features_in_)
        windows = self._read(X, reset=False)
        self.encoding_.check(windows.schema)
        return windows

    def _learn_labels(self, y: Any, windows: Windows) -> np.ndarray:
        """Set ``classes_``, and give the number of each sample's class."""
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(windows.position, y)
        check_classification_targets(y)
        if not self.__sklearn_is_fitted__():
            self.classes_: np.ndarray = np.unique(y)
        elif not np.isin(y, self.classes_).all():
            raise ValueError(f"warm_start cannot add labels to {self.classes_}. Set warm_start=False.")
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}. Pass samples of at least two.")
        return np.searchsorted(self.classes_, y)

    # Fitting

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
            reading.refuse_long_frame(X, y)
            windows = self._read(X, reset=not warm)
            require_target(self, y)
            labels = self._learn_labels(y, windows)
            self._learn_encoding(windows, isinstance(X, Windows))
            settings = self._head_settings(windows)
            head = cast(ClassHead, self._prepare(seed, windows, (windows.seq_len, 0), len(self.classes_), **settings))
            self._learn(head, self._training_set(windows, labels, settings.get("group", 1)), seed)
        return self

    def _head_settings(self, windows: Windows) -> dict[str, Any]:
        settings: dict[str, Any] = {"classes": len(self.classes_), "pooling": bool(self.pooling)}
        if not self.pooling:
            return settings | {"dropout": getattr(self, "dropout", 0.0)}
        group = 1 << ((windows.seq_len - 1) // self._most_steps).bit_length()  # the least power of two that is enough
        width = None if self._mixes_channels() else max(INDEPENDENT_WIDTH, 2 * windows.panel.values.shape[1])
        return settings | {"group": int(group), "width": width, "latest": self.windowed_}

    def _plan_for(self, windows: Windows, count: int) -> Plan:
        """The plan for training on ``count`` of the windows."""
        auto = automatic_plan(count, windows.shape[1], self.epoch_size)
        return self._plan(count, replace(auto, lr=8e-3 if self.pooling else 2e-3))

    def _training_set(self, windows: Windows, labels: np.ndarray, group: int) -> LabelledSamples:
        passes = self._plan_for(windows, len(windows)).epochs
        builder = BatchBuilder(windows, self.encoding_, windows.seq_len, 1, self._device(), passes=passes)
        data = LabelledSamples(windows, builder, labels)
        if self.augment and not self.windowed_:  # a window's latest steps must stay where they are
            data.variation = suitable_variation(data.inputs(data.probe())["x"], group)
        return data

    def _class_weights(self, labels: np.ndarray) -> np.ndarray:
        """Each class's weight, such that the samples' mean weight is 1."""
        if self.class_weight is not None and not isinstance(self.loss, str):
            raise ValueError("class_weight applies to loss='cross_entropy'. Give a torch loss its own weights.")
        weights, present = np.ones(len(self.classes_)), np.unique(labels)
        weights[present] = compute_class_weight(
            self.class_weight, classes=self.classes_[present], y=self.classes_[labels]
        )
        return weights / weights[labels].mean()

    def _validation_samples(self, data: LabelledSamples) -> np.ndarray:
        """Which samples decide when to stop. A handful would stop by chance, and are worth more in training."""
        latest = latest_of_each_class(data.labels, data.time, self.validation_fraction)
        asked = bool(self.callbacks) or self.patience not in ("auto", None)
        return latest & (asked or latest.sum() >= FEWEST_TO_STOP_ON)

    def _learn(self, head: ClassHead, data: LabelledSamples, seed: int) -> None:
        """Train the head, and calibrate its probabilities on samples that it had not seen."""
        weights = self._class_weights(data.labels)
        shares = np.bincount(data.labels, minlength=len(weights)) * weights / len(data.labels)
        named = isinstance(self.loss, str)
        criterion = CrossEntropy(weights, shares, self.label_smoothing) if named else Loss(self.loss)
        valid = self._validation_samples(data)
        plan = self._plan_for(data.windows, int((~valid).sum()))
        self._require_step_memory(head, plan, len(data.labels))
        fair_size = None
        if not self.__sklearn_is_fitted__():
            head.prior.copy_(torch.from_numpy(np.log(shares.clip(min=1e-9))))
            head.measure(data.inputs(data.probe()))
            if named and self.validation_fraction and not valid.any():
                fair_size = self._rehearse(head, data, criterion, weights, plan, seed)
        examples = data.examples(~valid, training=True), data.examples(valid, training=False)
        self._train(head, examples, seed, criterion, plan=plan)
        settle_batch_norms(head, data.probe_batches(~valid))
        if named and valid.any():
            head.sharpness.fill_(best_sharpness(head, data, valid, weights))
        elif fair_size is not None:
            head.sharpness.fill_(fair_size / evidence_size(head, data, ~valid))

    def _rehearse(
        self, head: ClassHead, data: LabelledSamples, criterion: nn.Module, weights: np.ndarray, plan: Plan, seed: int
    ) -> float | None:
        """Train for half of the plan without the latest samples, which then show how sure the network may be.

        Returns the size that the evidence for samples seen in training has once it is calibrated, or None if there
        is too little to rehearse. Training then goes on from these weights, on all samples.
        """
        unseen = latest_of_each_class(data.labels, data.time, max(self.validation_fraction, REHEARSAL_FRACTION))
        steps_in_epoch = max(1, (plan.epoch_size or 1) // plan.batch_size)
        if not unseen.any() or plan.epochs * steps_in_epoch < FEWEST_STEPS_TO_REHEARSE:
            return None
        net = self._net(head, criterion, replace(plan, epochs=max(1, plan.epochs // 2)), seed + 1, verbose=self.verbose)
        net.partial_fit((data.examples(~unseen, training=True), None))
        settle_batch_norms(head, data.probe_batches(~unseen))
        return best_sharpness(head, data, unseen, weights) * evidence_size(head, data, ~unseen)

    # Predicting

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities ``(n, classes)``. A sample longer than any in ``fit`` averages windows that cover it."""
        windows, ready_made = self.read_windows(X), not isinstance(X, Windows)
        counts = np.ones(len(windows), np.int64)
        if ready_made:
            windows, counts = reading.covering_windows(windows)
        head, device, dtype = self._inference(exact=ready_made)
        builder = BatchBuilder(
            windows, self.encoding_, windows.seq_len, 1, device, adaptive=not ready_made, dtype=dtype
        )
        probabilities = Samples(windows, builder).logits(head, np.arange(len(windows))).softmax(1).numpy()
        return np.add.reduceat(probabilities, counts.cumsum() - counts) / counts[:, None]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each sample."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
