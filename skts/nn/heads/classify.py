"""The head that classifies."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbone import Layout
from ..covariates import KnownEffects
from ..dropout import Dropout
from ..normalization import InstanceNorm
from .base import Builder, Head


class Classifier(Head):
    """Logits from the backbone's features, with padded steps zeroed, and each channel's mean and deviation."""

    def __init__(
        self, build: Builder, layout: Layout, *, classes: int, dropout: float, effects: KnownEffects | None = None
    ) -> None:
        super().__init__()
        self.backbone, self.effects, self.dropout = build(replace(layout, marks=0)), effects, Dropout(dropout)
        with torch.no_grad():
            width = self.backbone.eval().encode(torch.zeros(1, layout.seq_len, layout.channels)).numel()
        self.backbone.train()
        self.logits = nn.Linear(width, classes)
        self.describe = InstanceNorm("standard")
        self.level = nn.Parameter(torch.zeros(classes, 2 * layout.channels))

    def forward(
        self,
        x: Tensor,
        observed: Tensor | None = None,
        valid: Tensor | None = None,
        marks: Tensor | None = None,
        known: Tensor | None = None,
    ) -> Tensor:
        """``valid`` is ``(batch, steps)``, false where a short sample was padded."""
        seen = observed if valid is None else valid[..., None].expand_as(x) if observed is None else observed
        z = self.backbone.normalize(x, observed)[0]
        if valid is not None:
            z = torch.where(valid[..., None], z, 0.0)
        features = self.dropout(F.gelu(self.backbone.encode(z)))
        if valid is not None and features.shape[1] == x.shape[1]:
            features = torch.where(valid[..., None], features, 0.0)
        level = torch.cat(self.describe(x, seen)[1:], 2)[:, 0]
        out = self.logits(features.flatten(1)) + F.linear(level, 10 * self.level)
        return out if self.effects is None else out + self.effects(known, marks)[0][:, -1]
