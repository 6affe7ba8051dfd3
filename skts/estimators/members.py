"""Choosing, fitting and asking the members of an ensemble."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from skorch.callbacks import Callback

from ..forecasting.adapters import as_forecaster
from ..forecasting.chunks import join, predict
from ..forecasting.protocol import Forecast, Forecaster
from ..series.seasons import LONGEST_LOOK_BACK, suitable_look_back
from ..series.span import Span
from ..series.targets import Targets
from ..series.windows import Windows
from ..training.training_set import Columns
from .boosting import BoostedTreesRegressor
from .dlinear import DLinearRegressor
from .naive import SmoothingRegressor
from .own_past import channels_in
from .regressor import NeuralRegressor
from .tide import TiDERegressor

FEWEST_SAMPLES = 500  # ready-made windows, for more than a linear model
LONGEST_TRAINED_LINEAR = 128  # with known columns and a longer window, DLinear costs as much as TiDE and adds little
ORIGINS_BETWEEN_CHECKS = 32  # of the clock, under a time limit


class OutOfTimeError(Exception):
    """A member's share of ``time_limit`` has run out."""


class _StopAt(Callback):
    """Ends a network's training at a time, by skorch's convention."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline

    def on_epoch_end(self, net: Any, **details: Any) -> None:
        if time.time() > self.deadline:
            raise KeyboardInterrupt


@dataclass(frozen=True)
class Lesson:
    """What members are fitted on: ``X`` and ``y`` as their ``fit`` takes them. ``X`` is windows or an array."""

    X: Any
    y: Any
    targets: Targets
    horizon: int

    def required_y(self) -> Any:
        """``y``, also where it was left out, for other libraries' regressors."""
        if self.y is not None:
            return self.y
        values = self.targets.from_channels(self.X.panel.values[self.X.position])
        return values[:, 0] if values.shape[1] == 1 else values


@dataclass
class Member:
    """A regressor in an ensemble.

    Attributes
    ----------
    estimator : regressor
        Fitted or not.
    look_back : int
        The steps of each window that it reads.
    """

    name: str
    estimator: Any
    look_back: int

    def fitted(self, lesson: Lesson, seed: int, deadline: float) -> "Member":
        """A fitted copy, which gets the horizon and a seed wherever it leaves them None."""
        estimator, X = clone(self.estimator), lesson.X
        params = estimator.get_params()
        given = {"random_state": seed} | ({"pred_len": lesson.horizon} if isinstance(X, Windows) else {})
        unset = {key: key.rpartition("__")[2] for key, value in params.items() if value is None}
        estimator.set_params(**{key: given[name] for key, name in unset.items() if name in given})
        X = replace(X, seq_len=self.look_back) if isinstance(X, Windows) else X
        y = lesson.y if any(key.endswith("pred_len") for key in params) else lesson.required_y()
        if np.isfinite(deadline) and _can_stop_early(estimator, X):
            callbacks = estimator.callbacks
            # Training on the latest rows follows, and takes half as long again.
            estimator.callbacks = [*(callbacks or []), _StopAt(time.time() + 0.55 * (deadline - time.time()))]
            estimator.fit(X, y).callbacks = callbacks
        else:
            estimator.fit(X, y)
        return replace(self, estimator=estimator)

    def forecaster(self, targets: Targets, span: Span, horizon: int) -> Forecaster:
        """The fitted regressor, cut or continued to the horizon."""
        return as_forecaster(self.estimator, targets, span, horizon)


def _can_stop_early(estimator: Any, X: Any) -> bool:
    """Whether a callback can end its training. It would keep DLinear from being solved outright, which is quicker."""
    if isinstance(estimator, DLinearRegressor):
        return estimator.solver != "exact" and isinstance(X, Windows) and bool(X.schema.known_columns)
    return isinstance(estimator, NeuralRegressor)


def as_samples(windows: Windows) -> np.ndarray:
    """Ready-made windows as an array again: a table if they have one channel."""
    samples = channels_in(windows)
    return samples[..., 0] if samples.shape[2] == 1 else samples


@dataclass(frozen=True)
class Question:
    """The windows that members forecast from, and what they are asked."""

    windows: Windows
    windowed: bool
    targets: Targets
    horizon: int
    levels: Sequence[float] | None

    def ask(self, member: Member, deadline: float = np.inf) -> Forecast:
        """A fitted member's forecast."""
        windows, count = replace(self.windows, seq_len=member.look_back), len(self.targets.names)
        if not self.windowed:
            points = np.asarray(member.estimator.predict(as_samples(windows)), np.float64)
            return Forecast(points.reshape(len(windows), self.horizon, count))
        forecaster = member.forecaster(self.targets, Span.empty(), self.horizon)
        if not np.isfinite(deadline):
            return predict(forecaster, windows, count, self.levels)
        parts = []
        for start in range(0, len(windows), ORIGINS_BETWEEN_CHECKS):
            if time.time() > deadline:
                raise OutOfTimeError
            rows = slice(start, start + ORIGINS_BETWEEN_CHECKS)
            parts.append(
                predict(forecaster, windows.at(windows.series[rows], windows.position[rows]), count, self.levels)
            )
        return join(parts)


def suitable_members(windows: Windows, windowed: bool, targets: Targets, clip: Any, device: Any) -> list[Member]:
    """Members that differ in kind and suit the data, the quickest first."""
    steps = windows.seq_len
    linear, network = DLinearRegressor(clip=clip, device=device), TiDERegressor(clip=clip, device=device)
    if not windowed and len(windows) < FEWEST_SAMPLES:
        return [Member("DLinear", linear, steps)]
    if targets.channels is None:
        return [Member("DLinear", linear, steps), Member("TiDE", network, steps)]
    lengths = windows.panel.lengths
    usual = min(steps, suitable_look_back(windows.schema.frequency, lengths))
    if windows.schema.frequency is None or windows.schema.frequency.kind == "number":
        usual = min(steps, max(usual, min(LONGEST_LOOK_BACK // 2, int(np.median(lengths)) // 4)))  # seasons unknown
    # A linear model can use a longer window, where the series have many of them.
    longer = min(steps, LONGEST_LOOK_BACK, max(usual, int(np.median(lengths)) // 8))
    panel, scaling = windows.panel, windows.means.of(windows.panel.ids, windows.panel.n_series)
    sparse = Columns(panel.values, panel.bounds, *scaling, targets.channels).is_sparse()
    members = [] if sparse else [Member("Smoothing", SmoothingRegressor(clip=clip), usual)]  # it would chase each sale
    if not windows.schema.known_columns:
        members.append(Member("DLinear", linear, longer))
    elif usual <= LONGEST_TRAINED_LINEAR:
        members.append(Member("DLinear", linear, usual))
    return [*members, Member("BoostedTrees", BoostedTreesRegressor(clip=clip), usual), Member("TiDE", network, usual)]
