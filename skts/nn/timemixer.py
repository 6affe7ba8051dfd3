"""TimeMixer (Wang et al., 2024).

Activations are ``(features, sequences, time)``: maps along time and along features are then both plain
matrix products, with no copy between them.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .decomposition import decompose, strongest_frequencies, trend_matrix
from .dropout import Dropout
from .layers import StepEmbedding, neighbours, output_layer
from .normalization import EPSILON


def _along_features(weight: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    out = weight @ x.flatten(1)
    return (out if bias is None else out.add_(bias[:, None])).view(-1, *x.shape[1:])


class FeatureLinear(nn.Linear):
    """A linear layer along the first axis."""

    def forward(self, x: Tensor) -> Tensor:
        return _along_features(self.weight, x, self.bias)


def _along_time(steps_in: int, steps_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(steps_in, steps_out), nn.GELU(), nn.Linear(steps_out, steps_out))


class Seasonal(nn.Module):
    """The seasonal part of one scale."""

    matrix: Tensor

    def __init__(self, steps: int, method: str, kernel_size: int, top_k: int) -> None:
        super().__init__()
        self.method, self.top_k = method, top_k
        if method == "moving_avg":
            matrix = torch.eye(steps) - trend_matrix(steps, kernel_size)
            self.register_buffer("matrix", matrix.float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.matrix if self.method == "moving_avg" else strongest_frequencies(x, self.top_k)

    def into(self, x: Tensor, network: nn.Sequential) -> Tensor:
        """``network(self(x))``, with a moving average folded into the network's first weights."""
        if self.method != "moving_avg":
            return network(self(x))
        first, activation, second = network
        return second(
            activation(F.linear(x, first.get_parameter("weight") @ self.matrix.T, first.get_parameter("bias")))
        )


class MixingBlock(nn.Module):
    """Mix seasonal parts from fine to coarse, and trends from coarse to fine.

    Without ``coarse_too`` it gives the finest scale alone, which is all that tasks other than forecasting read.
    """

    def __init__(self, lengths: list[int], d_model: int, d_ff: int, independent: bool, coarse_too: bool) -> None:
        super().__init__()
        self.independent, self.coarse_too = independent, coarse_too
        self.down = nn.ModuleList(_along_time(fine, coarse) for fine, coarse in pairwise(lengths) if coarse_too)
        self.up = nn.ModuleList(_along_time(coarse, fine) for fine, coarse in pairwise(lengths))
        self.expand, self.contract = FeatureLinear(d_model, d_ff), FeatureLinear(d_ff, d_model)

    def _cross(self, x: Tensor) -> Tensor:
        return self.contract(F.gelu(self.expand(x)))

    def _mix(self, scales: list[Tensor], seasonal: nn.ModuleList) -> list[Tensor]:
        finest, downs = scales[0], list(self.down)
        seasons = [part(x) for part, x in zip(list(seasonal)[1:], scales[1:])]
        trends = [x - season for x, season in zip(scales[1:], seasons)]
        if self.independent:
            # Nothing is added to the finest seasonal part, so it and its trend sum to the input again.
            passed = [seasonal[0].into(finest, down) for down in downs[:1]]  # type: ignore[operator]
        else:
            season = seasonal[0](finest)
            season, trend = self._cross(season), self._cross(finest - season)
            finest, passed = season + trend, [down(season) for down in downs[:1]]
            seasons, trends = list(map(self._cross, seasons)), list(map(self._cross, trends))
        seasons = seasons if self.coarse_too else []
        for i in range(len(seasons)):
            seasons[i] = seasons[i] + (downs[i](seasons[i - 1]) if i else passed[0])
        for i in reversed(range(len(trends) - 1)):
            trends[i] = trends[i] + self.up[i + 1](trends[i + 1])
        return [finest + self.up[0](trends[0]) if trends else finest, *map(torch.add, seasons, trends)]

    def forward(self, scales: list[Tensor], seasonal: nn.ModuleList, project: Tensor | None = None) -> list[Tensor]:
        """The mixed scales, times ``project`` along features if it is given."""
        mixed = self._mix(scales, seasonal)
        scales = scales[: len(mixed)]
        if not self.independent:
            return mixed if project is None else [_along_features(project, x) for x in mixed]
        weight: Tensor = self.contract.weight
        bias: Tensor = self.contract.bias
        if project is not None:
            weight, bias, scales = (project @ weight, project @ bias, [_along_features(project, x) for x in scales])
        return [x + _along_features(weight, F.gelu(self.expand(y)), bias) for x, y in zip(scales, mixed)]


