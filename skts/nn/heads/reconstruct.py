"""The head that estimates hidden steps, for imputers and detectors."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbone import Layout
from ..covariates import KnownEffects
from ..normalization import Bridge
from .base import Builder, Head


class Reconstructor(Head):
    """Estimate the unobserved steps of a window.

    The backbone proposes a shape from the interpolated window. What it misses at the observed steps is
    interpolated and added, so the estimate meets the data at both ends of a gap, and is plain interpolation
    before training. Each channel then takes a share of what surprised the others at the same step.

    A backbone whose ``wants_mask`` is true is also told which steps were observed.
    """

    def __init__(self, build: Builder, layout: Layout, *, effects: KnownEffects | None = None) -> None:
        super().__init__()
        self.backbone, self.effects = build(layout), effects
        self.gain = nn.Parameter(torch.zeros(layout.channels))
        self.share = nn.Parameter(torch.zeros(layout.channels, layout.channels))

    def forward(self, x: Tensor, observed: Tensor, marks: Tensor | None = None, known: Tensor | None = None) -> Tensor:
        effect = None if self.effects is None else self.effects(known, marks)[0]
        x = torch.where(observed, x if effect is None else x - effect, 0.0)
        interpolate = Bridge(observed, 1.0, x.dtype)
        # Gains and shares are stored a tenth of their size, so that they learn at the backbone's rate.
        mask = observed if getattr(self.backbone, "wants_mask", False) else None
        shape = self.backbone(interpolate(x), mask, marks) * (10 * self.gain)
        rest = interpolate(x - shape)
        change = F.pad(rest.mT.diff(), (1, 1))
        surprise = change.diff() * observed.mT
        out = torch.baddbmm((shape + rest).mT, self.share.expand(x.shape[0], -1, -1), surprise, alpha=-5).mT
        return out if effect is None else out + effect
