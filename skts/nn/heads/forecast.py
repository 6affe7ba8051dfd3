"""The head that forecasts."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbone import Layout
from ..covariates import HIDDEN, KnownEffects, PastEffects
from ..normalization import Bridge
from ..scaling import LogScale, WindowScale
from ..shortcuts import TRAITS, SeasonalMean, Shortcuts, WindowEffects
from .base import Builder, Head


def _correction(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """A small network that adds nothing before training."""
    network = nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network


class ForecastHead(Head):
    """Forecast ``outputs`` series from standardised windows.

    The effects of known covariates are taken off the window and put back on the forecast, so that the backbone sees
    only what they do not explain. A linear read-out adds what the other channels' past says.

    Parameters
    ----------
    targets : list of int or None
        The channels to forecast, or None if the outputs are no channels and are read out from all of them.
    mixes_channels : bool
        Whether the backbone can use channels that are no targets.
    scale : {"window", "log"} or None
        With "window", the backbone works on the :class:`WindowScale`, helped by :class:`Shortcuts`. With "log", the
        whole head works on logarithms. Otherwise the backbone normalises as its layout says.
    periods : list of int
        The seasons that the shortcuts use.
    bound : float or None
        Covariates count as no further than this many deviations from their mean in training.
    unused : list of int
        The known columns that did not help, and are read as unknown.
    """

    targets: Tensor | None
    placement: Tensor
    ignored: Tensor

    def __init__(
        self,
        build: Builder,
        layout: Layout,
        *,
        mixes_channels: bool,
        outputs: int,
        targets: list[int] | None,
        effects: KnownEffects | None = None,
        scale: str | None = None,
        periods: list[int] | None = None,
        bound: float | None = None,
        unused: list[int] | None = None,
    ) -> None:
        super().__init__()
        self.steps, self.outputs, self.effects, self.scale, self.bound = layout.seq_len, outputs, effects, scale, bound
        chosen = None if targets in (None, list(range(layout.channels))) else torch.tensor(targets)
        self.register_buffer("targets", chosen, persistent=False)
        self.free, self.narrow = targets is None, self.targets is not None and not mixes_channels
        self.backbone = build(replace(layout, channels=outputs) if self.narrow else layout)
        self.past = self.readout = self.shortcuts = self.window_effects = None
        if self.free or outputs < layout.channels:
            self.past = PastEffects(
                layout.seq_len, layout.channels, layout.pred_len * outputs, not self.free, layout.persistence
            )
        if self.free:
            same = outputs == layout.channels
            self.readout = nn.Parameter(
                torch.eye(outputs) if same else torch.full((outputs, layout.channels), 1 / layout.channels)
            )
        if scale == "window":
            self.shortcuts = Shortcuts(layout.seq_len, layout.pred_len, periods or [])
            self.seasonal_mean = SeasonalMean(layout.seq_len, (periods or [1])[0])
        if effects is not None:
            self._add_covariate_parts(layout, targets, (periods or [1])[0])
            self.ignore_known(unused or [])

    def _add_covariate_parts(self, layout: Layout, targets: list[int] | None, period: int) -> None:
        assert self.effects is not None
        placement = torch.eye(layout.channels)[targets] if targets else torch.zeros(self.outputs, layout.channels)
        self.register_buffer("placement", placement, persistent=False)
        columns = self.effects.numeric + len(self.effects.embeddings)
        self.register_buffer("ignored", torch.zeros(columns, dtype=torch.bool), persistent=False)
        inputs = HIDDEN + self.outputs
        if self.shortcuts is not None:
            inputs += self.outputs * TRAITS
        if self.shortcuts is not None and self.effects.numeric:
            self.window_effects = WindowEffects(layout.seq_len, self.effects.numeric, period, self.outputs)
            inputs += self.outputs + self.effects.numeric
        self.refine = _correction(inputs, HIDDEN, self.outputs)

    def ignore_known(self, columns: list[int]) -> None:
        """From now on, read these known columns as unknown."""
        self.ignored.fill_(False)[columns] = True

    def usable_known(self, known: Tensor) -> Tensor:
        """The known covariates within the bound, and NaN in the columns that are ignored."""
        assert self.effects is not None
        if self.bound is not None:
            numbers, codes = known[..., : self.effects.numeric], known[..., self.effects.numeric :]
            known = torch.cat([numbers.clamp(-self.bound, self.bound), codes], 2)
        return torch.where(self.ignored, torch.nan, known)

    def bounded(self, x: Tensor) -> Tensor:
        """The channels as the read-out of past covariates sees them."""
        return x if self.bound is None or self.free else x.clamp(-self.bound, self.bound)

    def of_targets(self, x: Tensor) -> Tensor:
        """The target channels of ``(batch, steps, channels)``."""
        return x if self.targets is None else x.mT[:, self.targets].mT

    def forward(
        self,
        x: Tensor,
        zero: Tensor,
        observed: Tensor | None = None,
        marks: Tensor | None = None,
        known: Tensor | None = None,
    ) -> Tensor:
        """``(batch, pred_len, outputs)``. ``zero`` is what a raw value of 0 is in each window and channel."""
        if self.scale != "log":
            return self._with_covariates(x, zero, observed, marks, known)
        logs = LogScale.of(x, observed, zero)
        return logs.invert(self._with_covariates(logs.apply(x), zero, observed, marks, known))

    def _with_covariates(
        self, x: Tensor, zero: Tensor, observed: Tensor | None, marks: Tensor | None, known: Tensor | None
    ) -> Tensor:
        hidden = None
        if self.effects is not None and known is not None:
            known = self.usable_known(known)
            effect, hidden = self.effects(known, marks)
            raw, x, hidden = x, x - effect[:, : self.steps] @ self.placement, hidden[:, self.steps :]
        else:
            raw = x
        if self.shortcuts is None:
            out = self._backbone_forecast(x, observed, marks)
        else:
            out = self._scaled_forecast(x, raw, zero, observed, marks, known, hidden)
        if self.past is not None:
            out = out + self.past(self.bounded(x), observed).unflatten(1, (-1, self.outputs))
        if hidden is None:
            return out
        if self.shortcuts is None:
            out = out + self.refine(torch.cat([hidden, out], 2))
        return out + effect[:, self.steps :]

    def _backbone_forecast(self, x: Tensor, observed: Tensor | None, marks: Tensor | None) -> Tensor:
        if self.narrow:
            return self.backbone(self.of_targets(x), None if observed is None else self.of_targets(observed), marks)
        out = self.backbone(x, observed, marks)
        return self.of_targets(out) if self.readout is None else F.linear(out, self.readout)

    def _filled(self, z: Tensor, observed: Tensor) -> Tensor:
        """Gaps take the seasonal mean, bent to meet the observed steps on either side."""
        seasonal = self.seasonal_mean(z.mT, observed.mT.to(z.dtype)).mT
        return seasonal + Bridge(observed, self.backbone.layout.persistence, z.dtype)((z - seasonal) * observed)

    def _scaled_forecast(
        self,
        x: Tensor,
        raw: Tensor,
        zero: Tensor,
        observed: Tensor | None,
        marks: Tensor | None,
        known: Tensor | None,
        hidden: Tensor | None,
    ) -> Tensor:
        """Forecast ``x`` on the window's own scale. ``raw`` is ``x`` before any effects were taken off."""
        assert self.shortcuts is not None
        scale = WindowScale.of(x, observed, zero)
        z = scale.apply(x if observed is None else torch.where(observed, x, scale.mean))
        seen = self.of_targets(torch.ones_like(z) if observed is None else observed.to(z.dtype)).mT
        covariates = [] if hidden is None else [hidden]
        if self.window_effects is not None and self.effects is not None and known is not None:
            effect, relative = self.window_effects(self.of_targets(z).mT, seen, known.mT[:, : self.effects.numeric])
            z = z - effect.mT[:, : self.steps] @ self.placement
            covariates += [relative.mT[:, self.steps :], effect.mT[:, self.steps :]]
        z = z if observed is None else self._filled(z, observed)
        level = self.shortcuts.level(z.mT).mT
        z = z - level
        scale = WindowScale(self.of_targets(scale.mean), self.of_targets(scale.unit))
        own, level, zero = self.of_targets(z).mT, self.of_targets(level).mT, self.of_targets(zero)
        zeros = ((self.of_targets(raw) - zero).abs() < 1e-5).to(z.dtype).mT
        height = torch.asinh(((scale.mean - zero) / scale.unit).clamp(-50, 50)).mT / 3
        description = torch.cat([height, zeros.mean(2, keepdim=True), seen.mean(2, keepdim=True)], 2)
        traits = self.shortcuts.traits(own, level, description)
        out = (level + self.shortcuts(own, traits, self._backbone_forecast(z, None, marks).mT)).mT
        if self.window_effects is not None:
            out = out + covariates[-1]
        if covariates:
            of_window = traits.flatten(1)[:, None].expand(-1, out.shape[1], -1)
            out = out + self.refine(torch.cat([*covariates, out, of_window], 2))
        return scale.invert(out)
