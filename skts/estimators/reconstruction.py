"""What imputers and detectors share: learning to restore values that were hidden."""

import numpy as np
from torch import Tensor

from ..nn.heads import Head, Reconstructor
from ..parameters import parameters
from ..series.windows import Windows
from ..training.batches import Batch, Examples
from ..training.builder import BatchBuilder
from ..training.cutter import to_device
from ..training.losses import Loss
from .base import NeuralEstimator


def hide(inputs: dict[str, Tensor], hidden: np.ndarray) -> tuple[dict[str, Tensor], Tensor]:
    """The inputs with ``hidden`` entries unobserved, and which of those had been observed."""
    x = inputs["x"]
    observed, mask = ~x.isnan(), to_device(hidden, x.device)
    return inputs | {"observed": observed & ~mask}, observed & mask


def restore(module: Head, inputs: dict[str, Tensor], hidden: np.ndarray) -> tuple[Tensor, Tensor]:
    """The module's estimate without the ``hidden`` entries, and which of those can be checked."""
    visible, checkable = hide(inputs, hidden)
    return module(**visible), checkable


@parameters
class NeuralReconstructor(NeuralEstimator):
    """Base class of the imputers and detectors."""

    _head = Reconstructor

    def _hidden(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """What to hide from a training batch of this shape."""
        raise NotImplementedError

    def _learn(self, windows: Windows, train: np.ndarray, valid: np.ndarray, seed: int) -> None:
        """Train on some of ``windows`` and validate on others."""
        head = self._prepare(seed, windows, (windows.seq_len, 0), windows.panel.values.shape[1])
        builder = BatchBuilder(windows, self.encoding_, windows.seq_len, 0, self._device(), passes=self.max_epochs)

        def gather(index: np.ndarray, random: np.random.Generator) -> Batch:
            inputs = builder.take(index)[0]
            visible, checkable = hide(inputs, self._hidden(tuple(inputs["x"].shape), random))
            return Batch(visible, (inputs["x"], checkable))

        self._train(head, (Examples(train, gather), Examples(valid, gather)), seed, Loss(self.loss))
