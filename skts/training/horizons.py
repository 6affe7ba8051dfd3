"""Batches of windows with the horizons that follow them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..nn.scaling import WindowScale
from ..series.windows import Windows
from .augmentation import mix
from .batches import Batch, Examples
from .builder import BatchBuilder
from .cutter import WindowCutter, to_device
from .encoding import Encoding
from .split import Stretch
from .training_set import TrainingSet

MOST_ORIGINS = 1 << 20  # from which a stage of training draws
HALF_LIFE_SHARE, HALF_LIFE_HORIZONS = 0.5, 8


def head_inputs(builder: BatchBuilder, index: np.ndarray | slice) -> tuple[dict[str, Tensor], np.ndarray, np.ndarray]:
    """As :meth:`BatchBuilder.take`, with the further input of a forecasting head: where a raw 0 lies."""
    inputs, loc, scale = builder.take(index)
    zero = (-loc / np.where(scale > 0, scale, 1.0)).clip(-1e30, 1e30)
    return inputs | {"zero": to_device(zero.astype(np.float32), builder.device).to(inputs["x"].dtype)}, loc, scale


class Goal(NamedTuple):
    """How batches are made for a loss.

    Attributes
    ----------
    relative : bool
        Whether the loss takes each window's scale, as :class:`RelativeLoss` does.
    keeps_odd : bool
        Whether odd targets count, which only a loss that bounds their influence can afford.
    mixup : float
        The share of the training windows to which a multiple of another is added.
    """

    relative: bool = False
    keeps_odd: bool = False
    mixup: float = 0.0


class Horizons:
    """The windows of one stretch of a training set, cut a batch at a time. ``draws`` is how many will be cut."""

    def __init__(
        self,
        data: TrainingSet,
        stretch: Stretch,
        encoding: Encoding,
        device: torch.device,
        goal: Goal,
        *,
        draws: int = 0,
        most: int = MOST_ORIGINS,
    ) -> None:
        self.data, self.goal, self.device = data, goal, device
        self.windows: Windows = data.at(stretch, most)
        series, self.horizon = self.windows.series, data.horizon
        self.room = stretch.until[series] - self.windows.position  # the steps of each horizon that count
        self.lengths = (stretch.until - data.inputs.bounds[:-1])[series]
        passes = -(-draws // max(1, len(self.windows)))
        self.builder = BatchBuilder(self.windows, encoding, self.windows.seq_len, self.horizon, device, passes=passes)
        self.outputs = outputs = data.outputs if goal.keeps_odd else data.usual_outputs
        statistics = outputs.loc, outputs.scale
        self.cutter = WindowCutter(outputs.values, outputs.bounds, statistics, self.horizon, device, windows=draws)
        weights = np.asarray(data.windows.panel.weights)
        self.weights = (weights / weights[weights > 0].mean()).astype(np.float32) if data.weighted else None

    def __len__(self) -> int:
        return len(self.windows)

    def recency(self) -> np.ndarray:
        """How often to draw each window: recent ones more, and those with a cut-off horizon a little less."""
        half_life = np.maximum(HALF_LIFE_SHARE * self.lengths, HALF_LIFE_HORIZONS * self.horizon)
        return 0.5 ** (self.room / half_life) * np.sqrt(np.minimum(self.room / self.horizon, 1))

    def targets(self, index: np.ndarray) -> tuple[Tensor, bool]:
        """The standardised horizons, NaN where they do not count, and whether there is any such step."""
        y, gappy, _, _ = self.cutter.cut(self.windows.series[index], self.windows.position[index])
        y = _chosen(y, self.outputs.chosen)
        if (room := self.room[index]).min() >= self.horizon:
            return y, gappy
        beyond = np.arange(self.horizon)[:, None] >= room[:, None, None]
        return y.masked_fill(to_device(beyond, self.device), torch.nan), True

    def _counted(self, index: np.ndarray, y: Tensor) -> Tensor:
        """A mask of the observed targets, or their weights."""
        if self.weights is None:
            return ~y.isnan()
        position = self.windows.position[index, None] + np.arange(self.horizon)
        return ~y.isnan() * to_device(self.weights.take(position, mode="clip")[..., None], self.device)

    def gather(self, index: np.ndarray, random: np.random.Generator) -> Batch:
        """A batch for the loss."""
        inputs, (y, gappy) = head_inputs(self.builder, index)[0], self.targets(index)
        if self.goal.mixup:
            inputs["x"], y = mix(inputs["x"], y, self.goal.mixup, random, self.data.inputs.chosen)
        if not self.goal.relative:
            return Batch(inputs, (y, self._counted(index, y)) if gappy or self.weights is not None else y)
        unit = WindowScale.of(inputs["x"], inputs.get("observed"), inputs["zero"]).unit
        return Batch(inputs, (y, self._counted(index, y), _chosen(unit, self.data.inputs.chosen)))

    def examples(self, by_recency: bool = False) -> Examples:
        """All the windows, for skorch."""
        return Examples(np.arange(len(self)), self.gather, self.recency() if by_recency else None)


def _chosen(x: Tensor, columns: list[int]) -> Tensor:
    return x if columns == list(range(x.shape[-1])) else x[..., columns]
