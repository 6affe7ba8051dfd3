"""The Informer estimators."""

from ..nn.informer import Informer
from ..parameters import COUNT, COUNT_OR_ZERO, parameter, parameters
from . import options
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _Informer(options.Layered):
    label_len: int | None = parameter(
        None, "int or None", "Steps of the window that start the decoder's input; None for half.", COUNT_OR_ZERO, None
    )
    factor: int = parameter(3, "int", "Active queries and sampled keys number this times the log of the length.", COUNT)
    distil: bool = parameter(True, "bool", "When forecasting, halve the sequence between encoder layers.", "boolean")
    n_heads: int = options.n_heads(4)
    d_layers: int = parameter(1, "int", "Layers in the decoder, which only forecasting has.", COUNT)
    activation: str = options.activation()
    embed: str | None = options.embed()
    d_model: int = 32
    d_ff: int = 64

    _backbone = Informer


@parameters
class InformerRegressor(_Informer, NeuralRegressor):
    """Forecast with Informer (Zhou et al., 2021).

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import InformerRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), InformerRegressor(pred_len=24, max_epochs=1)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """


@parameters
class InformerClassifier(_Informer, NeuralClassifier):
    """Classify series with Informer (Zhou et al., 2021)."""

    dropout: float = 0.0


@parameters
class InformerImputer(_Informer, NeuralImputer):
    """Fill gaps with Informer (Zhou et al., 2021)."""


@parameters
class InformerDetector(_Informer, NeuralDetector):
    """Detect anomalies with Informer (Zhou et al., 2021)."""
