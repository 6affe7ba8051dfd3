"""The PatchTST estimators."""

from ..nn.patchtst import PatchTST
from ..parameters import COUNT, SHARE, parameter, parameters
from . import options
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _PatchTST(options.Layered):
    patch_len: int = parameter(16, "int", "Steps in a patch; at most the window.", COUNT)
    stride: int = parameter(8, "int", "Steps between the starts of patches.", COUNT)
    n_heads: int = options.n_heads(4)
    head_dropout: float = parameter(0.0, "float", "Dropout on the network's output.", SHARE)
    activation: str = options.activation()
    d_ff: int = 64
    dropout: float = 0.2

    _backbone = PatchTST

    def _mixes_channels(self) -> bool:
        return False


@parameters
class PatchTSTRegressor(_PatchTST, NeuralRegressor):
    """Forecast with PatchTST (Nie et al., 2023).

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import PatchTSTRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), PatchTSTRegressor(pred_len=24, max_epochs=1)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """

    dropout: float = 0.05


@parameters
class PatchTSTClassifier(_PatchTST, NeuralClassifier):
    """Classify series with PatchTST (Nie et al., 2023)."""

    e_layers: int = 1
    dropout: float = 0.1

    _most_steps = 256


@parameters
class PatchTSTImputer(_PatchTST, NeuralImputer):
    """Fill gaps with PatchTST (Nie et al., 2023)."""


@parameters
class PatchTSTDetector(_PatchTST, NeuralDetector):
    """Detect anomalies with PatchTST (Nie et al., 2023)."""
