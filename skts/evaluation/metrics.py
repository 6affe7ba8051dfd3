"""Forecast errors, summed a part at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

CHUNK = 1 << 18  # forecast values that stay in the processor's cache
POINT_METRICS = ("mse", "mae", "rmse", "smape", "mase", "wape", "bias")
QUANTILE_METRICS = ("coverage", "pinball", "sql")


class Outcome(NamedTuple):
    """The forecasts from some origins, and what happened. Arrays of values are ``(origins, steps, targets)``."""

    series: np.ndarray
    offset: np.ndarray
    actual: np.ndarray
    points: np.ndarray
    quantiles: np.ndarray | None  # with the levels in a last axis
    weights: np.ndarray | None  # (origins, steps, 1)

    def take(self, rows: np.ndarray | slice) -> "Outcome":
        """The outcome of some of the origins."""
        return Outcome(*(None if values is None else values[rows] for values in self))  # type: ignore[arg-type]


def read_season(season: int) -> int:
    """The lag of the naive forecast that scales ``mase`` and ``sql``."""
    if not isinstance(season, int | np.integer) or season < 1:
        raise ValueError(f"season={season!r} must be a positive whole number of steps, such as 7 for days.")
    return int(season)


def seasonal_error(values: np.ndarray, bounds: np.ndarray, season: int) -> np.ndarray:
    """Each series' mean absolute change over ``season`` steps, ``(series, targets)``; NaN if it never shows one."""
    change = np.full(values.shape, np.nan)
    change[season:] = np.abs(values[season:] - values[: max(len(values) - season, 0)])
    change[np.arange(len(values)) - bounds[:-1].repeat(np.diff(bounds)) < season] = np.nan
    count = np.add.reduceat(~np.isnan(change), bounds[:-1], dtype=np.float64)
    return np.add.reduceat(np.nan_to_num(change, copy=False), bounds[:-1]) / np.where(count, count, np.nan)


def _steps_last(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(np.swapaxes(values, -1, -2), np.float64, ["C", "W"]))


def _quantities(outcome: Outcome, levels: list[float] | None) -> dict[str, Tensor]:
    """What is summed, each ``(origins, targets, steps)``, weighted, and 0 where nothing was observed."""
    actual, point = _steps_last(outcome.actual), _steps_last(outcome.points)
    error, size = point - actual, actual.abs()
    absolute = error.abs()
    quantities = {
        "count": torch.ones_like(error),
        "error": error,
        "absolute": absolute,
        "squared": error.square(),
        "size": size,
        "relative": absolute / point.abs().add_(size).clamp_(min=1e-300),
    }
    if outcome.quantiles is not None:
        bands, level = _steps_last(np.moveaxis(outcome.quantiles, -1, 0)), torch.tensor(levels, dtype=torch.float64)
        miss, level = actual - bands, level.view(-1, 1, 1, 1)
        quantities["covered"] = ((miss[0] >= 0) & (miss[-1] <= 0)).double()
        quantities["pinball"] = torch.maximum(level * miss, (level - 1) * miss).mean(0)
    if outcome.weights is None and not absolute.sum().isnan():
        return quantities
    weights = ~absolute.isnan() if outcome.weights is None else ~absolute.isnan() * _steps_last(outcome.weights)
    return {name: (values * weights).nan_to_num_(0.0) for name, values in quantities.items()}


