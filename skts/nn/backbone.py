"""What every architecture has in common."""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .normalization import InstanceNorm


@dataclass(frozen=True)
class Layout:
    """What a network is built for.

    Attributes
    ----------
    seq_len, channels, marks : int
        Steps, channels and calendar marks of a window.
    pred_len : int
        Steps to forecast; 0 asks for the window itself.
    normalization : {"standard", "mean", "last"} or None
        The instance normalisation.
    persistence : float
        How far an observed value carries into a gap, as an AR(1) coefficient.
    """

    seq_len: int
    pred_len: int
    channels: int
    marks: int = 0
    normalization: str | None = None
    persistence: float = 0.0

    @property
    def out_len(self) -> int:
        """Steps that the network returns."""
        return self.pred_len or self.seq_len


class Backbone(nn.Module):
    """Base class of the architectures, which implement :meth:`predict`.

    Attributes
    ----------
    normalization : str
        What an estimator's ``normalize=True`` means for this architecture.
    footprint : int
        Numbers in the largest activation of one window. Batches are cut to fit the processor's cache by it.
    separable : bool
        Whether a training batch gives the same gradient when run in parts.
    static : bool
        Whether every batch of one shape runs the same operations, reads nothing back from the device, and draws
        random numbers only through ``skts.nn.dropout``. A GPU then replays training steps from a recording, and a
        processor runs parts of a batch side by side. A network whose shapes follow the data is static if
        :meth:`hold_shapes` stops that.
    """

    normalization = "standard"
    separable = True
    static = False

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.normalize = InstanceNorm(layout.normalization, layout.persistence)
        self.footprint = (layout.seq_len + layout.pred_len) * layout.channels

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        """Map normalised, gap-free ``(batch, seq_len, channels)`` to ``(batch, out_len, channels)``.

        ``marks`` is ``(batch, seq_len + pred_len, marks)``, or None.
        """
        raise NotImplementedError

    def encode(self, x: Tensor) -> Tensor:
        """Features ``(batch, steps, features)`` for a classifier; by default, the output."""
        return self.predict(x, None)

    def hold_shapes(self) -> Hashable:
        """Keep the shapes that follow the data as they are now, and return what decides them. Most have none."""
        return ()

    def release_shapes(self) -> None:
        """Let the shapes follow the data again."""

    def forward(self, x: Tensor, observed: Tensor | None = None, marks: Tensor | None = None) -> Tensor:
        """:meth:`predict` between the instance normalisation and its inverse."""
        z, loc, scale = self.normalize(x, observed)
        out = self.predict(z, marks)
        return torch.addcmul(loc, out, scale) if self.layout.normalization == "standard" else out + loc
