"""Solving DLinear outright: with squared loss it is ridge regression."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from ..nn.decomposition import trend_matrix
from ..nn.dlinear import DLinear
from ..nn.heads import ForecastHead
from .encoding import Encoding
from .horizons import Goal, Horizons, head_inputs
from .ridge import Ridge, Sums
from .split import Stretch
from .training_set import TrainingSet
from .window_sums import BLOCK, WindowSums

TRAIN, ALL = ("train",), ("train", "between", "valid")
MOST_READOUT_WINDOWS = 100_000


def _stretches(data: TrainingSet) -> dict[str, Stretch]:
    """The origins with a whole horizon, in the three parts that make up all of them."""
    parts = {"train": data.split.train, "between": data.split.between(data.horizon), "valid": data.split.valid}
    return {name: stretch.with_whole(data.horizon) for name, stretch in parts.items()}


def in_logarithms(data: TrainingSet) -> TrainingSet:
    """A training set of positive channels as their logarithms, which need no further scaling."""
    inputs = data.inputs
    logs = replace(inputs, values=np.log(inputs.values), loc=np.log(inputs.loc), scale=np.ones_like(inputs.scale))
    return replace(data, inputs=logs, outputs=logs, usual_outputs=logs)


class BackboneSolver:
    """Sets DLinear's weights to the optimum under the penalty ``alpha * (|seasonal|² + |trend|²)``.

    ``alpha`` may be "auto". With a ``period``, windows are weighed by their noise, as :class:`WindowSums` says.
    """

    def __init__(self, net: DLinear, data: TrainingSet, alpha: float | str, period: int | None) -> None:
        self.net, steps = net, net.layout.seq_len
        trend = trend_matrix(steps, net.kernel_size)
        self.both = torch.cat([torch.eye(steps, dtype=torch.float64) - trend, trend], 1)
        # Weights w on the window cost least as the pair both.T @ inv(M) @ w, with M = both @ both.T = root @ root.T.
        self.root = torch.linalg.cholesky(self.both @ self.both.T)
        self.windows = {name: data.at(stretch) for name, stretch in _stretches(data).items()}
        self.sums = WindowSums(data, net.normalize, period)
        places = list(range(len(data.inputs.chosen)))
        self.groups = [[place] for place in places] if net.individual else [places]
        self.shared = None if net.individual else self._ridge(places)  # one for each channel would not fit in memory
        self.alphas = [self._for(group).choose_alpha() if isinstance(alpha, str) else alpha for group in self.groups]

    def _collect(self, places: list[int], part: str, sums: Sums) -> None:
        self.sums.add(sums, self.windows[part], places)

    def _ridge(self, places: list[int]) -> Ridge:
        return Ridge(partial(self._collect, places), self.net.layout.seq_len, self.net.layout.pred_len, self.root)

    def _for(self, group: list[int]) -> Ridge:
        return self.shared or self._ridge(group)

    @property
    def alpha(self) -> float | np.ndarray:
        """The penalty, for each channel if each has its own weights."""
        return np.array(self.alphas) if self.net.individual else self.alphas[0]

    @torch.no_grad()
    def solve(self, parts: Sequence[str]) -> None:
        """Set the weights to the optimum for those parts of the origins."""
        net = self.net
        for group, alpha in zip(self.groups, self.alphas):
            weights, intercept = self._for(group).solve(parts, alpha)
            seasonal, trend = (torch.linalg.solve_triangular(self.root.T, weights, upper=True).T @ self.both).chunk(
                2, 1
            )
            own = group[0] if net.individual else slice(None)
            for parameter, value in ((net.seasonal, seasonal), (net.trend, trend), (net.bias, intercept)):
                parameter[own] = value.to(parameter)


class ReadoutSolver:
    """Fits the read-out of past covariates to what the backbone leaves, by a second ridge regression."""

    def __init__(self, head: ForecastHead, data: TrainingSet, encoding: Encoding) -> None:
        assert head.past is not None
        self.head, self.past, self.data, self.encoding = head, head.past, data, encoding
        self.stretches = _stretches(data)
        self.share = min(1.0, MOST_READOUT_WINDOWS / data.split.everything.counts.sum())
        outputs, features = self.past.weight.shape
        self.ridge = Ridge(self._collect, features, outputs)
        self.alpha = self.ridge.choose_alpha()

    @torch.no_grad()
    def _collect(self, part: str, sums: Sums) -> None:
        stretch, device = self.stretches[part], self.past.weight.device
        most = int(self.share * stretch.counts.sum()) + 1
        horizons = Horizons(self.data, stretch, self.encoding, device, Goal(), draws=most, most=most)
        layout = self.head.backbone.layout
        size = max(1, BLOCK // max(layout.seq_len * self.data.inputs.values.shape[1], *self.past.weight.shape))
        self.head.past = None  # so that the head gives the backbone's part alone
        try:
            for start in range(0, len(horizons), size):
                index = np.arange(start, min(start + size, len(horizons)))
                inputs = head_inputs(horizons.builder, index)[0]
                design = self.past.features(self.head.bounded(inputs["x"]), inputs.get("observed"))
                left = horizons.targets(index)[0] - self.head(**inputs)
                sums.add(F.pad(design.cpu().double(), (0, 1), value=1.0), left.flatten(1).cpu().double())
        finally:
            self.head.past = self.past

    @torch.no_grad()
    def solve(self, parts: Sequence[str]) -> None:
        """Set the read-out to the optimum for those parts of the origins."""
        weights, intercept = self.ridge.solve(parts, self.alpha)
        self.past.weight.copy_(weights.T)
        self.past.bias.copy_(intercept)
