"""Lazy windows: the series once, and a position for each row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._sklearn import numpy_namespace
from ..limits import require_memory
from .panel import Panel, cut, extremes
from .schema import Schema, one_hot
from .statistics import BLOCK, Scaling


@dataclass(eq=False, repr=False)
class Windows:
    """One window per input row: the ``seq_len`` steps strictly before it.

    :class:`~skts.Windowizer` makes these. They hold each series once, whatever ``seq_len`` is.
    ``numpy.asarray`` gives the lag table, oldest step first, and indexing by rows gives ``Windows`` again.
    """

    panel: Panel
    series: np.ndarray
    position: np.ndarray
    seq_len: int
    schema: Schema
    means: Scaling  # of the channels and the numeric known columns in training: the padding of last resort
    scaling: Scaling | None = None  # set by SeriesScaler
    normalization: str | None = None  # set by WindowNormalizer
    whole: np.ndarray | None = None  # if these are some of the rows, the positions of all

    dtype = np.dtype(np.float64)
    ndim = 2
    device = "cpu"

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the lag table."""
        known = len(self.schema.known) + sum(len(labels) for _, labels in self.schema.known_categorical)
        return len(self), self.seq_len * self.panel.values.shape[1] + known

    def __len__(self) -> int:
        return len(self.position)

    def __repr__(self) -> str:
        sizes = f"rows={len(self)}, seq_len={self.seq_len}, channels={self.panel.values.shape[1]}"
        return f"Windows({sizes}, series={self.panel.n_series})"

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(rows, int | np.integer):
            return np.asarray(self[[rows]])[(0, *rest)]
        whole = self.position if self.whole is None else self.whole
        part = replace(self, series=self.series[rows], position=self.position[rows], whole=whole)
        if all(index is Ellipsis or (isinstance(index, slice) and index == slice(None)) for index in rest):
            return part
        return np.asarray(part)[(slice(None), *rest)]

    def at(self, series: np.ndarray, position: np.ndarray) -> "Windows":
        """The windows before other positions of the same panel."""
        return replace(self, series=series, position=position, whole=None)

    def isolated(self, ahead: int) -> "Windows":
        """These windows, each copied with the next ``ahead`` steps into a series of its own."""
        panel = self.panel.excerpts(self.series, self.position - self.seq_len, self.seq_len + ahead)
        position = panel.bounds[:-1] + self.seq_len
        return replace(self, panel=panel, series=np.arange(len(self)), position=position, whole=None)

    def without_other_rows(self) -> "Windows":
        """These windows on a panel without the rows that indexing left out, which a model must not learn from."""
        if self.whole is None:
            return self
        values = self.panel.values.astype(np.float64)
        values[self.whole] = np.nan
        values[self.position] = self.panel.values[self.position]
        return replace(self, panel=replace(self.panel, values=values))

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """For each series, the position of its first row and the one after its last step."""
        first, last = extremes(self.position, self.series, self.panel.n_series)
        if self.whole is None:
            return first, self.panel.bounds[1:]
        return np.where(last < first, 0, first), np.where(last < first, 0, last + 1)

    def on_panel(self, rows: np.ndarray) -> np.ndarray:
        """Row-aligned ``(rows, columns)`` spread over the panel, NaN elsewhere."""
        out = np.full((len(self.panel.values), rows.shape[1]), np.nan)
        out[self.position] = rows
        return out

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """Under scikit-learn's array API dispatch, windows are NumPy's to convert."""
        return numpy_namespace

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.scaling is not None or self.normalization is not None:
            raise ValueError(
                "These windows passed through SeriesScaler or WindowNormalizer, which only an skts model can "
                "undo. Remove that step, or use StandardScaler in front of other libraries' models."
            )
        require_memory(
            8 * self.shape[0] * self.shape[1],
            f"A lag table of {self.shape[0]:,} rows and {self.shape[1]:,} columns",
            "Lower seq_len, pass fewer rows, or end the pipeline with an skts model, which needs no table.",
        )
        panel, channels = self.panel, self.panel.values.shape[1]
        means = self.means.of(panel.ids, panel.n_series)[0]
        table = np.empty(self.shape, dtype or self.dtype)
        size = max(1, BLOCK // self.shape[1])
        for rows in (slice(start, start + size) for start in range(0, len(self), size)):
            series, position = self.series[rows], self.position[rows]
            lags = cut(panel.values, panel.bounds, series, position - self.seq_len, self.seq_len)
            if (missing := np.isnan(lags)).any():
                count = self.seq_len - missing.sum(1)
                mean = np.where(count > 0, np.nansum(lags, 1) / count.clip(min=1), means[series, :channels])
                lags = np.where(missing, mean[:, None], lags)
            known = cut(panel.known, panel.bounds, series, position, 1)[:, 0]
            numbers, codes = np.split(known, [len(self.schema.known)], 1)
            parts = [lags.reshape(len(lags), -1), np.where(np.isnan(numbers), means[series, channels:], numbers)]
            parts += [one_hot(code, len(labels)) for code, (_, labels) in zip(codes.T, self.schema.known_categorical)]
            table[rows] = np.hstack(parts)
        return table


def sample_windows(samples: np.ndarray | list[np.ndarray], steps: int) -> Windows:
    """Ready-made ``(steps, channels)`` samples as windows, short ones unobserved at the end."""
    if isinstance(samples, np.ndarray):
        panel = Panel.of_samples(samples.reshape(-1, samples.shape[2]), np.full(len(samples), samples.shape[1]))
    else:
        panel = Panel.of_samples(np.concatenate(samples), np.array([len(sample) for sample in samples]))
    channels = panel.values.shape[1]
    schema, means = Schema(list(range(channels))), Scaling.identity(channels)
    return Windows(panel, np.arange(panel.n_series), panel.bounds[:-1] + steps, steps, schema, means)
