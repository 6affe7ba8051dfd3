"""Informer (Zhou et al., 2021)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .dropout import random_integers
from .layers import Attention, FeedForward, StepEmbedding, output_layer

SCORES_AT_ONCE = 1 << 16


def decoder_input(x: Tensor, marks: Tensor | None, label_len: int, pred_len: int) -> tuple[Tensor, Tensor | None]:
    """The last ``label_len`` steps followed by zeros, and the marks of all those steps."""
    first = x.shape[1] - label_len
    return F.pad(x[:, first:], (0, 0, 0, pred_len)), None if marks is None else marks[:, first:]


class ProbSparse(Attention):
    """Attention in which only the most selective queries attend; evaluation uses fixed key samples."""

    sample: Tensor

    def __init__(
        self, d_model: int, n_heads: int, dropout: float, factor: int, queries: int, keys: int, causal: bool = False
    ) -> None:
        super().__init__(d_model, n_heads, dropout)
        self.active, sampled = (max(1, min(n, factor * math.ceil(math.log(n)))) for n in (queries, keys))
        self.causal = causal
        self.register_buffer("sample", torch.randint(keys, (queries, sampled)))

    def _select(self, q: Tensor, k: Tensor) -> Tensor:
        keys = k.shape[2]
        sample = random_integers(keys, self.sample.shape, k.device) if self.training else self.sample
        block = max(1, SCORES_AT_ONCE // keys)
        sparsity = []
        for queries, chosen in zip(q.split(block, 2), sample.split(block)):
            scores = (queries @ k.mT).gather(3, chosen.expand(*q.shape[:2], -1, -1))
            sparsity.append(scores.amax(3) - scores.sum(3) / keys)
        return torch.cat(sparsity, 2).topk(self.active, sorted=False).indices[..., None]

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        k = k.contiguous()
        top = self._select(q.detach(), k.detach())
        rows = top.expand(-1, -1, -1, self.width)
        scores = (q.gather(2, rows) * self.width**-0.5) @ k.mT
        if self.causal:
            scores = scores.masked_fill(torch.arange(k.shape[2], device=k.device) > top, -math.inf)
        lazy = v.cumsum(2) if self.causal else v.mean(2, keepdim=True).expand(-1, -1, q.shape[2], -1)
        return lazy.scatter(2, rows, (scores.softmax(3) @ v).to(lazy.dtype))


class Distil(nn.Module):
    """Halve the sequence between encoder layers."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv1d(d_model, d_model, 3), nn.BatchNorm1d(d_model)

    def forward(self, x: Tensor) -> Tensor:
        steps = x.shape[1]
        wrapped = x.index_select(1, torch.arange(2 * steps - 2, 3 * steps + 2, device=x.device) % steps)
        # As an image one row high, the data stay features-last through all four operations.
        image = F.conv2d(wrapped.mT[:, :, None], self.conv.weight[:, :, None], self.conv.bias)
        rows = F.elu(self.norm(image[:, :, 0].mT.flatten(0, 1))).unflatten(0, (-1, steps + 2))
        return F.max_pool2d(rows[:, None].permute(0, 3, 1, 2), (1, 3), (1, 2), (0, 1)).permute(0, 2, 3, 1)[:, 0]


class DecoderLayer(nn.Module):
    """Causal self-attention, attention to the encoder, and the feed-forward network."""

    def __init__(self, own: ProbSparse, cross: ProbSparse, feed: FeedForward) -> None:
        super().__init__()
        self.own, self.cross, self.feed = own, cross, feed

    def forward(self, x: Tensor, memory: Tensor, last: int) -> Tensor:
        return self.feed(self.cross(self.own(x), memory, last))


class Informer(Backbone):
    """An encoder-decoder Transformer with sparse attention."""

    static = True

    def __init__(
        self,
        layout: Layout,
        *,
        label_len: int | None,
        factor: int,
        distil: bool,
        d_model: int,
        n_heads: int,
        e_layers: int,
        d_layers: int,
        d_ff: int,
        dropout: float,
        activation: str,
        embed: str | None,
    ) -> None:
        super().__init__(layout)
        steps, marks = layout.seq_len, layout.marks if embed else 0
        self.label_len = steps // 2 if label_len is None else min(label_len, steps)
        self.embed = StepEmbedding(steps, layout.channels, marks, d_model, dropout)
        self.encoder = nn.Sequential()
        for i in range(e_layers):
            if i and distil and layout.pred_len:
                self.encoder.append(Distil(d_model))
                self.separable, steps = False, (steps + 1) // 2 + 1
            self.encoder.append(ProbSparse(d_model, n_heads, dropout, factor, steps, steps))
            self.encoder.append(FeedForward(d_model, d_ff, dropout, activation))
        self.encoder.append(nn.LayerNorm(d_model))
        if layout.pred_len:
            queries = self.label_len + layout.pred_len
            self.decoder_embed = StepEmbedding(queries, layout.channels, marks, d_model, dropout)
            self.decoder = nn.ModuleList(
                DecoderLayer(
                    ProbSparse(d_model, n_heads, dropout, factor, queries, queries, causal=True),
                    ProbSparse(d_model, n_heads, dropout, factor, queries, steps),
                    FeedForward(d_model, d_ff, dropout, activation),
                )
                for _ in range(d_layers)
            )
            self.decoder_norm = nn.LayerNorm(d_model)
        self.project = output_layer(d_model, layout.channels)
        self.footprint = (layout.seq_len + layout.pred_len) * max(d_ff, 3 * layout.channels)

    def encode(self, x: Tensor, marks: Tensor | None = None) -> Tensor:
        return self.encoder(self.embed(x, None if marks is None else marks[:, : x.shape[1]]))

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        memory, horizon = self.encode(x, marks), self.layout.pred_len
        if not horizon:
            return self.project(memory)
        x = self.decoder_embed(*decoder_input(x, marks, self.label_len, horizon))
        for depth, layer in enumerate(self.decoder, 1):
            x = layer(x, memory, horizon if depth == len(self.decoder) else 0)
        return self.project(self.decoder_norm(x))
