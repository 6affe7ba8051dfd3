"""What imputers and detectors share: learning to restore values that were hidden."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..nn.heads import Head, Reconstructor
from ..parameters import COUNT, parameter, parameters
from ..series.windows import Windows
from ..training.batches import Batch, Examples
from ..training.builder import BatchBuilder
from ..training.cutter import to_device
from ..training.encoding import Encoding
from ..training.losses import Loss
from ..training.plan import Plan
from .base import NeuralEstimator

LARGEST = 1e6  # in standardised units; the square of a larger value could overflow
CHANNELS_IN_EPOCH = 32768  # windows × channels
FEWEST_WINDOWS = 256

type Hider = Callable[[tuple[int, ...], np.random.Generator], np.ndarray]  # what to hide from a batch of that shape


def hide(inputs: dict[str, Tensor], hidden: np.ndarray) -> tuple[dict[str, Tensor], Tensor]:
    """The inputs with ``hidden`` entries unobserved, and which of those had been observed."""
    x = inputs["x"]
    observed, mask = ~x.isnan(), to_device(hidden, x.device)
    return inputs | {"observed": observed & ~mask}, observed & mask


@dataclass
class Restorer:
    """A fitted network, ready to estimate hidden values."""

    module: Head
    device: torch.device
    dtype: torch.dtype
    encoding: Encoding

    def builder(self, windows: Windows, ahead: int = 0, adaptive: bool = True) -> BatchBuilder:
        """The network's inputs for ``windows``; see :class:`BatchBuilder`."""
        steps = windows.seq_len
        return BatchBuilder(windows, self.encoding, steps, ahead, self.device, adaptive=adaptive, dtype=self.dtype)

    def restore(self, inputs: dict[str, Tensor], hidden: np.ndarray) -> np.ndarray:
        """The estimate of whole windows, from the entries that are observed and not ``hidden``."""
        visible, _ = hide(inputs | {"x": inputs["x"].clamp(-LARGEST, LARGEST)}, hidden)
        return self.module(**visible).cpu().numpy()


@parameters
class NeuralReconstructor(NeuralEstimator):
    """Base class of the imputers and detectors."""

    max_epochs: Any = parameter(15, "int", "The most epochs to train for. The learning rate falls over them.", COUNT)
    epoch_size: int | None = parameter(
        4096,
        "int or None",
        "The most windows in an epoch, drawn anew each time; data with many channels gets fewer. None draws all.",
        COUNT,
        None,
    )

    _head = Reconstructor

    def _learn(
        self, windows: Windows, split: tuple[np.ndarray, np.ndarray], hider: Hider, loss: Loss, repeats: int, seed: int
    ) -> None:
        """Train on the windows that the first part of ``split`` numbers, and validate on those of the second.

        An epoch may draw each window ``repeats`` times.
        """
        channels = windows.panel.values.shape[1]
        head = self._prepare(seed, windows, (windows.seq_len, 0), channels)
        auto = Plan(schedule="one_cycle", averaged=False)
        if self.epoch_size is not None:
            most = min(self.epoch_size, max(FEWEST_WINDOWS, CHANNELS_IN_EPOCH // channels))
            auto = replace(auto, epoch_size=min(repeats * len(split[0]), most), valid_size=max(1, most // 4))
        plan = self._plan(len(split[0]), auto)
        builder = BatchBuilder(windows, self.encoding_, windows.seq_len, 0, self._device(), passes=plan.epochs)

        def gather(index: np.ndarray, random: np.random.Generator) -> Batch:
            inputs = builder.take(index)[0]
            visible, checkable = hide(inputs, hider(tuple(inputs["x"].shape), random))
            return Batch(visible, (inputs["x"], checkable))

        self._train(head, (Examples(split[0], gather), Examples(split[1], gather)), seed, loss, plan=plan)

    def _restorer(self, exact: bool = False) -> Restorer:
        """The fitted network. ``exact`` computes in float64."""
        return Restorer(*self._inference(exact), self.encoding_)
