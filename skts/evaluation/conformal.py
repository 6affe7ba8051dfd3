"""Quantiles from the errors of earlier forecasts."""

import math
from typing import Any

import numpy as np

from ..series.panel import bounds_of
from ..series.statistics import typical
from .binding import Binding, fit_clone
from .parts import best
from .windowed import Request

MOST_ERRORS = 4000  # forecasts in the pool
MOST_VALUES = 1 << 22
HORIZONS = 10  # the pool reaches back this many horizons,
LEAST_REACH = 1000  # and at least this many steps
HELD_OUT = 0.2


def read_levels(quantiles: Any) -> np.ndarray:
    """The levels, sorted."""
    levels = np.unique(np.asarray(quantiles, dtype=np.float64))
    if not len(levels) or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"quantiles={quantiles!r} must be levels strictly between 0 and 1, such as [0.1, 0.9].")
    return levels


class Calibration:
    """A pool of forecast errors, each divided by its series' deviation.

    Times are counted from ``base``, each series' first origin, and only errors before it are pooled at first.
    They come from the model itself where dates show enough rows that its weights were not fitted to, and
    otherwise from a clone fitted without the latest fifth of the rows.
    """

    def __init__(self, binding: Binding, base: np.ndarray, steps: int, levels: np.ndarray) -> None:
        self.base, self.steps, self.levels = base, steps, levels
        self.needed = math.ceil(1 / min(levels[0], 1 - levels[-1]) - 1 - 1e-9)
        self.reach = max(HORIZONS * steps, LEAST_REACH, 2 * self.needed)
        self.binding = binding
        deviation = binding.scales(base)[0]
        self.usual = typical(np.where(deviation > 0, deviation, np.nan), 0.0)
        self.scale = np.where(np.isnan(deviation), self.usual, deviation)
        self.varies = (self.scale > 0).any(0)
        self.size = max(4 * self.needed, min(MOST_ERRORS, MOST_VALUES // (steps * len(binding.names))))
        self.time, self.errors = np.empty(0, np.int64), np.empty((0, steps, len(binding.names)), np.float32)

        end = np.minimum(base, binding.lengths).clip(min=0)
        trained = np.max([leaf.trained(fitted_only=True) for leaf in binding.leaves], 0)
        start = np.maximum(np.where(trained < 0, end, trained), np.maximum(end - self.reach - steps, 1))
        extra = -(-self.needed // len(end))
        held = np.clip(np.maximum(HELD_OUT * end, steps + extra), 0, self.reach + steps).astype(np.int64)
        fresh = np.where(2 * held <= end, end - held, end)
        own, cloned = (self._count(part, end).sum() for part in (start, fresh))
        rows = np.count_nonzero(binding.main.windows.position < (binding.main.first + end)[binding.main.windows.series])
        enough = own >= self.needed and (own >= 5 * steps or 4 * own >= cloned)
        if not enough and cloned >= self.needed and 2 * rows >= binding.main.windowizer.n_samples_seen_:
            binding, start = (
                Binding(fit_clone(best(binding.estimator), *binding.earlier(fresh)), binding.X, binding.y),
                fresh,
            )
        elif own < self.needed:
            self._refuse(own)
        self.add(binding, start, end - steps + 1)

    def _count(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return (end - self.steps + 1 - start).clip(min=0)

    def _refuse(self, count: int) -> None:
        raise ValueError(
            f"These quantiles need {self.needed} errors of earlier {self.steps}-step forecasts, on rows that the "
            f"weights were not fitted to, and there are {count}. Pass the training rows and any later ones as "
            "the history, or ask for less extreme quantiles."
        )

    def add(self, binding: Binding, start: np.ndarray, stop: np.ndarray) -> None:
        """Pool the errors from the offsets ``start`` to ``stop``, thinned evenly if they are many."""
        start = start.clip(min=1)
        counts = (np.minimum(stop, binding.lengths - self.steps + 1) - start).clip(min=0)
        bounds = bounds_of(counts)
        if not bounds[-1]:
            return
        size = min(bounds[-1], self.size * max(1, counts.max() // self.reach))
        chosen = np.linspace(0, bounds[-1] - 1, size).round().astype(np.int64)
        series = np.searchsorted(bounds, chosen, "right") - 1
        offset = start[series] + chosen - bounds[series]
        predicted = binding.root.forecaster(Request(series, offset, self.steps))(slice(None))
        actual = binding.actual_at(series, offset, self.steps)
        errors = (actual - predicted) / np.where(self.scale > 0, self.scale, np.nan)[series, None]
        time = np.concatenate([self.time, offset - self.base[series] + self.steps])
        order = np.argsort(time, kind="stable")
        self.time, self.errors = time[order], np.concatenate([self.errors, errors.astype(np.float32)])[order]

    def offsets(self, now: int = 0) -> np.ndarray:
        """``(levels, steps, targets)`` to add to a forecast made ``now`` steps after the first origin."""
        if now and not self.scale.all():  # a series that was constant at the first origin may have moved since
            later = self.binding.scales(self.base + now)[0]
            self.scale = np.where(self.scale > 0, self.scale, np.nan_to_num(later))
        stop = int(np.searchsorted(self.time, now, "right"))
        start = min(int(np.searchsorted(self.time, now - self.reach)), max(0, stop - self.size // 2))
        errors = np.sort(self.errors[start:stop], 0)
        count = (~np.isnan(errors)).sum(0)
        if (count[:, self.varies] < self.needed).any() or not len(errors):
            self._refuse(int(count[:, self.varies].min(initial=len(errors))))
        level = self.levels[:, None, None]
        rank = np.where(level < 0.5, np.floor((count + 1) * level + 1e-9), np.ceil((count + 1) * level - 1e-9))
        return np.nan_to_num(np.take_along_axis(errors, (rank.astype(np.int64) - 1).clip(0, len(errors) - 1), 0))

    def around(self, predicted: np.ndarray, series: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Quantiles ``(levels, origins, steps, targets)``. Series beyond the table's get the usual scale."""
        scale = np.vstack([self.scale, self.usual])[series.clip(max=len(self.scale)), None]
        return predicted + offsets[:, None] * scale
