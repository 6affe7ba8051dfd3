"""Filling the gaps of a series."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from ..parameters import COUNT, one_of, parameter, parameters
from ..series.panel import Panel, find_ids
from ..series.placement import place
from ..series.reading import read_again, read_input
from ..series.schema import Schema
from ..series.statistics import ODD, Scaling, value_range
from ..series.table import Table
from ..series.windows import Windows
from ..training.losses import Loss
from ..training.split import Stretch, held_out, observed_within
from .clipping import read_clip
from .gaps.blend import Blend
from .gaps.frames import with_columns
from .gaps.windows import network_fill, points_and_blocks
from .odd_values import without_odd_values
from .reconstruction import NeuralReconstructor

REPEATS = 2  # how often an epoch may draw each window
SCORED_SHARE = 0.25


def _has_negative(panel: Panel) -> np.ndarray:
    return value_range(panel.values, panel.bounds)[0] < 0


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
    id_col: Any = parameter(
        None, "column label or list of them", "The columns of series ids, as in Windowizer.", str, int, list, None
    )
    clip: Any = parameter(
        "auto",
        '"auto", (low, high) or None',
        'Bounds of the filled values; either may be None. With "auto", a column that was never negative in a series, '
        "in training or in the rows given, is not filled below zero.",
        one_of("auto"),
        tuple,
        list,
        None,
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed values of ``X``, whose rows are time steps. ``y`` is ignored."""
        with self._fitting() as seed:
            read_clip(self.clip)
            self.tallest_spike_: float | None = ODD
            windows = self._training_windows(X)
            self._learn_encoding(windows, windowed=True)
            self._learn_signs(windows.panel)
            self._learn_network(windows, seed)
            self.blend_ = Blend.learn(self._restorer(), windows.panel, seed)
        return self

    def _training_windows(self, X: Any) -> Windows:
        warm = self.__sklearn_is_fitted__()
        table = read_again(self, X, self.encoding_.schema) if warm else read_input(self, X, reset=True)
        schema = self.encoding_.schema if warm else Schema.learn(table)
        panel, position = place(table, schema)
        empty = np.isnan(value_range(panel.values, panel.bounds[[0, -1]])[0][0])
        if empty.any() and not warm:
            name = schema.channels[empty.argmax()]
            raise ValueError(f"Column {name!r} is all NaN, so there is nothing to learn it from. Drop it.")
        steps = self.layout_.seq_len if warm else min(self.seq_len, int(panel.lengths.max()))
        return Windows(self._trusted(panel), table.series, position, steps, schema, Scaling.identity(len(empty)))

    def _trusted(self, panel: Panel) -> Panel:
        """The panel without the odd values, which must not decide the values next to them."""
        return panel if self.tallest_spike_ is None else without_odd_values(panel, self.tallest_spike_)

    def _learn_signs(self, panel: Panel) -> None:
        """Note which channels of which series were negative. The last row, for other series, stands for all."""
        scaling = self.encoding_.scaling
        negative = np.zeros(scaling.loc.shape, bool)
        if self.__sklearn_is_fitted__():
            negative[: len(self.was_negative_) - 1] = self.was_negative_[:-1]
        negative[find_ids(scaling.ids, panel.ids, panel.n_series)] |= _has_negative(panel)
        negative[-1] = negative.any(0)
        self.was_negative_: np.ndarray = negative

    def _learn_network(self, windows: Windows, seed: int) -> None:
        panel, steps = windows.panel, windows.seq_len
        first, end = panel.bounds[:-1], np.maximum(panel.bounds[1:], panel.bounds[:-1] + steps)
        cut = end - held_out(end - first, self.validation_fraction, steps, least_left=2 * steps + 1)
        series, start = Stretch(first, end, end).with_whole(steps).origins()
        observed = observed_within(panel.values, start, steps)
        series, start = series[observed], start[observed]
        split = np.flatnonzero(start + steps <= cut[series]), np.flatnonzero(start >= cut[series])
        if not len(split[0]):  # only the latest rows are observed, so they all train
            split = np.arange(len(start)), split[0]
        self._learn(windows.at(series, start + steps), split, points_and_blocks, Loss(self.loss), REPEATS, seed)

    def _clipped(self, filled: np.ndarray, panel: Panel) -> np.ndarray:
        if self.clip != "auto":
            return filled.clip(*read_clip(self.clip))
        trained = self.was_negative_[find_ids(self.encoding_.scaling.ids, panel.ids, panel.n_series)]
        return np.where((trained | _has_negative(panel)).repeat(panel.lengths, 0), filled, filled.clip(min=0))

    def _estimate(self, panel: Panel, wanted: np.ndarray) -> np.ndarray:
        """An array like the panel's values, of which only the ``wanted`` entries mean anything."""
        network = self._restorer()
        filled = network_fill(network, panel, np.any(wanted, axis=1))
        if self.blend_ is not None:
            self.blend_.improve(network, panel, filled, wanted)
        return self._clipped(filled, panel)

    def _place(self, X: Any) -> tuple[Table, Panel, np.ndarray]:
        self._fitted()
        table = read_again(self, X, self.encoding_.schema)
        return table, *place(table, self.encoding_.schema)

    def _numeric_entries(self, panel: Panel, position: np.ndarray) -> np.ndarray:
        """Which entries of the panel belong to a row and a numeric column of the table."""
        entries = np.zeros(panel.values.shape, bool)
        entries[position, : len(self.encoding_.schema.numeric)] = True
        return entries

    def transform(self, X: Any) -> Any:
        """``X`` in its own type, shape and order, with NaN filled and every observed value untouched."""
        table, panel, position = self._place(X)
        schema = self.encoding_.schema
        values = panel.values[position, : len(schema.numeric)]
        missing = np.isnan(values)
        if missing.any():
            wanted = np.isnan(panel.values) & self._numeric_entries(panel, position)
            values[missing] = self._estimate(self._trusted(panel), wanted)[position, : len(schema.numeric)][missing]
        if isinstance(table.data, np.ndarray):
            return values.astype(table.data.dtype, copy=False)
        if not schema.named:  # fitted on an array, so the frame's names mean nothing
            return values
        columns = {schema.numeric[i]: values[:, i] for i in np.flatnonzero(missing.any(0))}
        if isinstance(X, np.ndarray | list):
            return with_columns(table.data, columns).to_numpy()
        return with_columns(X, columns)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the standardised squared error on a fixed quarter of the observed values, hidden for the purpose."""
        _, panel, position = self._place(X)
        panel, scaling = self._trusted(panel), self.encoding_.scaling
        hidden = np.random.default_rng(0).random(panel.values.shape) < SCORED_SHARE
        scored = hidden & ~np.isnan(panel.values) & self._numeric_entries(panel, position)
        if not scored.any():
            return 0.0
        filled = self._estimate(replace(panel, values=np.where(hidden, np.nan, panel.values)), scored)
        scale = scaling.of(panel.ids, panel.n_series)[1].repeat(panel.lengths, 0)
        scale = np.where(scale > 0, scale, scaling.typical_scale())
        errors, weights = (filled - panel.values) / np.where(scale > 0, scale, 1), np.zeros(len(panel.values))
        weights[position] = 1 if sample_weight is None else sample_weight
        return -float(np.average(errors[scored] ** 2, weights=weights[scored.nonzero()[0]]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
