"""What the network is shown in training, and its estimates from overlapping windows."""

from dataclasses import replace

import numpy as np

from ...series.panel import Panel, ranges
from ...series.windows import Windows
from ..reconstruction import Restorer

BLOCK_CHANCE = 0.15


def points_and_blocks(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """What to hide from a batch: points at a rate that varies by window, and blocks in one channel or in all."""
    batch, steps, channels = shape
    rate = random.uniform(0.02, 0.5, (batch, 1, 1)).astype(np.float32)
    hidden = random.random((batch, channels, steps), np.float32) < rate
    blocked = random.random((batch, channels + 1)) < BLOCK_CHANCE  # the last column stands for all channels
    length, place = random.random((2, np.count_nonzero(blocked), 1))
    length = 1 + np.floor(length * max(1, steps // 3))
    since = np.arange(steps) - np.floor(place * (steps - length + 1))
    blocks = np.zeros((*blocked.shape, steps), bool)
    blocks[blocked] = (since >= 0) & (since < length)
    return (hidden | blocks[:, :-1] | blocks[:, -1:]).mT


def _without_empty_windows(panel: Panel, steps: int) -> Panel:
    """A copy in which gaps of ``steps`` or more hold a few linearly interpolated points."""
    values = panel.values.astype(np.float64)
    position = np.arange(len(values))
    low, high = (part.repeat(panel.lengths) for part in (panel.bounds[:-1], panel.bounds[1:]))
    for column in (column for column in values.T if np.isnan(column).any()):
        seen = ~np.isnan(column)
        before = np.maximum(np.maximum.accumulate(np.where(seen, position, -1)), low - 1)
        after = np.minimum(np.minimum.accumulate(np.where(seen, position, len(values))[::-1])[::-1], high)
        spaced = (position - before) % max(1, steps // 2) == 0
        at = np.flatnonzero(~seen & (after - before >= steps) & spaced & ((before >= low) | (after < high)))
        left = np.where(before[at] >= low[at], before[at], after[at])
        right = np.where(after[at] < high[at], after[at], left)
        column[at] = column[left] + (column[right] - column[left]) * (at - left) / (right - left).clip(min=1)
    return replace(panel, values=values)


def _half_overlapping(panel: Panel, steps: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The series, first position and end of the windows that hold a ``wanted`` row."""
    stride, spare = max(1, steps // 2), (panel.lengths - steps).clip(min=0)
    counts = -(-spare // stride) + 1
    series = np.arange(panel.n_series).repeat(counts)
    first = panel.bounds[series] + np.minimum(ranges(np.zeros_like(counts), counts) * stride, spare[series])
    end = np.minimum(first + steps, panel.bounds[series + 1])
    wanted_before = np.append(0, wanted.cumsum())
    needed = wanted_before[end] > wanted_before[first]
    return series[needed], first[needed], end[needed]


def network_fill(network: Restorer, panel: Panel, wanted: np.ndarray) -> np.ndarray:
    """The values with the rows ``wanted`` filled. Each window counts most at its centre."""
    steps, encoding = network.module.backbone.layout.seq_len, network.encoding
    panel = _without_empty_windows(panel, steps)
    series, first, end = _half_overlapping(panel, steps, wanted)
    builder = network.builder(Windows(panel, series, first + steps, steps, encoding.schema, encoding.scaling))
    total, weights = np.zeros(panel.values.shape), np.zeros(len(panel.values))
    taper = np.minimum(np.arange(steps) + 1, np.arange(steps, 0, -1)) ** 2.0

    def fill(rows: slice) -> tuple[slice, np.ndarray]:
        inputs, loc, scale = builder.take(rows)
        return rows, network.restore(inputs, np.zeros(1, bool)) * scale + loc

    for rows, estimate in builder.map(fill, network.module):
        position = first[rows, None] + np.arange(steps)
        inside = position < end[rows, None]
        np.add.at(total, position[inside], (estimate * taper[:, None])[inside])
        np.add.at(weights, position[inside], np.broadcast_to(taper, inside.shape)[inside])
    return np.where(np.isnan(panel.values), total / weights.clip(min=1)[:, None], panel.values)
