"""The TimesNet estimators."""

import numpy as np

from ..nn.timesnet import TimesNet
from ..parameters import COUNT, parameter, parameters
from ..training.recipe import Effort
from . import options
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _TimesNet(options.Layered):
    top_k: int = parameter(5, "int", "Periods by which each layer folds the window.", COUNT)
    num_kernels: int = parameter(6, "int", "Convolutions, of sizes 1, 3, 5, …, that each inception averages.", COUNT)
    embed: str | None = options.embed()

    _backbone = TimesNet

    @property
    def periods_(self) -> np.ndarray:
        """The periods ``(e_layers, top_k)`` that prediction uses, strongest first."""
        return np.array(self.module_.backbone.periods())  # type: ignore[attr-defined]


@parameters
class TimesNetRegressor(_TimesNet, NeuralRegressor):
    """Forecast with TimesNet (Wu et al., 2023).

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import TimesNetRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), TimesNetRegressor(pred_len=24, max_epochs=1)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """

    _effort = Effort(steps=0.4)  # its steps are slow


@parameters
class TimesNetClassifier(_TimesNet, NeuralClassifier):
    """Classify series with TimesNet (Wu et al., 2023)."""

    top_k: int = 2
    num_kernels: int = 3
    d_model: int = 32
    e_layers: int = 1


@parameters
class TimesNetImputer(_TimesNet, NeuralImputer):
    """Fill gaps with TimesNet (Wu et al., 2023)."""


@parameters
class TimesNetDetector(_TimesNet, NeuralDetector):
    """Detect anomalies with TimesNet (Wu et al., 2023)."""
