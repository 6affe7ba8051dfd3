"""Scoring ready-made windows by how well each step follows from the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...series.statistics import Scaling
from ...series.windows import Windows
from ...training.losses import Loss
from ..reconstruction import LARGEST, Restorer
from .observations import Observations, mean_of_observed


@dataclass
class SampleReader:
    """Reads ready-made windows in ``folds`` passes, each of which hides every ``folds``-th step."""

    folds: int = 4

    exact: ClassVar[bool] = True  # scikit-learn wants a sample's score to be independent of the others to 1e-7
    repeats: ClassVar[int] = 1

    def spans(self, steps: int) -> list[int]:
        """The only stretch is the whole window."""
        return [steps]

    def hidden(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """One pass for each window of a training batch."""
        fold = random.integers(min(self.folds, shape[1]), size=(shape[0], 1, 1))
        return np.arange(shape[1])[:, None] % self.folds == fold

    def held_out(self, windows: Windows, fraction: float) -> np.ndarray:
        """Whether each window is in the last ``fraction`` of them."""
        return np.arange(len(windows)) >= len(windows) - int(fraction * len(windows))

    def learnable(self, windows: Windows) -> np.ndarray:
        """Every window is."""
        return np.ones(len(windows), bool)

    def steadiness(self, windows: Windows, scaling: Scaling) -> np.ndarray:
        """The windows have no order in which a level could drift."""
        return np.ones_like(scaling.loc)

    def loss(self, loss: Any, windows: Windows, scaling: Scaling) -> Loss:
        """The plain loss."""
        return Loss(loss)

    def observe(self, windows: Windows, network: Restorer) -> Iterator[Observations]:
        """The observations of the windows, a block at a time."""
        builder = network.builder(windows, adaptive=False)
        fold = np.arange(windows.seq_len)[:, None] % self.folds

        def compare(rows: slice) -> Observations:
            inputs = builder.take(rows)[0]
            x = inputs["x"].cpu().numpy().clip(-LARGEST, LARGEST)
            errors = np.full(x.shape, np.nan)
            for hidden in (fold == number for number in np.unique(fold)):
                errors = np.where(hidden, x - network.restore(inputs, hidden), errors)
            missing = np.isnan(x).mean(1, keepdims=True)
            return Observations(
                series=np.zeros(len(x), np.int64),
                position=windows.position[rows],
                recent=x,
                errors=errors,
                blind=np.broadcast_to(missing, x.shape),
                stretch_errors=mean_of_observed(np.abs(errors), 1)[:, None],
                missing=missing,
            )

        return builder.map(compare, network.module)
