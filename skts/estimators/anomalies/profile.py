"""What is normal, and the score of how far rows depart from it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .observations import Observations
from .rows import UsualErrors, UsualLevels
from .stretches import UsualStretches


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
class Profile:
    """The parts of the score and their weights.

    Attributes
    ----------
    tail : float
        Deviations are scored as by a Student t with this many degrees of freedom, so that one wild channel or part
        does not drown the rest.
    stretches : UsualStretches or None
        None if no part that needs it has a weight.
    excess_weight : float
        How much more the part "spike" makes of an error larger than any in training, so that one row of one channel
        can raise the alarm.
    """

    weights: dict[str, float]
    errors: UsualErrors
    levels: UsualLevels
    stretches: UsualStretches | None
    excess_weight: float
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
        profile = cls(weights, errors, levels, stretches, excess_weight=2 * steadiness.shape[1] ** 0.5)
        return profile, profile.scores(seen, measures)

    def _surprise(self, deviations: np.ndarray) -> np.ndarray:
        return self.tail * np.log1p(np.nan_to_num(deviations) ** 2 / self.tail).mean(1)

    def _parts(self, seen: Observations, measures: dict[str, np.ndarray] | None) -> dict[str, np.ndarray]:
        errors, observed = self.errors.deviations(seen), seen.observed
        parts = {
            "spike": self._surprise(errors) + self.excess_weight * self._surprise(self.errors.excesses(errors)),
            "level": self._surprise(self.levels.distances(seen)),
            "range": self._surprise(self.levels.excesses(seen)),
        }
        if self.stretches is not None:
            deviations = self.stretches.deviations(measures or self.stretches.gauge.measure(seen), seen.series)
            parts |= {name: self._surprise(part) * observed for name, part in deviations.items()}
        return parts

    def scores(self, seen: Observations, measures: dict[str, np.ndarray] | None = None) -> np.ndarray:
        """``(rows, channels)``: 0 at best, and lower for more abnormal values. ``measures`` are taken if not given."""
        return -np.sum([self.weights[name] * part for name, part in self._parts(seen, measures).items()], axis=0)
