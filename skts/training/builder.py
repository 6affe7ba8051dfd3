"""The inputs of a network, gathered a batch at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..nn.heads import Head
from ..series.calendar import calendar_marks
from ..series.panel import bounds_of, ranges
from ..series.windows import Windows
from .cutter import WindowCutter, to_device
from .devices import faithful
from .encoding import Encoding
from .lanes import Lanes

INFERENCE_FOOTPRINT = 1 << 20


def window_marks(windows: Windows, names: list[str], first: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """One table of marks for all the windows, and each one's first row in it. Shared times appear once."""
    panel, frequency = windows.panel, windows.schema.frequency
    assert frequency is not None
    step, phase = panel.steps(windows.series, first), panel.phase[windows.series]
    order = np.lexsort((step, phase)) if np.ptp(phase) else np.argsort(step, kind="stable")
    step, phase = step[order], phase[order]
    opens = np.append(True, (np.diff(phase) != 0) | (np.diff(step) > length))
    starts = step[opens]
    lengths = step[np.append(opens[1:], True)] + length - starts
    rows = np.empty_like(step)
    rows[order] = (bounds_of(lengths)[:-1] - starts)[opens.cumsum() - 1] + step
    return calendar_marks(frequency, ranges(starts, lengths), phase[opens].repeat(lengths), names), rows


class BatchBuilder:
    """Network inputs for the ``steps`` before each position of ``windows``.

    Marks and known covariates run ``ahead`` steps further. ``adaptive`` lets a window without training
    statistics use its own. ``passes`` is how often the windows will be cut.
    """

    def __init__(
        self,
        windows: Windows,
        encoding: Encoding,
        steps: int,
        ahead: int,
        device: torch.device,
        *,
        adaptive: bool = False,
        dtype: torch.dtype = torch.float32,
        passes: int = 1,
    ) -> None:
        panel = windows.panel
        self.series, self.first, self.device = windows.series, windows.position - steps, device
        usage: dict[str, Any] = {"windows": passes * len(windows), "dtype": dtype}
        statistics = encoding.scaling.of(panel.ids, panel.n_series)
        fallback = encoding.scaling.typical_scale() if adaptive and not statistics[1].all() else None
        self.values = WindowCutter(panel.values, panel.bounds, statistics, steps, device, fallback=fallback, **usage)
        self.known = self.marks = None
        if encoding.schema.known_columns:
            loc, scale = (np.tile(part, (panel.n_series, 1)) for part in encoding.known_statistics())
            self.known = WindowCutter(
                encoding.known_values(windows), panel.bounds, (loc, scale), steps + ahead, device, **usage
            )
        if encoding.marks and len(windows):
            table, self.mark_rows = window_marks(windows, encoding.marks, self.first, steps + ahead)
            self.marks = to_device(table, device).to(dtype).unfold(0, steps + ahead, 1).mT

    def __len__(self) -> int:
        return len(self.first)

    def take(self, index: np.ndarray | slice) -> tuple[dict[str, Tensor], np.ndarray, np.ndarray]:
        """The keyword arguments of a head for some windows, and the loc and scale of each."""
        series, first = self.series[index], self.first[index]
        x, gappy, loc, scale = self.values.cut(series, first)
        inputs = {"x": x, "observed": ~x.isnan()} if gappy else {"x": x}
        if self.marks is not None:
            inputs["marks"] = self.marks[to_device(self.mark_rows[index], self.device)]
        if self.known is not None:
            inputs["known"] = self.known.cut(series, first)[0]
        return inputs, loc, scale

    def map[Result](
        self, function: Callable[[slice], Result], module: Head, count: int | None = None
    ) -> Iterator[Result]:
        """Apply a function that runs ``module`` to slices of the windows, or of ``count`` of them, in order."""
        count, on_host = len(self) if count is None else count, self.device.type == "cpu"
        size = max(1, INFERENCE_FOOTPRINT * (1 if on_host else 32) // module.footprint)
        chunks = [slice(start, start + size) for start in range(0, count, size)]

        def run(chunk: slice) -> Result:
            with torch.inference_mode(), faithful(self.device):
                return function(chunk)

        return Lanes().map(run, chunks) if on_host and module.backbone.static else map(run, chunks)
