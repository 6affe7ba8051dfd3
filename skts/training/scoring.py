"""What skorch's ``EpochScoring`` and ``BatchScoring`` see of a net."""

from typing import Any

import numpy as np
import torch
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from skorch import NeuralNet
from torch import Tensor

from .batches import Batch


class ScorableNet(NeuralNet):
    """A net that scikit-learn's scorers accept. It predicts what it computed during the epoch.

    With ``classes`` it is a classifier of those labels. Otherwise it is a regressor of one long column: the
    standardised values that the loss counts. A criterion whose predictions hold more than one number for each target,
    such as quantiles, says by a method ``points(prediction)`` which ones to score.
    """

    def __init__(self, *args: Any, classes: np.ndarray | None = None, **kwargs: Any) -> None:
        super().__init__(*args, use_caching=True, **kwargs)
        self.classes = classes

    @property
    def classes_(self) -> np.ndarray | None:
        """The labels, under the name that scorers read."""
        return self.classes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classes is None:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def scorable(self, batch: Batch, prediction: Tensor) -> dict[str, Any]:
        """The ``batch`` and ``y_pred`` to hand to a scoring callback."""
        target, *others = batch.wanted
        if hasattr(self.criterion_, "points"):
            prediction = self.criterion_.points(prediction)
        if self.classes is not None:
            return {"batch": (batch.inputs, self.classes[target.cpu().numpy()]), "y_pred": prediction.softmax(-1)}
        counted = (others[0] > 0).expand_as(target) if others else torch.ones_like(target, dtype=torch.bool)
        return {"batch": (batch.inputs, target[counted]), "y_pred": prediction[counted]}

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability; for other tasks, the predictions."""
        return torch.cat(list(self.forward_iter(X))).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The labels or the values."""
        out = self.predict_proba(X)
        return out if self.classes is None else self.classes[out.argmax(1)]

    def score(self, X: Any, y: np.ndarray) -> float:
        """The accuracy of a classifier, and otherwise R²."""
        metric = r2_score if self.classes is None else accuracy_score
        return float(metric(y, self.predict(X)))
