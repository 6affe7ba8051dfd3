"""The parts of the score that look at single steps. Each gives deviations ``(rows, scored steps, channels)``."""

from dataclasses import dataclass

import numpy as np

from .observations import Observations, mean_of_observed, series_means

SMALLEST_ERROR = 1e-2  # in standardised units
SHRINKAGE = 0.1  # of the channels' correlations, towards none
PRIOR_ROWS = 10  # a series of a panel needs about this many rows to show that it differs from the others


@dataclass
class UsualErrors:
    """How large the network's errors usually are.

    Attributes
    ----------
    variance, blind_variance : ndarray of shape (channels,)
        Their variance, and what a window with nothing to go by adds to it.
    relative : ndarray of shape (series, channels)
        The size of each series' errors, where that of all is 1.
    """

    variance: np.ndarray
    blind_variance: np.ndarray
    relative: np.ndarray

    @classmethod
    def learn(cls, seen: Observations, n_series: int) -> "UsualErrors":
        """From normal rows."""
        size = mean_of_observed(np.abs(seen.errors), 1) + SMALLEST_ERROR
        relative = 1 + series_means(size / mean_of_observed(size, 0) - 1, seen.series, n_series, PRIOR_ROWS)
        squares = (seen.errors / relative[seen.series, None]) ** 2
        sighted = seen.blind <= np.median(seen.blind, (0, 1))
        variance = mean_of_observed(np.where(sighted, squares, np.nan), (0, 1), otherwise=0) + SMALLEST_ERROR**2
        excess = np.where(sighted, np.nan, squares - variance)
        share = mean_of_observed(np.where(np.isnan(excess), np.nan, seen.blind), (0, 1), otherwise=1)
        return cls(variance, mean_of_observed(excess, (0, 1), otherwise=1).clip(min=0) / share, relative)

    def deviations(self, seen: Observations) -> np.ndarray:
        """The errors over their usual size."""
        usual = np.sqrt(self.variance + seen.blind * self.blind_variance) * self.relative[seen.series, None]
        return seen.errors / usual


@dataclass
class UsualLevels:
    """Where the values usually lie. This keeps a shift abnormal after the network has adapted to it.

    Attributes
    ----------
    steadiness : ndarray of shape (series, channels)
        The share of a value's distance from the centre that counts: 1, but near 0 for a level that drifts.
    centre, low, high : ndarray of shape (channels,)
        The mean and the range of the training values.
    whitening : ndarray of shape (channels, channels)
        Makes centred rows uncorrelated, with unit variance.
    margin : float
        Standardised units beyond the range that count as one deviation.
    """

    steadiness: np.ndarray
    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    whitening: np.ndarray
    margin: float = 0.25

    @classmethod
    def learn(cls, seen: Observations, steadiness: np.ndarray) -> "UsualLevels":
        """From normal rows."""
        values = seen.values
        centre = mean_of_observed(values, (0, 1), otherwise=0)
        variance = mean_of_observed((values - centre) ** 2, (0, 1), otherwise=0).clip(min=SMALLEST_ERROR**2)
        centred = np.nan_to_num((values - centre) * steadiness[seen.series, None]).reshape(-1, len(centre))
        centred /= np.sqrt((~np.isnan(values)).sum((0, 1)).clip(min=1))
        covariance = (1 - SHRINKAGE) * centred.T @ centred
        np.fill_diagonal(covariance, variance)
        variances, axes = np.linalg.eigh(covariance)
        low, high = np.fmin.reduce(values, (0, 1)), np.fmax.reduce(values, (0, 1))
        return cls(steadiness, centre, low, high, axes / np.sqrt(variances) @ axes.T)

    def _centred(self, seen: Observations) -> np.ndarray:
        return (seen.values - self.centre) * self.steadiness[seen.series, None]

    def distances(self, seen: Observations) -> np.ndarray:
        """The distance from the centre, given how the channels correlate."""
        return np.nan_to_num(self._centred(seen)) @ self.whitening

    def excesses(self, seen: Observations) -> np.ndarray:
        """How far the values lie outside the range."""
        values = self._centred(seen) + self.centre
        return np.maximum(values - self.high, self.low - values).clip(min=0) / self.margin
