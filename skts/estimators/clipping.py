"""The bounds that the parameter ``clip`` sets on forecasts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..forecasting.protocol import Forecast
from ..series.panel import find_ids
from ..series.targets import Targets
from ..series.windows import Windows

ROUNDING = 1e-9  # a 0 that has passed through a scaler and back may lie this far below 0


def read_clip(clip: Any) -> tuple[Any, float]:
    """The lowest and the highest value that ``clip`` names, infinite where it names none."""
    if clip is None or isinstance(clip, str):
        return -np.inf, np.inf
    bounds = [limit if bound is None else bound for bound, limit in zip(clip, (-np.inf, np.inf))]
    if len(clip) != 2 or not bounds[0] <= bounds[1]:
        raise ValueError(f"clip={clip!r} must be (low, high) with low <= high; either may be None.")
    return bounds[0], bounds[1]


@dataclass
class Signs:
    """Whether each series and target was ever negative in training. A last row stands for unseen series."""

    ids: np.ndarray | None
    negative: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray | None, lowest: np.ndarray) -> "Signs":
        """From the lowest values ``(series, targets)``. An unseen series is taken to be as most are."""
        negative = lowest < -ROUNDING
        return cls(ids, np.vstack([negative, negative.mean(0) >= 0.5]))

    def union(self, later: "Signs") -> "Signs":
        """What two fits showed together."""
        if self.ids is None or later.ids is None:
            return Signs(later.ids, later.negative | self.negative[0])
        match = find_ids(self.ids, later.ids, 0)
        old, negative = match >= 0, self.negative.copy()
        negative[match[old]] |= later.negative[:-1][old]
        rows = [negative[:-1], later.negative[:-1][~old], negative[-1:]]
        return Signs(np.append(self.ids, later.ids[~old]), np.vstack(rows))

    def common_floor(self) -> np.ndarray:
        """0 for each target that no series had below it, else minus infinity."""
        return np.where(self.negative.any(0), -np.inf, 0.0)

    def floor(self, windows: Windows, targets: Targets, forecast: Forecast) -> np.ndarray | None:
        """``(origins, 1, targets)``: 0 where neither training nor the window was negative. None if nothing is cut."""
        if self.negative.all():
            return None
        lowest = (
            forecast.points if forecast.quantiles is None else np.minimum(forecast.points, forecast.quantiles[..., 0])
        )
        if not len(rows := np.flatnonzero((lowest < 0).any((1, 2)))):
            return None
        below, panel = windows.at(windows.series[rows], windows.position[rows]), windows.panel
        own = find_ids(self.ids, panel.ids, panel.n_series)[below.series] if self.negative.any() else -1
        negative = np.broadcast_to(self.negative[own], (len(rows), len(targets.names)))
        if targets.channels is not None:
            negative = negative | (targets.past(below) < -ROUNDING).any(1)
        floor = np.full((len(windows), 1, len(targets.names)), -np.inf)
        floor[rows, 0] = np.where(negative, -np.inf, 0.0)
        return floor
