"""What is normal, and the score of how far rows depart from it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .observations import Observations
from .rows import UsualErrors, UsualLevels
from .stretches import UsualStretches

RECORDS = {"spike": 3.5, "quiet": 1.5}  # the parts that keep a record, and the weight of a deviation beyond it
RAREST = 5e-4  # the share of the training rows that may lie beyond a record
LOWEST_RECORD = 4.0


def read_weights(given: dict[str, Any] | None, channels: int) -> dict[str, float]:
    """The weight of every part of the score: those ``given``, and the default for the others.

    Among many channels some stretch is always a little odd, while their levels together say more, so those gain weight.
    """
    root = channels**0.5
    defaults = {"spike": 0.5, "stretch": 1.5, "shape": 3.0, "quiet": 2.0, "level": max(1.0, root / 2), "range": root}
    weights = defaults | (given or {})
    numbers = all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in weights.values())
    if len(weights) > len(defaults) or not numbers or not any(weights.values()):
        raise ValueError(
            f"score_weights={given!r} must map some of {list(defaults)} to numbers that are not negative, and leave at "
            "least one part above 0."
        )
    return {part: float(weight) for part, weight in weights.items()}


@dataclass
class Record:
    """The largest deviations ``(channels,)`` that training showed in one part of the score.

    A deviation beyond them counts once more, in units of ``margin`` and with a ``weight`` of its own. That lets a spike
    or a stuck sensor in one channel raise the alarm, while the part's usual deviations have little say.
    """

    largest: np.ndarray
    weight: float
    margin: float = 0.33

    @classmethod
    def learn(cls, deviations: np.ndarray, weight: float) -> "Record":
        """From the deviations of normal rows."""
        largest = np.quantile(np.abs(np.nan_to_num(deviations)), 1 - RAREST, axis=(0, 1))
        return cls(largest.clip(min=LOWEST_RECORD), weight)

    def excesses(self, deviations: np.ndarray) -> np.ndarray:
        """How far the deviations lie beyond the record."""
        return (np.abs(deviations) - self.largest).clip(min=0) / self.margin


@dataclass
class Profile:
    """The parts of the score and their weights.

    Attributes
    ----------
    stretches : UsualStretches or None
        None if no part that needs it has a weight.
    records : dict of Record
        For the parts that have one.
    tail : float
        Deviations are scored as by a Student t with this many degrees of freedom, so that one wild channel or part
        does not drown the rest.
    """

    weights: dict[str, float]
    errors: UsualErrors
    levels: UsualLevels
    stretches: UsualStretches | None
    records: dict[str, Record]
    tail: float = 10.0

    @classmethod
    def learn(
        cls, seen: Observations, weights: dict[str, float], spans: list[int], steadiness: np.ndarray
    ) -> tuple["Profile", np.ndarray]:
        """The profile of normal rows, and their scores, for which no stretch is compared with one that overlaps it."""
        stretches = measures = None
        if weights["stretch"] or weights["shape"] or weights["quiet"]:
            level_share = steadiness * (weights["level"] > 0)
            stretches, measures = UsualStretches.learn(seen, spans, level_share, remember=weights["shape"] > 0)
        errors, levels = UsualErrors.learn(seen, len(steadiness)), UsualLevels.learn(seen, steadiness)
        profile = cls(weights, errors, levels, stretches, records={})
        parts = profile._deviations(seen, measures)
        profile.records = {name: Record.learn(parts[name], weight) for name, weight in RECORDS.items() if name in parts}
        return profile, profile._total(parts)

    def scores(self, seen: Observations) -> np.ndarray:
        """``(rows, channels)``: 0 at best, and lower for more abnormal values."""
        return self._total(self._deviations(seen))

    def _deviations(self, seen: Observations, measures: dict[str, np.ndarray] | None = None) -> dict[str, np.ndarray]:
        """Those of each part. The ``measures`` of the stretches are taken unless they are given."""
        parts = {
            "spike": self.errors.deviations(seen),
            "level": self.levels.distances(seen),
            "range": self.levels.excesses(seen),
        }
        if self.stretches is not None:
            deviations = self.stretches.deviations(measures or self.stretches.gauge.measure(seen), seen.series)
            parts |= {name: part * seen.observed[:, None] for name, part in deviations.items()}
        return parts

    def _total(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        surprises = {name: self._surprise(deviations) for name, deviations in parts.items()}
        for name, record in self.records.items():
            surprises[name] += record.weight * self._surprise(record.excesses(parts[name]))
        return -np.sum([self.weights[name] * surprise for name, surprise in surprises.items()], axis=0)

    def _surprise(self, deviations: np.ndarray) -> np.ndarray:
        return self.tail * np.log1p(np.nan_to_num(deviations) ** 2 / self.tail).mean(1)
