"""The TiDE estimators."""

from ..nn.tide import TiDE
from ..parameters import COUNT, SHARE, parameter, parameters
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _TiDE:
    d_model: int = parameter(128, "int", "The width of the hidden layers.", COUNT)
    e_layers: int = parameter(2, "int", "Residual blocks.", COUNT)
    dropout: float = parameter(0.1, "float", "The share of activations dropped in training.", SHARE)

    _backbone = TiDE

    def _mixes_channels(self) -> bool:
        return False


@parameters
class TiDERegressor(_TiDE, NeuralRegressor):
    """Forecast with TiDE (Das et al., 2023). Try this network first: it is the quickest, and among the best.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import TiDERegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), TiDERegressor(pred_len=24)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """


@parameters
class TiDEClassifier(_TiDE, NeuralClassifier):
    """Classify series with TiDE (Das et al., 2023)."""

    lr: float = 2e-3


@parameters
class TiDEImputer(_TiDE, NeuralImputer):
    """Fill gaps with TiDE (Das et al., 2023)."""


@parameters
class TiDEDetector(_TiDE, NeuralDetector):
    """Detect anomalies with TiDE (Das et al., 2023)."""
