"""The observed values on both sides of a channel's gaps."""

import numpy as np


class Anchors:
    """For some unobserved ``rows`` of a channel, the rows before and after them at which it is ``observed``.

    Attributes
    ----------
    depth : ndarray of shape (rows,)
        How deep in its gap each row lies: 0.5 for a single missing step, a quarter of the gap's length in its middle,
        and infinite if the series never observes the channel.
    enclosed : ndarray of shape (rows,)
        Whether the channel is observed on both sides.
    """

    def __init__(self, observed: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> None:
        self.position = np.flatnonzero(observed)
        series = np.searchsorted(bounds, rows, "right") - 1
        count = np.append(0, observed.cumsum())
        self.first, self.next, self.end = count[bounds[series]], count[rows], count[bounds[series + 1]]
        position = np.append(self.position, -1)
        self.nearness = [
            np.where(self.next > self.first, 1 / (rows - position[self.next - 1]).clip(min=1), 0),
            np.where(self.next < self.end, 1 / (position[self.next] - rows).clip(min=1), 0),
        ]
        self.enclosed = (self.next > self.first) & (self.next < self.end)
        total = self.nearness[0] + self.nearness[1]
        self.depth = np.divide(1, total, out=np.full(len(rows), np.inf), where=total > 0)

    def count(self, reach: int) -> np.ndarray:
        """How many observed rows lie within ``reach`` on the two sides together."""
        return np.minimum(self.next - self.first, reach) + np.minimum(self.end - self.next, reach)

    def lines(self, values: np.ndarray, reaches: list[int]) -> list[np.ndarray]:
        """For each reach, the line across the gap between the means of that many observed rows on either side.

        ``values`` may have any columns. The line is level where only one side is observed, and 0 where none is.
        """
        totals = np.zeros((len(self.position) + 1, values.shape[1]))
        np.cumsum(values[self.position], 0, out=totals[1:])
        before, after = (nearness * np.nan_to_num(self.depth, posinf=0) for nearness in self.nearness)
        middle, lines = totals[self.next], []
        for reach in reaches:
            start, stop = np.maximum(self.next - reach, self.first), np.minimum(self.next + reach, self.end)
            left, right = before / (self.next - start).clip(min=1), after / (stop - self.next).clip(min=1)
            lines.append(left[:, None] * (middle - totals[start]) + right[:, None] * (totals[stop] - middle))
        return lines
