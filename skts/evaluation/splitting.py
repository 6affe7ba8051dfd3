"""Cross-validation that cuts at timestamps."""

from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from sklearn.model_selection import BaseCrossValidator

from ..series.stamps import read_times, without_periods
from ..series.table import as_pandas, find_column, read_table


class TimeSplit(BaseCrossValidator):
    """Train on all rows before a time, and test on those that follow.

    ``TimeSeriesSplit`` cuts by position: it splits an id-sorted panel by item, and trains a newest-first frame
    on the future. This splitter gives the same folds for any row order.

    Parameters
    ----------
    n_splits : int, default=3
        The number of folds. The last one ends with the data.
    time_col : column label, default=None
        As in :class:`~skts.Windowizer`. The rows of an array are taken to be in time order.
    test_size : int or pandas offset, default=None
        Distinct times in a test fold, or its duration, such as ``"28D"``. By default the times are divided
        into ``n_splits + 1`` equal parts.

    Examples
    --------
    >>> from skts import TimeSplit, datasets
    >>> [(len(train), len(test)) for train, test in TimeSplit(2, test_size="1D").split(datasets.make_hourly(days=5))]
    [(72, 24), (96, 24)]
    """

    def __init__(self, n_splits: int = 3, *, time_col: Hashable = None, test_size: Any = None) -> None:
        self.n_splits, self.time_col, self.test_size = n_splits, time_col, test_size

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The row numbers of each fold's training and test rows."""
        X = as_pandas(X)
        if self.time_col is not None:
            times = read_times(find_column(pd.DataFrame(X), self.time_col, "time_col"), f"Column {self.time_col!r}")
        else:
            times = read_table(X).times if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
        if times is None:
            raise ValueError("TimeSplit found no times in X. Pass time_col, or use TimeSeriesSplit on ordered rows.")
        rank, distinct = pd.factorize(without_periods(times), sort=True)
        back = range(self.n_splits, -1, -1)
        if self.test_size is None or isinstance(self.test_size, int | np.integer):
            size = len(distinct) // (self.n_splits + 1) if self.test_size is None else self.test_size
            cuts = [len(distinct) - k * size for k in back]
        elif isinstance(distinct, pd.DatetimeIndex):
            offset = to_offset(self.test_size)
            scale = distinct if isinstance(offset, pd.offsets.Tick) else distinct.tz_localize(None)
            cuts = [int((scale <= scale[-1] - k * offset).sum()) if k else len(distinct) for k in back]
        else:
            raise ValueError(f"test_size={self.test_size!r} is a duration and X has no dates. Give a number.")
        if self.n_splits < 1 or (np.diff([0, *cuts]) < 1).any():
            raise ValueError(
                f"{len(distinct)} distinct times cannot make n_splits={self.n_splits} folds of "
                f"test_size={self.test_size!r} with rows before them. Lower either."
            )
        for start, stop in pairwise(cuts):
            yield np.flatnonzero(rank < start), np.flatnonzero((rank >= start) & (rank < stop))