class TimeMixer(Backbone):
    """Mixing of seasonal parts and trends across several time scales."""

    static = True

    def __init__(
        self,
        layout: Layout,
        *,
        down_sampling_layers: int,
        down_sampling_window: int,
        down_sampling_method: str,
        channel_independence: bool,
        decomp_method: str,
        kernel_size: int,
        top_k: int,
        d_model: int,
        d_ff: int,
        e_layers: int,
        dropout: float,
        embed: str | None,
    ) -> None:
        super().__init__(layout)
        channels = layout.channels
        self.window, self.method, self.kernel_size = down_sampling_window, down_sampling_method, kernel_size
        self.independent, self.marks = channel_independence, layout.marks if embed else 0
        lengths = [layout.seq_len // self.window**i for i in range(down_sampling_layers + 1)]
        lengths = lengths[:1] + [steps for steps in lengths[1:] if steps > 1]
        if self.method == "conv":
            groups = channels if self.independent else 1
            self.pool = nn.Conv1d(channels, channels, 3, self.window, 1, 1, groups, False, "circular")
        self.gain = nn.Parameter(torch.ones(len(lengths), channels))
        self.shift = nn.Parameter(torch.zeros(len(lengths), channels))
        width = 1 if self.independent else channels
        self.embed, self.dropout = StepEmbedding.initial_weight(width, self.marks, d_model), Dropout(dropout)
        self.seasonal = nn.ModuleList(Seasonal(steps, decomp_method, kernel_size, top_k) for steps in lengths)
        self.blocks = nn.ModuleList(
            MixingBlock(lengths, d_model, d_ff, self.independent, layout.pred_len > 0 or depth < e_layers)
            for depth in range(1, e_layers + 1)
        )
        self.project = output_layer(d_model, width)
        ahead = lengths if layout.pred_len else []
        self.heads = nn.ModuleList(nn.Linear(steps, layout.pred_len) for steps in ahead)
        self.trend_heads = nn.ModuleList(
            nn.Sequential(nn.Linear(steps, steps), nn.Linear(steps, layout.pred_len))
            for steps in ([] if self.independent else ahead)
        )
        self.footprint = layout.seq_len * max(d_ff * channels // width, 3 * channels)

    def coarsen(self, x: Tensor, marks: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The next scale of ``(batch, time, channels)``, less the oldest steps that fill no group."""
        oldest = x.shape[1] % self.window
        marks = None if marks is None else marks[:, oldest :: self.window]
        if self.method == "conv":
            return self.pool(x[:, oldest:].mT).mT, marks
        groups = x[:, oldest:].mT.unflatten(2, (-1, self.window))
        return (groups.mean(3) if self.method == "avg" else groups.amax(3)).mT, marks

    def _embed(self, x: Tensor, marks: Tensor | None) -> Tensor:
        taps = torch.stack(neighbours(x, 2))  # (3, channels, batch, time)
        taps = taps if self.independent else taps.flatten(0, 1)[:, None]
        if marks is not None:
            taps = torch.cat([taps, marks.permute(2, 0, 1)[:, None].expand(-1, taps.shape[1], -1, -1)])
        return self.dropout(_along_features(self.embed, taps.flatten(1, 2)))

    def _mix(
        self, z: Tensor, x: Tensor, marks: Tensor | None, project: Tensor | None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each scale's features, times any ``project``, and the trends set aside. ``z`` is ``x`` normalised."""
        marks = marks[:, : x.shape[1]] if self.marks and marks is not None else None
        scales, trends = [], []
        for i in range(len(self.gain)):
            if i:
                x, marks = self.coarsen(x, marks)
                z = self.normalize(x)[0]
            part = torch.addcmul(self.shift[i], z, self.gain[i]).permute(2, 0, 1)
            if not self.independent:
                part, trend = decompose(part, self.kernel_size)
                trends.append(trend)
            scales.append(self._embed(part, marks))
        for block in self.blocks:
            scales = block(scales, self.seasonal, project if block is self.blocks[-1] else None)
        return scales, trends

    def encode(self, x: Tensor) -> Tensor:
        """The finest scale's features, followed by any trend that was set aside before the embedding."""
        scales, trends = self._mix(x, x, None, None)
        finest = torch.cat([scales[0], trends[0]]) if trends else scales[0]
        width = len(finest) * (self.layout.channels if self.independent else 1)
        return finest.reshape(width, -1, x.shape[1]).permute(1, 2, 0)

    def forward(self, x: Tensor, observed: Tensor | None = None, marks: Tensor | None = None) -> Tensor:
        z, loc, scale = self.normalize(x, observed)
        scales, trends = self._mix(
            z, x if observed is None else torch.addcmul(loc, z, scale), marks, self.project.weight
        )
        scales = [part.view(self.layout.channels, -1, part.shape[2]) for part in scales]
        bias = self.project.bias[:, None, None]
        if self.layout.pred_len:
            # Projecting before predicting does a d_model-th of the work; only the biases need care.
            gain = self.project.weight.sum(1)[:, None, None]
            weights = torch.cat([head.get_parameter("weight") for head in self.heads], 1)
            offsets = torch.stack([head.get_parameter("bias") for head in self.heads]).sum(0)
            out = F.linear(torch.cat(scales, 2), weights)
            out = out + (gain * offsets + len(scales) * bias)
            for head, trend in zip(self.trend_heads, trends):
                out = out + head(trend)
        else:
            out = scales[0] + bias
        return (out.permute(1, 2, 0) - self.shift[0]) / (self.gain[0] + EPSILON**2) * scale + loc
