"""Making the forecasts of a schedule, a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..forecasting.chunks import TICKS, predict, split
from ..forecasting.wrappers import clip_quantiles
from ..series.windows import Windows
from .conformal import ErrorPool, around
from .metrics import Outcome
from .schedule import Schedule
from .trial import Trial

UPDATES = 50  # of conformal quantiles, at most, between two fits


def read_gap(gap: Any, steps: int) -> int:
    """The number of first steps that are left out of each forecast."""
    if not isinstance(gap, int | np.integer) or not 0 <= gap < steps:
        raise ValueError(f"gap={gap!r} must be a whole number from 0 to {steps - 1}: it is part of the {steps} steps.")
    return int(gap)


@dataclass
class Replay:
    """Everything that decides the forecasts of a backtest, so that they can be made again.

    ``models[i]`` forecasts from the origins of ``schedules[i]``. ``pool`` is for models without a learned spread.
    """

    models: list[Any]
    schedules: list[Schedule]
    X: Any
    y: Any
    steps: int
    gap: int
    levels: list[float] | None
    pool: ErrorPool | None = None

    def trials(self, first: Trial | None = None) -> Iterator[tuple[Trial, Schedule]]:
        """Each model on the rows, with its origins. A trial that is already at hand is not made again."""
        for model, schedule in zip(self.models, self.schedules):
            if first is not None and first.estimator is model:
                yield first, schedule
            else:
                yield Trial.of(model, self.X, self.y, self.steps), schedule

    def needs_errors(self, first: Trial) -> bool:
        """Whether quantiles are wanted, and the models have none of their own."""
        if self.levels is None:
            return False
        trial, schedule = next(self.trials(first))
        sample = trial.history.at(schedule.series[:1], schedule.offset[:1])
        return trial.forecaster.predict_horizon(sample, self.levels).quantiles is None

    def gather_errors(self, first: Trial) -> None:
        """Fill the pool with the errors before the first origin, and then with each model's own."""
        assert self.levels is not None
        base = self.schedules[0].base
        cuts = [base + schedule.elapsed().min() for schedule in self.schedules]
        stops = [*cuts[1:], base + self.schedules[-1].elapsed().max()]
        for (trial, _), cut, stop in zip(self.trials(first), cuts, stops):
            self.pool = self.pool or ErrorPool(trial, cut, self.levels)
            self.pool.add(trial, cut, stop)

    def outcomes(self, first: Trial | None = None, series: np.ndarray | None = None) -> Iterator[Outcome]:
        """The forecasts of all series, or of some, beside what happened."""
        for trial, whole in self.trials(first):
            rounds = int(whole.round[-1] - whole.round[0]) + 1
            for part in [whole] if self.pool is None else whole.in_groups(-(-rounds // UPDATES)):
                rows = np.argsort(part.series, kind="stable")
                rows = rows if series is None else rows[np.isin(part.series[rows], series)]
                if len(rows):
                    yield from self._outcomes(trial, trial.history.at(part.series[rows], part.offset[rows]), part)

    def _outcomes(self, trial: Trial, origins: Windows, schedule: Schedule) -> Iterator[Outcome]:
        """The forecasts from origins that share a model and, if there is a pool, the errors known by then."""
        pool, scored = self.pool, slice(self.gap, None)
        if pool is not None:
            now = int((schedule.offset - pool.base[schedule.series]).min())
            scale, errors = pool.scale_at(trial, now), pool.error_quantiles(now)
        for part in split(origins, self.steps * len(trial.names) * (1 + len(self.levels or ())), TICKS):
            forecast = predict(trial.forecaster, part, len(trial.names), self.levels if pool is None else None)
            bands, weights = forecast.quantiles, trial.weights_after(part)
            if pool is not None:
                bands = clip_quantiles(trial.forecaster, around(forecast.points, scale[part.series], errors))
            yield Outcome(
                part.series,
                trial.history.offsets(part),
                trial.actual_after(part)[:, scored],
                forecast.points[:, scored],
                None if bands is None else bands[:, scored],
                None if weights is None else weights[:, scored],
            )
