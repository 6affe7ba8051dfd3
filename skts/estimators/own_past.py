"""Helpers of the regressors that hold no network of their own."""

from typing import Any

import numpy as np

from ..series.panel import cut
from ..series.targets import Targets
from ..series.windows import Windows
from .inputs import WINDOWIZER_ADVICE


def require_own_past(estimator: Any, windows: Windows, targets: Targets) -> None:
    """Refuse targets that do not continue the channels of ``X``."""
    name, channels, count = type(estimator).__name__, windows.panel.values.shape[1], len(targets.names)
    if estimator.windowed_ and targets.channels is None:
        raise ValueError(f"{name} continues each target's own past. Keep the targets {targets.names} in X, unshifted.")
    if not estimator.windowed_ and channels != count:
        raise ValueError(f"{name} continues each channel, but X has {channels} and y has {count}. {WINDOWIZER_ADVICE}")


def as_rows(values: np.ndarray) -> np.ndarray:
    """``(windows, steps, targets)`` as ``(windows × targets, steps)``."""
    return values.mT.reshape(-1, values.shape[1])


def as_windows(rows: np.ndarray, targets: int) -> np.ndarray:
    """The inverse of :func:`as_rows`. A last axis of levels stays last."""
    return rows.reshape(-1, targets, *rows.shape[1:]).swapaxes(1, 2)


def channels_in(windows: Windows) -> np.ndarray:
    """All channels of each window, ``(windows, seq_len, channels)``."""
    panel = windows.panel
    return cut(panel.values, panel.bounds, windows.series, windows.position - windows.seq_len, windows.seq_len)


def own_past(windows: Windows, targets: Targets) -> np.ndarray:
    """``(windows × targets, seq_len)``. The targets of ready-made windows are their channels."""
    return as_rows(channels_in(windows) if targets.channels is None else targets.past(windows))
