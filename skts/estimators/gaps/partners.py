"""Regressing a channel on whichever related channels are observed at the same step."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform

GROUP = 16  # the most channels that inform each other, which keeps the cost linear in the channels
MOST_ROWS, CHUNK = 10_000, 4096
FEWEST_ROUNDS, MOST_ROUNDS, PATTERNS_IN_ALL_ROUNDS = 5, 100, 20_000
PRIOR_ROWS_PER_CHANNEL = 0.25  # of unrelated channels, which keeps every matrix invertible


def related_groups(values: np.ndarray) -> list[np.ndarray]:
    """The channels in groups of at most ``GROUP``, with strongly correlated ones together."""
    if values.shape[1] <= GROUP:
        return [np.arange(values.shape[1])]
    values = np.nan_to_num(values)
    values /= np.linalg.norm(values, axis=0).clip(min=1e-12)
    distances = squareform((1 - np.abs(values.T @ values)).clip(min=0), checks=False)
    groups: list[list[int]] = [[]]
    pending = [to_tree(linkage(distances, "average"))]
    while pending:
        node = pending.pop()
        if node.count > GROUP:
            pending += [node.left, node.right]
        elif len(groups[-1]) + node.count <= GROUP:
            groups[-1] += node.pre_order()
        else:
            groups.append(node.pre_order())
    return [np.array(group) for group in groups]


def with_constant(values: np.ndarray) -> np.ndarray:
    """The values, and a last column of ones that gives each regression its intercept."""
    return np.column_stack([values, np.ones(len(values))])


def patterns_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patterns of observed columns, and the pattern of each row."""
    bits = 1 << np.arange(values.shape[1])
    codes, pattern = np.unique(~np.isnan(values) @ bits, return_inverse=True)
    return (codes[:, None] & bits) > 0, pattern


def _among_observed(moments: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    return np.where(patterns[:, :, None] & patterns[:, None], moments, np.eye(len(moments)))


def regressions(moments: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """For each pattern, the matrix that takes a row with zeros in its gaps to the row's expected value."""
    return np.linalg.solve(_among_observed(moments, patterns), moments * patterns[:, :, None]).mT


def mapped(values: np.ndarray, maps: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Each row, with zeros in its gaps, times the matrix of its pattern."""
    values = np.nan_to_num(values)
    for rows in (slice(start, start + CHUNK) for start in range(0, len(values), CHUNK)):
        values[rows] = (maps[pattern[rows]] @ values[rows, :, None])[..., 0]
    return values


def changes(values: np.ndarray, bounds: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's change from the step before, NaN if unknown, and the change that its partners imply."""
    actual = np.diff(with_constant(values), axis=0, prepend=0)
    actual[bounds[:-1]] = np.nan
    patterns, pattern = patterns_of(actual)
    precision = np.linalg.inv(_among_observed(moments, patterns))
    from_the_others = np.eye(len(moments)) - precision / precision.diagonal(axis1=1, axis2=2)[..., None]
    return actual[:, :-1], mapped(actual, from_the_others, pattern)[:, :-1]


def _moments(values: np.ndarray, groups: int) -> np.ndarray:
    """The second moments of rows with gaps, by expectation and maximisation (Dempster et al., 1977)."""
    values = with_constant(values[~np.isnan(values).all(1)])
    if len(values) > MOST_ROWS:
        values = values[np.random.default_rng(0).choice(len(values), MOST_ROWS, replace=False)]
    width = values.shape[1]
    moments, prior = np.eye(width), PRIOR_ROWS_PER_CHANNEL * width
    if not len(values):
        return moments
    patterns, pattern = patterns_of(values)
    counts, rows = np.bincount(pattern), np.nan_to_num(values[np.argsort(pattern)])
    products = np.add.reduceat(rows[:, :, None] * rows[:, None], counts.cumsum() - counts)
    unrelated = np.diag((rows**2).sum(0) / (counts @ patterns).clip(min=1) + 1e-6)
    rounds = np.clip(PATTERNS_IN_ALL_ROUNDS // (len(patterns) * groups), FEWEST_ROUNDS, MOST_ROUNDS)
    for _ in range(rounds):
        maps = regressions(moments, patterns)
        unexplained = len(rows) * moments - np.tensordot(counts, maps, 1) @ moments
        total = (maps @ products @ maps.mT).sum(0) + unexplained
        previous, moments = moments, (total + total.T + 2 * prior * unrelated) / (2 * (len(rows) + prior))
        if np.abs(moments - previous).max() < 1e-5:
            break
    return moments


@dataclass
class Partners:
    """Groups of related channels.

    Attributes
    ----------
    groups : list of ndarray
        The channels of each group.
    moments : list of ndarray
        The second moments of each group's channels and of a constant.
    slopes : ndarray of shape (channels,)
        How much of the change that its partners implied each channel showed in training.
    """

    groups: list[np.ndarray]
    moments: list[np.ndarray]
    slopes: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, bounds: np.ndarray) -> "Partners":
        """From standardised values with gaps."""
        groups, slopes = related_groups(values), np.zeros(values.shape[1])
        moments = [_moments(values[:, group], len(groups)) for group in groups]
        for group, own in zip(groups, moments):
            actual, implied = changes(values[:, group], bounds, own)
            slopes[group] = np.nansum(actual * implied, 0) / (implied**2).sum(0).clip(min=1e-12)
        return cls(groups, moments, slopes)
