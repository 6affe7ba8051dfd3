"""The sums of products of windows and horizons, from which DLinear is solved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..nn.normalization import InstanceNorm
from ..series.panel import cut, extremes
from ..series.windows import Windows
from .cutter import standardise
from .sliding import SlidingGram
from .sums import Sums
from .training_set import Columns, TrainingSet

BLOCK = 1 << 20
WEIGHING_BUDGET = 2e8  # multiplications that changes of weight may cost
LEAST_NOISE = 0.02  # in deviations of the series, or a stuck sensor would decide the weights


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


@dataclass(frozen=True)
class Weighing:
    """Each window is weighed down by its own noise: its mean absolute change over ``period`` steps.

    Otherwise noisy series and stretches would decide the weights for all. A ``run`` of consecutive windows shares a
    weight. No weight depends on another series, so a panel can be summed in any parts.
    """

    period: int
    run: int

    @classmethod
    def of(cls, data: TrainingSet, period: int) -> "Weighing":
        """With runs as short as the amount of data allows."""
        windows = data.windows
        rows = len(windows.panel.values) if windows.population is None else int(windows.population.lengths.sum())
        work = rows * len(data.inputs.chosen) * (windows.seq_len + data.horizon) ** 2
        return cls(period, int(work // WEIGHING_BUDGET) + 1)


def _in_logarithms(data: TrainingSet) -> TrainingSet:
    """A training set of positive channels as their logarithms, which need no further scaling."""
    inputs = data.inputs
    logs = replace(inputs, values=np.log(inputs.values), loc=np.log(inputs.loc), scale=np.ones_like(inputs.scale))
    return replace(data, inputs=logs, outputs=logs, usual_outputs=logs)


class WindowSums:
    """Adds the windows of some targets, or of their logarithms, to the sums of a ridge regression."""

    def __init__(self, data: TrainingSet, normalize: InstanceNorm, weighing: Weighing | None, logs: bool) -> None:
        self.least_noise = np.full_like(data.inputs.scale, LEAST_NOISE)
        if logs:
            self.least_noise *= (data.inputs.scale / data.inputs.loc).clip(0.01, 1)
            data = _in_logarithms(data)
        self.inputs, self.outputs, self.normalize, self.weighing = data.inputs, data.usual_outputs, normalize, weighing
        self.steps, self.horizon = data.windows.seq_len, data.horizon

    def _weights(
        self, place: int, series: np.ndarray, first: np.ndarray, limits: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """The weights of windows. Each series' ``limits`` are the first steps of its earliest and latest window."""
        if self.weighing is None or self.steps < 3:
            return np.ones(len(first))
        period, run = self.weighing.period, self.weighing.run
        middle = first - (first - limits[0][series]) % run + run // 2
        opens = np.flatnonzero(np.diff(series, prepend=-1) | np.diff(middle, prepend=0))
        sizes, own, lag = np.diff(opens, append=len(first)), series[opens], period if 2 * period <= self.steps else 1
        x = _standardised(self.inputs, place, own, np.minimum(middle[opens], limits[1][own]), self.steps)[..., 0]
        changes = np.abs(x[:, lag:] - x[:, :-lag])
        # A window with few changes leans towards a large noise, so that it cannot weigh much by chance.
        count = (~np.isnan(changes)).sum(1)
        noise = (np.nansum(changes, 1) + 1 / (1 + count)) / (count + 1e-9)
        return ((noise + self.least_noise[own, self.inputs.chosen[place]]) ** -2).repeat(sizes)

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
        limits = extremes(first, series, windows.panel.n_series)
        for rows, block in _blocks(first, gram.span, places):
            own, starts = series[rows], first[rows]
            weights = np.stack([self._weights(place, own, starts, limits) for place in block])
            done = self._slide(gram, block, own, starts, weights) if slides else np.zeros(weights.shape, bool)
            for i in np.flatnonzero(~done.all(1)):
                rest = np.flatnonzero(~done[i])
                for some in np.array_split(rest, -(-len(rest) * gram.span * 4 // BLOCK)):
                    self._add_singly(sums, block[i], own[some], starts[some], torch.from_numpy(weights[i, some]))
        if gram.count:
            _add_gram(sums, gram, self.steps, self.normalize.method)
