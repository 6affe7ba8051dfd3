"""Boosted trees that scikit-learn grows, kept as plain arrays.

scikit-learn's own trees are read by compiled code without checks, so a file that holds them must be trusted. These
arrays are safe to load.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

DEPTH = 6
ROWS_AT_ONCE = 512


@dataclass
class Trees:
    """The nodes of all trees, end to end. A leaf is its own child.

    Attributes
    ----------
    offset : float
        What is added to the sum of the leaves.
    roots : ndarray of shape (trees,)
        The first node of each tree.
    feature, threshold, value : ndarray of shape (nodes,)
        What each node compares, and what it predicts if it is a leaf.
    children : ndarray of shape (nodes, 2)
        Where to go if the feature is at most the threshold, and where if it is above.
    """

    offset: float
    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    children: np.ndarray

    @classmethod
    def grow(cls, features: np.ndarray, wanted: np.ndarray, count: int, rate: float, seed: int) -> "Trees":
        """``count`` trees that predict ``wanted`` from finite features."""
        model = HistGradientBoostingRegressor(
            learning_rate=rate,
            max_iter=count,
            max_depth=DEPTH,
            min_samples_leaf=40,
            max_features=0.3,
            max_bins=63,
            early_stopping=False,
            random_state=seed,
        ).fit(features, wanted)
        trees = [tree.nodes for (tree,) in model._predictors]  # scikit-learn has no public way to read them
        sizes, nodes = np.array([len(tree) for tree in trees]), np.concatenate(trees)
        roots = sizes.cumsum() - sizes
        children = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None]
        children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
        feature, threshold, value = (nodes[name].copy() for name in ("feature_idx", "num_threshold", "value"))
        return cls(float(wanted.mean()), roots, feature, threshold, value, children)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The prediction for each row."""
        predicted, children = np.full(len(features), self.offset), self.children.ravel()
        for start in range(0, len(features), ROWS_AT_ONCE):
            block = features[start : start + ROWS_AT_ONCE]
            flat, first, node = block.ravel(), np.arange(len(block))[:, None] * block.shape[1], self.roots
            for _ in range(DEPTH):
                node = children.take(
                    2 * node + (flat.take(first + self.feature.take(node)) > self.threshold.take(node))
                )
            predicted[start : start + ROWS_AT_ONCE] += self.value.take(node).sum(1)
        return predicted
