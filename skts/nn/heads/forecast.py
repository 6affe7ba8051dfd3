"""The head that forecasts."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbone import Layout
from ..covariates import HIDDEN, KnownEffects, PastEffects, correction
from ..scaling import LogScale
from .base import Builder, Head
from .scaled import Covariates, ScaledForecast

UNHEARD_OF = 20  # times the bound: training says nothing of such a covariate, as when a fixed price first moves


class ForecastHead(Head):
    """Forecast ``outputs`` series from standardised windows.

    The effects of known covariates and the calendar are taken off the window and put back on the forecast, so
    that the backbone sees only what they do not explain. A linear read-out adds what the other channels' past says.

    Parameters
    ----------
    targets : list of int or None
        The channels to forecast, or None if the outputs are no channels and are read out from all of them.
    mixes_channels : bool
        Whether the backbone can use channels that are no targets.
    scale : {"window", "log"} or None
        With "window", the backbone runs inside a :class:`ScaledForecast`. With "log", the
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
        self.past = self.readout = self.scaled = None
        if self.free or outputs < layout.channels:
            self.past = PastEffects(
                layout.seq_len, layout.channels, layout.pred_len * outputs, not self.free, layout.persistence
            )
        if self.free:
            same = outputs == layout.channels
            self.readout = nn.Parameter(
                torch.eye(outputs) if same else torch.full((outputs, layout.channels), 1 / layout.channels)
            )
        placement = torch.eye(layout.channels)[targets] if targets else torch.zeros(outputs, layout.channels)
        if scale == "window":
            self.scaled = ScaledForecast(layout, placement, periods or [], None if effects is None else effects.numeric)
        elif effects is not None:
            self.refine = correction(HIDDEN + outputs, outputs)
        if effects is not None:
            self.register_buffer("placement", placement, persistent=False)
            columns = effects.numeric + len(effects.embeddings)
            self.register_buffer("ignored", torch.zeros(columns, dtype=torch.bool), persistent=False)
            self.ignore_known(unused or [])

    def ignore_known(self, columns: list[int]) -> None:
        """From now on, read these known columns as unknown."""
        self.ignored.fill_(False)[columns] = True

    def usable_known(self, known: Tensor) -> Tensor:
        """The known covariates within the bound, and NaN in the columns that are ignored."""
        assert self.effects is not None
        if self.bound is not None:
            numbers, codes = known[..., : self.effects.numeric], known[..., self.effects.numeric :]
            numbers = torch.where(numbers.abs() > UNHEARD_OF * self.bound, torch.nan, numbers)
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

    def _covariates(self, x: Tensor, marks: Tensor | None, known: Tensor | None) -> Covariates | None:
        if self.effects is None:
            return None
        if known is None:  # the calendar alone
            known = x.new_zeros(x.shape[0], self.steps + self.backbone.layout.pred_len, 0)
        else:
            known = self.usable_known(known)
        effect, features = self.effects(known, marks)
        return Covariates(known[..., : self.effects.numeric], effect, features[:, self.steps :])

    def _with_covariates(
        self, x: Tensor, zero: Tensor, observed: Tensor | None, marks: Tensor | None, known: Tensor | None
    ) -> Tensor:
        covariates = self._covariates(x, marks, known)
        rest = x if covariates is None else x - covariates.effect[:, : self.steps] @ self.placement
        if self.scaled is None:
            out = self._backbone_forecast(rest, observed, marks)
        else:
            out = self.scaled(
                partial(self._backbone_forecast, observed=None, marks=marks), x, zero, observed, covariates
            )
        if self.past is not None:
            out = out + self.past(self.bounded(rest), observed).unflatten(1, (-1, self.outputs))
        if covariates is None:
            return out
        if self.scaled is None:
            out = out + self.refine(torch.cat([covariates.features, out], 2))
        return out + covariates.effect[:, self.steps :]

    def _backbone_forecast(self, x: Tensor, observed: Tensor | None, marks: Tensor | None) -> Tensor:
        if self.narrow:
            return self.backbone(self.of_targets(x), None if observed is None else self.of_targets(observed), marks)
        out = self.backbone(x, observed, marks)
        return self.of_targets(out) if self.readout is None else F.linear(out, self.readout)
