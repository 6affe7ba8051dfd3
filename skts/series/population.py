"""What is known of all the series of a Dask frame, of which only a sample is in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .partitions import Partitions, shared

if TYPE_CHECKING:
    from .windows import Windows

type Reader = Callable[[pd.DataFrame, int], Windows]  # the windows of a partition, with that look-back


def _on_windows[Result](
    frame: pd.DataFrame, read: Reader, function: Callable[["Windows"], Result], seq_len: int
) -> Result:
    return function(read(frame, seq_len))


@dataclass(frozen=True)
class Population:
    """Every series of a panel that is too large for memory.

    Attributes
    ----------
    ids, lengths, stops : ndarray of shape (series,)
        Each series' id, its number of steps, and the step after its last.
    lowest : ndarray of shape (series, targets)
        The lowest value of each target.
    """

    partitions: Partitions
    read: Reader
    ids: np.ndarray
    lengths: np.ndarray
    stops: np.ndarray
    lowest: np.ndarray

    def reduce[Result](
        self, function: Callable[["Windows"], Result], combine: Callable[..., Result], seq_len: int
    ) -> Result:
        """Apply a function to the windows of each partition, and combine the results."""
        return self.partitions.reduce(_on_windows, combine, shared(self.read), shared(function), seq_len)
