"""A backbone's forecast on each window's own scale."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..backbone import Layout
from ..covariates import HIDDEN, correction
from ..normalization import Bridge
from ..scaling import ZERO, WindowScale
from ..shortcuts import TRAITS, SeasonalMean, Shortcuts, WindowEffects


class Covariates(NamedTuple):
    """What is known in advance.

    Attributes
    ----------
    numbers : Tensor of shape (batch, seq_len + pred_len, numeric columns)
        NaN where unknown.
    effect : Tensor of shape (batch, seq_len + pred_len, outputs)
        What ``KnownEffects`` adds to each step.
    features : Tensor of shape (batch, pred_len, features)
        Its hidden features over the horizon.
    """

    numbers: Tensor
    effect: Tensor
    features: Tensor


class ScaledForecast(nn.Module):
    """Puts windows on the :class:`WindowScale`, mixes the backbone's forecast with :class:`Shortcuts`, and returns.

    ``placement`` is ``(outputs, channels)``, with a 1 at each target's channel. ``numeric`` is the number of numeric
    known columns, or None if nothing at all is known in advance.
    """

    placement: Tensor
    targets: Tensor

    def __init__(self, layout: Layout, placement: Tensor, periods: list[int], numeric: int | None) -> None:
        super().__init__()
        self.steps, self.persistence = layout.seq_len, layout.persistence
        outputs, period = len(placement), periods[0] if periods else 1
        self.register_buffer("placement", placement, persistent=False)
        self.register_buffer("targets", placement.argmax(1), persistent=False)
        self.shortcuts = Shortcuts(layout.seq_len, layout.pred_len, periods)
        self.seasonal_mean = SeasonalMean(layout.seq_len, period)
        self.window_effects = WindowEffects(layout.seq_len, numeric, period, outputs) if numeric else None
        if numeric is not None:
            self.refine = correction(HIDDEN + outputs * (1 + TRAITS) + (numeric and numeric + outputs), outputs)

    def _own(self, x: Tensor) -> Tensor:
        """The targets of ``(batch, steps, channels)``, with time last."""
        return x.mT[:, self.targets]

    def _filled(self, z: Tensor, observed: Tensor) -> Tensor:
        """Gaps take the seasonal mean, bent to meet the observed steps on either side."""
        seasonal = self.seasonal_mean(z.mT, observed.mT.to(z.dtype)).mT
        return seasonal + Bridge(observed, self.persistence, z.dtype)((z - seasonal) * observed)

    def _description(self, x: Tensor, zero: Tensor, seen: Tensor, scale: WindowScale) -> Tensor:
        """What the scale hides of each target's window: its height above 0, its zeros and how much is observed."""
        height = torch.asinh(((scale.mean - zero) / scale.unit).clamp(-50, 50)) / 3
        zeros = ((x - zero).abs() < ZERO).to(x.dtype).mean(1, keepdim=True)
        return torch.cat([self._own(height), self._own(zeros), seen.mean(2, keepdim=True)], 2)

    def forward(
        self,
        backbone: Callable[[Tensor], Tensor],
        x: Tensor,
        zero: Tensor,
        observed: Tensor | None,
        covariates: Covariates | None,
    ) -> Tensor:
        """``(batch, pred_len, outputs)``, without the effects of ``covariates``."""
        rest = x if covariates is None else x - covariates.effect[:, : self.steps] @ self.placement
        scale = WindowScale.of(rest, observed, zero)
        z = scale.apply(rest if observed is None else torch.where(observed, rest, scale.mean))
        seen = self._own(torch.ones_like(z) if observed is None else observed.to(z.dtype))
        clues = [] if covariates is None else [covariates.features]
        if self.window_effects is not None and covariates is not None:
            effect, relative = (part.mT for part in self.window_effects(self._own(z), seen, covariates.numbers.mT))
            z = z - effect[:, : self.steps] @ self.placement
            clues += [relative[:, self.steps :], effect[:, self.steps :]]
        z = z if observed is None else self._filled(z, observed)
        level = self.shortcuts.level(z.mT).mT
        z, level = z - level, self._own(level)
        traits = self.shortcuts.traits(self._own(z), level, self._description(x, zero, seen, scale))
        out = (level + self.shortcuts(self._own(z), traits, backbone(z).mT)).mT
        if self.window_effects is not None:
            out = out + effect[:, self.steps :]
        if clues:  # a promotion, say, may do more to one kind of window than to another
            out = out + self.refine(
                torch.cat([*clues, out, traits.flatten(1)[:, None].expand(-1, out.shape[1], -1)], 2)
            )
        return WindowScale(*(self._own(part).mT for part in scale)).invert(out)
