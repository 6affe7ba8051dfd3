"""What a forecaster learns from: windows, the targets that follow them, and the split into training and validation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..series.statistics import ODD, ODD_SHARE, Scaling, value_range
from ..series.targets import Targets
from ..series.windows import Windows
from .split import Split, Stretch, observed_within

SPARSE_SHARE = 0.2  # well under a half, since a panel's sparse series hide among its others
SAMPLE = 100_000  # values


@dataclass(frozen=True)
class Columns:
    """Some columns of a panel's values, and the statistics ``(series, all columns)`` that standardise them."""

    values: np.ndarray
    bounds: np.ndarray
    loc: np.ndarray
    scale: np.ndarray
    chosen: list[int]

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value ``(series, all columns)``."""
        return value_range(self.values, self.bounds)

    def without_odd_values(self) -> "Columns":
        """These columns with NaN for the few values that lie very far from the rest of their series."""
        low, high = self.extremes
        suspects = np.argwhere((np.maximum(high - self.loc, self.loc - low) > ODD * self.scale) & (self.scale > 0))
        if not len(suspects):
            return self
        values = np.array(self.values)
        for series, column in suspects:
            own = values[self.bounds[series] : self.bounds[series + 1], column]
            odd = np.abs(own - self.loc[series, column]) > ODD * self.scale[series, column]
            if odd.sum() <= max(2, ODD_SHARE * len(own)):
                own[odd] = np.nan
        return replace(self, values=values)

    def is_sparse(self) -> bool:
        """Whether a column is often at its usual lowest value, as sales are at 0: its median would never leave it."""
        count = min(len(self.values), SAMPLE // len(self.chosen) + 1)
        rows = np.random.default_rng(0).choice(len(self.values), count, replace=False)
        for column in self.values[rows[:, None], self.chosen].T:
            column = column[~np.isnan(column)]
            if len(column):
                lowest = np.quantile(column, SPARSE_SHARE / 2, method="lower")  # a few refunds may lie below it
                if (column == lowest).mean() > SPARSE_SHARE and (column != lowest).any():
                    return True
        return False


@dataclass(frozen=True)
class TrainingSet:
    """The windows of a fit, and the targets that follow them on the same panel.

    Attributes
    ----------
    windows : Windows
        Their panel has NaN for odd values.
    inputs : Columns
        That panel's values. The chosen columns are those that the targets continue.
    outputs : Columns
        The targets, odd ones included: a loss that one value cannot decide may learn a real spike from them.
    usual_outputs : Columns
        The targets without the odd ones. This is ``inputs`` itself where the targets are simply its next steps.
    """

    windows: Windows
    inputs: Columns
    outputs: Columns
    usual_outputs: Columns
    horizon: int
    split: Split

    @classmethod
    def of(
        cls,
        windows: Windows,
        targets: Targets,
        y: np.ndarray | None,
        scalings: tuple[Scaling, Scaling | None],
        horizon: int,
        split: Split,
    ) -> "TrainingSet":
        """``y`` holds the targets at each position, or is None if they are the channels as they stand.

        ``scalings`` are those of the channels and, for targets that are no channels, of the targets.
        """
        panel, own = windows.panel, list(range(len(targets.names)))
        loc, scale = scalings[0].of(panel.ids, panel.n_series)
        raw = outputs = Columns(panel.values, panel.bounds, loc, scale, targets.channels or own)
        if y is not None and scalings[1] is not None:
            outputs = Columns(y, panel.bounds, *scalings[1].of(panel.ids, panel.n_series), own)
        elif y is not None:
            outputs = Columns(targets.to_channel_units(y), panel.bounds, loc[:, raw.chosen], scale[:, raw.chosen], own)
        inputs = raw.without_odd_values()
        if inputs is not raw:
            windows = replace(windows, panel=replace(panel, values=inputs.values))
        return cls(windows, inputs, outputs, inputs if y is None else outputs.without_odd_values(), horizon, split)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any value is unobserved."""
        return bool(np.isnan(self.inputs.values.sum()) or np.isnan(self.usual_outputs.values.sum()))

    @cached_property
    def sparse(self) -> bool:
        """Whether the targets call for their mean rather than their median."""
        return self.outputs.is_sparse()

    @cached_property
    def weighted(self) -> bool:
        """Whether some observed targets count more than others."""
        weights = self.windows.panel.weights
        return weights is not None and bool(np.ptp(weights[weights > 0]))

    def at(self, stretch: Stretch, most: int | None = None) -> Windows:
        """The windows of a stretch that have something to learn from and something to learn."""
        series, position = stretch.origins(most)
        if self.has_gaps:
            steps, outputs = self.windows.seq_len, self.usual_outputs
            ahead = np.minimum(self.horizon, stretch.until[series] - position)
            back = np.minimum(steps, position - self.inputs.bounds[series])
            every = len(outputs.chosen) == outputs.values.shape[1]
            useful = observed_within(outputs.values if every else outputs.values[:, outputs.chosen], position, ahead)
            useful &= observed_within(self.inputs.values, position - back, back)
            series, position = series[useful], position[useful]
        return self.windows.at(series, position)
