"""Forecasting with a network behind a Windowizer, and supervised regression on ready-made windows."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch

from .._sklearn import Options
from ..forecasting.protocol import Forecast
from ..nn.heads import ForecastHead
from ..nn.spread import Spread
from ..parameters import COUNT, POSITIVE, SHARE, one_of, parameter, parameters
from ..series.span import Span
from ..series.statistics import ODD, Scaling
from ..series.targets import Targets
from ..series.windows import Windows
from ..training.checks import Sample
from ..training.horizons import Goal, Horizons
from ..training.inference import Inference
from ..training.losses import Loss, RelativeLoss
from ..training.periods import find_periods
from ..training.plan import Plan
from ..training.recipe import SMALLEST_EPOCH, Effort, automatic_plan, plan_for_latest
from ..training.split import Split
from ..training.training_set import TrainingSet
from .base import NeuralEstimator
from .forecaster import SeriesRegressor

COVARIATE_BOUND = 10.0  # deviations


@parameters
class NeuralRegressor(SeriesRegressor, NeuralEstimator):
    """Base class of the regressors that hold a network.

    Attributes
    ----------
    unused_known_ : list
        The known columns that made the forecasts of the validation rows worse, and that the model ignores.
    net_, module_, history_
        The skorch net, its torch module and its record of the epochs.
    """

    max_epochs: Any = parameter(
        "auto",
        'int or "auto"',
        'The most epochs to train for before the latest rows are added. "auto" is one cycle of the learning rate, '
        "with a number of steps that follows the amount of data.",
        COUNT,
        one_of("auto"),
    )
    lr: Any = parameter(
        "auto", 'float or "auto"', 'The learning rate. "auto" suits ``max_epochs``.', POSITIVE, one_of("auto")
    )
    batch_size: Any = parameter(
        "auto",
        'int or "auto"',
        'Windows in a step; -1 for all. "auto" is 32, and if ``max_epochs`` is "auto" it ranges from 8 for many '
        "targets to 256 for short horizons.",
        COUNT,
        Options(Integral, {-1}),
        one_of("auto"),
    )
    loss: Any = parameter(
        "auto",
        '{"auto", "mse", "mae", "huber", "spectral"} or torch loss',
        '"auto" weighs every window alike and aims at the median, but at the mean for sparse targets, such as sales '
        'that are often 0. The others are taken on standardised values: "mse" aims at the mean and "mae" at the '
        'median, and "spectral" is mostly the absolute error of the horizon\'s Fourier coefficients.',
        one_of("auto", "mse", "mae", "huber", "spectral"),
        callable,
    )
    mixup: float = parameter(
        0.0,
        "float",
        "The share of training windows to which a random multiple of another is added, against overfitting. Only "
        "behind a Windowizer without ``known`` columns, for targets that are columns of X and are not sparse.",
        SHARE,
    )
    train_on_latest: bool = parameter(
        True,
        "bool",
        "End by training on all rows, once the validation rows have chosen the weights and calibrated the quantiles.",
        "boolean",
    )

    _head = ForecastHead
    _effort = Effort()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to forecast, and how far off the forecasts are.

        Parameters
        ----------
        X : Windows, or array of shape (n, seq_len) or (n, seq_len, channels)
            The output of a :class:`~skts.Windowizer`, or ready-made windows.
        y : array-like, default=None
            With ``Windows``, the target series, row-aligned and not shifted; by default every numeric channel.
            Otherwise the values to predict: ``(n,)``, ``(n, k)`` or ``(n, pred_len, channels)``.
        """
        with self._fitting() as seed:
            warm = self.__sklearn_is_fitted__()
            data = self._training_set(*self._learn_targets(X, y, warm))
            if not warm:
                self.periods_in_data_ = find_periods(data) if self.targets_.channels else []
                self.odd_limit_ = ODD
            head = self._new_head(data, seed)
            used_latest = self._learn(head, data, seed)
            if self.windowed_:
                span = Span.of(data.windows)
                if not used_latest and data.windows.population is None:
                    span = replace(span, held_out=data.split.valid.counts)
                self.trained_span_ = self.trained_span_.union(span) if warm else span
        return self

    # What is learned from

    def _training_set(self, windows: Windows, targets: Targets, values: np.ndarray | None) -> TrainingSet:
        """Learn the standardisation, and split the origins."""
        self._learn_encoding(windows, self.windowed_)
        if self._scales_windows() and not self.__sklearn_is_fitted__():
            self.encoding_ = self.encoding_.with_yearly_effects(windows)
        fitted = getattr(self, "output_scaling_", None)  # there in a warm start
        self.output_scaling_: Scaling | None = None
        if targets.channels is None and values is not None:
            scaling = Scaling.standard(values, windows.panel.bounds, windows.panel.ids)
            self.output_scaling_ = fitted.extended(scaling) if fitted else scaling
        scalings, horizon = (self.encoding_.scaling, self.output_scaling_), self.horizon_
        if not self.windowed_:
            split = Split.of_samples(windows.position, self.validation_fraction, horizon)
            return TrainingSet.of(windows, targets, values, scalings, horizon, split)
        first, end = windows.spans()
        for fraction in (self.validation_fraction, 0):  # gaps may leave nothing to train on before the latest rows
            split = Split.of_series(first, end, fraction, windows.seq_len, horizon)
            data = TrainingSet.of(windows, targets, values, scalings, horizon, split)
            if len(data.at(split.train.with_whole(horizon), most=4096)) > 1:
                return data
        raise ValueError(
            f"The longest series has {(end - first).max()} steps (n_samples={len(windows)}), too few to learn from: "
            f"pred_len={horizon} needs at least {horizon + 2} observed ones, and whole windows of "
            f"seq_len={windows.seq_len} need {windows.seq_len + horizon}. Pass more rows or lower pred_len."
        )

    def _scales_windows(self) -> bool:
        """Whether the head puts each window on its own scale, in place of the backbone's normalisation."""
        if self.__sklearn_is_fitted__():
            return self.normalize and self.blueprint_["head"]["scale"] == "window"
        return self.normalize and self._backbone.normalization == "standard" and self.targets_.channels is not None

    def _normalization(self) -> str | None:
        return None if self._scales_windows() else super()._normalization()

    def _new_head(self, data: TrainingSet, seed: int) -> ForecastHead:
        """An untrained head, or in a warm start a copy of the fitted one with what it had learned of the data."""
        scaled = self._scales_windows() and data.windows.normalization is None
        learned: dict[str, Any] = {"scale": "window" if scaled else None, "bound": COVARIATE_BOUND, "unused": []}
        if self.__sklearn_is_fitted__():
            learned = {name: self.blueprint_["head"][name] for name in learned}
        outputs = len(self.targets_.names)
        head = self._prepare(
            seed,
            data.windows,
            (data.windows.seq_len, self.horizon_),
            outputs,
            mixes_channels=self._mixes_channels(),
            outputs=outputs,
            targets=self.targets_.channels,
            periods=self.periods_in_data_,
            **learned,
        )
        assert isinstance(head, ForecastHead)
        return head

    def _set_in_blueprint(self, **settings: Any) -> None:
        """Record settings of the head that the fit has chosen."""
        self.blueprint_ = self.blueprint_ | {"head": self.blueprint_["head"] | settings}

    # Training

    def _learn(self, head: ForecastHead, data: TrainingSet, seed: int, pretrained: bool = False) -> bool:
        """Train, let the validation rows choose and calibrate, then train on all. Returns whether all trained."""
        epochs = self._train_on_earlier(head, data, seed, pretrained)
        self._calibrate(head, self._choose_covariates(head, data))
        if not (self.train_on_latest and self.windowed_ and data.split.valid.counts.any()):
            return False
        self._train_on_all(data, seed, epochs)
        return True

    def _objective(self, data: TrainingSet) -> tuple[torch.nn.Module, Goal]:
        """The criterion, and how batches are made for it."""
        own_past = self.targets_.channels is not None
        # A sum of windows says nothing of what covariates do, or of how one series makes another.
        mixes = own_past and not data.windows.schema.known_columns and not data.sparse
        mixup = self.mixup if mixes else 0.0
        if self.loss == "auto" and own_past:
            return RelativeLoss(data.sparse), Goal(relative=True, keeps_odd=not data.sparse, mixup=mixup)
        loss = ("mse" if data.sparse else "mae") if self.loss == "auto" else self.loss
        return Loss(loss), Goal(mixup=mixup)

    def _first_plan(self, data: TrainingSet) -> Plan:
        windows = int(data.split.train.counts.sum())
        if not self.windowed_:
            return self._plan(windows)
        if self.max_epochs == "auto":
            given = self.batch_size if self.batch_size not in ("auto", -1) else None
            return self._plan(windows, automatic_plan(data, self.encoding_.effects() is not None, given, self._effort))
        return self._plan(windows, Plan(epoch_size=max(windows, SMALLEST_EPOCH)))

    def _train_on_earlier(self, head: ForecastHead, data: TrainingSet, seed: int, pretrained: bool) -> int:
        """Train on the rows before those that validate, and return the number of epochs that this took."""
        (criterion, goal), plan, device = self._objective(data), self._first_plan(data), self._device()
        before = len(self.history_) if self.__sklearn_is_fitted__() else 0
        train = Horizons(data, data.split.train, self.encoding_, device, goal, draws=plan.draws)
        valid = Horizons(data, data.split.valid, self.encoding_, device, goal._replace(mixup=0.0), draws=plan.draws)
        self._train(head, (train.examples(self.windowed_), valid.examples()), seed, criterion, pretrained, plan)
        return len(self.history_) - before

    def _train_on_all(self, data: TrainingSet, seed: int, epochs: int) -> None:
        plan, goal = plan_for_latest(self.net_.plan, max(epochs, 1)), self._objective(data)[1]
        everything = Horizons(data, data.split.everything, self.encoding_, self._device(), goal, draws=plan.draws)
        self._train_further(everything.examples(by_recency=True), seed, plan)

    def _choose_covariates(self, head: ForecastHead, data: TrainingSet) -> Sample | None:
        """Drop the covariates that hurt on the validation rows. Returns the sample that showed it."""
        if not self.windowed_:
            return None
        sample = Sample(data, self.encoding_, self._device(), self.periods_in_data_)
        if data.windows.schema.known_columns:
            self._set_in_blueprint(unused=sample.unhelpful_known(head))
        if head.past is not None and not head.free:
            sample.drop_unhelpful_past(head)
        return sample

    def _calibrate(self, head: ForecastHead, sample: Sample | None) -> None:
        """Learn the spread. Ready-made windows have no quantiles."""
        earlier = getattr(self, "spread_", None)
        self.spread_: Spread | None = None if sample is None else sample.spread(head, self._aims_at_median(sample))
        if earlier is not None and self.spread_ is not None:  # an earlier fit may have seen the rows that now validate
            self.spread_.widening = np.maximum(self.spread_.widening, earlier.widening / 2)

    def _aims_at_median(self, sample: Sample) -> bool:
        return self.loss == "mae" or (self.loss == "auto" and not sample.squared)

    # Forecasting

    def inference(self) -> Inference:
        """The fitted network with all that turns raw windows into its input, and its output into forecasts."""
        head, device, dtype = self._inference(exact=not self.windowed_)
        assert isinstance(head, ForecastHead)
        parts = self.encoding_, self.output_scaling_, self.spread_, self.odd_limit_
        return Inference(head, *parts, device, dtype, adaptive=self.windowed_)

    def _forecast(self, windows: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        points, quantiles = self.inference().forecast(windows, targets, levels)
        if quantiles is None or self.spread_ is None:
            return Forecast(points)
        return Forecast(points, quantiles, self.spread_.correlation(self.horizon_))

    @property
    def unused_known_(self) -> list[Any]:
        """The known columns that the model ignores."""
        return [self.schema_.known_columns[column] for column in self.blueprint_["head"]["unused"]]
