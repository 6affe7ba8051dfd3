"""A Dask frame as partitions that each hold whole series. Dask does all the scheduling and shuffling."""

import pickle
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .spelling import Spelling
from .table import EXTENT, as_list, find_column, read_table

FAN_IN = 8  # results that one task combines


def shared(value: Any) -> Any:
    """A snapshot of a value, which Dask sends to each worker once rather than with every task."""
    import cloudpickle
    import dask

    return dask.delayed(pickle.loads)(cloudpickle.dumps(value))


def _id_hashes(frame: pd.DataFrame, id_cols: list[Any]) -> pd.Series:
    """A number for each of a partition's series, whose value is that series' count of rows."""
    ids = pd.DataFrame(dict(enumerate(find_column(frame, name, "id_col").array for name in id_cols)))
    counts = ids.groupby(list(ids), sort=False, observed=True, dropna=False).size()
    return pd.Series(counts.to_numpy(), pd.util.hash_pandas_object(counts.index.to_frame(), index=False).to_numpy())


def _unless_empty[Result](function: Callable[..., Result], frame: pd.DataFrame, *arguments: Any) -> Result | None:
    return function(frame, *arguments) if len(frame) else None


def _combined[Result](combine: Callable[..., Result], *results: Result | None) -> Result | None:
    present = [result for result in results if result is not None]
    return combine(*present) if present else None


def _first_and_last(frame: pd.DataFrame, time_col: Hashable, id_col: Any, spelling: Spelling | None) -> list[Any]:
    times = read_table(frame, time_col, id_col, spelling).times
    return [] if times is None else [times.min(), times.max()]


def _with_extent(frame: pd.DataFrame, extent: tuple[Any, Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame.attrs = {EXTENT: extent}
    return frame


@dataclass(frozen=True)
class Partitions:
    """Lazy pandas frames, none of which shares a series with another. ``rows`` is their total, if it was counted."""

    frames: list[Any]
    rows: int = 0

    @classmethod
    def of(cls, X: Any, id_col: Any) -> "Partitions":
        """The partitions of a Dask frame, shuffled unless a pass over the ids shows that each series is whole."""
        import dask
        import dask.dataframe as dd

        if not (id_cols := as_list(id_col)):
            raise ValueError("A Dask frame must be a panel. Pass Windowizer(id_col=...), or call compute() on it.")
        frames = X.to_delayed()
        meta = pd.Series([], pd.Index([], np.uint64), np.int64)
        counts = dd.from_delayed([dask.delayed(_id_hashes)(frame, id_cols) for frame in frames], meta)
        rows, pieces, series = dask.compute(counts.sum(), counts.size, counts.index.to_series().nunique())
        if not rows:
            raise ValueError("X has no rows. Check the filter or date range that produced it.")
        return cls(frames if pieces == series else cls.shuffled(X, id_col, X.npartitions).frames, int(rows))

    @classmethod
    def shuffled(cls, X: Any, id_col: Any, count: int) -> "Partitions":
        """``count`` partitions, in which equal ids of the same type always have the same place."""
        return cls(X.shuffle(on=as_list(id_col), npartitions=count).to_delayed())

    def with_extent(self, time_col: Hashable, id_col: Any, spelling: Spelling | None = None) -> "Partitions":
        """These partitions, each knowing the first and the last time of all, as ``fill_absent`` needs."""
        import dask

        times = [time for pair in self.map(_first_and_last, time_col, id_col, spelling) for time in pair]
        if not times:
            return self
        extent = dask.delayed((min(times), max(times)), traverse=False)
        return replace(self, frames=[dask.delayed(_with_extent)(frame, extent) for frame in self.frames])

    def lazy(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """``function(frame, *arguments)`` for each partition, not yet computed. An empty one gives None."""
        import dask

        return [dask.delayed(_unless_empty)(function, frame, *arguments) for frame in self.frames]

    def map[Result](self, function: Callable[..., Result | None], *arguments: Any) -> list[Result]:
        """The results of :meth:`lazy` that are not None."""
        import dask

        return [result for result in dask.compute(*self.lazy(function, *arguments)) if result is not None]

    def reduce[Result](
        self, function: Callable[..., object], combine: Callable[..., Result], *arguments: Any
    ) -> Result:
        """The results of :meth:`lazy`, combined on the workers a few at a time."""
        import dask

        results = self.lazy(function, *arguments)
        while len(results) > 1:
            groups = (results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN))
            results = [dask.delayed(_combined)(combine, *group) for group in groups]
        return results[0].compute()
