"""TiDE (Das et al., 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .dropout import Dropout
from .layers import output_layer


class ResidualBlock(nn.Module):
    """A perceptron with one hidden layer, whose output is added to its input."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(width), Dropout(dropout)
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout(self.second(F.gelu(self.first(self.norm(x)))))


class TiDE(Backbone):
    """Residual perceptron blocks over each channel's whole window, beside a linear map of it.

    The paper's projection of the covariates, and its decoder that sees each step's covariates, are in the head that
    all families share.
    """

    static = True

    def __init__(self, layout: Layout, *, d_model: int, e_layers: int, dropout: float) -> None:
        super().__init__(layout)
        self.embed = nn.Linear(layout.seq_len, d_model)
        self.blocks = nn.Sequential(*(ResidualBlock(d_model, dropout) for _ in range(e_layers)), nn.LayerNorm(d_model))
        self.decode = output_layer(d_model, layout.out_len)
        self.skip = nn.Parameter(torch.zeros(layout.out_len, layout.seq_len))
        self.footprint = layout.channels * max(d_model, layout.seq_len + layout.pred_len)

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        windows = x.mT.contiguous()
        return (self.decode(self.blocks(self.embed(windows))) + F.linear(windows, self.skip)).mT
