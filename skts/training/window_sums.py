"""The sums of products of windows and horizons, from which DLinear is solved."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..nn.normalization import InstanceNorm
from ..series.panel import cut
from ..series.windows import Windows
from .cutter import standardise
from .ridge import Sums
from .sliding import SlidingGram
from .training_set import Columns, TrainingSet

BLOCK = 1 << 20
WEIGHING_BUDGET = 2e8  # multiplications that changes of weight may cost
CALMEST = 0.1  # of the usual noise
LEAST_NOISE = 0.003  # in standardised units


def _standardised(columns: Columns, place: int, series: np.ndarray, first: np.ndarray, length: int) -> np.ndarray:
    """Windows ``(n, length, 1)`` of the chosen column at that ``place``."""
    column = columns.chosen[place]
    raw = cut(columns.values[:, column : column + 1], columns.bounds, series, first, length)
    return standardise(raw, columns.loc[series, column, None, None], columns.scale[series, column, None, None])


def _blocks(first: np.ndarray, span: int, places: list[int]) -> Iterator[tuple[slice, list[int]]]:
    """Groups of origins and targets whose stretch of the series is of a moderate size."""
    cuts = np.unique(np.append(np.searchsorted(first, np.arange(first[0], first[-1] + 1, BLOCK)), len(first)))
    for start, stop in pairwise(cuts):
        width = max(1, BLOCK // int(first[stop - 1] - first[start] + span))
        for i in range(0, len(places), width):
            yield slice(start, stop), places[i : i + width]


def _add_gram(sums: Sums, gram: SlidingGram, steps: int, method: str | None) -> None:
    """Add complete windows. Subtracting their mean or last value is a linear map of their Gram matrix."""
    products, totals = gram.result()
    if method is not None:
        back = slice(0, steps) if method == "mean" else slice(steps - 1, steps)
        with_loc = products[:, back].mean(1)
        products = products - with_loc - with_loc[:, None] + with_loc[back].mean()
        totals = totals - totals[back].mean()
    sums.xx[:-1, :-1] += products[:steps, :steps]
    sums.xx[-1, :-1] += totals[:steps]
    sums.xx[:-1, -1] += totals[:steps]
    sums.xx[-1, -1] += gram.weight
    sums.xy[:-1] += products[:steps, steps:]
    sums.xy[-1] += totals[steps:]
    sums.yy += products.diagonal()[steps:]
    sums.rows += gram.count


class WindowSums:
    """Adds the windows of some targets to the sums of a ridge regression.

    With a ``period``, each window is weighed down by its own noise: its mean absolute change over that many steps.
    Otherwise noisy series and stretches would decide the weights for all.
    """

    def __init__(self, data: TrainingSet, normalize: InstanceNorm, period: int | None) -> None:
        self.inputs, self.outputs, self.normalize, self.period = data.inputs, data.usual_outputs, normalize, period
        self.steps, self.horizon = data.windows.seq_len, data.horizon
        work = data.split.everything.counts.sum() * len(self.inputs.chosen) * (self.steps + self.horizon) ** 2
        self.run = int(work // WEIGHING_BUDGET) + 1  # consecutive windows that share a weight

    def _weights(self, place: int, series: np.ndarray, first: np.ndarray) -> np.ndarray:
        if self.period is None or self.steps < 3:
            return np.ones(len(first))
        opens = np.flatnonzero(np.diff(series, prepend=-1) | np.diff((first - first[0]) // self.run, prepend=0))
        sizes, lag = np.diff(opens, append=len(first)), self.period if 2 * self.period <= self.steps else 1
        middle = opens + sizes // 2
        x = _standardised(self.inputs, place, series[middle], first[middle], self.steps)[..., 0]
        changes = np.abs(x[:, lag:] - x[:, :-lag])
        # A window with few changes leans towards a large noise, so that it cannot weigh much by chance.
        count = (~np.isnan(changes)).sum(1)
        noise = (np.nansum(changes, 1) + 1 / (1 + count)) / (count + 1e-9) + LEAST_NOISE
        noise += CALMEST * np.median(noise)  # or a stuck sensor would decide the weights
        return (noise**-2).repeat(sizes)

    def _slide(
        self, gram: SlidingGram, places: list[int], series: np.ndarray, first: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Add the windows that have no gap, and return which ``(targets, windows)`` those were."""
        span, inputs = gram.span, self.inputs
        channels = [inputs.chosen[place] for place in places]
        low, high = max(int(first[0]), 0), min(int(first[-1]) + span, len(inputs.values))
        sizes = np.diff(inputs.bounds.clip(low, high))
        touched = np.flatnonzero(sizes)
        repeats = sizes[touched] if len(touched) > 1 else 1
        loc, scale = (part[touched][:, channels].T.repeat(repeats, 1) for part in (inputs.loc, inputs.scale))
        z = np.ascontiguousarray(standardise(inputs.values[low:high].T[channels], loc, scale))
        inside = first >= inputs.bounds[series]
        whole, start = np.broadcast_to(inside, weights.shape), (first - low).clip(min=0)
        if (missing := np.isnan(z)).any():
            z[missing] = 0
            gaps = np.pad(missing.cumsum(1, dtype=np.int32), ((0, 0), (1, 0)))
            whole = whole & (gaps[:, (start + span).clip(max=high - low)] == gaps[:, start])
        at_starts = np.zeros(z.shape)
        at_starts[:, start[inside]] = (weights * whole)[:, inside] if not inside.all() else weights * whole
        gram.add(torch.from_numpy(z.ravel()), torch.from_numpy(at_starts.ravel()))
        return whole

    def _add_singly(self, sums: Sums, place: int, series: np.ndarray, first: np.ndarray, weights: Tensor) -> None:
        """Add windows by writing them out, with their gaps filled as the network fills them."""
        x = torch.from_numpy(_standardised(self.inputs, place, series, first, self.steps))
        y = torch.from_numpy(_standardised(self.outputs, place, series, first + self.steps, self.horizon))
        observed = ~x.isnan()
        z, loc, scale = self.normalize(x, None if observed.all() else observed)
        usable, root = (observed.any(1) & ~y.isnan().all(1))[:, 0], weights.sqrt()[:, None, None]
        sums.add((torch.cat([z * scale, scale], 1) * root)[usable, :, 0], ((y - loc) * root)[usable, :, 0])

    def add(self, sums: Sums, windows: Windows, places: list[int]) -> None:
        """Add these windows, in the panel's order, of the targets at these places."""
        if not len(windows):
            return
        series, first = windows.series, windows.position - self.steps
        gram = SlidingGram(self.steps + self.horizon)
        slides = self.outputs is self.inputs and self.normalize.method != "standard"
        for rows, block in _blocks(first, gram.span, places):
            own, starts = series[rows], first[rows]
            weights = np.stack([self._weights(place, own, starts) for place in block])
            done = self._slide(gram, block, own, starts, weights) if slides else np.zeros(weights.shape, bool)
            for i in np.flatnonzero(~done.all(1)):
                rest = np.flatnonzero(~done[i])
                for some in np.array_split(rest, -(-len(rest) * gram.span * 4 // BLOCK)):
                    self._add_singly(sums, block[i], own[some], starts[some], torch.from_numpy(weights[i, some]))
        if gram.count:
            _add_gram(sums, gram, self.steps, self.normalize.method)
