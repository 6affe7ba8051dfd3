"""Cutting standardised windows from series, on the host or on a device."""

import numpy as np
import torch
from torch import Tensor

from ..limits import memory_limit
from ..nn.normalization import own_statistics
from ..series.panel import cut
from ..series.statistics import blocks


def is_mapped(values: np.ndarray | None) -> bool:
    """Whether an array is a view of a file."""
    while values is not None and not isinstance(values, np.memmap):
        values = getattr(values, "base", None)
    return values is not None


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A host array on a device, without waiting for the device."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def standardise(values: np.ndarray, loc: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """In float64. A scale of 0 belongs to a constant, and only centres."""
    out = values - loc
    out /= np.where(scale > 0, scale, 1.0)
    return out


class WindowCutter:
    """Windows of ``length`` steps from ``values``, each series in its own ``loc`` and ``scale``.

    If many windows will be cut and there is room, the series are standardised once and kept on the device,
    where a batch is one index operation. Otherwise each batch is cut on the host. With ``fallback``, a window
    whose scale is 0 uses its own mean and deviation, or ``fallback`` for a scale if nothing in it is observed.
    """

    def __init__(
        self,
        values: np.ndarray,
        bounds: np.ndarray,
        statistics: tuple[np.ndarray, np.ndarray],
        length: int,
        device: torch.device,
        *,
        windows: int,
        dtype: torch.dtype = torch.float32,
        fallback: np.ndarray | None = None,
    ) -> None:
        self.values, self.bounds, self.length, self.device, self.dtype = values, bounds, length, device, dtype
        self.loc, self.scale = statistics
        self.fallback = None if self.scale.all() else fallback
        self.resident: Tensor | None = None
        room = torch.cuda.mem_get_info(device)[0] / 2 if device.type == "cuda" else memory_limit() / 4
        worthwhile = windows * length > 2 * len(values) and self.fallback is None
        if worthwhile and values.size * dtype.itemsize < room and not (device.type == "cpu" and is_mapped(values)):
            self._load()

    def _load(self) -> None:
        pad, size = self.length, len(self.values)
        cutter = torch.full((self.values.shape[1], size + 2 * pad), torch.nan, dtype=self.dtype, device=self.device)
        gaps = np.zeros(size + 1, bool)
        for rows, series, sizes in blocks(self.values, self.bounds):
            loc, scale = (part[series].repeat(sizes if len(sizes) > 1 else 1, 0) for part in (self.loc, self.scale))
            block = standardise(self.values[rows], loc, scale)
            if (missing := np.isnan(block)).any():
                gaps[rows.start + 1 : rows.stop + 1] = missing.any(1)
            cutter[:, pad + rows.start : pad + rows.stop] = torch.from_numpy(block).to(self.dtype).T
        self.gaps_before = gaps.cumsum() if gaps.any() else None
        self.resident = cutter.unfold(1, self.length, 1).transpose(0, 1)

    def cut(self, series: np.ndarray, first: np.ndarray) -> tuple[Tensor, bool, np.ndarray, np.ndarray]:
        """``(windows, length, channels)`` with NaN, whether it has any, and each window's loc and scale."""
        loc, scale = self.loc.take(series, 0)[:, None], self.scale.take(series, 0)[:, None]
        if self.resident is None:
            raw = cut(self.values, self.bounds, series, first, self.length)
            if self.fallback is not None and not scale.all():
                own = own_statistics(*map(torch.from_numpy, (raw, loc, scale, self.fallback)))
                loc, scale = own[0].numpy(), own[1].numpy()
            x = torch.from_numpy(standardise(raw, loc, scale))
            # Time last in memory, whatever the caller's order was: float32 sums round differently in another.
            x = x.mT.to(self.dtype, memory_format=torch.contiguous_format).mT
            return (x.to(self.device, non_blocking=self.device.type == "cuda"), bool(np.isnan(raw).any()), loc, scale)
        index = to_device(first + self.length, self.device)
        x = (self.resident.index_select(0, index) if len(index) <= 64 else self.resident[index]).mT  # the faster
        low, high = self.bounds[series] - first, self.bounds[1:][series] - first
        if np.count_nonzero((low > 0) | (high < self.length)):
            steps = np.arange(self.length)
            outside = (steps < low[:, None]) | (steps >= high[:, None])
            return x.masked_fill(to_device(outside[..., None], self.device), torch.nan), True, loc, scale
        gaps = self.gaps_before
        return x, gaps is not None and bool((gaps[first + self.length] > gaps[first]).any()), loc, scale
