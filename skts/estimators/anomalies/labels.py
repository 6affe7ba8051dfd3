"""Reading the labels by which a detector is judged."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

CONVENTIONS = "Mark anomalies with -1 among 1s, as predict does, or with True or a positive whole number among 0s."


def anomalies_in(y: Any) -> np.ndarray:
    """Whether each label marks an anomaly. Labels that are all 1 mark none."""
    if y is None:
        raise ValueError(f"A detector's score needs labels, but y is None. {CONVENTIONS}")
    labels = column_or_1d(y)
    kinds = set(labels.tolist())
    if all(isinstance(kind, bool) for kind in kinds):
        return labels.astype(bool)
    if all(isinstance(kind, int | float) for kind in kinds):
        if kinds <= {1, -1}:
            return labels == -1
        if 0 in kinds and all(kind >= 0 and kind % 1 == 0 for kind in kinds):
            return labels > 0
    raise ValueError(f"y holds {sorted(kinds, key=str)[:5]}, which does not say what is abnormal. {CONVENTIONS}")
