"""Trying an ensemble's members on the latest rows, within a time limit."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from ..forecasting.protocol import Forecast
from ..forecasting.smoothing import observed_mean
from ..forecasting.weighing import LEVELS, Outcomes
from ..series.panel import cut
from ..series.windows import Windows
from ..training.split import Split
from .members import Lesson, Member, OutOfTimeError, Question

FEW_SERIES = 5  # series times targets
SHARE_OF_FEW, SHARE_OF_MANY = 0.2, 0.1  # of each series, that validates
FEWEST_ORIGINS, MOST_FORECAST_VALUES = 16, 200_000
GRACE = 0.25  # of the time that a fit took, is allowed for its forecasts even when late, so that it is not wasted
ORIGINS_IN_A_HORIZON = 4  # more would repeat what their neighbours show


@dataclass(frozen=True)
class Validation:
    """The earlier rows, which members learn from in their trial, and the origins after them."""

    lesson: Lesson
    question: Question
    actual: np.ndarray  # (origins, steps, targets)
    counts: np.ndarray  # how much each of those values counts
    independent: float

    @classmethod
    def of(cls, lesson: Lesson, windows: Windows, values: np.ndarray | None, most: int) -> "Validation | None":
        """With at most so many origins, or None if too little is observed after them or before them."""
        targets, horizon, windowed = lesson.targets, lesson.horizon, isinstance(lesson.X, Windows)
        count, panel = len(targets.names), windows.panel
        if windowed:
            share = SHARE_OF_FEW if panel.n_series * count < FEW_SERIES else SHARE_OF_MANY
            valid = Split.of_series(*windows.spans(), share, windows.seq_len, horizon).valid
            independent = valid.counts.sum() / horizon
        else:
            valid = Split.of_samples(windows.position, SHARE_OF_FEW, horizon).valid
            independent = valid.counts.sum()
        most = min(most, MOST_FORECAST_VALUES // (horizon * count), int(ORIGINS_IN_A_HORIZON * independent))
        origins = windows.at(*valid.with_whole(horizon).origins(max(most, FEWEST_ORIGINS)))
        values = targets.on_panel(windows, None) if values is None else values
        actual = cut(values, panel.bounds, origins.series, origins.position, horizon)
        counts = 1.0 * ~np.isnan(actual)
        if panel.weights is not None:
            counts *= panel.weights[origins.position[:, None] + np.arange(horizon), None]
        rows = np.flatnonzero(windows.position < valid.start[windows.series])
        learnable = ~np.isnan(values[windows.position[rows]])
        if not counts.any() or (windowed and learnable.sum(0).min() < min(horizon + 3, len(rows))):
            return None
        earlier = replace(lesson, X=lesson.X[rows], y=None if lesson.y is None else _safe_indexing(lesson.y, rows))
        question = Question(origins, windowed, targets, horizon, LEVELS.tolist())
        return cls(earlier, question, actual, counts, min(independent, len(origins)) * math.sqrt(count))

    def outcomes(self, season: int) -> Outcomes:
        """The values that count, each scaled by its series' mean change over a season."""
        used = self.counts > 0
        scale = np.broadcast_to(self._scales(season)[:, None], used.shape)
        return Outcomes(self.actual[used], scale[used], self.counts[used] / self.counts.sum(), self.independent)

    def _scales(self, season: int) -> np.ndarray:
        """``(origins, targets)``. A series that never changed is scaled as the others are."""
        windows, targets = self.question.windows, self.question.targets
        if targets.channels is None:
            changes = np.abs(self.actual - observed_mean(self.actual.reshape(-1, self.actual.shape[2]), 0))
        else:
            values = np.concatenate([targets.past(windows), self.actual], 1)
            changes = np.abs(values[:, season:] - values[:, :-season])
        series = np.unique(windows.series * self.question.windowed, return_inverse=True)[1]
        total, count = np.zeros((2, series.max() + 1, changes.shape[2]))
        np.add.at(total, series, np.nansum(changes, 1))
        np.add.at(count, series, (~np.isnan(changes)).sum(1))
        scale = total / count.clip(min=1)
        return np.where(scale > 0, scale, np.median(scale[scale > 0]) if scale.any() else 1.0)[series]


@dataclass(frozen=True)
class Attempt:
    """What came of fitting a member: the fitted member and its validation forecast, or an error."""

    member: Member
    seconds: float
    forecast: Forecast | None = None
    error: Exception | None = None


def attempt(
    member: Member, lesson: Lesson, question: Question | None, seed: int, deadline: float, turns: int
) -> Attempt:
    """Fit a member and ask it. It aims at an equal share of the time that is left for that many ``turns``."""
    start = time.time()
    try:
        if start > deadline:
            raise OutOfTimeError
        fitted = member.fitted(lesson, seed, start + (deadline - start) / turns)
        forecast = None if question is None else question.ask(fitted, deadline + GRACE * (time.time() - start))
        if forecast is not None and not all(np.isfinite(part).all() for part in _arrays(forecast)):
            raise ValueError("Its forecasts are not finite.")
    except Exception as error:  # whatever goes wrong in one member, the others go on
        return Attempt(member, time.time() - start, error=error)
    return Attempt(fitted, time.time() - start, forecast)


def _arrays(forecast: Forecast) -> list[np.ndarray]:
    return [part for part in (forecast.points, forecast.quantiles) if part is not None]


def attempts(
    members: list[Member], lesson: Lesson, question: Question | None, seeds: Any, deadline: float, n_jobs: int | None
) -> Iterator[Attempt]:
    """An attempt at each member, in order."""
    workers = effective_n_jobs(n_jobs)
    return Parallel(n_jobs, return_as="generator")(
        delayed(attempt)(member, lesson, question, int(seed), deadline, math.ceil((len(members) - place) / workers))
        for place, (member, seed) in enumerate(zip(members, seeds))
    )
