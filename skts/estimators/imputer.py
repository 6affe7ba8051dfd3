"""Filling the gaps of a series."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from ..parameters import COUNT, parameter, parameters
from ..series.panel import Panel, ranges
from ..series.placement import place
from ..series.reading import read_again, read_input
from ..series.schema import Schema
from ..series.statistics import Scaling, value_range
from ..series.table import Table
from ..series.windows import Windows
from ..training.builder import BatchBuilder
from ..training.origins import Origins, held_out, observed_within
from .reconstruction import NeuralReconstructor, restore


def _anchored(panel: Panel, steps: int) -> np.ndarray:
    """A copy of the values in which no window is empty: long gaps get a few linearly interpolated points."""
    values = panel.values.astype(np.float64)
    position = np.arange(len(values))
    low, high = (part.repeat(panel.lengths) for part in (panel.bounds[:-1], panel.bounds[1:]))
    for column in (column for column in values.T if np.isnan(column).any()):
        seen = ~np.isnan(column)
        before = np.maximum(np.maximum.accumulate(np.where(seen, position, -1)), low - 1)
        after = np.minimum(np.minimum.accumulate(np.where(seen, position, len(values))[::-1])[::-1], high)
        spaced = (position - before) % max(1, steps // 2) == 0
        at = np.flatnonzero(~seen & (after - before >= steps) & spaced & ((before >= low) | (after < high)))
        left = np.where(before[at] >= low[at], before[at], after[at])
        right = np.where(after[at] < high[at], after[at], left)
        column[at] = column[left] + (column[right] - column[left]) * (at - left) / (right - left).clip(min=1)
    return values


def _with_columns(X: Any, columns: dict[Any, np.ndarray]) -> Any:
    """A copy of a frame or series, of any library, with some columns replaced."""
    if isinstance(X, pd.Series):
        return _with_columns(X.to_frame(), columns).iloc[:, 0].rename(X.name)
    if isinstance(X, pd.DataFrame):
        out = X.copy()
        for name, column in columns.items():
            out[name] = pd.array(column, dtype=X[name].dtype) if X[name].dtype.kind == "f" else column
        return out
    native = nw.from_native(X, eager_only=True, allow_series=True)
    frame = native.to_frame() if isinstance(native, nw.Series) else native
    frame = frame.with_columns(nw.new_series(*pair, backend=frame.implementation) for pair in columns.items())
    return (frame[native.name] if isinstance(native, nw.Series) else frame).to_native()


@parameters
class NeuralImputer(OneToOneFeatureMixin, TransformerMixin, NeuralReconstructor):
    """Base class of the imputers.

    Attributes
    ----------
    net_, module_, history_
        The skorch net, its torch module and its record of the epochs.
    """

    seq_len: int = parameter(96, "int", "Steps that the network sees at once.", COUNT)
    time_col: Hashable = parameter(None, "column label", "The column of times, as in Windowizer.", str, int, None)
    id_col: Hashable = parameter(None, "column label", "The column of series ids, as in Windowizer.", str, int, None)

    def _hidden(self, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
        """Points at a rate that varies by window, and blocks in single channels and in all at once."""
        batch, steps, channels = shape
        rate = random.uniform(0.02, 0.5, (batch, 1, 1)).astype(np.float32)
        hidden = random.random((batch, channels, steps), np.float32) < rate
        blocked = random.random((batch, channels + 1)) < 0.15  # the last column stands for all channels
        length, place = random.random((2, np.count_nonzero(blocked), 1))
        length = 1 + np.floor(length * max(1, steps // 3))
        since = np.arange(steps) - np.floor(place * (steps - length + 1))
        blocks = np.zeros((*blocked.shape, steps), bool)
        blocks[blocked] = (since >= 0) & (since < length)
        return (hidden | blocks[:, :-1] | blocks[:, -1:]).mT

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed values of ``X``, whose rows are time steps. ``y`` is ignored."""
        with self._fitting() as seed:
            warm = self.__sklearn_is_fitted__()
            table = read_again(self, X, self.encoding_.schema) if warm else read_input(self, X, reset=True)
            schema = self.encoding_.schema if warm else Schema.learn(table)
            panel, position = place(table, schema)
            empty = np.isnan(value_range(panel.values, panel.bounds[[0, -1]])[0][0])
            if empty.any() and not warm:
                name = schema.channels[empty.argmax()]
                raise ValueError(f"Column {name!r} is all NaN, so there is nothing to learn it from. Drop it.")
            steps = self.module_.backbone.layout.seq_len if warm else min(self.seq_len, int(panel.lengths.max()))
            windows = Windows(panel, table.series, position, steps, schema, Scaling.identity(panel.values.shape[1]))
            self._learn_encoding(windows, windowed=True)
            first, end = panel.bounds[:-1], np.maximum(panel.bounds[1:], panel.bounds[:-1] + steps)
            starts = Origins.split(first, end, held_out(end - first, self.validation_fraction, steps), 0, steps, 0)
            starts = starts.where(observed_within(panel.values, starts.position, steps)).trainable()
            windows = windows.at(starts.series, starts.position + steps)
            self._learn(windows, np.flatnonzero(starts.train), np.flatnonzero(starts.valid), seed)
        return self

    def _estimate(self, panel: Panel, wanted: np.ndarray) -> np.ndarray:
        """The values with the rows ``wanted`` filled, from half-overlapping windows weighted to their centres."""
        module, device, _ = self._inference()
        steps = module.backbone.layout.seq_len
        panel, stride = replace(panel, values=_anchored(panel, steps)), max(1, steps // 2)
        spare = (panel.lengths - steps).clip(min=0)
        counts = -(-spare // stride) + 1
        series = np.arange(panel.n_series).repeat(counts)
        first = panel.bounds[series] + np.minimum(ranges(np.zeros_like(counts), counts) * stride, spare[series])
        end = np.minimum(first + steps, panel.bounds[series + 1])
        before = np.append(0, wanted.cumsum())
        series, first, end = (part[before[end] > before[first]] for part in (series, first, end))
        windows = Windows(panel, series, first + steps, steps, self.encoding_.schema, self.encoding_.scaling)
        builder = BatchBuilder(windows, self.encoding_, steps, 0, device, adaptive=True)
        total, weights = np.zeros(panel.values.shape), np.zeros(len(panel.values))
        taper = np.minimum(np.arange(steps) + 1, np.arange(steps, 0, -1)) ** 2.0

        def fill(rows: slice) -> tuple[slice, np.ndarray]:
            inputs, loc, scale = builder.take(rows)
            return rows, restore(module, inputs, np.zeros(1, bool))[0].cpu().numpy() * scale + loc

        for rows, estimate in builder.map(fill, module):
            position = first[rows, None] + np.arange(steps)
            inside = position < end[rows, None]
            np.add.at(total, position[inside], (estimate * taper[:, None])[inside])
            np.add.at(weights, position[inside], np.broadcast_to(taper, inside.shape)[inside])
        return np.where(np.isnan(panel.values), total / weights.clip(min=1)[:, None], panel.values)

    def _place(self, X: Any) -> tuple[Table, Panel, np.ndarray]:
        self._fitted()
        table = read_again(self, X, self.encoding_.schema)
        return table, *place(table, self.encoding_.schema)

    def _fill(self, panel: Panel, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numeric columns of the rows, filled, and where they were missing."""
        values = panel.values[position, : len(self.encoding_.schema.numeric)]
        missing = np.isnan(values)
        if missing.any():
            wanted = np.zeros(len(panel.values), bool)
            wanted[position] = missing.any(1)
            values[missing] = self._estimate(panel, wanted)[position, : values.shape[1]][missing]
        return values, missing

    def transform(self, X: Any) -> Any:
        """``X`` in its own type, shape and order, with NaN filled and every observed value untouched."""
        table, panel, position = self._place(X)
        values, missing = self._fill(panel, position)
        if isinstance(table.data, np.ndarray):
            return values.astype(table.data.dtype, copy=False)
        if not self.encoding_.schema.named:  # fitted on an array, so the frame's names mean nothing
            return values
        columns = {self.encoding_.schema.numeric[i]: values[:, i] for i in np.flatnonzero(missing.any(0))}
        if isinstance(X, np.ndarray | list):
            return _with_columns(table.data, columns).to_numpy()
        return _with_columns(X, columns)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the standardised squared error on a fixed quarter of the observed values, hidden for the purpose."""
        _, panel, position = self._place(X)
        hidden = np.random.default_rng(0).random(panel.values.shape) < 0.25
        filled, missing = self._fill(replace(panel, values=np.where(hidden, np.nan, panel.values)), position)
        scale = self.encoding_.scaling.of(panel.ids, panel.n_series)[1].repeat(panel.lengths, 0)
        scale = np.where(scale > 0, scale, self.encoding_.scaling.typical_scale())
        actual, scale = (part[position, : filled.shape[1]][missing] for part in (panel.values, scale))
        errors = ((filled[missing] - actual) / np.where(scale > 0, scale, 1)) ** 2
        return -float(np.nansum(errors) / max(1, np.isfinite(errors).sum()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
