"""Choosing the windows to train on and to validate on."""

from dataclasses import dataclass

import numpy as np

from ..series.panel import ranges


@dataclass
class Origins:
    """Positions from which to forecast, in the panel's order, and which of them train and which validate.

    Those that do neither have targets on both sides of the cut.
    """

    series: np.ndarray
    position: np.ndarray
    train: np.ndarray
    valid: np.ndarray

    @classmethod
    def split(
        cls, first: np.ndarray, end: np.ndarray, held: np.ndarray, seq_len: int, horizon: int, least: int = 1
    ) -> "Origins":
        """Origins in series that span ``first`` to ``end``, of which the last ``held`` steps validate.

        Each origin has a whole horizon. It has a whole window too, unless that would leave out more than half
        of a series' training origins; then it has at least ``least`` steps.
        """
        lead = np.clip((end - held - first - horizon + 1) // 2, least, seq_len)
        counts = (end - horizon + 1 - first - lead).clip(min=0)
        series = np.arange(len(first), dtype=np.int32).repeat(counts)
        position = ranges(first + lead, counts)
        beyond = position - (end - held).repeat(counts)
        return cls(series, position, beyond <= -horizon, beyond >= 0)

    def trainable(self) -> "Origins":
        """These origins; but if none of them trains, all train and none validates."""
        if self.train.any():
            return self
        return Origins(self.series, self.position, np.ones_like(self.train), np.zeros_like(self.valid))

    def where(self, keep: np.ndarray) -> "Origins":
        """Some of the origins."""
        return Origins(self.series[keep], self.position[keep], self.train[keep], self.valid[keep])


def held_out(lengths: np.ndarray, fraction: float, horizon: int) -> np.ndarray:
    """How many of each series' latest steps validate: at least a horizon, or none if too few would be left."""
    held = np.maximum(np.round(fraction * lengths).astype(np.int64), horizon if fraction else 0)
    return np.where((lengths - held >= 2 * horizon + 1) & (held <= max(fraction, 0.5) * lengths + 0.5), held, 0)


def observed_within(values: np.ndarray, first: np.ndarray, length: int | np.ndarray) -> np.ndarray:
    """Whether anything is observed in the ``length`` rows from each ``first``."""
    seen = np.zeros(len(values) + 1, bool)
    rows = max(1, (1 << 20) // values.shape[1])
    for start in range(0, len(values), rows):
        seen[start + 1 : start + rows + 1] = ~np.isnan(values[start : start + rows]).all(1)
    if seen[1:].all():
        return np.ones(len(first), bool)
    count = seen.cumsum()
    return count[(first + length).clip(0, len(values))] > count[first.clip(0, len(values))]
