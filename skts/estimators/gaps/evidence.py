"""What the network, the other channels and the ends of a gap each say about the missing values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .anchors import Anchors
from .partners import Partners, changes, mapped, patterns_of, regressions, with_constant

CORRECTIONS = 5
FEWEST_CHANGES = 24  # that can show that a channel has parted from its partners
SMALLEST_SLOPE = 0.3


@dataclass
class Evidence:
    """For some missing values of one channel: a first estimate, and corrections to it of which a share may be added.

    The first estimate is the channel's level around the gap, plus what its partners' departures from their levels
    imply. The corrections are, in order: the way to the network's estimate; what the first estimate misses at the
    gap's ends; what it misses near them; the partners' part in it; and their part at the gap's ends.

    Attributes
    ----------
    depth, enclosed : ndarray of shape (rows,)
        As in :class:`Anchors`.
    explained : ndarray of shape (rows,)
        The share of the channel's variance that the partners observed at each row explain.
    """

    channel: int
    rows: np.ndarray
    estimate: np.ndarray
    corrections: np.ndarray
    depth: np.ndarray
    enclosed: np.ndarray
    explained: np.ndarray


def gather(
    values: np.ndarray,
    bounds: np.ndarray,
    network: np.ndarray,
    wanted: np.ndarray,
    partners: Partners,
    reaches: list[int],
) -> Iterator[Evidence]:
    """The evidence on the ``wanted`` entries of ``values``, of which ``network`` is the network's estimate.

    ``reaches`` are the numbers of observed values that make up a gap's end, its neighbourhood, and the level.
    """
    for group, moments in zip(partners.groups, partners.moments):
        if not wanted[:, group].any():
            continue
        own = with_constant(values[:, group])
        patterns, pattern = patterns_of(own)
        maps = regressions(moments, patterns)
        completed = mapped(own, maps, pattern)
        actual, implied = changes(values[:, group], bounds, moments)
        for place in np.flatnonzero(wanted[:, group].any(0)):
            channel = int(group[place])
            rows = np.flatnonzero(wanted[:, channel])
            trust = _trust(actual[:, place], implied[:, place], partners.slopes[channel], rows, bounds, reaches[-1])
            weights = maps[pattern[rows], place] * trust[:, None]
            anchors = Anchors(~np.isnan(own[:, place]), rows, bounds)
            end, near, level = anchors.lines(completed, reaches)
            here, at_end, at_near = (np.vecdot(part - level, weights) for part in (completed[rows], end, near))
            estimate = level[:, place] + here
            missed = end[:, place] - level[:, place] - at_end, near[:, place] - level[:, place] - at_near
            corrections = np.column_stack([network[rows, channel] - estimate, *missed, here, at_end])
            explained = weights @ moments[place] / moments[place, place]
            yield Evidence(channel, rows, estimate, corrections, anchors.depth, anchors.enclosed, explained)


def _trust(
    actual: np.ndarray, implied: np.ndarray, slope: float, rows: np.ndarray, bounds: np.ndarray, reach: int
) -> np.ndarray:
    """How far a channel still follows its partners around each row: 1 unless it clearly does less than in training."""
    anchors = Anchors(~np.isnan(actual), rows, bounds)
    products = np.column_stack([actual * implied, implied**2, (actual - slope * implied) ** 2])
    agreement, size, misfit = anchors.lines(products, [reach])[0].T
    told = (anchors.count(reach) >= FEWEST_CHANGES) & (size > 1e-12)
    size = size.clip(min=1e-12)
    uncertainty = np.sqrt(misfit.clip(min=0) / (size * anchors.count(reach).clip(min=1)))
    shortfall = np.where(told, slope - agreement / size - 2 * uncertainty, 0)
    return (1 - shortfall / max(slope, SMALLEST_SLOPE)).clip(0, 1)
