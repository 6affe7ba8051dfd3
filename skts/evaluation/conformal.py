"""Quantiles from the errors of earlier forecasts, for models that have learned no spread."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from sklearn.frozen import FrozenEstimator

from ..forecasting.chunks import split
from ..series.panel import bounds_of
from ..series.statistics import typical
from .trial import Trial, fit_clone

MOST_ERRORS = 4000  # forecasts in the pool
MOST_VALUES = 1 << 22
HORIZONS = 10  # the pool reaches back this many horizons,
LEAST_REACH = 1000  # and at least this many steps
HELD_OUT = 0.2  # the share of the rows that a clone is fitted without


def _refittable(estimator: Any) -> Any:
    """What to clone for the same model on fewer rows: a search's choice, or what a frozen estimator holds."""
    if isinstance(estimator, FrozenEstimator):
        return _refittable(estimator.estimator)
    return _refittable(estimator.best_estimator_) if "best_estimator_" in vars(estimator) else estimator


class ErrorPool:
    """Errors of earlier forecasts, each divided by its series' deviation, and the time at which each became known.

    Time counts from ``base``, the offset of each series' first origin. The pool starts with the errors before that.
    With ``cumulative``, they are those of running totals.
    """

    def __init__(self, trial: Trial, base: np.ndarray, levels: Sequence[float], cumulative: bool = False) -> None:
        if trial.history.X is None:
            raise ValueError(
                "This model has learned no spread, so its quantiles come from its errors on the history. Pass the "
                "history, with the training rows."
            )
        self.base, self.steps, self.levels, self.cumulative = base, trial.steps, np.asarray(levels), cumulative
        self.needed = math.ceil(1 / min(levels[0], 1 - levels[-1]) - 1 - 1e-9)
        self.reach = max(HORIZONS * self.steps, LEAST_REACH, 2 * self.needed)
        self.size = max(4 * self.needed, min(MOST_ERRORS, MOST_VALUES // (self.steps * len(trial.names))))
        deviation = trial.scales(base)[0]
        self.usual = typical(np.where(deviation > 0, deviation, np.nan), 0.0)
        self.scale = np.where(np.isnan(deviation), self.usual, deviation)
        self.time, self.errors = np.empty(0, np.int64), np.empty((0, self.steps, len(trial.names)), np.float32)
        end = np.minimum(base, trial.history.lengths).clip(min=0)
        self.add(*self._source(trial, end), end - self.steps + 1)

    def _count(self, start: np.ndarray, end: np.ndarray) -> int:
        """How many whole forecasts fit between these offsets."""
        return int((end - self.steps + 1 - start).clip(min=0).sum())

    def _source(self, trial: Trial, end: np.ndarray) -> tuple[Trial, np.ndarray]:
        """The model whose errors before ``end`` are pooled, and the offsets from which its weights saw no rows.

        That is the model itself where dates show enough such rows, and otherwise a clone fitted without the latest.
        """
        trained = trial.trained(fitted_only=True)
        start = np.maximum(end if trained is None else trained, np.maximum(end - self.reach - self.steps, 1))
        shortest = self.steps + math.ceil(self.needed / len(end))
        held = np.clip(np.maximum(HELD_OUT * end, shortest), 0, self.reach + self.steps).astype(np.int64)
        cut = np.where(2 * held <= end, end - held, end)
        own, cloned = self._count(start, end), self._count(cut, end)
        enough = own >= self.needed and (own >= 5 * self.steps or 4 * own >= cloned)
        has_training_rows = 2 * len(trial.rows_before(end)) >= trial.history.route.windowizer.n_samples_seen_
        if not enough and cloned >= self.needed and has_training_rows:
            model = fit_clone(_refittable(trial.estimator), *trial.data_before(cut))
            trial = Trial.of(model, trial.history.X, trial.y, self.steps)
            trained = trial.trained(fitted_only=True)  # later than the cut if a frozen part kept its training
            start = cut if trained is None else np.maximum(cut, trained)
        if self._count(start, end) < self.needed:
            self._refuse(self._count(start, end))
        return trial, start

    def _refuse(self, count: int) -> NoReturn:
        raise ValueError(
            f"These quantiles need {self.needed} errors of earlier {self.steps}-step forecasts, on rows that the "
            f"weights were not fitted to, and there are {count}. Pass the training rows and any later ones as "
            "the history, or ask for less extreme quantiles."
        )

    def add(self, trial: Trial, start: np.ndarray, stop: np.ndarray) -> None:
        """Pool the errors of the forecasts from the offsets ``start`` to ``stop``, thinned evenly if they are many."""
        start = start.clip(min=1)
        counts = (np.minimum(stop, trial.history.lengths - self.steps + 1) - start).clip(min=0)
        bounds = bounds_of(counts)
        if not bounds[-1]:
            return
        size = min(bounds[-1], self.size * max(1, counts.max() // self.reach))
        chosen = np.linspace(0, bounds[-1] - 1, size).round().astype(np.int64)
        series = np.searchsorted(bounds, chosen, "right") - 1
        offset = start[series] + chosen - bounds[series]
        parts = split(trial.history.at(series, offset), self.steps * len(trial.names))
        errors = np.concatenate([trial.actual_after(p) - trial.forecaster.predict_horizon(p).points for p in parts])
        errors = errors.cumsum(1) if self.cumulative else errors
        errors /= np.where(self.scale > 0, self.scale, np.nan)[series, None]
        time = np.concatenate([self.time, offset - self.base[series] + self.steps])
        order = np.argsort(time, kind="stable")
        self.time, self.errors = time[order], np.concatenate([self.errors, errors.astype(np.float32)])[order]

    def scale_at(self, trial: Trial, now: int) -> np.ndarray:
        """The series' deviations at a time. One that was constant at the first origin may have moved since."""
        if not now or self.scale.all():
            return self.scale
        return np.where(self.scale > 0, self.scale, np.nan_to_num(trial.scales(self.base + now)[0]))

    def error_quantiles(self, now: int = 0) -> np.ndarray:
        """The quantiles ``(steps, targets, levels)``, in deviations, of the errors that were known at a time."""
        stop = int(np.searchsorted(self.time, now, "right"))
        start = min(int(np.searchsorted(self.time, now - self.reach)), max(0, stop - self.size // 2))
        errors = np.sort(self.errors[start:stop], 0)
        count = (~np.isnan(errors)).sum(0)
        fewest = int(count[:, (self.scale > 0).any(0)].min(initial=len(errors)))
        if fewest < self.needed:
            self._refuse(fewest)
        level = self.levels[:, None, None]
        rank = np.where(level < 0.5, np.floor((count + 1) * level + 1e-9), np.ceil((count + 1) * level - 1e-9))
        chosen = np.take_along_axis(errors, (rank.astype(np.int64) - 1).clip(0, len(errors) - 1), 0)
        return np.moveaxis(np.nan_to_num(chosen), 0, -1)


def around(points: np.ndarray, scale: np.ndarray, error_quantiles: np.ndarray) -> np.ndarray:
    """Quantiles ``(origins, steps, targets, levels)``, given each origin's deviations ``(origins, targets)``."""
    return points[..., None] + scale[:, None, :, None] * error_quantiles
