"""The TCN estimators."""

from numbers import Integral

from .._sklearn import Interval
from ..nn.tcn import TCN
from ..parameters import COUNT, SHARE, parameter, parameters
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _TCN:
    d_model: int = parameter(32, "int", "Features of each step.", COUNT)
    kernel_size: int = parameter(5, "int", "The width of each convolution.", Interval(Integral, 2, None, closed="left"))
    e_layers: int | None = parameter(
        None, "int or None", "Residual layers, dilated 1, 2, 4, …; None for as many as cover the window.", COUNT, None
    )
    dropout: float = parameter(0.1, "float", "The share of activations dropped in training.", SHARE)

    _backbone = TCN


@parameters
class TCNRegressor(_TCN, NeuralRegressor):
    """Forecast with a temporal convolutional network (Bai et al., 2018).

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import TCNRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), TCNRegressor(pred_len=24, max_epochs=1)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """


@parameters
class TCNClassifier(_TCN, NeuralClassifier):
    """Classify series with a temporal convolutional network (Bai et al., 2018). Try this classifier first."""

    dropout: float = 0.0

    _most_steps = 256


@parameters
class TCNImputer(_TCN, NeuralImputer):
    """Fill gaps with a temporal convolutional network (Bai et al., 2018)."""


@parameters
class TCNDetector(_TCN, NeuralDetector):
    """Detect anomalies with a temporal convolutional network (Bai et al., 2018)."""
