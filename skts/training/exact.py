"""Solving DLinear outright: with squared loss it is ridge regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..nn.decomposition import trend_matrix
from ..nn.dlinear import DLinear
from ..nn.heads import ForecastHead
from ..series.panel import cut
from . import ridge
from .builder import BatchBuilder
from .cutter import WindowCutter, standardise
from .origins import Origins
from .sliding import SlidingGram

BLOCK = 1 << 20
MOST_READOUT_WINDOWS = 100_000


@dataclass
class TrainingSet:
    """Windows of ``inputs`` and the horizons of ``outputs`` that follow them, channel for channel.

    ``channels`` and ``columns`` pair the columns of the two cutters. ``horizon_at`` is where each origin's horizon
    starts in ``outputs``. ``continuous`` says that a horizon is simply the next steps of its window.
    """

    inputs: WindowCutter
    outputs: WindowCutter
    channels: list[int]
    columns: list[int]
    origins: Origins
    horizon_at: np.ndarray
    continuous: bool

    def part(self, name: str) -> np.ndarray | slice:
        """The origins of "train", "valid" or "all"."""
        return slice(None) if name == "all" else getattr(self.origins, name)


def _column_windows(cutter: WindowCutter, column: int, series: np.ndarray, first: np.ndarray) -> Tensor:
    raw = cut(cutter.values[:, column : column + 1], cutter.bounds, series, first, cutter.length)
    return torch.from_numpy(
        standardise(raw, cutter.loc[series, column, None, None], cutter.scale[series, column, None, None])
    )


def _blocks(first: np.ndarray, span: int, pairs: list[int]) -> Iterator[tuple[slice, list[int]]]:
    """Groups of origins and channels whose stretch of the series is of a moderate size."""
    cuts = np.unique(np.append(np.searchsorted(first, np.arange(first[0], first[-1] + 1, BLOCK)), len(first)))
    for start, stop in pairwise(cuts):
        width = max(1, BLOCK // int(first[stop - 1] - first[start] + span))
        for i in range(0, len(pairs), width):
            yield slice(start, stop), pairs[i : i + width]


def _slide(
    gram: SlidingGram, cutter: WindowCutter, channels: list[int], series: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Add the windows that have no gap, and return which ``(channels, windows)`` those were."""
    span, bounds = gram.span, cutter.bounds
    low, high = max(int(first[0]), 0), min(int(first[-1]) + span, len(cutter.values))
    sizes = np.diff(bounds.clip(low, high))
    touched = np.flatnonzero(sizes)
    loc, scale = (
        part[touched][:, channels].T.repeat(sizes[touched] if len(touched) > 1 else 1, 1)
        for part in (cutter.loc, cutter.scale)
    )
    z = np.ascontiguousarray(standardise(cutter.values[low:high].T[channels], loc, scale))
    inside = first >= bounds[series]
    whole = np.broadcast_to(inside, (len(channels), len(first)))
    offset = (first - low).clip(min=0)
    if (missing := np.isnan(z)).any():
        z[missing] = 0
        gaps = np.pad(missing.cumsum(1, dtype=np.int32), ((0, 0), (1, 0)))
        whole = whole & (gaps[:, (offset + span).clip(max=high - low)] == gaps[:, offset])
    starts = np.zeros(z.shape, bool)
    starts[:, offset[inside]] = whole[:, inside] if not inside.all() else whole
    gram.add(torch.from_numpy(z.ravel()), torch.from_numpy(starts.ravel()))
    return whole


def _add_gram(sums: ridge.Sums, gram: SlidingGram, steps: int, method: str | None) -> None:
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
    sums.xx[-1, -1] += gram.count
    sums.xy[:-1] += products[:steps, steps:]
    sums.xy[-1] += totals[steps:]
    sums.yy += products.diagonal()[steps:]
    sums.rows += gram.count


