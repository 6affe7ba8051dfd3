"""What a new architecture or forecaster is built from."""

from .estimators.classifier import NeuralClassifier
from .estimators.detector import NeuralDetector
from .estimators.imputer import NeuralImputer
from .estimators.regressor import NeuralRegressor
from .forecasting.adapters import as_forecaster
from .forecasting.protocol import Forecast, Forecaster
from .nn import Backbone, Layout
from .nn.dropout import Dropout
from .parameters import COUNT, POSITIVE, SHARE, one_of, parameter, parameters
from .series.span import Span
from .series.targets import Targets
from .series.windows import Windows

__all__ = [
    "COUNT",
    "POSITIVE",
    "SHARE",
    "Backbone",
    "Dropout",
    "Forecast",
    "Forecaster",
    "Layout",
    "NeuralClassifier",
    "NeuralDetector",
    "NeuralImputer",
    "NeuralRegressor",
    "Span",
    "Targets",
    "Windows",
    "as_forecaster",
    "one_of",
    "parameter",
    "parameters",
]
