"""The TimeMixer estimators."""

from numbers import Integral

from .._sklearn import Interval
from ..nn.timemixer import TimeMixer
from ..parameters import COUNT, COUNT_OR_ZERO, one_of, parameter, parameters
from ..training.recipe import Effort
from . import options
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor


@parameters
class _TimeMixer(options.Layered):
    down_sampling_layers: int = parameter(
        3, "int", "Coarser scales to add, as far as the window's length allows.", COUNT_OR_ZERO
    )
    down_sampling_window: int = parameter(
        2, "int", "Steps of one scale in a step of the next.", Interval(Integral, 2, None, closed="left")
    )
    down_sampling_method: str = parameter(
        "avg", '{"avg", "max", "conv"}', "How those steps are pooled.", one_of("avg", "max", "conv")
    )
    channel_independence: bool = parameter(True, "bool", "Treat each channel as a sequence of its own.", "boolean")
    decomp_method: str = parameter(
        "moving_avg", '{"moving_avg", "dft"}', "How seasonal part and trend are split.", one_of("moving_avg", "dft")
    )
    kernel_size: int = options.kernel_size()
    top_k: int = parameter(5, "int", 'Frequencies that "dft" keeps as seasonal.', COUNT)
    embed: str | None = options.embed()

    _backbone = TimeMixer

    def _mixes_channels(self) -> bool:
        return not self.channel_independence


@parameters
class TimeMixerRegressor(_TimeMixer, NeuralRegressor):
    """Forecast with TimeMixer (Wang et al., 2024).

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import TimeMixerRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), TimeMixerRegressor(pred_len=24, max_epochs=1)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """

    _effort = Effort(fewest_windows=32)  # smaller batches raise its validation error


@parameters
class TimeMixerClassifier(_TimeMixer, NeuralClassifier):
    """Classify series with TimeMixer (Wang et al., 2024)."""

    channel_independence: bool = False
    d_model: int = 32
    e_layers: int = 1


@parameters
class TimeMixerImputer(_TimeMixer, NeuralImputer):
    """Fill gaps with TimeMixer (Wang et al., 2024)."""


@parameters
class TimeMixerDetector(_TimeMixer, NeuralDetector):
    """Detect anomalies with TimeMixer (Wang et al., 2024)."""
