"""The data set and loader that skorch sees: a batch is gathered whole, never row by row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor


class Batch(NamedTuple):
    """A head's keyword arguments, and its target: alone, or with a mask of the entries that count."""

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
    """Some windows, by number, and how to gather a batch of them."""

    index: np.ndarray
    gather: Callable[[np.ndarray, np.random.Generator], Batch]

    def __len__(self) -> int:
        return len(self.index)


@dataclass
class Loader:
    """An epoch's batches for one of ``world`` processes.

    Training draws ``limit`` windows at most, anew for each ``epoch``. Validation takes that many, evenly spaced,
    and is the same every time.
    """

    examples: Examples
    batch_size: int
    limit: int | None
    shuffle: bool
    seed: int
    rank: int = 0
    world: int = 1
    epoch: int = 0

    @property
    def size(self) -> int:
        """Windows in an epoch, over all processes."""
        return min(len(self.examples), self.limit or len(self.examples))

    def __len__(self) -> int:
        return -(-self.size // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.epoch + 1 if self.shuffle else 0
        if self.shuffle:
            order = np.random.default_rng([self.seed, epoch]).choice(len(self.examples), self.size, replace=False)
        else:
            order = np.linspace(0, len(self.examples) - 1, self.size).round().astype(np.int64)
        random = np.random.default_rng([self.seed, epoch, self.rank + 1])
        for batch in np.split(self.examples.index[order], range(self.batch_size, self.size, self.batch_size)):
            # Every process must take every step, even on a batch too small to share.
            yield self.examples.gather(batch[self.rank % len(batch) :: self.world], random)
