"""The DLinear estimators."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..nn.dlinear import DLinear
from ..nn.heads import ForecastHead
from ..parameters import NON_NEGATIVE, one_of, parameter, parameters
from ..series.windows import Windows
from ..training.builder import BatchBuilder
from ..training.exact import TrainingSet, solve_dlinear, solve_past
from . import options
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _DLinear:
    kernel_size: int = options.kernel_size()
    individual: bool = parameter(False, "bool", "Give each channel its own weights.", "boolean")
    lr: float = 3e-3

    _backbone = DLinear

    def _mixes_channels(self) -> bool:
        return False


@parameters
class DLinearRegressor(_DLinear, NeuralRegressor):
    """Forecast with DLinear (Zeng et al., 2023).

    With squared loss the model is a ridge regression, and is solved outright. ``normalize`` only centres each
    window, which keeps it linear.

    Attributes
    ----------
    solver_ : {"exact", "adam"}
        The solver that gave the weights.
    alpha_ : float, ndarray or None
        The exact solver's penalty, per channel if ``individual``.
    seasonal_coef_, trend_coef_ : ndarray of shape ([channels,] pred_len, seq_len)
        The weights of the seasonal part and of the trend.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import DLinearRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), DLinearRegressor(pred_len=24)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """

    loss: Any = "mse"
    mixup: float = 0.0
    solver: str = parameter(
        "auto",
        '{"auto", "exact", "adam"}',
        '"auto" is exact unless the loss, known covariates, a target outside X, callbacks, a warm start or '
        "``distributed`` need gradient steps; those then start from the exact solution, where there is one.",
        one_of("auto", "exact", "adam"),
    )
    alpha: Any = parameter(
        "auto",
        'float or "auto"',
        "The exact solver's penalty on the squared weights, against the summed squared error of standardised "
        'values. "auto" chooses it on the validation rows, then solves on all.',
        NON_NEGATIVE,
        one_of("auto"),
    )

    def _optimise(
        self, head: ForecastHead, windows: Windows, training_set: TrainingSet, seed: int, pretrained: bool = False
    ) -> None:
        assert isinstance(head.backbone, DLinear)
        paired = not head.free or (not self.windowed_ and head.outputs == head.backbone.layout.channels)
        obstacles = {
            "a loss other than 'mse'": self.loss != "mse",
            "known covariates": head.effects is not None,
            "targets that are not channels of X": not paired,
            "callbacks": bool(self.callbacks),
            "a warm start": self.__sklearn_is_fitted__(),
            "distributed training": self.distributed,
        }
        obstacle = next((name for name, present in obstacles.items() if present), None)
        if self.solver == "exact" and obstacle:
            raise ValueError(f"solver='exact' cannot handle {obstacle}. Use solver='auto' or 'adam'.")
        self.solver_ = "adam" if obstacle or self.solver == "adam" else "exact"
        self.alpha_: float | np.ndarray | None = None
        pretrained = self.solver != "adam" and paired and not self.__sklearn_is_fitted__()
        if pretrained:
            # Weights that early stopping will judge must not have seen the validation rows.
            final = "all" if self.solver_ == "exact" else "train"
            self.alpha_ = solve_dlinear(head.backbone, training_set, self.alpha, final)
        if self.solver_ == "adam":
            super()._optimise(head, windows, training_set, seed, pretrained)
            return
        if head.past is not None and not head.free:
            solve_past(
                head.eval(), BatchBuilder(windows, self.encoding_, windows.seq_len, 0, self._device()), training_set
            )
        if self.windowed_:
            self.trained_span_ = replace(self.trained_span_, held_out=np.zeros_like(self.trained_span_.until))
        self._adopt(head)

    def _normalization(self) -> str | None:
        # Where y is not the continuation of X, a centred linear model could not follow the level.
        return None if self.targets_.channels is None else super()._normalization()

    @property
    def seasonal_coef_(self) -> np.ndarray:
        """The weights of the seasonal part."""
        return self.module_.backbone.get_parameter("seasonal").detach().cpu().numpy().copy()

    @property
    def trend_coef_(self) -> np.ndarray:
        """The weights of the trend."""
        return self.module_.backbone.get_parameter("trend").detach().cpu().numpy().copy()


@parameters
class DLinearClassifier(_DLinear, NeuralClassifier):
    """Classify series with DLinear (Zeng et al., 2023)."""

    lr: Any = "auto"


@parameters
class DLinearImputer(_DLinear, NeuralImputer):
    """Fill gaps with DLinear (Zeng et al., 2023)."""


@parameters
class DLinearDetector(_DLinear, NeuralDetector):
    """Detect anomalies with DLinear (Zeng et al., 2023)."""
