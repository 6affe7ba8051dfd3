"""Losses that leave out unobserved targets."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..series.statistics import value_range

SPECTRAL_SHARE = 0.8
SPARSE_SHARE = 0.2  # well under a half, since a panel's sparse series hide among its others
SAMPLE = 100_000  # values


def suitable_loss(values: np.ndarray, columns: list[int]) -> str:
    """The absolute error, unless a column is often at its lowest value: its median would never leave it."""
    rows = np.random.default_rng(0).choice(len(values), min(len(values), SAMPLE // len(columns) + 1), replace=False)
    sample = values[rows[:, None], columns]
    lowest, highest = value_range(sample, np.array([0, len(sample)]))
    sparse = (sample == lowest).sum(0) > SPARSE_SHARE * (~np.isnan(sample)).sum(0)
    return "mse" if (sparse & (lowest < highest)).any() else "mae"


def spectral_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """The absolute error of ``(batch, steps, outputs)``, mostly of its Fourier coefficients (Wang et al., 2025).

    Errors at neighbouring steps are strongly correlated, and those at different frequencies much less.
    """
    error = (prediction - target).mT
    return torch.lerp(error.abs().mean(), torch.fft.rfft(error, norm="ortho").abs().mean(), SPECTRAL_SHARE)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "spectral": spectral_loss,
    "mse": F.mse_loss,
    "mae": F.l1_loss,
    "huber": F.huber_loss,
    "cross_entropy": F.cross_entropy,
}


class Loss(nn.Module):
    """A named or torch loss. Where ``weight`` is given, it is each class's weight in the cross-entropy."""

    weight: Tensor | None

    def __init__(self, loss: Any = "mse", weight: Tensor | None = None) -> None:
        super().__init__()
        self.loss = LOSSES[loss] if isinstance(loss, str) else loss() if isinstance(loss, type) else loss
        self.named, self.elementwise = isinstance(loss, str), loss in ("mse", "mae", "huber")
        self.register_buffer("weight", weight, persistent=False)

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        """The mean over all entries, those outside ``mask`` counting as exact."""
        if self.weight is not None:
            return (F.cross_entropy(prediction, target, reduction="none") * self.weight[target]).mean()
        if mask is not None and self.elementwise:
            target = torch.where(mask, target, prediction.detach())
        elif mask is not None:
            prediction, target = torch.where(mask, prediction, 0.0), torch.where(mask, target, 0.0)
        if self.elementwise and not prediction.is_contiguous():  # in memory order, these kernels need no copies
            prediction, target = prediction.mT, target.mT
        loss = self.loss(prediction, target)
        return loss.mean() if loss.ndim else loss
