"""What a classifier's backbone sees of a window: fewer steps, and changes beside the values."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Views(nn.Module):
    """Join each ``group`` of steps into one, whose channels are their values and their changes.

    Grouping loses nothing, and makes a long window cheap. Changes are taken from the step before and from the group
    before, in units of the usual change. Everything passes through asinh, so that small movements count beside large
    ones, and no single value dominates.
    """

    usual_change: Tensor

    def __init__(self, steps: int, channels: int, group: int) -> None:
        super().__init__()
        self.group, self.lags = group, sorted({1, group})
        self.steps, self.channels = -(-steps // group), (1 + len(self.lags)) * group * channels
        self.register_buffer("usual_change", torch.ones(len(self.lags) * group * channels))

    def _grouped(self, x: Tensor) -> Tensor:
        """A last group that is not full is completed from the group before it."""
        lacking = -x.shape[1] % self.group
        whole = torch.cat([x, x[:, -self.group :][:, :lacking]], 1)
        return whole.unflatten(1, (self.steps, self.group)).flatten(2)

    def _changes(self, x: Tensor, valid: Tensor | None) -> Tensor:
        changes = [x - F.pad(x, (0, 0, lag, 0))[:, :-lag] for lag in self.lags]
        step = torch.arange(x.shape[1], device=x.device)[None]
        real = [step >= lag if valid is None else (step >= lag) & valid for lag in self.lags]
        return torch.cat([self._grouped(change * mask[..., None]) for change, mask in zip(changes, real)], 2)

    def measure(self, x: Tensor, valid: Tensor | None) -> None:
        """Set the usual change to the median of those that are not zero."""
        sizes = self._changes(x, valid).abs().flatten(0, 1).cpu()
        self.usual_change.copy_(torch.where(sizes > 0, sizes, torch.nan).nanmedian(0).values.nan_to_num(1.0))

    def forward(self, x: Tensor, valid: Tensor | None) -> Tensor:
        """Map gap-free ``(batch, steps, channels)`` to ``(batch, self.steps, self.channels)``."""
        return torch.cat([self._grouped(x), self._changes(x, valid) / self.usual_change], 2).asinh()
