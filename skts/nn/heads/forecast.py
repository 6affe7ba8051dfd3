"""The head that forecasts."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbone import Layout
from ..covariates import HIDDEN, KnownEffects, PastEffects
from .base import Builder, Head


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
