"""The data set and loader that skorch sees: a batch is gathered whole, never row by row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor


class Batch(NamedTuple):
    """A head's keyword arguments, and the criterion's arguments after the prediction.

    ``target`` is one tensor or several, each with a row for every window. The second of several is a mask of the
    entries that count, or their weights: the criterion's mean over all entries is divided by its mean.
    """

    inputs: dict[str, Tensor]
    target: Tensor | tuple[Tensor, ...]

    @property
    def wanted(self) -> tuple[Tensor, ...]:
        """The loss's arguments after the prediction."""
        return self.target if isinstance(self.target, tuple) else (self.target,)

    def tensors(self) -> list[Tensor]:
        """The inputs, the target and any mask."""
        return [*self.inputs.values(), *self.wanted]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """This batch with ``function`` applied to each tensor."""
        target, *mask = map(function, self.wanted)
        return Batch({key: function(value) for key, value in self.inputs.items()}, (target, *mask) if mask else target)


@dataclass
class Examples:
    """Some windows, by number, and how to gather a batch of them.

    With ``weights``, one for each entry of ``index``, training draws windows in proportion to them.
    """

    index: np.ndarray
    gather: Callable[[np.ndarray, np.random.Generator], Batch]
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.index)


@dataclass
class Loader:
    """An epoch's batches for one of ``world`` processes.

    Training draws ``size`` windows, anew for each ``epoch``. Validation takes that many, evenly spaced, and is the
    same every time.
    """

    examples: Examples
    batch_size: int
    size: int
    shuffle: bool
    seed: int
    rank: int = 0
    world: int = 1
    epoch: int = 0

    def __len__(self) -> int:
        return -(-self.size // self.batch_size)

    def _draw(self, random: np.random.Generator) -> np.ndarray:
        """An epoch's examples. Without weights, none is repeated before all have been drawn."""
        count, weights = len(self.examples), self.examples.weights
        if weights is not None:  # evenly spaced points give each example its share, to within one draw
            edges = np.cumsum(weights, dtype=np.float64)
            points = (np.arange(self.size) + random.random()) * (edges[-1] / self.size)
            return random.permutation(np.searchsorted(edges[:-1], points, side="right"))
        passes = [min(count, self.size - start) for start in range(0, self.size, count)]
        return np.concatenate([random.choice(count, size, replace=False) for size in passes])

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.epoch + 1 if self.shuffle else 0
        if self.shuffle:
            order = self._draw(np.random.default_rng([self.seed, epoch]))
        else:
            order = np.linspace(0, len(self.examples) - 1, self.size).round().astype(np.int64)
        random = np.random.default_rng([self.seed, epoch, self.rank + 1])
        for batch in np.split(self.examples.index[order], range(self.batch_size, self.size, self.batch_size)):
            # Every process must take every step, even on a batch too small to share.
            yield self.examples.gather(batch[self.rank % len(batch) :: self.world], random)
