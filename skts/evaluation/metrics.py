"""Forecast errors, summed a chunk at a time."""

import numpy as np
import torch
from torch import Tensor

# Each sum is of one quantity, under one of its series' weights.
SUMS = {
    "count": ("seen", "one"),
    "count_scaled": ("seen", "has_naive"),
    "squared": ("squared", "one"),
    "squared_standard": ("squared", "per_variance"),
    "absolute": ("absolute", "one"),
    "absolute_standard": ("absolute", "per_deviation"),
    "scaled": ("absolute", "per_naive"),
    "relative": ("relative", "one"),
    "covered": ("covered", "one"),
    "pinball": ("pinball", "one"),
    "pinball_standard": ("pinball", "per_deviation"),
}
CHUNK = 1 << 18  # forecast values
POINT_METRICS = ("mse", "mae", "rmse", "smape", "mase")


def chunks_of(origins: int, values_each: int) -> list[slice]:
    """Slices of the origins whose forecasts stay in the processor's cache."""
    size = max(1, CHUNK // values_each)
    return [slice(start, start + size) for start in range(0, origins, size)]


def _by_target(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(np.swapaxes(values, -1, -2)))


class ErrorSums:
    """Sums of errors by step, and by series and target. Unobserved actual values are left out."""

    def __init__(self, deviation: np.ndarray, naive: np.ndarray, steps: int, levels: np.ndarray | None = None) -> None:
        deviation = np.where(deviation > 0, deviation, 1.0)
        self.weights = {
            "one": np.ones_like(naive),
            "has_naive": (naive > 0) * 1.0,
            "per_naive": 1 / np.where(naive > 0, naive, np.inf),
            "per_deviation": 1 / deviation,
            "per_variance": 1 / deviation**2,
        }
        self.levels = levels
        self.by_step = {name: np.zeros(steps) for name in SUMS}
        self.by_series = {quantity: np.zeros(naive.shape) for quantity, _ in SUMS.values()}

    def add(
        self, series: np.ndarray, actual: np.ndarray, predicted: np.ndarray, quantiles: np.ndarray | None = None
    ) -> None:
        """Add forecasts ``(origins, steps, targets)``, and their quantiles with the levels in front."""
        y, point = _by_target(actual), _by_target(predicted)
        absolute = (y - point).abs_()
        gappy = bool(absolute.sum().isnan())
        quantities = {
            "seen": (~absolute.isnan()).double() if gappy else torch.ones_like(y),
            "absolute": absolute,
            "squared": absolute.square(),
            "relative": absolute / y.abs().add_(point.abs()).clamp_(min=1e-300),
        }
        if quantiles is not None:
            bands, level = _by_target(quantiles), torch.tensor(self.levels).view(-1, 1, 1, 1)
            quantities["covered"] = ((y >= bands[0]) & (y <= bands[-1])).double()
            quantities["pinball"] = torch.maximum(level * (y - bands), (level - 1) * (y - bands)).mean(0)
        for quantity, values in quantities.items():
            values = values.nan_to_num_(0.0) if gappy else values
            torch.from_numpy(self.by_series[quantity]).index_add_(0, torch.tensor(series), values.sum(2))
            names = [name for name, (own, _) in SUMS.items() if own == quantity]
            weights = torch.from_numpy(np.stack([self.weights[SUMS[name][1]][series].ravel() for name in names]))
            for name, total in zip(names, (weights @ values.flatten(0, 1)).numpy()):
                self.by_step[name] += total

    def metrics(self, by: str | None = None, standardize: bool = False) -> dict[str, np.ndarray]:
        """The metrics overall, or by "step", "target" or "id"; NaN where nothing was observed."""
        sums = self.by_step
        if by != "step":
            axis = {None: None, "target": 0, "id": 1}[by]
            sums = {
                name: (self.by_series[own] * self.weights[weight]).sum(axis) for name, (own, weight) in SUMS.items()
            }
        units = "_standard" if standardize else ""
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = {name: total / sums["count"] for name, total in sums.items()}
            mase = sums["scaled"] / sums["count_scaled"]
        mse = mean["squared" + units]
        out = dict(zip(POINT_METRICS, (mse, mean["absolute" + units], np.sqrt(mse), 200 * mean["relative"], mase)))
        if self.levels is not None:
            out["coverage"] = mean["covered"] * (1 if len(self.levels) > 1 else np.nan)
            out["pinball"] = mean["pinball" + units]
        return out
