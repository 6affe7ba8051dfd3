"""How far a stretch of each channel is from the most similar one in training."""

from dataclasses import dataclass

import numpy as np
import torch

from ...nn.normalization import Bridge
from .observations import Observations

SEGMENTS = 16
FEWEST, MOST, IN_ALL = 256, 1024, 8192  # remembered stretches: for each channel, and for all channels together
ROWS = 512  # that are compared with the memory at once
SAME = 1e-5  # a distance that only rounding explains


def _outlines(seen: Observations, span: int, segments: int, level_share: np.ndarray) -> np.ndarray:
    """The last ``span`` steps as the means of ``segments`` equal parts, ``(channels, rows, segments)``."""
    values = seen.recent[:, -span:]
    if (gappy := np.isnan(values).any((1, 2))).any():
        values, x = values.copy(), torch.from_numpy(values[gappy])
        values[gappy] = Bridge(~x.isnan(), 1.0, x.dtype)(x.nan_to_num()).numpy()
    segment = np.arange(span) * segments // span
    averaging = (segment[:, None] == np.arange(segments)) / np.bincount(segment)
    outlines = values.transpose(2, 0, 1) @ averaging
    dropped = outlines.mean(2, keepdims=True) * (1 - level_share[seen.series].T[..., None])
    return (outlines - dropped).astype(values.dtype)


@dataclass
class Memory:
    """Outlines of training stretches.

    Attributes
    ----------
    span : int
        Steps in a stretch.
    level_share : ndarray of shape (series, channels)
        How much of a stretch's mean stays in its outline.
    outlines : ndarray of shape (channels, stretches, segments)
        The stretches, each as the means of its equal parts.
    positions : ndarray of shape (channels, stretches)
        Where each one ended in the training data.
    """

    span: int
    level_share: np.ndarray
    outlines: np.ndarray
    positions: np.ndarray

    @classmethod
    def learn(cls, seen: Observations, span: int, level_share: np.ndarray) -> "Memory":
        """A memory of some of the rows: the most complete, and among those a random choice."""
        outlines = _outlines(seen, span, min(span, SEGMENTS), level_share)
        size = int(np.clip(IN_ALL // len(outlines), FEWEST, MOST))
        gaps = np.isnan(seen.recent[:, -span:]).sum(1).T
        kept = np.argsort(gaps + np.random.default_rng(0).random(gaps.shape[1]), axis=1)[:, :size]
        outlines = np.take_along_axis(outlines, kept[..., None], 1)
        return cls(span, level_share, outlines.astype(np.float32), seen.position[kept])

    def distances(self, seen: Observations, training: bool = False) -> np.ndarray:
        """The root mean squared distance ``(rows, channels)`` from the nearest stretch other than the row's own.

        The positions of the ``training`` rows tell which stretches overlap theirs, and those are left out too.
        """
        outlines = _outlines(seen, self.span, self.outlines.shape[2], self.level_share)
        distances = np.empty(outlines.shape[:2])
        for channel, kept in enumerate(self.outlines.astype(outlines.dtype)):
            half_norms = (kept**2).sum(1) / 2
            for rows in (slice(start, start + ROWS) for start in range(0, outlines.shape[1], ROWS)):
                given = outlines[channel, rows]
                closeness = given @ kept.T
                closeness -= half_norms
                if training:
                    self._leave_out_overlaps(closeness, seen.position[rows], self.positions[channel])
                distances[channel, rows] = _distance_from_closest(given, kept, closeness, other=not training)
        return distances.T

    def _leave_out_overlaps(self, closeness: np.ndarray, position: np.ndarray, kept_position: np.ndarray) -> None:
        near = np.flatnonzero((kept_position > position[0] - self.span) & (kept_position < position[-1] + self.span))
        rows, columns = np.nonzero(np.abs(position[:, None] - kept_position[near]) < self.span)
        closeness[rows, near[columns]] = -np.inf


def _distance_from_closest(given: np.ndarray, kept: np.ndarray, closeness: np.ndarray, other: bool) -> np.ndarray:
    """With ``other``, an exact match is taken for the stretch itself, and the next one counts."""
    closest = closeness.argmax(1)
    distance = np.sqrt(((given - kept[closest]) ** 2).mean(1))
    if other and (same := np.flatnonzero(distance < SAME)).size:
        closeness[same, closest[same]] = -np.inf
        distance[same] = _distance_from_closest(given[same], kept, closeness[same], other=False)
    return distance
