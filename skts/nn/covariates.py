"""The components through which every architecture uses covariates."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import Dropout
from .normalization import InstanceNorm

HIDDEN = 64
SPANS = (4, 16, 48)
PAST_FEATURES = 384


def correction(inputs: int, outputs: int) -> nn.Sequential:
    """A small network that adds nothing before training."""
    network = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, outputs))
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network


class KnownEffects(nn.Module):
    """What the covariates known in advance add to each step.

    A step's effect depends on its own covariates, their means over the steps just before (a building is slow
    to heat) and the calendar. It never depends on later steps.

    ``known`` holds the ``numeric`` columns, then one code per entry of ``categories``; NaN is unknown.
    ``cycles`` are the marks to read as angles.
    """

    cycles: Tensor

    def __init__(self, numeric: int, categories: list[int], cycles: list[int], outputs: int) -> None:
        super().__init__()
        self.numeric, self.categories = numeric, categories
        self.register_buffer("cycles", torch.tensor(cycles, dtype=torch.int64), persistent=False)
        self.embeddings = nn.ModuleList(nn.Embedding(n + 1, min(n, 16) or 1, padding_idx=0) for n in categories)
        width = numeric * (1 + len(SPANS)) + sum(min(n, 16) or 1 for n in categories) + 6 * len(cycles)
        self.hidden = nn.Sequential(nn.Linear(width, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU())
        self.out, self.direct = nn.Linear(HIDDEN, outputs), nn.Linear(width, outputs, bias=False)
        for parameter in (self.out.weight, self.out.bias, self.direct.weight):
            nn.init.zeros_(parameter)

    def forward(self, known: Tensor, marks: Tensor | None) -> tuple[Tensor, Tensor]:
        """The effects ``(batch, steps, outputs)``, and the hidden features behind them."""
        values, codes = known[..., : self.numeric], known[..., self.numeric :]
        seen = ~values.isnan()
        values = torch.where(seen, values, 0.0)
        parts = [values]
        totals = torch.cat([values, seen.to(values.dtype)], 2).cumsum(1)
        for span in SPANS if self.numeric else ():
            total, count = (totals - F.pad(totals, (0, 0, span, 0))[:, :-span]).chunk(2, 2)
            parts.append(total / count.clamp(min=1))
        codes = torch.where(codes.isnan(), 0.0, codes + 1).long()
        parts += [embedding(codes[..., i]) for i, embedding in enumerate(self.embeddings)]
        if len(self.cycles) and marks is not None:
            # A little under a full turn, so that the last value of a mark does not meet the first.
            angle = marks[..., self.cycles] * (1.8 * math.pi)
            parts += [wave(angle * harmonic) for harmonic in (1, 2, 3) for wave in (torch.sin, torch.cos)]
        features = torch.cat(parts, 2)
        hidden = self.hidden(features)
        return self.out(hidden) + self.direct(features), hidden


class PastEffects(nn.Module):
    """A linear read-out of every channel's past values and their squares.

    The latest steps count one by one and older ones in growing groups, within a fixed budget of features.
    """

    groups: Tensor

    def __init__(self, steps: int, channels: int, outputs: int, centre: bool, persistence: float) -> None:
        super().__init__()
        count = min(steps, max(2, PAST_FEATURES // (2 * channels)))
        single = count if count == steps else 3 * count // 4
        spread = torch.logspace(0, math.log10(steps - single + 1), count - single + 1)[1:] - 1
        edges = [*range(single + 1)]
        for i, reach in enumerate(spread.tolist()):
            edges.append(min(max(edges[-1] + 1, single + round(reach)), steps - (len(spread) - 1 - i)))
        lag, bounds = torch.arange(steps).flip(0)[:, None], torch.tensor(edges)
        member = ((lag >= bounds[:-1]) & (lag < bounds[1:])).float()
        self.register_buffer("groups", member / member.sum(0), persistent=False)
        self.fill = InstanceNorm(None, persistence)
        self.centre, self.dropout = centre, Dropout(0.1 if centre else 0.0)
        self.weight = nn.Parameter(torch.zeros(outputs, 2 * channels * count))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def features(self, x: Tensor, observed: Tensor | None) -> Tensor:
        """``(batch, features)``. Squares are capped, so that an outlier is not amplified."""
        x = self.fill(x, observed)[0].mT
        both = torch.cat([x, x.clamp(-4, 4).square() / 4], 1)
        features = both @ self.groups
        return (features - both.mean(2, keepdim=True) if self.centre else features).flatten(1)

    def forward(self, x: Tensor, observed: Tensor | None) -> Tensor:
        return F.linear(self.dropout(self.features(x, observed)), self.weight, self.bias)