def _collect(net: DLinear, training_set: TrainingSet, pairs: list[int], part: str, sums: ridge.Sums) -> None:
    chosen, steps = training_set.part(part), net.layout.seq_len
    series, first = training_set.origins.series[chosen], training_set.origins.position[chosen] - steps
    if not len(first):
        return
    horizon_at = training_set.horizon_at[chosen]
    gram = SlidingGram(steps + net.layout.pred_len)
    for rows, block in _blocks(first, gram.span, pairs):
        whole = np.zeros((len(block), rows.stop - rows.start), bool)
        if training_set.continuous and net.normalize.method != "standard":
            whole = _slide(
                gram, training_set.inputs, [training_set.channels[i] for i in block], series[rows], first[rows]
            )
        for i in np.flatnonzero(~whole.all(1)):
            rest = rows.start + np.flatnonzero(~whole[i])
            for some in np.array_split(rest, -(-len(rest) * gram.span * 4 // BLOCK)):
                x = _column_windows(training_set.inputs, training_set.channels[block[i]], series[some], first[some])
                y = _column_windows(
                    training_set.outputs, training_set.columns[block[i]], series[some], horizon_at[some]
                )
                observed = ~x.isnan()
                z, loc, scale = net.normalize(x, None if observed.all() else observed)
                usable = (observed.any(1) & ~y.isnan().all(1))[:, 0]
                sums.add(torch.cat([z * scale, scale], 1)[usable, :, 0], (y - loc)[usable, :, 0])
    if gram.count:
        _add_gram(sums, gram, steps, net.normalize.method)


@torch.no_grad()
def solve_dlinear(net: DLinear, training_set: TrainingSet, alpha: float | str, final: str) -> float | np.ndarray:
    """Set the weights to the optimum under the penalty ``alpha * (|seasonal|² + |trend|²)``.

    ``final`` is the part of the origins to solve on. Returns ``alpha``.
    """
    steps = net.layout.seq_len
    trend = trend_matrix(steps, net.kernel_size)
    both = torch.cat([torch.eye(steps, dtype=torch.float64) - trend, trend], 1)
    # Weights w on the window cost least as the pair both.T @ inv(M) @ w, with M = both @ both.T = root @ root.T.
    root = torch.linalg.cholesky(both @ both.T)
    pairs = list(range(len(training_set.channels)))
    alphas = []
    for group in [[i] for i in pairs] if net.individual else [pairs]:
        collect = partial(_collect, net, training_set, group)
        weights, intercept, chosen = ridge.solve(collect, steps, net.layout.pred_len, alpha, root, final)
        split = torch.linalg.solve_triangular(root.T, weights, upper=True).T @ both
        own = group[0] if net.individual else slice(None)
        for parameter, value in (
            (net.seasonal, split[:, :steps]),
            (net.trend, split[:, steps:]),
            (net.bias, intercept),
        ):
            parameter[own] = value.to(parameter.dtype)
        alphas.append(chosen)
    return np.array(alphas) if net.individual else alphas[0]


@torch.no_grad()
def solve_past(head: ForecastHead, builder: BatchBuilder, training_set: TrainingSet) -> None:
    """Fit the read-out of past covariates to what the backbone leaves, by a second ridge regression."""
    past, origins = head.past, training_set.origins
    assert past is not None
    outputs, features = past.weight.shape
    stride = max(1, -(-len(builder) // MOST_READOUT_WINDOWS))

    def collect(part: str, sums: ridge.Sums) -> None:
        index = np.arange(len(builder))[training_set.part(part)][::stride]
        size = max(1, BLOCK // max(builder.values.length * builder.values.values.shape[1], outputs, features))
        for some in np.split(index, range(size, len(index), size)) if len(index) else ():
            inputs = builder.take(some)[0]
            y = training_set.outputs.cut(origins.series[some], training_set.horizon_at[some])[0][
                ..., training_set.columns
            ]
            design = past.features(inputs["x"], inputs.get("observed")).cpu().double()
            sums.add(torch.nn.functional.pad(design, (0, 1), value=1.0), (y - head(**inputs)).flatten(1).cpu().double())

    head.past = None  # so that the head gives the backbone's part alone
    try:
        weights, intercept, _ = ridge.solve(collect, features, outputs, "auto")
    finally:
        head.past = past
    past.weight.copy_(weights.T.float())
    past.bias.copy_(intercept.float())
