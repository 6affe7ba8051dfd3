"""One head per task, around any backbone. All work in standardised units."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .covariates import HIDDEN, KnownEffects, PastEffects
from .dropout import Dropout
from .normalization import Bridge, InstanceNorm

Builder = Callable[[Layout], Backbone]


class Head(nn.Module):
    """A backbone put to a task."""

    backbone: Backbone
    effects: KnownEffects | None

    @property
    def footprint(self) -> int:
        """Numbers in the largest activation of one window."""
        layout = self.backbone.layout
        return max(self.backbone.footprint, (layout.seq_len + layout.pred_len) * HIDDEN * bool(self.effects))


class ForecastHead(Head):
    """Forecast ``outputs`` series.

    ``targets`` are their channels in the input, or None if they are read out from all channels. The effects
    of known covariates are taken off the window and put back on the forecast, so that the backbone sees only
    what they do not explain.
    """

    targets: Tensor | None

    def __init__(
        self,
        build: Builder,
        layout: Layout,
        *,
        mixes_channels: bool,
        outputs: int,
        targets: list[int] | None,
        effects: KnownEffects | None = None,
    ) -> None:
        super().__init__()
        self.steps, self.outputs, self.effects = layout.seq_len, outputs, effects
        chosen = None if targets in (None, list(range(layout.channels))) else torch.tensor(targets)
        self.register_buffer("targets", chosen, persistent=False)
        self.free, self.narrow = targets is None, self.targets is not None and not mixes_channels
        self.backbone = build(replace(layout, channels=outputs) if self.narrow else layout)
        self.past = self.readout = None
        if self.free or outputs < layout.channels:
            self.past = PastEffects(
                layout.seq_len, layout.channels, layout.pred_len * outputs, not self.free, layout.persistence
            )
        if self.free:
            same = outputs == layout.channels
            self.readout = nn.Parameter(
                torch.eye(outputs) if same else torch.full((outputs, layout.channels), 1 / layout.channels)
            )
        if effects is not None:
            self.refine = nn.Sequential(nn.Linear(HIDDEN + outputs, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, outputs))
            for parameter in self.refine[-1].parameters():
                nn.init.zeros_(parameter)
            spread = torch.eye(layout.channels)[targets] if targets else torch.zeros(outputs, layout.channels)
            self.register_buffer("spread", spread, persistent=False)

    def forward(
        self, x: Tensor, observed: Tensor | None = None, marks: Tensor | None = None, known: Tensor | None = None
    ) -> Tensor:
        if self.effects is not None:
            effect, hidden = self.effects(known, marks)
            x = x - effect[:, : self.steps] @ self.get_buffer("spread")
        if self.narrow:
            seen = None if observed is None else observed[..., self.targets]
            out = self.backbone(x.mT[:, self.targets].mT, seen, marks)
        else:
            out = self.backbone(x, observed, marks)
            if self.readout is not None:
                out = F.linear(out, self.readout)
            elif self.targets is not None:
                out = out[..., self.targets]
        if self.past is not None:
            out = out + self.past(x, observed).unflatten(1, (-1, self.outputs))
        if self.effects is not None:
            out = out + effect[:, self.steps :] + self.refine(torch.cat([hidden[:, self.steps :], out], 2))
        return out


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


class Reconstructor(Head):
    """Estimate the unobserved steps of a window.

    The backbone proposes a shape from the interpolated window. What it misses at the observed steps is
    interpolated and added, so the estimate meets the data at both ends of a gap, and is plain interpolation
    before training. Each channel then takes a share of what surprised the others at the same step.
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
        shape = self.backbone(interpolate(x), None, marks) * (10 * self.gain)
        rest = interpolate(x - shape)
        change = F.pad(rest.mT.diff(), (1, 1))
        surprise = change.diff() * observed.mT
        out = torch.baddbmm((shape + rest).mT, self.share.expand(x.shape[0], -1, -1), surprise, alpha=-5).mT
        return out if effect is None else out + effect
