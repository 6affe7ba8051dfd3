"""What a detector sees of the rows that it scores."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np


@dataclass
class Observations:
    """Values and errors in standardised units, NaN where unobserved.

    Behind a Windowizer a row has one scored step, itself. A ready-made window is one row, and all its steps are scored.

    Attributes
    ----------
    series : ndarray of shape (rows,)
        Each row's series among those of ``fit``, or -1 for another.
    position : ndarray of shape (rows,)
        Where the row's window ends in the panel.
    recent : ndarray of shape (rows, steps, channels)
        The values of the stretch that ends with the scored steps.
    errors, blind : ndarray of shape (rows, scored steps, channels)
        The network's errors, and how little it had to go by, from 0 to 1.
    stretch_errors : ndarray of shape (rows, kinds, channels)
        Its mean absolute errors over stretches.
    missing : ndarray of shape (rows, 1, channels)
        The share of the whole window that is unobserved.
    """

    series: np.ndarray
    position: np.ndarray
    recent: np.ndarray
    errors: np.ndarray
    blind: np.ndarray
    stretch_errors: np.ndarray
    missing: np.ndarray

    @classmethod
    def join(cls, parts: Iterable["Observations"]) -> "Observations":
        """The rows of all the parts."""
        parts = list(parts)
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def where(self, keep: np.ndarray) -> "Observations":
        """Some of the rows."""
        return Observations(*(getattr(self, field.name)[keep] for field in fields(self)))

    @property
    def values(self) -> np.ndarray:
        """The values of the scored steps."""
        return self.recent[:, -self.errors.shape[1] :].astype(np.float64)

    @property
    def observed(self) -> np.ndarray:
        """Whether anything is there to score, ``(rows, channels)``."""
        return ~np.isnan(self.values).all(1)


def mean_of_observed(values: np.ndarray, axis: int | tuple[int, ...], otherwise: float = np.nan) -> np.ndarray:
    """The mean of what is not NaN, and ``otherwise`` where all is."""
    seen = ~np.isnan(values)
    count = seen.sum(axis)
    return np.where(count > 0, np.where(seen, values, 0).sum(axis) / count.clip(min=1), otherwise)


def series_means(values: np.ndarray, series: np.ndarray, count: int, prior_rows: int) -> np.ndarray:
    """For each of ``count`` series, the mean of its rows that are not NaN and of ``prior_rows`` zeros."""
    total, rows = np.zeros((2, count, *values.shape[1:]))
    starts = np.flatnonzero(np.diff(series, prepend=-2))
    np.add.at(total, series[starts], np.add.reduceat(np.nan_to_num(values), starts))
    np.add.at(rows, series[starts], np.add.reduceat(~np.isnan(values), starts, dtype=np.float64))
    return total / (rows + prior_rows)
