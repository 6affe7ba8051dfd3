"""Losses that leave out unobserved targets."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SPECTRAL_SHARE = 0.8
LARGE_ERROR = 3.0  # in units of the window; beyond it the loss grows ever more slowly


def spectral_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """The absolute error of ``(batch, steps, outputs)``, mostly of its Fourier coefficients (Wang et al., 2025).

    Errors at neighbouring steps are strongly correlated, and those at different frequencies much less.
    """
    error = (prediction - target).mT
    return torch.lerp(error.abs().mean(), torch.fft.rfft(error, norm="ortho").abs().mean(), SPECTRAL_SHARE)


LOSSES: dict[str, Callable[..., Tensor]] = {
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
        """The mean over all entries. Those outside a boolean ``mask`` count as exact; any other holds weights."""
        if mask is not None and mask.is_floating_point():
            return self._weighted(prediction, target, mask)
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

    def _weighted(self, prediction: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        if not self.elementwise:
            raise ValueError("weight_col needs a loss of single values. Use 'auto', 'mse', 'mae' or 'huber'.")
        return (self.loss(prediction, target.nan_to_num(0.0), reduction="none") * weights).mean()


class RelativeLoss(nn.Module):
    """The error on each window's own scale, so that small and large series, and early and late rows, weigh alike.

    It is the absolute error, which aims at the median, but grows only as a logarithm for large errors, so that no
    single value decides. For ``sparse`` targets, whose median is 0, it is the squared error, which aims at the mean.
    """

    def __init__(self, sparse: bool) -> None:
        super().__init__()
        self.sparse = sparse

    def forward(self, prediction: Tensor, target: Tensor, counted: Tensor, unit: Tensor) -> Tensor:
        """``counted`` is a mask or weights, and ``unit`` is that of each target's window on the ``WindowScale``."""
        error = prediction - target.nan_to_num(0.0)
        if self.sparse:
            return (error.square() * counted / (1 + unit)).mean()
        # A window that moves more has larger errors in the user's units, so it keeps some of its weight.
        weight = LARGE_ERROR * unit.clamp(max=3).sqrt()
        return (torch.log1p(error.abs() / (LARGE_ERROR * unit)) * counted * weight).mean()
