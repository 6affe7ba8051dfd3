"""The modules that become ONNX graphs: raw windows in, and answers in the user's units out."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..estimators.classifier import NeuralClassifier
from ..estimators.clipping import ROUNDING, read_clip
from ..estimators.regressor import NeuralRegressor
from ..nn.normalization import own_statistics
from ..nn.scaling import hide_odd_values
from ..nn.timesnet import TimesBlock
from ..series.panel import find_ids
from ..training.inference import quantiles_in_units, to_units


def _rows(table: np.ndarray, series: Tensor | None) -> Tensor:
    """Each window's row of a table that has one for every series, as ``(batch, 1, columns)``."""
    values = torch.tensor(table)
    return values[:1, None] if series is None else values[series][:, None]


class Graph(nn.Module):
    """A copy of a model's network on the CPU, behind its standardisation."""

    def __init__(self, model: NeuralRegressor | NeuralClassifier) -> None:
        super().__init__()
        self.head = copy.deepcopy(model.module_).cpu().eval().requires_grad_(False)
        for block in self.head.modules():
            if isinstance(block, TimesBlock):
                block.frequencies()  # settled now, they are constants of the graph
        self.encoding, self.adaptive = model.encoding_, model.windowed_

    def standardise(self, x: Tensor, series: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The standardised windows, and the location and scale of each."""
        scaling = self.encoding.scaling
        loc, scale = _rows(scaling.loc, series), _rows(scaling.scale, series)
        if self.adaptive:
            loc, scale = own_statistics(x, loc, scale, torch.tensor(scaling.typical_scale()))
        return ((x - loc) / torch.where(scale > 0, scale, 1.0)).float(), loc, scale

    def head_inputs(self, z: Tensor, marks: Tensor | None, known: Tensor | None) -> dict[str, Tensor]:
        """The arguments that the heads of all tasks take."""
        inputs = {"x": z, "observed": ~z.isnan()} | ({} if marks is None else {"marks": marks})
        if known is not None:
            loc, scale = map(torch.tensor, self.encoding.known_statistics())
            inputs["known"] = ((known - loc) / scale).float()
        return inputs


class ClassifierGraph(Graph):
    """Gives the probabilities of the classes."""

    def forward(
        self,
        x: Tensor,
        series: Tensor | None = None,
        marks: Tensor | None = None,
        known: Tensor | None = None,
        length: Tensor | None = None,
    ) -> Tensor:
        inputs = self.head_inputs(self.standardise(x, series)[0], marks, known)
        if length is not None:
            inputs["valid"] = torch.arange(x.shape[1]) < length[:, None]
        return self.head(**inputs).double().softmax(1)


class ForecastGraph(Graph):
    """Gives the point forecasts, and their quantiles at any ``levels``."""

    def __init__(self, model: NeuralRegressor, levels: np.ndarray | None) -> None:
        super().__init__(model)
        self.inference = replace(model.inference(), head=self.head)  # type: ignore[arg-type]
        self.targets, self.levels, self.clip = model.targets_, levels, model.clip
        self.y_shape = None if model.windowed_ else model.y_shape_
        signs, ids = model.signs_, model.encoding_.scaling.ids
        self.negative = signs.negative[np.append(find_ids(signs.ids, ids, 1), -1)]  # in the order of `series`

    def _bounds(self, x: Tensor, series: Tensor | None) -> tuple[Tensor, Tensor]:
        """The lowest and the highest forecast, as ``clip`` sets them."""
        low, high = (torch.full((1, 1, 1), bound, dtype=torch.float64) for bound in read_clip(self.clip))
        if self.clip != "auto":
            return low, high
        negative = _rows(self.negative * 1.0, series)
        if self.targets.channels is not None:
            past = to_units(x[..., self.targets.channels], x.new_zeros(1), x.new_ones(1), self.targets)
            negative = negative + (past < -ROUNDING).double().sum(1, keepdim=True)
        return torch.where(negative > 0, low, 0.0), high

    def forward(
        self, x: Tensor, series: Tensor | None = None, marks: Tensor | None = None, known: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        z, loc, scale = self.standardise(x, series)
        z = hide_odd_values(z, self.inference.odd_limit) if self.adaptive else z
        zero = (-loc / torch.where(scale > 0, scale, 1.0)).float().expand(x.shape[0], -1, -1)
        inputs = self.head_inputs(z, marks, known) | {"zero": zero}
        if (external := self.inference.target_scaling()) is not None:
            loc, scale = _rows(external.loc, series), _rows(external.scale, series)
        else:
            loc, scale = loc[..., self.targets.channels], scale[..., self.targets.channels]
        out, (low, high) = self.head(**inputs), self._bounds(x, series)
        points = torch.minimum(torch.maximum(to_units(out, loc, scale, self.targets), low), high)
        if self.levels is None:
            return (points if self.y_shape is None else points.reshape(-1, *self.y_shape),)
        standard = self.inference.quantiles(inputs, out, self.targets, self.levels)
        quantiles = quantiles_in_units(standard, loc, scale, self.targets)
        return points, torch.minimum(torch.maximum(quantiles, low[..., None]), high[..., None])
