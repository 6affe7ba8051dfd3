"""Solving DLinear outright: with squared loss it is ridge regression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from ..nn.decomposition import trend_matrix
from ..nn.dlinear import DLinear
from ..nn.heads import ForecastHead
from ..nn.normalization import InstanceNorm
from ..series.targets import Targets
from ..series.windows import Windows
from .encoding import Encoding
from .horizons import Goal, Horizons, head_inputs
from .ridge import Ridge
from .split import Split, Stretch
from .sums import Sums
from .training_set import TrainingSet
from .window_sums import BLOCK, Weighing, WindowSums

TRAIN, ALL = ("train",), ("train", "between", "valid")
MOST_READOUT_WINDOWS = 100_000


def _stretches(data: TrainingSet) -> dict[str, Stretch]:
    """The origins with a whole horizon, in the three parts that make up all of them."""
    parts = {"train": data.split.train, "between": data.split.between(data.horizon), "valid": data.split.valid}
    return {name: stretch.with_whole(data.horizon) for name, stretch in parts.items()}


@dataclass(frozen=True)
class Regression:
    """How windows enter DLinear's regression: normalised, perhaps weighed, and perhaps as logarithms."""

    normalize: InstanceNorm
    weighing: Weighing | None
    logs: bool = False

    def sums(self, data: TrainingSet, places: list[int], tracked: list[int]) -> dict[str, Sums]:
        """The sums of each part of the origins, for the targets at these places."""
        adder, parts = WindowSums(data, self.normalize, self.weighing, self.logs), {}
        for name, stretch in _stretches(data).items():
            parts[name] = Sums(data.windows.seq_len + 1, data.horizon, tracked)
            adder.add(parts[name], data.at(stretch), places)
        return parts


def _in_partition(
    windows: Windows, work: Callable[[TrainingSet], dict[str, Sums]], targets: Targets, horizon: int, fraction: float
) -> dict[str, Sums]:
    """Do the work on the training set of one partition."""
    split = Split.of_series(*windows.spans(), fraction, windows.seq_len, horizon)
    return work(TrainingSet.of(windows, targets, None, (windows.channel_scaling(), None), horizon, split))


def _added(*partitions: dict[str, Sums]) -> dict[str, Sums]:
    return {name: Sums.total(one[name] for one in partitions) for name in ALL}


def _collect(data: TrainingSet, regression: Regression, places: list[int], tracked: list[int]) -> dict[str, Sums]:
    """The sums of a training set, or of all the partitions of which it is a sample."""
    work, windows = partial(regression.sums, places=places, tracked=tracked), data.windows
    if windows.population is None:
        return work(data)
    assert windows.targets is not None
    each = partial(
        _in_partition, work=work, targets=windows.targets, horizon=data.horizon, fraction=data.split.fraction
    )
    return windows.population.reduce(each, _added, windows.seq_len)


class BackboneSolver:
    """Sets DLinear's weights to the optimum under the penalty ``alpha * (|seasonal|² + |trend|²)``.

    ``alpha`` may be "auto".
    """

    def __init__(self, net: DLinear, data: TrainingSet, alpha: float | str, regression: Regression) -> None:
        self.net, self.data, self.regression, steps = net, data, regression, net.layout.seq_len
        trend = trend_matrix(steps, net.kernel_size)
        self.both = torch.cat([torch.eye(steps, dtype=torch.float64) - trend, trend], 1)
        # Weights w on the window cost least as the pair both.T @ inv(M) @ w, with M = both @ both.T = root @ root.T.
        self.root = torch.linalg.cholesky(self.both @ self.both.T)
        places = list(range(len(data.inputs.chosen)))
        self.groups = [[place] for place in places] if net.individual else [places]
        self.shared = None if net.individual else self._ridge(places)  # one for each channel would not fit in memory
        self.alphas = [self._for(group).choose_alpha() if isinstance(alpha, str) else alpha for group in self.groups]

    def _ridge(self, places: list[int]) -> Ridge:
        collect, layout = partial(_collect, self.data, self.regression, places), self.net.layout
        return Ridge(collect, layout.seq_len, layout.pred_len, self.root)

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
            pair = torch.linalg.solve_triangular(self.root.T, weights, upper=True).T @ self.both
            seasonal, trend = pair.chunk(2, 1)
            own = group[0] if net.individual else slice(None)
            for parameter, value in ((net.seasonal, seasonal), (net.trend, trend), (net.bias, intercept)):
                parameter[own] = value.to(parameter)


class ReadoutSolver:
    """Fits the read-out of past covariates to what the backbone leaves, by a second ridge regression."""

    def __init__(self, head: ForecastHead, data: TrainingSet, encoding: Encoding) -> None:
        assert head.past is not None
        self.head, self.past, self.data, self.encoding = head, head.past, data, encoding
        self.share = min(1.0, MOST_READOUT_WINDOWS / data.split.everything.counts.sum())
        outputs, features = self.past.weight.shape
        self.ridge = Ridge(self._collect, features, outputs)
        self.alpha = self.ridge.choose_alpha()

    def _collect(self, tracked: list[int]) -> dict[str, Sums]:
        return {name: self._sums(stretch, tracked) for name, stretch in _stretches(self.data).items()}

    @torch.no_grad()
    def _sums(self, stretch: Stretch, tracked: list[int]) -> Sums:
        (outputs, features), device = self.past.weight.shape, self.past.weight.device
        sums = Sums(features + 1, outputs, tracked)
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
        return sums

    @torch.no_grad()
    def solve(self, parts: Sequence[str]) -> None:
        """Set the read-out to the optimum for those parts of the origins."""
        weights, intercept = self.ridge.solve(parts, self.alpha)
        self.past.weight.copy_(weights.T)
        self.past.bias.copy_(intercept)
