"""What a backtest returns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..limits import require_memory
from ..plotting.plots import plot_backtest
from ..series.table import in_library_of
from .binding import Binding
from .metrics import ErrorSums

MOST_KEPT = 1 << 23  # forecast values; more are made again when they are asked for


class Chunk(NamedTuple):
    """Forecasts ``(origins, steps, targets)`` from some origins."""

    series: np.ndarray
    offset: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    quantiles: np.ndarray | None


@dataclass(repr=False, eq=False)
class BacktestResult:
    """The forecasts of :func:`~skts.backtest`, and their errors."""

    _binding: Binding
    _chunks: Callable[[], Iterator[Chunk]]
    _sums: ErrorSums
    n_origins: int
    steps: int

    def __post_init__(self) -> None:
        levels = self._sums.levels
        self._size = self.n_origins * self.steps * len(self._binding.names)
        keep = self._size * (1 if levels is None else 1 + len(levels)) <= MOST_KEPT
        self._kept: list[Chunk] = []
        for chunk in self._chunks():
            self._sums.add(chunk.series, chunk.actual, chunk.predicted, chunk.quantiles)
            self._kept += [chunk] * keep
        if keep:
            self._chunks = self._kept.__iter__

    def __repr__(self) -> str:
        return f"BacktestResult(origins={self.n_origins}, steps={self.steps}, targets={len(self._binding.names)})"

    def metrics(self, by: str | None = None, *, standardize: bool = False) -> pd.Series | pd.DataFrame:
        """Mean errors over all observed values.

        ``smape`` is in percent, from 0 to 200. ``mase`` divides by the mean absolute one-step change of the
        series in training. ``coverage`` is the share of values from the lowest to the highest quantile, and
        ``pinball`` is averaged over the quantiles.

        Parameters
        ----------
        by : {"step", "target", "id"}, default=None
            Return a frame with a row for each, in place of a Series.
        standardize : bool, default=False
            Divide errors by the training deviation of their series and target, as papers do.
        """
        labels = {"step": range(1, self.steps + 1), "target": self._binding.names}
        if self._binding.ids is not None:
            labels["id"] = self._binding.ids.tolist()
        if by is not None and by not in labels:
            raise ValueError(f"by={by!r} must be None or one of {list(labels)}.")
        values = self._sums.metrics(by, standardize)
        return pd.Series(values, dtype=float) if by is None else pd.DataFrame(values, pd.Index(labels[by], name=by))

    def _frame(self, chunks: Iterable[Chunk], targets: list[int]) -> pd.DataFrame:
        binding, steps, levels = self._binding, self.steps, self._sums.levels
        parts = [
            (
                c.series,
                c.offset,
                np.stack([c.actual, c.predicted, *(() if c.quantiles is None else c.quantiles)], -1)[:, :, targets],
            )
            for c in chunks
        ]
        series, offset, values = (np.concatenate(part) for part in zip(*parts))
        order = np.lexsort((offset, series))
        series, position = series[order], binding.main.first[series[order]] + offset[order]
        each = steps * len(targets)
        times = binding.stamps(
            binding.main.windows, series.repeat(steps), (position[:, None] + np.arange(steps)).ravel()
        )
        columns = {} if binding.ids is None else {"id": pd.Index(binding.ids.tolist())[series.repeat(each)]}
        columns |= {
            "origin": times[::steps].repeat(each),
            "time": times.repeat(len(targets)),
            "step": np.tile(np.arange(1, steps + 1).repeat(len(targets)), len(series)),
            "target": pd.Index(binding.names)[np.tile(targets, len(times))],
        }
        names = ["actual", "forecast", *(f"q{level:g}" for level in (() if levels is None else levels))]
        return pd.DataFrame(columns | dict(zip(names, values[order].reshape(-1, len(names)).T)))

    def to_frame(self) -> Any:
        """One row per forecast value.

        The columns are ``id`` (for panels), ``origin`` (the time of the forecast's first step), ``time``,
        ``step``, ``target``, ``actual``, ``forecast`` and ``q<level>`` for each quantile.
        """
        require_memory(120 * self._size, f"A frame of {self._size:,} forecasts", "Use metrics(), or a larger stride.")
        return in_library_of(self._frame(self._chunks(), list(range(len(self._binding.names)))), self._binding.X)

    def plot(self, ax: Any = None, *, by: str | None = None, target: Any = None, id: Any = None) -> Any:
        """Draw forecasts over the actual values, and return the axes.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw. By default a new figure, which shows the error by step beside the forecasts.
        by : "step", default=None
            Draw only the mean absolute error of each step.
        target, id : labels, default=None
            What to draw; by default the first of each.
        """
        if by not in (None, "step"):
            raise ValueError(f"by={by!r} must be None or 'step'.")
        names, ids = self._binding.names, self._binding.ids
        if (target is not None and target not in names) or (id is not None and (ids is None or id not in ids)):
            raise ValueError(f"The backtest has no target={target!r} with id={id!r}. Its targets are {names[:10]}.")
        frame = None
        if by is None:
            counted = self._sums.by_series["seen"].any(1)
            wanted = int(counted.argmax()) if id is None or ids is None else ids.tolist().index(id)

            def own(chunk: Chunk) -> Chunk:
                rows = chunk.series == wanted
                bands = None if chunk.quantiles is None else chunk.quantiles[:, rows]
                return Chunk(chunk.series[rows], chunk.offset[rows], chunk.actual[rows], chunk.predicted[rows], bands)

            frame = self._frame(map(own, self._chunks()), [0 if target is None else names.index(target)])
        return plot_backtest(frame, self.metrics("step")["mae"], ax)
