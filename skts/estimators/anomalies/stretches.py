"""The parts of the score that look at stretches. Each gives deviations ``(rows, kinds, channels)``."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .observations import Observations, mean_of_observed, series_means
from .rows import PRIOR_ROWS
from .shapes import Memory

SMALLEST_SPREAD = 0.1  # of the logarithm of a measure; training has too few separate stretches to trust less
PADDING = {"error": 0.05, "distance": 0.05, "movement": 0.01}  # the share of its mean added before the logarithm
SMALLEST_PADDING = 1e-3  # in standardised units
TOLERATED_GAPS = 0.03  # the share of a stretch that may be missing, beyond twice what training usually lacked


@dataclass
class LogScale:
    """The usual size of a measure that is never negative, and how far its logarithm strays up and down.

    ``centre`` is ``(series, kinds, channels)``, and the others are ``(kinds, channels)``.
    """

    padding: np.ndarray
    centre: np.ndarray
    up: np.ndarray
    down: np.ndarray

    @classmethod
    def learn(cls, measure: np.ndarray, series: np.ndarray, n_series: int, padding_share: float) -> "LogScale":
        """From the measures of normal rows."""
        padding = padding_share * mean_of_observed(measure, 0) + SMALLEST_PADDING
        logs = np.log(measure + padding)
        own = series_means(logs - mean_of_observed(logs, 0), series, n_series, PRIOR_ROWS)
        median = pd.DataFrame((logs - own[series]).reshape(len(logs), -1)).median().to_numpy()
        centre = own + median.reshape(padding.shape)
        strays = (np.maximum(sign * (logs - centre[series]), 0) for sign in (1, -1))
        up, down = (np.sqrt(2 * mean_of_observed(stray**2, 0) + SMALLEST_SPREAD**2) for stray in strays)
        return cls(padding, centre, up, down)

    def above(self, measure: np.ndarray, series: np.ndarray) -> np.ndarray:
        """By how many deviations the measure is larger than usual."""
        return (np.log(measure + self.padding) - self.centre[series]).clip(min=0) / self.up

    def below(self, measure: np.ndarray, series: np.ndarray) -> np.ndarray:
        """By how many deviations it is smaller."""
        return (self.centre[series] - np.log(measure + self.padding)).clip(min=0) / self.down


@dataclass
class Gauge:
    """Measures the stretches that rows end. A measure is NaN where too much of its stretch is missing.

    Attributes
    ----------
    spans : list of int
        The lengths of the stretches, shortest first.
    most_missing : ndarray of shape (channels,)
        The share of a stretch that may be unobserved.
    memories : list of Memory
        One for each span, or none if shapes are not compared.
    """

    spans: list[int]
    most_missing: np.ndarray
    memories: list[Memory]

    def measure(self, seen: Observations, training: bool = False) -> dict[str, np.ndarray]:
        """The network's errors, the movement from step to step, and the distance from the nearest training stretch.

        For the ``training`` rows, no stretch is compared with one that overlaps it.
        """
        missing = np.stack([np.isnan(seen.recent[:, -span:]).mean(1) for span in self.spans], 1)
        complete, changes = missing <= self.most_missing, np.abs(np.diff(seen.recent, axis=1))
        movement = np.stack([mean_of_observed(changes[:, -span:], 1) for span in self.spans], 1)
        measures = {
            # A forecast rests on the whole window, so all of that must be there.
            "error": np.where(seen.missing <= self.most_missing, seen.stretch_errors, np.nan),
            "movement": np.where(complete, movement, np.nan),
        }
        if self.memories:
            distances = np.stack([memory.distances(seen, training) for memory in self.memories], 1)
            measures["distance"] = np.where(complete, distances, np.nan)
        return measures


@dataclass
class UsualStretches:
    """What the measures of stretches are usually like.

    A long stretch still holds an anomaly for a while after it has ended. So that the alarm ends with it, no deviation
    counts for more than ``lingering``, plus ``support`` times what the shortest stretch shows.
    """

    gauge: Gauge
    scales: dict[str, LogScale]
    lingering: float = 1.5
    support: float = 2.5

    @classmethod
    def learn(
        cls, seen: Observations, spans: list[int], level_share: np.ndarray, remember: bool
    ) -> tuple["UsualStretches", dict[str, np.ndarray]]:
        """From normal rows, whose measures it gives too. With ``remember``, shapes are compared."""
        memories = [Memory.learn(seen, span, level_share) for span in spans if remember]
        gauge = Gauge(spans, 2 * np.median(seen.missing, (0, 1)) + TOLERATED_GAPS, memories)
        measures = gauge.measure(seen, training=True)
        scales = {
            name: LogScale.learn(measure, seen.series, len(level_share), PADDING[name])
            for name, measure in measures.items()
        }
        return cls(gauge, scales), measures

    def deviations(self, measures: dict[str, np.ndarray], series: np.ndarray) -> dict[str, np.ndarray]:
        """The parts "stretch", "quiet" and, if shapes are compared, "shape"."""
        errors = self.scales["error"].above(measures["error"], series)
        quiet = self.scales["movement"].below(measures["movement"], series)
        if "distance" not in measures:
            return {"stretch": errors, "quiet": quiet}
        shape = self.scales["distance"].above(measures["distance"], series)
        most = self.lingering + self.support * np.fmax(shape[:, :1], quiet[:, :1])
        return {"stretch": np.minimum(errors, most), "quiet": quiet, "shape": np.minimum(shape, most)}
