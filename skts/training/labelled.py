"""A classifier's inputs, gathered a batch at a time, and its training set."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..nn.heads import Head
from ..series.windows import Windows
from .batches import Batch, Examples
from .builder import BatchBuilder
from .cutter import to_device
from .variation import Blend, Warp

PROBE_SIZE = 256  # samples from which statistics are taken
PROBE_BATCH = 16


@dataclass
class Samples:
    """Windows as a classifier's head takes them. One that runs past the end of its series is a padded sample."""

    windows: Windows
    builder: BatchBuilder

    def lengths(self, index: np.ndarray | slice) -> np.ndarray:
        """The steps of each window before its padding."""
        ends = self.windows.panel.bounds[self.builder.series[index] + 1]
        return np.minimum(ends - self.builder.first[index], self.windows.seq_len)

    def inputs(self, index: np.ndarray | slice) -> dict[str, Tensor]:
        """The head's keyword arguments for some windows."""
        inputs = self.builder.take(index)[0]
        if "observed" in inputs:
            valid = np.arange(self.windows.seq_len) < self.lengths(index)[:, None]
            inputs["valid"] = to_device(valid, self.builder.device)
        return inputs

    def logits(self, head: Head, index: np.ndarray) -> Tensor:
        """The head's logits for some windows, in float64 on the host."""
        parts = self.builder.map(lambda rows: head(**self.inputs(index[rows])), head, len(index))
        return torch.cat(list(parts)).cpu().double()


@dataclass
class LabelledSamples(Samples):
    """Samples with the number of each one's class, and the ``variation`` that training applies to them, if any."""

    labels: np.ndarray
    variation: Warp | Blend | None = None

    @property
    def time(self) -> np.ndarray:
        """The step at which each window ends. Ready-made samples all have the same."""
        return self.windows.panel.steps(self.windows.series, self.windows.position)

    def _numbers(self, chosen: np.ndarray | None) -> np.ndarray:
        """The samples that a mask selects, or all, in an order that does not depend on that of a frame's rows."""
        order = np.argsort(self.windows.position, kind="stable")
        return order if chosen is None else order[chosen[order]]

    def probe(self, chosen: np.ndarray | None = None, size: int = PROBE_SIZE) -> np.ndarray:
        """A fixed random choice among the ``chosen`` samples, large enough for statistics."""
        numbers = self._numbers(chosen)
        return np.random.default_rng(0).choice(numbers, min(len(numbers), size), replace=False)

    def probe_batches(self, chosen: np.ndarray) -> Iterator[dict[str, Tensor]]:
        """The inputs of :meth:`probe`, in batches of nearly equal size."""
        probe = self.probe(chosen)
        return map(self.inputs, np.array_split(probe, max(1, len(probe) // PROBE_BATCH)))

    def examples(self, chosen: np.ndarray, training: bool) -> Examples:
        """The ``chosen`` samples, to train or to validate on."""
        return Examples(self._numbers(chosen), partial(self._batch, self.variation if training else None))

    def _batch(self, vary: Warp | Blend | None, index: np.ndarray, random: np.random.Generator) -> Batch:
        inputs = self.inputs(index)
        if vary is not None:
            inputs["x"] = vary(inputs["x"], self.lengths(index), self.labels[index], random)
            if "observed" in inputs:
                inputs["observed"] = ~inputs["x"].isnan()
        return Batch(inputs, to_device(self.labels[index], self.builder.device))
