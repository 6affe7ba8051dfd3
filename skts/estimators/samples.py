"""Reading a classifier's ready-made samples, and recognising those that come in another layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from ..series.panel import ranges
from ..series.windows import Windows

FEWEST_SUSPECT_CHANNELS = 10
CHANNELS_FIRST_ADVICE = "If each sample is (channels, steps), as in aeon and sktime, set channels_first=True."
LONG_FRAME_ADVICE = (
    "If its rows are the steps of several samples, pass a list of samples and one label for each: "
    "[sample.to_numpy() for _, sample in X.groupby(level=0, sort=False)], with the ids as the first index level. "
    "If each row is a whole sample, pass X.to_numpy()."
)


def is_list_of_samples(X: Any) -> bool:
    """Whether ``X`` lists samples one by one, rather than the rows of a table."""
    listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1)
    return listed and len(X) > 0 and np.ndim(X[0]) > 0 and (np.ndim(X[0]) == 2 or len(set(map(len, X))) > 1)


def read_list(X: Any, channels_first: bool) -> list[np.ndarray]:
    """Each sample as ``(steps, channels)``."""
    samples = [check_array(x, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan") for x in X]
    samples = [(x.T if channels_first else x).reshape(x.shape[-1 if channels_first else 0], -1) for x in samples]
    if len(widths := {x.shape[1] for x in samples}) > 1:
        raise ValueError(
            f"The samples have from {min(widths)} to {max(widths)} channels, but only their steps may differ. Pass "
            f"each as (steps, channels). {CHANNELS_FIRST_ADVICE}"
        )
    return samples


def _roughness(samples: Sequence[np.ndarray] | np.ndarray, axis: int) -> float:
    changes = np.concatenate([np.abs(np.diff(x, axis=axis)).ravel() for x in samples[:32]])
    changes = changes[~np.isnan(changes)]
    return float(changes.mean()) if len(changes) else np.inf


def refuse_channels_first(samples: Sequence[np.ndarray] | np.ndarray) -> None:
    """Refuse samples with more channels than steps, unless they are clearly smoother along their steps."""
    steps, channels = max(map(len, samples)), samples[0].shape[1]
    if channels > max(steps, FEWEST_SUSPECT_CHANNELS - 1) and _roughness(samples, 0) > 0.7 * _roughness(samples, 1):
        raise ValueError(
            f"Samples are read as (steps, channels), which gives these {steps} steps of {channels} channels. "
            f"{CHANNELS_FIRST_ADVICE} If they do have {channels} channels, set channels_first=False."
        )


def refuse_long_frame(X: Any, y: Any = None, steps: int | None = None) -> None:
    """Refuse a frame whose rows are steps, or whose cells are series. Either would be read as a row for each sample.

    The labels ``y`` give such a frame away in ``fit``, and the fitted number of ``steps`` afterwards.
    """
    if not isinstance(X, pd.DataFrame) or X.empty:
        return
    if np.ndim(X.iloc[0, 0]):
        raise ValueError(
            "The cells of X are series. Pass a list of (steps, channels) samples: "
            "[np.column_stack(row) for row in X.to_numpy()]."
        )
    if isinstance(X.index, pd.MultiIndex) and steps not in (None, X.shape[1]):
        raise ValueError(f"X has {X.shape[1]} columns, and the model was fitted on {steps} steps. {LONG_FRAME_ADVICE}")
    if y is None:
        return
    labels = np.asarray(y).ravel()
    if len(labels) < len(X):
        raise ValueError(f"X has {len(X)} rows and y has {len(labels)} labels. {LONG_FRAME_ADVICE}")
    if isinstance(X.index, pd.MultiIndex) and len(labels) == len(X):
        by_id = pd.Series(labels).groupby(X.index.codes[0])
        if by_id.size().min() > 1 and by_id.nunique().max() == 1:
            raise ValueError(f"X has several rows for each id, and y is the same in all of them. {LONG_FRAME_ADVICE}")


def stretch(sample: np.ndarray, steps: int) -> np.ndarray:
    """A sample resampled to ``steps`` by linear interpolation."""
    at = np.linspace(0, len(sample) - 1, steps)
    low, high = sample[np.floor(at).astype(int)], sample[np.ceil(at).astype(int)]
    return low + (high - low) * (at % 1)[:, None]


def covering_windows(windows: Windows) -> tuple[Windows, np.ndarray]:
    """Evenly spaced windows that cover each sample from end to end, and how many each sample has."""
    excess = (windows.panel.lengths - windows.seq_len).clip(min=0)
    counts = 1 + -(-excess // windows.seq_len)
    sample = np.arange(len(windows)).repeat(counts)
    shift = ranges(np.zeros_like(counts), counts) * excess[sample] // (counts[sample] - 1).clip(min=1)
    return windows.at(sample, windows.position[sample] + shift), counts
