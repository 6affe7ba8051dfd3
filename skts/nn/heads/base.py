"""What the heads of all tasks have in common."""

from collections.abc import Callable

from torch import nn

from ..backbone import Backbone, Layout
from ..covariates import HIDDEN, KnownEffects

type Builder = Callable[[Layout], Backbone]


class Head(nn.Module):
    """A backbone put to a task."""

    backbone: Backbone
    effects: KnownEffects | None

    @property
    def footprint(self) -> int:
        """Numbers in the largest activation of one window."""
        layout = self.backbone.layout
        return max(self.backbone.footprint, (layout.seq_len + layout.pred_len) * HIDDEN * bool(self.effects))
