"""One head per task, around any backbone. All work in standardised units."""

from .base import Head
from .classify import Classifier
from .forecast import ForecastHead
from .reconstruct import Reconstructor

__all__ = ["Classifier", "ForecastHead", "Head", "Reconstructor"]
