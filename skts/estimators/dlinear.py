"""The DLinear estimators."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..nn.dlinear import DLinear
from ..nn.heads import ForecastHead
from ..parameters import NON_NEGATIVE, one_of, parameter, parameters
from ..training.checks import CLEARLY_BETTER, Sample
from ..training.exact import ALL, TRAIN, BackboneSolver, ReadoutSolver, Regression
from ..training.training_set import TrainingSet
from ..training.window_sums import Weighing
from . import options
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _DLinear:
    kernel_size: int = options.kernel_size()
    individual: bool = parameter(False, "bool", "Give each channel its own weights.", "boolean")
    lr: Any = 3e-3

    _backbone = DLinear

    def _mixes_channels(self) -> bool:
        return False


@parameters
class DLinearRegressor(_DLinear, NeuralRegressor):
    """Forecast with DLinear (Zeng et al., 2023).

    With squared loss the model is a ridge regression, and is solved outright. ``normalize`` only centres each
    window, which keeps it linear. While ``loss`` and ``alpha`` are both "auto", a panel's noisy windows weigh less
    in that regression, and positive series are taken as logarithms if the validation rows prefer that.

    Attributes
    ----------
    solver_ : {"exact", "adam"}
        The solver that gave the weights.
    alpha_ : float, ndarray or None
        The exact solver's penalty, per channel if ``individual``.
    uses_logarithms_ : bool
        Whether the weights apply to the logarithms of the series.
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

    lr: Any = "auto"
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

    def _obstacle(self, head: ForecastHead, data: TrainingSet) -> str | None:
        """What calls for gradient steps, if anything does."""
        obstacles = {
            "a loss other than 'auto' and 'mse'": self.loss not in ("auto", "mse"),
            "known covariates": head.effects is not None,
            "targets that are not channels of X": not self._pairs_channels(head),
            "weights other than 0 and 1": data.weighted,
            "callbacks": bool(self.callbacks),
            "a warm start": self.__sklearn_is_fitted__(),
            "distributed training": self.distributed,
        }
        return next((name for name, present in obstacles.items() if present), None)

    def _pairs_channels(self, head: ForecastHead) -> bool:
        """Whether each target follows from one channel, as the exact solver assumes."""
        return not head.free or (not self.windowed_ and head.outputs == head.backbone.layout.channels)

    def _learn(self, head: ForecastHead, data: TrainingSet, seed: int, pretrained: bool = False) -> bool:
        obstacle = self._obstacle(head, data)
        if self.solver == "exact" and obstacle:
            raise ValueError(f"solver='exact' cannot handle {obstacle}. Use solver='auto' or 'adam'.")
        self.solver_ = "adam" if obstacle or self.solver == "adam" else "exact"
        self.alpha_: float | np.ndarray | None = None
        if self.solver == "adam" or not self._pairs_channels(head) or self.__sklearn_is_fitted__():
            return super()._learn(head, data, seed)
        # Weights that the validation rows will judge must not have seen them, so the solution for all comes last.
        sample = Sample(data, self.encoding_, self._device(), self.periods_in_data_) if self.windowed_ else None
        solvers: list[BackboneSolver | ReadoutSolver] = [self._solve_backbone(head.eval(), data, sample)]
        if self.solver_ == "adam":
            return super()._learn(head, data, seed, pretrained=True)
        if head.past is not None and not head.free:
            solvers.append(ReadoutSolver(head, data, self.encoding_))
            solvers[-1].solve(TRAIN)
        self._calibrate(head, sample)
        for solver in reversed(solvers) if self.train_on_latest else ():
            solver.solve(ALL)
        self._adopt(head)
        return self.train_on_latest

    def _solve_backbone(self, head: ForecastHead, data: TrainingSet, sample: Sample | None) -> BackboneSolver:
        """Solve for the training rows, on the values or on their logarithms."""
        assert isinstance(head.backbone, DLinear)
        automatic = self.loss == "auto" and self.alpha == "auto" and sample is not None
        weighs = automatic and data.windows.panel.n_series > 1
        weighing = Weighing.of(data, [*self.periods_in_data_, 1][0]) if weighs else None
        regressions = [Regression(head.backbone.normalize, weighing)]
        if automatic and self._may_take_logarithms(head, data):
            regressions.append(replace(regressions[0], logs=True))
        if len(regressions) == 1 or sample is None:
            solver = self._solved(head, data, regressions[0])
        else:
            solver = self._better(head, data, regressions, sample)
        self._set_in_blueprint(scale=head.scale)
        self.alpha_ = solver.alpha
        return solver

    def _solved(self, head: ForecastHead, data: TrainingSet, regression: Regression) -> BackboneSolver:
        assert isinstance(head.backbone, DLinear)
        solver = BackboneSolver(head.backbone, data, self.alpha, regression)
        solver.solve(TRAIN)
        head.scale = "log" if regression.logs else None
        return solver

    def _better(
        self, head: ForecastHead, data: TrainingSet, regressions: list[Regression], sample: Sample
    ) -> BackboneSolver:
        """The solver of the values, or that of their logarithms if it is clearly better on the sample."""
        in_memory, solvers, errors = replace(data, windows=replace(data.windows, population=None)), [], []
        for regression in regressions:
            solvers.append(self._solved(head, in_memory, regression))
            # Positive series are judged by their errors in percent as often as by those in their own units.
            errors.append(sample.error(head) * sample.percentage_error(head))
        better = solvers[errors[1] < CLEARLY_BETTER * errors[0]]
        if data.windows.population is not None:
            return self._solved(head, data, better.regression)
        if not better.regression.logs:
            head.scale = None
            better.solve(TRAIN)
        return better

    def _aims_at_median(self, sample: Sample) -> bool:
        return self.solver_ == "adam" and super()._aims_at_median(sample)

    @staticmethod
    def _may_take_logarithms(head: ForecastHead, data: TrainingSet) -> bool:
        """Whether all channels are positive targets, whose variation is not lost beside their level."""
        inputs = data.inputs
        plain = head.past is None and head.backbone.layout.normalization == "mean" and data.usual_outputs is inputs
        lowest = inputs.extremes[0] if data.windows.population is None else data.windows.population.lowest
        positive = not (lowest <= 0).any() and (inputs.loc > 0).all()
        return bool(plain and positive and np.median(inputs.scale / inputs.loc) > 0.01)

    @property
    def uses_logarithms_(self) -> bool:
        """Whether the weights apply to logarithms."""
        return self.blueprint_["head"]["scale"] == "log"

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
