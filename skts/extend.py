"""What a new architecture is built from."""

from .estimators.classifier import NeuralClassifier
from .estimators.detector import NeuralDetector
from .estimators.imputer import NeuralImputer
from .estimators.regressor import NeuralRegressor
from .nn import Backbone, Layout
from .nn.dropout import Dropout
from .parameters import COUNT, POSITIVE, SHARE, one_of, parameter, parameters

__all__ = [
    "COUNT",
    "POSITIVE",
    "SHARE",
    "Backbone",
    "Dropout",
    "Layout",
    "NeuralClassifier",
    "NeuralDetector",
    "NeuralImputer",
    "NeuralRegressor",
    "one_of",
    "parameter",
    "parameters",
]
