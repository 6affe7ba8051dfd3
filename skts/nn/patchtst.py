"""PatchTST (Nie et al., 2023)."""

import torch
from torch import Tensor, nn

from .backbone import Backbone, Layout
from .dropout import Dropout
from .layers import Attention, FeedForward, output_layer, sinusoids


class PatchTST(Backbone):
    """A Transformer encoder over patches of each channel alone."""

    static = True
    positions: Tensor

    def __init__(
        self,
        layout: Layout,
        *,
        patch_len: int,
        stride: int,
        d_model: int,
        n_heads: int,
        e_layers: int,
        d_ff: int,
        dropout: float,
        head_dropout: float,
        activation: str,
    ) -> None:
        super().__init__(layout)
        self.patch_len, self.stride = min(patch_len, layout.seq_len), min(stride, layout.seq_len)
        self.patches = (layout.seq_len - self.patch_len) // self.stride + 2
        self.embed = nn.Linear(self.patch_len, d_model, bias=False)
        self.register_buffer("positions", sinusoids(self.patches, d_model), persistent=False)
        self.dropout = Dropout(dropout)
        self.layers = nn.Sequential()
        for _ in range(e_layers):
            self.layers.append(Attention(d_model, n_heads, dropout))
            self.layers.append(FeedForward(d_model, d_ff, dropout, activation))
        self.norm = nn.LayerNorm(d_model)
        self.head, self.head_dropout = (output_layer(self.patches * d_model, layout.out_len), Dropout(head_dropout))
        self.footprint = layout.channels * self.patches * max(d_ff, n_heads * self.patches)

    def encode(self, x: Tensor) -> Tensor:
        """``(batch, channels, patches, d_model)``."""
        channels = x.mT.flatten(0, 1)
        padded = torch.cat([channels, channels[:, -1:].expand(-1, self.stride)], 1)
        tokens = self.embed(padded.unfold(1, self.patch_len, self.stride)) + self.positions
        encoded = self.norm(self.layers(self.dropout(tokens)))
        return encoded.unflatten(0, (-1, self.layout.channels))

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        features = self.encode(x).flatten(2)
        return self.head_dropout(self.head(features)).mT
