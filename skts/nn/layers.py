"""Embeddings and Transformer layers that several architectures share."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import Dropout

FEWEST_FOR_STATISTICS = 8


def sinusoids(steps: int, width: int) -> Tensor:
    """Positions ``(steps, width)``: sines on even features and cosines on odd ones."""
    feature = torch.arange(width)
    angle = torch.arange(steps).double()[:, None] * 10000.0 ** (-(feature - feature % 2).double() / width)
    return torch.where(feature % 2 == 0, angle.sin(), angle.cos()).float()


def neighbours(x: Tensor, dim: int) -> list[Tensor]:
    """The three taps of a circular convolution along ``dim``."""
    rest = x.shape[dim] - 1
    if rest == 0:
        return [x, x, x]
    previous = torch.cat([x.narrow(dim, rest, 1), x.narrow(dim, 0, rest)], dim)
    return [previous, x, torch.cat([x.narrow(dim, 1, rest), x.narrow(dim, 0, 1)], dim)]


def output_layer(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer that starts small, so that the first forecasts are near the window's mean."""
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        parameter.detach().mul_(0.1)
    return layer


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis. A batch too small to have statistics uses the running ones."""

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self.num_features)
        if self.training and len(rows) < FEWEST_FOR_STATISTICS:
            return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias).view(x.shape)
        return super().forward(rows).view(x.shape)


class StepEmbedding(nn.Module):
    """A circular convolution of the values and a linear map of the marks, as one product, plus positions."""

    positions: Tensor

    def __init__(self, steps: int, channels: int, marks: int, d_model: int, dropout: float) -> None:
        super().__init__()
        self.weight = self.initial_weight(channels, marks, d_model)
        self.register_buffer("positions", sinusoids(steps, d_model), persistent=False)
        self.dropout = Dropout(dropout)
        self.marks = marks

    @staticmethod
    def initial_weight(channels: int, marks: int, d_model: int) -> nn.Parameter:
        """Columns: the previous, current and next step's channels, then the marks."""
        values = torch.randn(d_model, 3 * channels) * math.sqrt(2 / (3 * channels))
        calendar = (2 * torch.rand(d_model, marks) - 1) / math.sqrt(max(marks, 1))
        return nn.Parameter(torch.cat([values, calendar], 1))

    def forward(self, x: Tensor, marks: Tensor | None) -> Tensor:
        taps = neighbours(x, 1) + ([marks] if self.marks and marks is not None else [])
        return self.dropout(F.linear(torch.cat(taps, -1), self.weight) + self.positions)


class FeedForward(nn.Module):
    """The position-wise network of a Transformer layer, with its residual and normalisation."""

    def __init__(self, d_model: int, d_ff: int, dropout: float, activation: str) -> None:
        super().__init__()
        self.expand, self.contract = nn.Linear(d_model, d_ff), nn.Linear(d_ff, d_model)
        self.activation = nn.GELU() if activation == "gelu" else nn.ReLU()
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(d_model)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.dropout(self.activation(self.expand(x)))
        return self.norm(x + self.dropout(self.contract(hidden)))


class Attention(nn.Module):
    """Multi-head attention, with its residual and normalisation."""

    def __init__(self, d_model: int, n_heads: int, dropout: float) -> None:
        super().__init__()
        if n_heads > d_model:
            raise ValueError(f"n_heads={n_heads} exceeds d_model={d_model}. Use fewer heads or a wider model.")
        self.n_heads, self.width = n_heads, d_model // n_heads
        inner = n_heads * self.width
        self.query, self.key_value = nn.Linear(d_model, inner), nn.Linear(d_model, 2 * inner)
        self.out = nn.Linear(inner, d_model)
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(d_model)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Mix the values; all are ``(batch, heads, steps, width)``."""
        if not self.training or (q.is_cpu and not self.dropout.p):  # on a GPU, its gradient varies between runs
            return F.scaled_dot_product_attention(q, k, v)
        # Keys down and queries across: products with a narrow result are several times slower on a CPU.
        weights = (k @ (q.mT * self.width**-0.5)).softmax(-2)
        return (v.mT @ self.dropout(weights)).mT

    def forward(self, x: Tensor, memory: Tensor | None = None, last: int = 0) -> Tensor:
        """Attend from ``x`` to ``memory`` (itself by default), and keep the ``last`` steps (0: all)."""
        heads = (self.n_heads, self.width)
        q = self.query(x).unflatten(-1, heads).transpose(1, 2)
        k, v = self.key_value(x if memory is None else memory).unflatten(-1, (2, *heads)).unbind(2)
        mixed = self.attend(q, k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)
        if last:
            x, mixed = x[:, -last:], mixed[:, -last:]
        return self.norm(x + self.dropout(self.out(mixed.flatten(2))))
