"""DLinear (Zeng et al., 2023)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..limits import require_memory
from .backbone import Backbone, Layout
from .decomposition import decompose, recombine


class _Combine(torch.autograd.Function):
    """The one weight matrix that the pair amounts to. Its gradient splits as a window does."""

    @staticmethod
    def forward(ctx: Any, seasonal: Tensor, trend: Tensor, width: int) -> Tensor:
        ctx.width = width
        return recombine(seasonal, trend, width)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        return *decompose(gradient, ctx.width), None


class DLinear(Backbone):
    """One linear map along time for the seasonal part and one for the trend.

    The decomposition is linear too, so it is applied to the weights once, not to every window.
    """

    normalization = "mean"
    static = True

    def __init__(self, layout: Layout, *, kernel_size: int, individual: bool) -> None:
        super().__init__(layout)
        self.kernel_size, self.individual = kernel_size, individual
        shape = (layout.channels,) * individual + (layout.out_len, layout.seq_len)
        what = f"DLinear with weights of shape {shape}"
        require_memory(32 * torch.Size(shape).numel(), what, "Lower seq_len or pred_len, or set individual=False.")
        self.seasonal = nn.Parameter(torch.full(shape, 1 / layout.seq_len))
        self.trend = nn.Parameter(torch.full(shape, 1 / layout.seq_len))
        self.bias = nn.Parameter(torch.zeros(shape[:-1]))
        self._kept: tuple[Any, Tensor] | None = None

    def _weight(self) -> Tensor:
        if torch.compiler.is_compiling() or not torch.is_inference_mode_enabled():
            self._kept = None
            return _Combine.apply(self.seasonal, self.trend, self.kernel_size)
        state = [(part.data_ptr(), part._version) for part in (self.seasonal, self.trend)]
        if self._kept is None or self._kept[0] != state:
            self._kept = state, _Combine.apply(self.seasonal, self.trend, self.kernel_size)
        return self._kept[1]

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        if self.individual:
            return torch.baddbmm(self.bias[:, None], x.permute(2, 0, 1), self._weight().mT).permute(1, 2, 0)
        return F.linear(x.mT.contiguous(), self._weight(), self.bias).mT
