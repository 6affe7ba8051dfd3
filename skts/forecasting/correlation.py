"""How the errors of a forecast's steps correlate, where the model does not say.

The assumption is that of exponential smoothing: a share of each step's surprise, the persistence, stays in the
level. At 0 the errors are independent, and at 1 they are those of a random walk.
"""

import numpy as np

PERSISTENCES = np.array([0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0])


def correlation_of(persistence: float, steps: int) -> np.ndarray:
    """The ``(steps, steps)`` correlation of errors of which this share persists."""
    earlier = np.minimum.outer(np.arange(steps), np.arange(steps))
    covariance = np.where(np.eye(steps, dtype=bool), 1, persistence) + persistence**2 * earlier
    deviation = np.sqrt(np.diag(covariance))
    return covariance / np.outer(deviation, deviation)


def implied_persistence(deviations: np.ndarray) -> np.ndarray:
    """For each row of ``(forecasts, steps)`` deviations, the one of ``PERSISTENCES`` that their growth implies."""
    if deviations.shape[1] < 2:
        return np.zeros(len(deviations))
    first = np.where(deviations[:, :1] > 0, deviations[:, :1], np.inf)
    growth = ((deviations[:, 1:] / first) ** 2 - 1) / np.arange(1, deviations.shape[1])
    persistence = np.sqrt(np.median(growth, axis=1).clip(0, 1))
    return PERSISTENCES[np.searchsorted((PERSISTENCES[1:] + PERSISTENCES[:-1]) / 2, persistence)]


def continue_correlation(correlation: np.ndarray, steps: int) -> np.ndarray:
    """A model's correlation, continued to more steps with the persistence that comes closest to it."""
    own = len(correlation)
    persistence = min(PERSISTENCES, key=lambda share: abs(correlation_of(share, own).sum() - correlation.sum()))
    longer = correlation_of(persistence, steps)
    longer[:own, :own] = correlation
    return longer
