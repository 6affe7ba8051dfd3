"""Lazy windows: the series once, and a position for each row."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._sklearn import numpy_namespace
from ..limits import require_memory
from .ids import id_columns
from .labels import Labels
from .panel import Panel, cut, extremes, last_observed, ranges
from .population import Population
from .schema import Schema, one_hot
from .statistics import BLOCK, Scaling

if TYPE_CHECKING:
    from .targets import Targets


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
    labels: Labels = field(default_factory=Labels)
    targets: "Targets | None" = None  # what the Windowizer found y to be, in fit only
    measured: tuple[np.ndarray, Scaling] | None = None  # the values that fit has measured, and their statistics
    automatic: bool = False  # whether seq_len was chosen by "auto", and so may differ in a further fit
    population: Population | None = None  # all the series, if these windows are a sample from a Dask frame
    y: Any = None  # the targets of these rows, in memory, if fit was given a lazy y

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
        part = replace(
            self, series=self.series[rows], position=self.position[rows], whole=whole, population=None, y=None
        )
        if all(index is Ellipsis or (isinstance(index, slice) and index == slice(None)) for index in rest):
            return part
        return np.asarray(part)[(slice(None), *rest)]

    def at(self, series: np.ndarray, position: np.ndarray) -> "Windows":
        """The windows before other positions of the same panel."""
        return replace(self, series=series, position=position, whole=None)

    def times(self, series: np.ndarray, position: np.ndarray) -> pd.Index:
        """The times of positions, as the user gives times; the row numbers within each series if there are none."""
        step, frequency = self.panel.steps(series, position), self.schema.frequency
        if frequency is None:
            return pd.Index(step, name=None if self.panel.ids is None else "step")
        return frequency.stamps(step, self.panel.phase[series], self.labels.no_times()).rename(self.labels.time_name)

    def index(self, series: np.ndarray, position: np.ndarray) -> pd.Index:
        """The times of positions, behind a level for each id column."""
        times = self.times(series, position)
        if self.panel.ids is None:
            return times
        ids = [pd.factorize(column, sort=True) for column in id_columns(self.panel.ids)]
        codes, levels = zip(*[(codes[series], level) for codes, level in ids], pd.factorize(times, sort=True))
        return pd.MultiIndex(levels, codes, names=[*self.labels.id_names, times.name], verify_integrity=False)

    def require_whole(self, user: str) -> None:
        """Refuse a sample where only the whole panel would do."""
        if self.population is not None:
            raise ValueError(
                f"{user} cannot learn from a Dask frame that is larger than a sample. Put an skts regressor "
                "straight after the Windowizer, or call compute() on some of the frame's series."
            )

    def channel_scaling(self) -> Scaling:
        """What a model should standardise the channels by: a SeriesScaler's statistics, or else the panel's."""
        if self.scaling is not None:
            return self.scaling
        if self.measured is not None and self.measured[0] is self.panel.values:
            return self.measured[1]
        return Scaling.standard(self.panel.values, self.panel.bounds, self.panel.ids)

    def static_values(self) -> np.ndarray:
        """The static known columns ``(series, columns)``."""
        panel = self.panel
        static = panel.known[:, self.schema.static_places]
        return last_observed(static, panel.bounds, np.arange(panel.n_series), panel.bounds[1:])[0]

    def _excerpts(self, series: np.ndarray, first: np.ndarray, length: int | np.ndarray) -> Panel:
        """Stretches of the panel, in which static columns go on after the end of their series."""
        panel = self.panel.excerpts(series, first, length)
        if self.schema.static:
            beyond = (panel.stops - self.panel.stops[series]).clip(0, length)
            position = ranges(panel.bounds[1:] - beyond, beyond)
            panel.known[position[:, None], self.schema.static_places] = self.static_values()[series.repeat(beyond)]
        return panel

    def isolated(self, ahead: int) -> "Windows":
        """These windows, each copied with the next ``ahead`` steps into a series of its own."""
        panel = self._excerpts(self.series, self.position - self.seq_len, self.seq_len + ahead)
        position = panel.bounds[:-1] + self.seq_len
        return replace(self, panel=panel, series=np.arange(len(self)), position=position, whole=None)

    def _blind(self) -> tuple[np.ndarray, np.ndarray]:
        """The windows, in time order, with a channel that was observed before them but not in them.

        The second result has the last values of such channels, and NaN for the others.
        """
        panel, previous = self.panel, self.position - 1
        suspect = (previous < panel.bounds[self.series]) | (previous >= panel.bounds[self.series + 1])
        if len(panel.values) < 4 * len(self):
            suspect[~suspect] = np.isnan(panel.values).any(1)[previous[~suspect]]
        else:
            suspect[~suspect] = np.isnan(panel.values[previous[~suspect]]).any(1)
        rows = np.flatnonzero(suspect)
        if not len(rows):
            return rows, panel.values[:0]
        rows = rows[np.lexsort((self.position[rows], self.series[rows]))]
        levels, at = panel.last_observed(self.series[rows], self.position[rows])
        levels[at >= self.position[rows, None] - self.seq_len] = np.nan
        blind = ~np.isnan(levels).all(1)
        return rows[blind], levels[blind]

    def with_last_level(self, ahead: int = 1) -> "Windows":
        """These windows, but a channel with nothing observed in a window holds its last observed value throughout.

        Such windows move to further series at the end of the panel, with ``ahead`` steps of what is known beyond them.
        """
        rows, levels = self._blind()
        if not len(rows):
            return self
        series, position = self.series[rows], self.position[rows]
        # Overlapping windows that carry the same levels share one stretch, so that a long outage is copied once.
        changed = ((levels[1:] != levels[:-1]) & ~(np.isnan(levels[1:]) & np.isnan(levels[:-1]))).any(1)
        opens = np.append(True, changed | (np.diff(series) != 0) | (np.diff(position) > self.seq_len))
        first = position[opens] - self.seq_len
        lengths = position[np.append(opens[1:], True)] - first
        stretches = self._excerpts(series[opens], first, lengths + ahead)
        past = ranges(stretches.bounds[:-1], lengths)
        stretches.values[past] = np.fmax(stretches.values[past], levels[opens].repeat(lengths, 0))  # one of two is NaN
        panel, moved = self.panel.join(stretches), self.panel.n_series + opens.cumsum() - 1
        new_series, new_position = self.series.copy(), self.position.copy()
        new_series[rows], new_position[rows] = moved, panel.positions(moved, self.panel.steps(series, position))
        return replace(self, panel=panel, series=new_series, position=new_position, whole=None)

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
        self.require_whole("Another library's model")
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
        return self.with_last_level()._lag_table(dtype or self.dtype)

    def _lag_table(self, dtype: Any) -> np.ndarray:
        panel, channels = self.panel, self.panel.values.shape[1]
        means = self.means.of(panel.ids, panel.n_series)[0]
        static = self.static_values() if self.schema.static else None
        table = np.empty(self.shape, dtype)
        size = max(1, BLOCK // self.shape[1])
        for rows in (slice(start, start + size) for start in range(0, len(self), size)):
            series, position = self.series[rows], self.position[rows]
            lags = cut(panel.values, panel.bounds, series, position - self.seq_len, self.seq_len)
            known = cut(panel.known, panel.bounds, series, position, 1)[:, 0]
            if static is not None:
                beyond = np.flatnonzero(position >= panel.bounds[series + 1])
                known[beyond[:, None], self.schema.static_places] = static[series[beyond]]
            features = self._known_features(known, means[series, channels:])
            table[rows] = np.hstack([_padded(lags, means[series, :channels]).reshape(len(lags), -1), *features])
        return table

    def _known_features(self, known: np.ndarray, means: np.ndarray) -> list[np.ndarray]:
        """The numeric known columns, with ``means`` for NaN, and an indicator for each label of the others."""
        numbers, codes = np.split(known, [len(self.schema.known)], 1)
        indicators = [one_hot(code, len(labels)) for code, (_, labels) in zip(codes.T, self.schema.known_categorical)]
        return [np.where(np.isnan(numbers), means, numbers), *indicators]


def _padded(lags: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Windows in which NaN is replaced by the window's mean, or by ``otherwise`` if the window has none."""
    if not (missing := np.isnan(lags)).any():
        return lags
    count = lags.shape[1] - missing.sum(1)
    mean = np.where(count > 0, np.nansum(lags, 1) / count.clip(min=1), otherwise)
    return np.where(missing, mean[:, None], lags)


def sample_windows(samples: np.ndarray | list[np.ndarray], steps: int) -> Windows:
    """Ready-made ``(steps, channels)`` samples as windows, short ones unobserved at the end."""
    if isinstance(samples, np.ndarray):
        panel = Panel.of_samples(samples.reshape(-1, samples.shape[2]), np.full(len(samples), samples.shape[1]))
    else:
        panel = Panel.of_samples(np.concatenate(samples), np.array([len(sample) for sample in samples]))
    channels = panel.values.shape[1]
    schema, means = Schema(list(range(channels))), Scaling.identity(channels)
    return Windows(panel, np.arange(panel.n_series), panel.bounds[:-1] + steps, steps, schema, means)
