"""A temporal convolutional network (Bai et al., 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .dropout import Dropout
from .layers import BatchNorm, output_layer


class Convolution(nn.Conv1d):
    """A dilated convolution along the time of ``(batch, steps, features)``, zero-padded to keep its length."""

    def forward(self, x: Tensor) -> Tensor:
        dilation = self.dilation[0]
        padding = self.kernel_size[0] // 2 * dilation
        # As an image one row high, the data keep their features last in memory, which is the fastest order.
        image = x[:, None].permute(0, 3, 1, 2)
        image = F.conv2d(image, self.weight[:, :, None], self.bias, padding=(0, padding), dilation=(1, dilation))
        return image.permute(0, 2, 3, 1).flatten(1, 2)[:, : x.shape[1]]


def layers_to_cover(steps: int, kernel_size: int) -> int:
    """How many layers, dilated 1, 2, 4, ..., let one output see ``steps`` steps."""
    return (steps // (kernel_size - 1)).bit_length() or 1


class TCN(Backbone):
    """Residual convolutions whose dilation doubles with each layer.

    They look both ways within the window, all of which is in the past. A forecast is a linear map, along time, of
    the window plus what the convolutions add to it.
    """

    separable = False
    static = True

    def __init__(self, layout: Layout, *, d_model: int, kernel_size: int, e_layers: int | None, dropout: float) -> None:
        super().__init__(layout)
        self.stem = Convolution(layout.channels, d_model, kernel_size)
        layers = e_layers or layers_to_cover(layout.seq_len, kernel_size)
        self.convolutions = nn.ModuleList(
            Convolution(d_model, d_model, kernel_size, dilation=min(2**depth, layout.seq_len))
            for depth in range(layers)
        )
        self.norms, self.dropout = nn.ModuleList(BatchNorm(d_model) for _ in range(layers + 1)), Dropout(dropout)
        self.project = output_layer(d_model, layout.channels)
        self.ahead = output_layer(layout.seq_len, layout.pred_len) if layout.pred_len else None
        self.footprint = layout.seq_len * max(d_model * (layers + 1) // 2, layout.channels)

    def _depths(self, x: Tensor) -> list[Tensor]:
        """The normalised features after the stem and after each layer."""
        x, depths = self.stem(x.contiguous()), []
        for norm, convolution in zip(self.norms, self.convolutions):
            depths.append(norm(x))
            x = x + convolution(self.dropout(F.gelu(depths[-1])))
        return [*depths, self.norms[-1](x)]

    def encode(self, x: Tensor) -> Tensor:
        """The features of every depth, since short patterns tell classes apart as often as long ones."""
        return torch.cat(self._depths(x), 2)

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        out = self.project(F.gelu(self._depths(x)[-1]))
        return out if self.ahead is None else self.ahead((x + out).mT).mT
