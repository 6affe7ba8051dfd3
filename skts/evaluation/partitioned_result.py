"""The backtest of a Dask frame: the error sums of its partitions, added up."""

import copy
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..series.partitions import Partitions, shared
from ..series.table import as_list, find_column
from .partitioned import first_route, partitions_of
from .result import WORST, BacktestResult

type Run = Callable[[Any, pd.DataFrame], BacktestResult | None]  # backtests an estimator on a partition
type Grouping = tuple[str | None, int, bool]  # the arguments of BacktestResult.totals

KEPT: list[Grouping] = list(product([None, "step", "target", "origin"], [1], [False, True]))


class Summary(NamedTuple):
    """What is kept of the backtest of one partition."""

    origins: int
    steps: int
    gap: int
    levels: list[float] | None
    totals: list[pd.DataFrame]
    ranks: np.ndarray


def _summary(frame: pd.DataFrame, run: Run, estimator: Any, groupings: list[Grouping]) -> Summary | None:
    if (result := run(estimator, frame)) is None:
        return None
    totals = [result.totals(*grouping) for grouping in groupings]
    return Summary(result.n_origins, result.steps, result.gap, result.levels, totals, result.ranks())


def _added(totals: tuple[pd.DataFrame, ...]) -> pd.DataFrame:
    joined = pd.concat(totals)
    levels = list(range(joined.index.nlevels))
    return joined.groupby(level=levels, sort=joined.index.name != "target").sum(min_count=1)


def _forecasts(frame: pd.DataFrame, run: Run, estimator: Any) -> pd.DataFrame | None:
    result = run(estimator, frame)
    return None if result is None else result.to_frame()


def _like(frame: pd.DataFrame | None, empty: pd.DataFrame) -> pd.DataFrame:
    return empty if frame is None else frame.astype(empty.dtypes)


def _rows_of(frame: pd.DataFrame, id_cols: list[Any], ids: list[Any]) -> pd.DataFrame:
    own = pd.MultiIndex.from_arrays([find_column(frame, name, "id_col") for name in id_cols])
    return frame[own.isin([id if len(id_cols) > 1 else (id,) for id in ids])]


class PartitionedResult(BacktestResult):
    """A :class:`BacktestResult` that holds only sums over all series.

    Metrics by id or with another ``season``, the forecasts themselves and their plot each take another pass over
    the frame, with a copy of the estimator.
    """

    def __init__(self, partitions: Partitions, run: Run, estimator: Any, parts: list[Summary]) -> None:
        self._partitions, self._run, self._estimator = partitions, run, estimator
        self.n_origins, self._ranks = sum(part.origins for part in parts), np.sum([part.ranks for part in parts], 0)
        self.steps, self.gap, self.levels = parts[0].steps, parts[0].gap, parts[0].levels
        self._totals = dict(zip(KEPT, map(_added, zip(*(part.totals for part in parts)))))
        self._names = self._totals["target", 1, False].index.tolist()

    @classmethod
    def of(cls, estimator: Any, X: Any, run: Run) -> "PartitionedResult | None":
        """Backtest each partition. The result is None if none has an origin."""
        partitions = partitions_of(X, first_route(estimator))
        parts = partitions.map(_summary, run, shared(estimator), KEPT)
        return cls(partitions, run, copy.deepcopy(estimator), parts) if parts else None

    def totals(self, by: str | None = None, season: int = 1, standardize: bool = False) -> pd.DataFrame:
        """The sums behind :meth:`metrics`, over all partitions."""
        grouping = by, season, standardize
        if grouping not in self._totals:
            parts = self._partitions.map(_summary, self._run, shared(self._estimator), [grouping])
            self._totals[grouping] = _added(tuple(part.totals[0] for part in parts))
        return self._totals[grouping].copy()

    def ranks(self) -> np.ndarray:
        """The ranks of all partitions."""
        return self._ranks

    def to_frame(self) -> Any:
        """A lazy Dask frame with one row per forecast value. One partition is computed now, for its types."""
        import dask
        import dask.dataframe as dd

        parts = self._partitions.lazy(_forecasts, self._run, shared(self._estimator))
        computed = (part.compute() for part in parts)
        empty = next(frame for frame in computed if frame is not None)[:0]
        return dd.from_delayed([dask.delayed(_like)(part, empty) for part in parts], empty, verify_meta=False)

    def plot(
        self, ax: Any = None, *, by: str | None = None, target: Any = None, id: Any = None, last: Any = "auto"
    ) -> Any:
        """As :meth:`BacktestResult.plot`, which is given the rows of the series that it draws."""
        if by is not None:
            return super().plot(ax, by=by)
        ids = [id] if id is not None else self.metrics("id")["mase"].nlargest(WORST).index.tolist()
        id_cols = as_list(first_route(self._estimator).windowizer.id_col)
        rows = pd.concat(self._partitions.map(_rows_of, id_cols, shared(ids)))
        if not len(rows) or (result := self._run(self._estimator, rows)) is None:
            raise ValueError(f"The backtest has no forecast of id={id!r}.")
        return result.plot(ax, target=target, id=id, last=last)