class ErrorSums:
    """Weighted sums of errors, from which every metric follows under any scale and for any grouping.

    Attributes
    ----------
    by_step : dict of ndarray of shape (series, targets, steps)
        Each quantity, summed over a series' origins.
    by_origin : dict of ndarray of shape (origins, targets)
        Each quantity, summed over an origin's steps.
    series, offset : ndarray of shape (origins,)
        Those origins, in the order in which they came.
    ranks : ndarray of shape (2, levels)
        The weight of the actual values that lay below each quantile, and of those at or below it.
    """

    def __init__(self, series: int, origins: int, targets: int, steps: int, levels: list[float] | None) -> None:
        names = ["count", "error", "absolute", "squared", "size", "relative"] + ["covered", "pinball"] * bool(levels)
        self.by_step = {name: np.zeros((series, targets, steps)) for name in names}
        self.by_origin = {name: np.zeros((origins, targets)) for name in names}
        self.series, self.offset = np.zeros((2, origins), np.int64)
        self.levels, self.ranks, self.added = levels, np.zeros((2, len(levels or ()))), 0

    def add(self, outcome: Outcome) -> None:
        """Add the errors of some origins. Unobserved actual values are left out."""
        size = max(1, CHUNK // outcome.points[0].size)
        for start in range(0, len(outcome.series), size):
            part = outcome.take(slice(start, start + size))
            rows, series = slice(self.added, self.added + len(part.series)), torch.tensor(part.series)
            self.series[rows], self.offset[rows], self.added = part.series, part.offset, rows.stop
            for name, values in _quantities(part, self.levels).items():
                self.by_origin[name][rows] = values.sum(2).numpy()
                if part.series[0] == part.series[-1]:  # origins come sorted by series
                    self.by_step[name][part.series[0]] += values.sum(0).numpy()
                else:
                    torch.from_numpy(self.by_step[name]).index_add_(0, series, values)
            if part.quantiles is not None:
                self._add_ranks(part.actual[..., None], part.quantiles, part.weights)

    def _add_ranks(self, actual: np.ndarray, quantiles: np.ndarray, weights: np.ndarray | None) -> None:
        for total, below in zip(self.ranks, (actual < quantiles, actual <= quantiles)):
            total += (below if weights is None else below * np.nan_to_num(weights)[..., None]).sum((0, 1, 2))

    def totals(
        self, naive: np.ndarray, deviation: np.ndarray | None, by: str | np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """The sums that :func:`metrics_of` takes: overall; by "step", "target" or "id"; or by each origin's group.

        ``naive`` and ``deviation`` are ``(series, targets)``. If there is a deviation, errors are divided by it.
        The totals of different series can be added.
        """
        one = np.ones_like(naive)
        unit = one if deviation is None else 1 / np.where(deviation > 0, deviation, 1.0)
        per_naive = 1 / np.where(naive > 0, naive, np.inf)
        factors = {"count": one, "error": unit, "absolute": unit, "squared": unit**2, "size": unit, "relative": one}
        scaled = {"count": one * (naive > 0), "absolute": per_naive}
        if self.levels:
            factors |= {"covered": one if len(self.levels) > 1 else one * np.nan, "pinball": unit}
            scaled["pinball"] = per_naive
        totals = {name: self._sum(name, factor, by) for name, factor in factors.items()}
        return totals | {f"scaled {name}": self._sum(name, factor, by) for name, factor in scaled.items()}

    def _sum(self, name: str, factor: np.ndarray, by: str | np.ndarray | None) -> np.ndarray:
        """The sum of a quantity in each group, after multiplying it by a factor for each series and target."""
        if isinstance(by, np.ndarray):
            return np.bincount(by, (self.by_origin[name] * factor[self.series]).sum(1))
        kept = {None: "", "step": "h", "target": "t", "id": "s"}[by]
        return np.einsum(f"sth,st->{kept}", self.by_step[name], factor)


def _ratio(total: np.ndarray, base: np.ndarray) -> np.ndarray:
    return total / np.where(base > 0, base, np.nan)


def metrics_of(totals: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The metrics that follow from :meth:`ErrorSums.totals`. One is NaN where nothing was observed."""
    count, size = totals["count"], totals["size"]
    mse = _ratio(totals["squared"], count)
    metrics = {
        "mse": mse,
        "mae": _ratio(totals["absolute"], count),
        "rmse": np.sqrt(mse),
        "smape": 200 * _ratio(totals["relative"], count),
        "mase": _ratio(totals["scaled absolute"], totals["scaled count"]),
        "wape": _ratio(totals["absolute"], size),
        "bias": _ratio(totals["error"], size),
    }
    if "pinball" in totals:
        metrics["coverage"], metrics["pinball"] = _ratio(totals["covered"], count), _ratio(totals["pinball"], count)
        metrics["sql"] = _ratio(totals["scaled pinball"], totals["scaled count"])
    return metrics
