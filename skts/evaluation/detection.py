"""Which channels made a row abnormal."""

from typing import Any

import pandas as pd

from ..estimators.detector import NeuralDetector
from ..forecasting.composites import steps_of, transform_with
from ..series.table import as_pandas, in_library_of


def channel_scores(estimator: Any, X: Any) -> Any:
    """A detector's scores per channel. Lower is more abnormal, and each row's mean is ``score_samples``.

    Parameters
    ----------
    estimator : fitted estimator
        An skts detector, or a pipeline or search that ends in one.
    X : frame or array
        The rows to score.

    Returns
    -------
    frame
        One column per channel, aligned with ``X``.
    """
    *before, detector = steps_of(estimator)
    if not isinstance(detector, NeuralDetector):
        raise ValueError(f"channel_scores needs an skts detector, not {type(detector).__name__}.")
    data, frame = transform_with(before, X), as_pandas(X)
    scores = pd.DataFrame(detector.score_channels(data), columns=detector.channels_)
    return in_library_of(scores.set_axis(frame.index) if isinstance(frame, pd.DataFrame) else scores, X)
