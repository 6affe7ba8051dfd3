"""Fixed matrices that summarise a window: recent averages, and averages at the same point of a season."""

import numpy as np
import torch
from torch import Tensor


def _averaging(weights: np.ndarray) -> Tensor:
    weights[weights < 1e-12] = 0  # products with tiny numbers are very slow
    return torch.from_numpy((weights / weights.sum(0)).astype(np.float32))


def recent_weights(steps: int, spans: tuple[float, ...]) -> Tensor:
    """``(steps, spans)``: averages whose weights fall by a factor of e over each span, back from the last step."""
    age = np.arange(steps)[::-1, None]
    return _averaging(np.exp(-age / np.array(spans)))


def phase_weights(steps: int, period: int, decay: float) -> Tensor:
    """``(steps, period)``: column ``i`` averages the steps that lie whole periods before step ``i`` of the horizon.

    Each period further back counts ``decay`` times as much, so a decay of 0 gives the seasonal naive forecast.
    """
    age = np.arange(steps)[::-1, None]
    same_phase = (age + 1 + np.arange(period)) % period == 0
    return _averaging(same_phase * decay ** (age // period))
