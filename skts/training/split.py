"""Which origins of each series train, and which validate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..series.panel import bounds_of, ranges


class Stretch(NamedTuple):
    """In each series, the origins from ``start`` up to ``stop``. Only their targets before ``until`` count."""

    start: np.ndarray
    stop: np.ndarray
    until: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """How many origins each series has."""
        return (self.stop - self.start).clip(min=0)

    def with_whole(self, horizon: int) -> "Stretch":
        """Those origins whose whole horizon counts."""
        return self._replace(stop=np.minimum(self.stop, self.until - horizon + 1))

    def origins(self, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The series and position of every origin in order, or of ``most`` of them, spread evenly."""
        counts, total = self.counts, int(self.counts.sum())
        if most is None or total <= most:
            return np.arange(len(counts), dtype=np.int32).repeat(counts), ranges(self.start, counts)
        # One from each of equal parts, but not always the same one: that could fall in step with a season.
        edges, bounds = np.arange(most + 1) * total // most, bounds_of(counts)
        chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        series = np.searchsorted(bounds, chosen, "right") - 1
        return series, self.start[series] + chosen - bounds[series]


def held_out(lengths: np.ndarray, fraction: float, horizon: int, least_left: int) -> np.ndarray:
    """How many of each series' latest steps validate: at least a horizon, or none if too few would be left."""
    held = np.maximum(np.round(fraction * lengths).astype(np.int64), horizon if fraction else 0)
    return np.where((lengths - held >= least_left) & (held <= max(fraction, 0.5) * lengths + 0.5), held, 0)


@dataclass(frozen=True)
class Split:
    """The earlier origins of each series, which train, and the latest, which validate.

    No training target is a validation target. ``everything`` has all the origins, with all their targets.
    """

    train: Stretch
    valid: Stretch
    everything: Stretch
    fraction: float

    @classmethod
    def of_series(cls, first: np.ndarray, end: np.ndarray, fraction: float, seq_len: int, horizon: int) -> "Split":
        """For series that run from ``first`` to ``end``, of which the latest ``fraction`` validates.

        That is at least a horizon, or nothing if too few steps would be left. An origin has a whole window before it,
        unless that would leave out more than half of a series' training origins.
        """
        lengths = end - first
        held = held_out(lengths, fraction, horizon, least_left=horizon + 3)
        start, cut = first + np.clip((lengths - held - horizon + 1) // 2, 1, seq_len), end - held
        return cls(Stretch(start, cut, cut), Stretch(cut, end, end), Stretch(start, end, end), fraction)

    @classmethod
    def of_samples(cls, origin: np.ndarray, fraction: float, horizon: int) -> "Split":
        """For series with one origin each, of which the last ``fraction`` validates."""
        trains = np.arange(len(origin)) < len(origin) - int(fraction * len(origin))
        cut, stop, end = origin + trains, origin + 1, origin + horizon
        return cls(Stretch(origin, cut, end), Stretch(cut, stop, end), Stretch(origin, stop, end), fraction)

    def between(self, horizon: int) -> Stretch:
        """The origins whose horizon starts among the training targets and ends among the validation targets."""
        start = np.maximum(self.train.start, self.train.with_whole(horizon).stop)
        return Stretch(start, self.valid.start, self.everything.until)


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
