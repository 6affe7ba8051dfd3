"""How much each member of an ensemble should count, from its errors on origins that it had not seen."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # at which members are compared
SHRINKAGE = 0.4  # the pull towards equal weights, after one independent forecast; it fades with their square root
SMALLEST_WEIGHT = 0.03  # a member that would get less is not worth its time
FARTHEST = 10.0  # in scales: an actual value counts as no farther than this from the forecasts


@dataclass
class Outcomes:
    """What followed the validation origins.

    Attributes
    ----------
    actual, scale, counts : ndarray of shape (values,)
        The observed values, the usual error of each one's series, and each one's share of the loss.
    independent : float
        About how many forecasts with no step in common these are.
    """

    actual: np.ndarray
    scale: np.ndarray
    counts: np.ndarray
    independent: float

    def loss(self, quantiles: np.ndarray) -> float:
        """The scaled quantile loss of ``(values, LEVELS)``."""
        error = self.actual[:, None] - quantiles
        return float(2 * (error * (LEVELS - (error < 0))).mean(1) @ (self.counts / self.scale))


def choose_weights(outcomes: Outcomes, quantiles: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, for members' ``quantiles`` of shape ``(members, values, LEVELS)``."""
    equal, reach = np.full(len(quantiles), 1 / len(quantiles)), FARTHEST * outcomes.scale
    actual = outcomes.actual.clip(quantiles[..., 0].min(0) - reach, quantiles[..., -1].max(0) + reach)
    errors = (actual[:, None] - quantiles) * (outcomes.counts / outcomes.scale)[:, None]
    least = (errors * (LEVELS - (errors < 0))).sum((1, 2)).min()
    if not least > 0:  # some member is exact
        exact = ~errors.any((1, 2))
        return exact / exact.sum()
    errors /= least
    pull = SHRINKAGE / np.sqrt(max(outcomes.independent, 1))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.tensordot(errors, LEVELS - (np.tensordot(weights, errors, 1) < 0), 2)
        return weights @ gradient + pull * np.square(weights - equal).sum(), gradient + 2 * pull * (weights - equal)

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    weights = minimize(loss_and_gradient, equal, jac=True, bounds=[(0, 1)] * len(equal), constraints=whole, tol=1e-6).x
    weights = np.where(weights < min(SMALLEST_WEIGHT, equal[0] / 2), 0, weights)
    return weights / weights.sum()
