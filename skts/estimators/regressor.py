"""Forecasting behind a Windowizer, and supervised regression on ready-made windows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array, check_consistent_length

from ..forecasting.protocol import Forecast
from ..limits import require_memory
from ..nn.heads import ForecastHead
from ..parameters import COUNT, SHARE, one_of, parameter, parameters
from ..series.panel import ranges
from ..series.span import Span
from ..series.statistics import Scaling, value_range
from ..series.targets import Targets
from ..series.windows import Windows, sample_windows
from ..training.augmentation import mix
from ..training.batches import Batch, Examples
from ..training.builder import BatchBuilder
from ..training.cutter import WindowCutter
from ..training.exact import TrainingSet
from ..training.losses import Loss, suitable_loss
from ..training.origins import Origins, held_out, observed_within
from .base import NeuralEstimator
from .inputs import WINDOWIZER_ADVICE, read_samples, require_target

SMALLEST_EPOCH = 512  # windows


class ExternalTargetWarning(UserWarning):
    """The target is not a column of ``X``, so its own past is not used."""


def _require_observed(values: np.ndarray, columns: list[int], names: list[Any]) -> None:
    if not np.isnan(values[0, columns]).any():
        return
    empty = np.isnan(value_range(values, np.array([0, len(values)]))[0][0, columns])
    if empty.any():
        raise ValueError(f"The target {names[empty.argmax()]!r} is all NaN. Drop it, or pass rows that observe it.")


@parameters
class NeuralRegressor(RegressorMixin, NeuralEstimator):
    """Base class of the regressors.

    Attributes
    ----------
    target_channels_ : list or None
        The column of ``X`` that each target was recognised as, or None if they are not in ``X``.
    net_, module_, history_
        The skorch net, its torch module and its record of the epochs.
    """

    pred_len: int | None = parameter(
        None,
        "int or None",
        "Steps to forecast. None is 1 behind a Windowizer, and the length of y without.",
        COUNT,
        None,
    )
    clip: Any = parameter(
        None, "(low, high) or None", "Bounds of forecasts and quantiles; either may be None.", tuple, list, None
    )

    loss: Any = parameter(
        "auto",
        '{"auto", "mse", "mae", "huber", "spectral"} or torch loss',
        'The loss, on standardised values. "mse" aims at the mean and "mae" at the median. "auto" is "mae", but "mse" '
        'for sparse targets, such as sales that are often 0. "spectral" is mostly the absolute error of the '
        "horizon's Fourier coefficients.",
        one_of("auto", "mse", "mae", "huber", "spectral"),
        callable,
    )
    mixup: float = parameter(
        0.5,
        "float",
        "The share of training windows to which a random multiple of another is added, against overfitting. Only "
        "behind a Windowizer without ``known`` columns, for targets that are columns of X.",
        SHARE,
    )

    _head = ForecastHead

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to forecast.

        Parameters
        ----------
        X : Windows, or array of shape (n, seq_len) or (n, seq_len, channels)
            The output of a :class:`~skts.Windowizer`, or ready-made windows.
        y : array-like, default=None
            With ``Windows``, the target series, row-aligned and not shifted; by default every numeric channel.
            Otherwise the values to predict: ``(n,)``, ``(n, k)`` or ``(n, pred_len, channels)``.
        """
        with self._fitting() as seed:
            self._clipped(np.zeros(1))
            previous = getattr(self, "targets_", None)
            windows, training_set = self._pose_series(X, y) if isinstance(X, Windows) else self._pose_samples(X, y)
            if previous is not None and previous.channels != self.targets_.channels:
                raise ValueError(f"warm_start cannot change the targets from {previous.names}. Set warm_start=False.")
            head = self._prepare(
                seed,
                windows,
                (windows.seq_len, self.horizon_),
                len(training_set.columns),
                mixes_channels=self._mixes_channels(),
                outputs=len(training_set.columns),
                targets=self.targets_.channels,
            )
            assert isinstance(head, ForecastHead)
            self._optimise(
                head, windows.at(training_set.origins.series, training_set.origins.position), training_set, seed
            )
        return self

    def _cutter(self, values: np.ndarray, bounds: np.ndarray, statistics: Any, length: int) -> WindowCutter:
        """A cutter that stays on the host until training asks for more."""
        return WindowCutter(values, bounds, statistics, length, self._device(), windows=0)

    def _learn_output_scaling(self, scaling: Scaling) -> None:
        fitted = getattr(self, "output_scaling_", None)  # there in a warm start
        self.output_scaling_: Scaling | None = fitted.extended(scaling) if fitted else scaling

    def _pose_series(self, X: Windows, y: Any) -> tuple[Windows, TrainingSet]:
        self._read_windows(X, reset=not self.__sklearn_is_fitted__())
        windows = X.without_other_rows()
        panel, horizon = windows.panel, int(self.pred_len or 1)
        targets, given = Targets.find(windows, y)
        if given is not None:
            _require_observed(given, list(range(given.shape[1])), targets.names)
        self._learn_encoding(windows, windowed=True)
        statistics = self.encoding_.scaling.of(panel.ids, panel.n_series)
        inputs = self._cutter(panel.values, panel.bounds, statistics, windows.seq_len)
        columns, channels = list(range(len(targets.names))), targets.channels
        if channels is None:
            warnings.warn(
                f"Not all of the targets {targets.names} are columns of X, so their own past is unused. Keep them "
                "in X, and do not shift y: the model cuts its own targets.",
                ExternalTargetWarning,
                stacklevel=3,
            )
            values = targets.on_panel(windows, given)
            self._learn_output_scaling(Scaling.standard(values, panel.bounds, panel.ids))
            assert self.output_scaling_ is not None
            statistics = self.output_scaling_.of(panel.ids, panel.n_series)
        else:
            self.output_scaling_, values = None, panel.values
            if given is None or np.array_equal(np.isnan(given), np.isnan(values[:, channels][windows.position])):
                columns = channels
            else:  # an imputer came first: only what y observes is a target
                values = targets.to_channel_units(targets.on_panel(windows, given))
                statistics = statistics[0][:, channels], statistics[1][:, channels]
        _require_observed(values, columns, targets.names)
        first, end = windows.spans()
        held = held_out(end - first, self.validation_fraction, horizon)
        origins = Origins.split(first, end, held, windows.seq_len, horizon)
        own = values if len(columns) == values.shape[1] else values[:, columns]
        useful = observed_within(own, origins.position, horizon)
        useful &= observed_within(panel.values, origins.position - windows.seq_len, windows.seq_len)
        origins = origins if useful.all() else origins.where(useful)
        if len(origins.position) < 2:
            raise ValueError(
                f"The longest series has {(end - first).max()} steps (n_samples={len(X)}), too few to learn from: "
                f"pred_len={horizon} needs at least {horizon + 2} observed ones, and whole windows of "
                f"seq_len={windows.seq_len} need {windows.seq_len + horizon}. Pass more rows or lower pred_len."
            )
        origins = origins.trainable()
        self.targets_: Targets = targets
        self.horizon_ = horizon
        span = replace(Span.of(windows), held_out=held * origins.valid.any())
        self.trained_span_: Span = self.trained_span_.union(span) if self.__sklearn_is_fitted__() else span
        outputs = self._cutter(values, panel.bounds, statistics, horizon)
        paired = channels or list(range(len(columns)))
        return windows, TrainingSet(inputs, outputs, paired, columns, origins, origins.position, values is panel.values)

    def _pose_samples(self, X: Any, y: Any) -> tuple[Windows, TrainingSet]:
        samples = read_samples(self, X, reset=not self.__sklearn_is_fitted__())
        require_target(self, y)
        y = check_array(
            y, dtype=np.float64, ensure_2d=False, allow_nd=True, ensure_all_finite="allow-nan", input_name="y"
        )
        check_consistent_length(samples, y)
        count, horizon = len(y), y.shape[1] if y.ndim > 1 else 1
        if y.ndim > 3 or self.pred_len not in (None, horizon):
            raise ValueError(
                f"pred_len={self.pred_len} disagrees with y of shape {y.shape}: without a Windowizer, y holds each "
                f"window's targets, as (n,), (n, pred_len) or (n, pred_len, channels). {WINDOWIZER_ADVICE}"
            )
        windows = sample_windows(samples, samples.shape[1])
        self._learn_encoding(windows, windowed=False)
        values, bounds = y.reshape(count * horizon, -1), np.arange(count + 1) * horizon
        columns = list(range(values.shape[1]))
        _require_observed(values, columns, ["y"] * len(columns))
        self._learn_output_scaling(Scaling.standard(values, bounds, None))
        assert self.output_scaling_ is not None
        self.targets_ = Targets(columns, None, np.ones(len(columns)), np.zeros(len(columns)), given=True)
        self.horizon_, self.y_shape_ = horizon, y.shape[1:]
        rows = np.flatnonzero(observed_within(values, bounds[:-1], horizon))
        valid = np.arange(len(rows)) >= len(rows) - int(self.validation_fraction * len(rows))
        origins = Origins(rows, windows.position[rows], ~valid, valid)
        panel = windows.panel
        inputs = self._cutter(panel.values, panel.bounds, self.encoding_.scaling.of(None, count), windows.seq_len)
        outputs = self._cutter(values, bounds, self.output_scaling_.of(None, count), horizon)
        return windows, TrainingSet(inputs, outputs, columns, columns, origins, bounds[rows], continuous=False)

    def _optimise(
        self, head: ForecastHead, windows: Windows, training_set: TrainingSet, seed: int, pretrained: bool = False
    ) -> None:
        """Train ``head`` on ``windows``, which are the training set's origins."""
        device, origins, source = self._device(), training_set.origins, training_set.outputs
        builder = BatchBuilder(windows, self.encoding_, windows.seq_len, self.horizon_, device, passes=self.max_epochs)
        statistics, passes = (source.loc, source.scale), self.max_epochs * len(windows)
        outputs = WindowCutter(source.values, source.bounds, statistics, source.length, device, windows=passes)
        every = training_set.columns == list(range(source.values.shape[1]))
        columns = slice(None) if every else torch.tensor(training_set.columns, device=device)

        def gather(index: np.ndarray, random: np.random.Generator, mixup: float = 0.0) -> Batch:
            y, gappy, _, _ = outputs.cut(origins.series[index], training_set.horizon_at[index])
            inputs, y = builder.take(index)[0], y if every else y[..., columns]
            if mixup:
                inputs["x"], y = mix(inputs["x"], y, mixup, random)
                if "observed" in inputs:
                    inputs["observed"] = ~inputs["x"].isnan()
            return Batch(inputs, (y, ~y.isnan()) if gappy else y)

        # A sum of windows says nothing of what covariates do, or of how one series makes another.
        mixup = self.mixup if head.effects is None and not head.free else 0.0
        train = Examples(np.flatnonzero(origins.train), partial(gather, mixup=mixup))
        valid = Examples(np.flatnonzero(origins.valid), gather)
        if self.windowed_:  # or a short series would be stopped, or out of epochs, after a handful of steps
            train.index = np.tile(train.index, max(1, SMALLEST_EPOCH // len(train)))
        loss = suitable_loss(source.values, training_set.columns) if self.loss == "auto" else self.loss
        self._train(head, (train, valid), seed, Loss(loss), pretrained)

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        if self.clip is None:
            return values
        bounds = [limit if bound is None else bound for bound, limit in zip(self.clip, (-np.inf, np.inf))]
        if len(self.clip) != 2 or not bounds[0] <= bounds[1]:
            raise ValueError(f"clip={self.clip!r} must be (low, high) with low <= high; either may be None.")
        return np.clip(values, bounds[0], bounds[1])

    def _output_scales(self) -> np.ndarray:
        """The scales of targets outside ``X``. An unseen series has no window of them, so it gets the usual ones."""
        assert self.output_scaling_ is not None
        return np.vstack([self.output_scaling_.scale[:-1], self.output_scaling_.typical_scale()])

    def _forecaster(self, windows: Windows) -> Callable[[np.ndarray | slice], np.ndarray]:
        """A function from some of ``windows`` to their forecasts ``(windows, pred_len, targets)``."""
        module, device, dtype = self._inference(exact=not self.windowed_)
        steps, targets, panel = module.backbone.layout.seq_len, self.targets_, windows.panel
        builder = BatchBuilder(
            windows, self.encoding_, steps, self.horizon_, device, adaptive=self.windowed_, dtype=dtype
        )
        if self.output_scaling_ is not None:
            own_loc, own_scale = replace(self.output_scaling_, scale=self._output_scales()).of(
                panel.ids, panel.n_series
            )
        every = targets.channels == list(range(panel.values.shape[1]))

        def forecast(rows: np.ndarray | slice) -> np.ndarray:
            index = np.arange(*rows.indices(len(builder))) if isinstance(rows, slice) else rows
            shape = (len(index), len(targets.names), self.horizon_)
            require_memory(8 * np.prod(shape, dtype=float), f"{shape[0]:,} forecasts", "Predict fewer rows at once.")
            out = torch.empty(shape, dtype=torch.float64).mT

            def fill(chunk: slice) -> None:
                inputs, loc, scale = builder.take(index[chunk])
                if targets.channels is None:
                    loc, scale = (part[builder.series[index[chunk]], None] for part in (own_loc, own_scale))
                elif not every:
                    loc, scale = loc[..., targets.channels], scale[..., targets.channels]
                z = module(**inputs).cpu()
                if not torch.isfinite(z.sum()):
                    raise ValueError("The network's output is not finite: X is far outside the range seen in fit.")
                loc, scale = loc * targets.slope + targets.offset, scale * targets.slope
                out[chunk].copy_(z).mul_(torch.from_numpy(scale)).add_(torch.from_numpy(loc))

            list(builder.map(fill, module, len(index)))
            return self._clipped(out.numpy())

        return forecast

    def _accept(self, X: Windows) -> None:
        self._fitted()
        self._read_windows(X, reset=False)
        self.encoding_.check(X.schema)

    def predict_horizon(self, windows: Windows, quantiles: Sequence[float] | None = None) -> Forecast:
        """The ``pred_len`` steps after each window."""
        self._accept(windows)
        return Forecast(self._forecaster(windows)(slice(None)))

    def clip_values(self, values: np.ndarray) -> np.ndarray:
        """``(..., targets)`` within the bounds that ``clip`` sets."""
        return self._clipped(values)

    def predict(self, X: Any) -> np.ndarray:
        """One prediction per row of ``X``, in the shape of ``y``.

        Behind a Windowizer this is a rolling forecast: ``pred_len`` rows from the first, then the next
        ``pred_len`` given the actual values so far, and so on, for each series.
        """
        self._fitted()
        if not isinstance(X, Windows):
            self._check_kind(windowed=False)
            samples = read_samples(self, X, reset=False)
            windows = sample_windows(samples, samples.shape[1])
            self.encoding_.check(windows.schema)
            return np.ascontiguousarray(self._forecaster(windows)(slice(None))).reshape(-1, *self.y_shape_)
        self._accept(X)
        step = (X.position - X.spans()[0][X.series]) % self.horizon_
        _, rows, origin = np.unique(X.position - step, return_index=True, return_inverse=True)
        out = self._forecaster(X.at(X.series[rows], X.position[rows] - step[rows]))(slice(None))[origin, step]
        return out[:, 0] if self.targets_.flat else out

    def score(self, X: Any, y: Any = None) -> float:
        """R² of :meth:`predict` over the observed targets, averaged over them. ``y`` defaults to the series."""
        if isinstance(X, Windows):
            self._accept(X)
            on_panel = self.targets_.on_panel(X, None if y is None else self.targets_.read(y, X))
            if X.schema.fill_absent is not None and X.whole is None:  # steps without a row count too
                first, end = X.spans()
                X = X.at(np.arange(len(first)).repeat(end - first), ranges(first, end - first))
            predicted, actual = self.predict(X), on_panel[X.position]
        else:
            predicted, actual = self.predict(X), np.asarray(y, np.float64)
            require_target(self, y)
        if actual.size != predicted.size:
            raise ValueError(f"y has shape {actual.shape} and the predictions {predicted.shape}. Pass the y of fit.")
        actual, predicted = actual.reshape(len(predicted), -1), predicted.reshape(len(predicted), -1)
        seen = ~np.isnan(actual)
        if seen.all():
            return float(r2_score(actual, predicted))
        scores = [r2_score(a[s], p[s]) for a, p, s in zip(actual.T, predicted.T, seen.T) if s.sum() > 1]
        if not scores:
            raise ValueError("No target is observed twice in these rows, so R² is undefined. Score other rows.")
        return float(np.mean(scores))

    @property
    def target_channels_(self) -> list[Any] | None:
        """The column of ``X`` that each target is, or None if they are not in ``X``."""
        channels = self.targets_.channels
        return None if channels is None else [self.encoding_.schema.numeric[i] for i in channels]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.three_d_array = True
        return tags
