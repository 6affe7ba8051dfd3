"""Scoring each row of a series by forecasts of it and of the stretch that it ends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...series.panel import cut, extremes, find_ids, ranges
from ...series.statistics import Scaling
from ...series.windows import Windows
from ...training.losses import Loss
from ...training.split import held_out
from ..reconstruction import LARGEST, Restorer
from ..units import Units
from .drift import steadiness
from .observations import Observations, mean_of_observed

BLOCK = 1 << 23  # numbers in the stretches of the rows that are scored at once
SMALLEST_CHANGE = 0.03  # in standardised units
SAMPLED_WINDOWS = 256


class RelativeLoss(Loss):
    """A loss on errors in units of ``size``, which has an entry for each step and channel of a window."""

    size: Tensor

    def __init__(self, loss: Any, size: np.ndarray) -> None:
        super().__init__(loss)
        self.register_buffer("size", torch.from_numpy(size.astype(np.float32)), persistent=False)

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        return super().forward(prediction / self.size, target / self.size, mask)


@dataclass
class SeriesReader:
    """Reads windows that end with the row to score.

    The network sees the start of a window and forecasts its last ``stretch`` steps. A row is judged by the forecasts
    that start within that stretch, so its score depends on nothing outside its window.

    Attributes
    ----------
    stretch : int
        Steps that the network forecasts.
    least_history : int
        Observed steps that a window needs before its row for the row's error to count.
    """

    stretch: int
    least_history: int = 1

    exact: ClassVar[bool] = False
    repeats: ClassVar[int] = 3  # how often an epoch may draw each window

    def spans(self, steps: int) -> list[int]:
        """The lengths of the stretches to measure. Forecasts cover the first two."""
        return [-(-self.stretch // 4), self.stretch, min(2 * self.stretch, steps - 1)]

    def hidden(self, shape: tuple[int, ...], random: np.random.Generator | None = None) -> np.ndarray:
        """The steps that the network does not see."""
        return np.arange(shape[1])[:, None] >= shape[1] - self.stretch

    def held_out(self, windows: Windows, fraction: float) -> np.ndarray:
        """Whether each window ends in the latest ``fraction`` of its series."""
        first, last = extremes(windows.position, windows.series, windows.panel.n_series)
        lengths = np.maximum(last + 1, first) - first
        return windows.position > (last - held_out(lengths, fraction, 1, least_left=3))[windows.series]

    def learnable(self, windows: Windows) -> np.ndarray:
        """Whether each window has a step to forecast from."""
        return windows.position - self.stretch > windows.panel.bounds[windows.series]

    def steadiness(self, windows: Windows, scaling: Scaling) -> np.ndarray:
        """How far the level of each series in ``scaling`` can be relied on."""
        panel, frequency = windows.panel, windows.schema.frequency
        steady, values = np.ones_like(scaling.loc), Units.of(panel, scaling).standardise(panel.values)
        steady[find_ids(scaling.ids, panel.ids, panel.n_series)] = steadiness(values, panel, frequency)
        steady[-1] = 0  # a series that fit did not see has no training level
        return steady

    def loss(self, loss: Any, windows: Windows, scaling: Scaling) -> Loss:
        """The loss relative to repeating the last value, so that near steps count as much as far ones."""
        panel, some = windows.panel, slice(None, None, -(-len(windows) // SAMPLED_WINDOWS))
        series, first = windows.series[some], windows.position[some] - self.stretch - 1
        values = cut(panel.values, panel.bounds, series, first, self.stretch + 1)
        scale = scaling.of(panel.ids, panel.n_series)[1][series, None]
        change = (values[:, 1:] - values[:, :1]) / np.where(scale > 0, scale, 1)
        size = np.ones((windows.seq_len, values.shape[2]))
        size[-self.stretch :] = np.sqrt(mean_of_observed(change**2, 0, otherwise=1)).clip(SMALLEST_CHANGE, 1)
        return RelativeLoss(loss, size)

    def observe(self, windows: Windows, network: Restorer) -> Iterator[Observations]:
        """The observations of windows that are in the panel's order, a block at a time."""
        size = max(4 * self.stretch, BLOCK // (windows.seq_len * windows.panel.values.shape[1]))
        for rows in (slice(start, start + size) for start in range(0, len(windows), size)):
            yield self._observe_block(windows.at(windows.series[rows], windows.position[rows]), network)

    def _observe_block(self, windows: Windows, network: Restorer) -> Observations:
        inputs, _, scale = network.builder(windows).take(slice(None))
        x, scale = inputs["x"].cpu().numpy(), np.where(scale > 0, scale, 1.0)
        errors, stretch_errors = ((part / scale).clip(-LARGEST, LARGEST) for part in self._errors(windows, network))
        gaps = np.isnan(x)
        errors[(~gaps[:, :-1]).sum(1, keepdims=True) < self.least_history] = np.nan
        missing = gaps.mean(1, keepdims=True)
        panel = windows.panel
        return Observations(
            series=find_ids(network.encoding.scaling.ids, panel.ids, panel.n_series)[windows.series],
            position=windows.position,
            recent=x[:, -self.spans(windows.seq_len)[-1] - 1 :].clip(-LARGEST, LARGEST),
            errors=errors,
            blind=np.maximum(missing, gaps[:, -2:-1]),
            stretch_errors=stretch_errors,
            missing=missing,
        )

    def _errors(self, windows: Windows, network: Restorer) -> tuple[np.ndarray, np.ndarray]:
        """In the data's units: each row's error, and three mean absolute errors of stretches that it ends.

        Those are the errors of one forecast over the short stretch, of one over the long stretch, and of all the
        one-step forecasts in the long stretch. A row's own error is that of the forecast from one row earlier or from
        two, whichever is smaller, so that the row after a spike is not blamed for it.
        """
        # Neighbouring rows share most of the forecasts that they need, so each is made once.
        available = np.minimum(windows.position - windows.panel.bounds[windows.series], self.stretch)
        new = np.minimum(available, np.diff(windows.position, prepend=0))
        starts = windows.at(windows.series.repeat(new), ranges(windows.position - new + 1, new))
        errors = self._forecast_errors(starts, network)
        errors = np.pad(errors, ((0, 1), (0, 0), (0, 0)), constant_values=np.nan)  # for starts before the series
        back = np.arange(self.stretch)
        earlier = np.where(back < available[:, None], new.cumsum()[:, None] - 1 - back, -1)
        short, long, _ = self.spans(windows.seq_len)
        one_step = mean_of_observed(np.abs(errors[earlier, 0]), 1)
        stretches = [errors[earlier[:, short - 1], 2], errors[earlier[:, long - 1], 3], one_step]
        first, second = errors[earlier[:, 0], 0], errors[earlier[:, min(1, long - 1)], 1]
        return np.where(np.abs(second) < np.abs(first), second, first)[:, None], np.stack(stretches, 1)

    def _forecast_errors(self, starts: Windows, network: Restorer) -> np.ndarray:
        """For a forecast from the last row of each window: its first two errors, and its mean error over each span."""
        panel, ahead = starts.panel, self.stretch - 1
        builder = network.builder(replace(starts, seq_len=starts.seq_len - ahead), ahead)
        hidden = self.hidden((1, starts.seq_len))

        def compare(rows: slice) -> np.ndarray:
            inputs, loc, scale = builder.take(rows)
            inputs["x"] = F.pad(inputs["x"].mT, (0, ahead), value=torch.nan).mT
            forecast = network.restore(inputs, hidden)[:, -self.stretch :] * np.where(scale > 0, scale, 1.0) + loc
            actual = cut(panel.values, panel.bounds, starts.series[rows], starts.position[rows] - 1, self.stretch)
            errors = actual - forecast
            means = [mean_of_observed(np.abs(errors[:, :span]), 1) for span in self.spans(starts.seq_len)[:2]]
            return np.stack([errors[:, 0], errors[:, min(1, ahead)], *means], 1)

        return np.concatenate(list(builder.map(compare, network.module)))
