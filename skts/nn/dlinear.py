"""DLinear (Zeng et al., 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .decomposition import through_trend


class DLinear(Backbone):
    """One linear map along time for the seasonal part and one for the trend.

    The decomposition is linear too, so it is applied to the weights once, not to every window.
    """

    normalization = "mean"

    def __init__(self, layout: Layout, *, kernel_size: int, individual: bool) -> None:
        super().__init__(layout)
        self.kernel_size, self.individual = kernel_size, individual
        shape = (layout.channels,) * individual + (layout.out_len, layout.seq_len)
        self.seasonal = nn.Parameter(torch.full(shape, 1 / layout.seq_len))
        self.trend = nn.Parameter(torch.full(shape, 1 / layout.seq_len))
        self.bias = nn.Parameter(torch.zeros(shape[:-1]))

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        weight = self.seasonal + through_trend(self.trend - self.seasonal, self.kernel_size)
        if self.individual:
            return torch.baddbmm(self.bias[:, None], x.permute(2, 0, 1), weight.mT).permute(1, 2, 0)
        return F.linear(x.mT.contiguous(), weight, self.bias).mT
