"""What a new architecture is built from."""

from .estimators.classifier import NeuralClassifier
from .estimators.detector import NeuralDetector
from .estimators.imputer import NeuralImputer
from .estimators.regressor import NeuralRegressor
from .forecasting.protocol import Forecast, Forecaster
from .nn import Backbone, Layout
from .nn.dropout import Dropout
from .parameters import COUNT, POSITIVE, SHARE, one_of, parameter, parameters
from .series.span import Span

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
    "one_of",
    "parameter",
    "parameters",
]
