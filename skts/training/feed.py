"""The inputs of a network, gathered a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..series.calendar import calendar_marks, learnable_marks
from ..series.grid import Grid, bounds_of, find_ids, ranges
from ..series.schema import Schema
from ..series.statistics import Scaling
from ..series.windows import Windows
from .tape import Tape, to_device

INFERENCE_FOOTPRINT = 1 << 20


@dataclass
class Encoding:
    """How a fitted model reads windows: its standardisation, category codes and calendar marks."""

    schema: Schema
    scaling: Scaling
    known: Scaling | None
    marks: list[str]
    cycles: list[int]

    @classmethod
    def learn(cls, windows: Windows, grid: Grid, use: str | None) -> "Encoding":
        """From the training windows and their ``own_grid``. The backbone may ``use`` "all" or "learnable" marks."""
        schema = windows.schema
        scaling = windows.scaling or Scaling.standard(grid.values, grid.bounds, grid.ids)
        known = Scaling.standard(grid.known[:, : len(schema.known)], grid.bounds, None) if schema.known else None
        learnable = learnable_marks(schema.clock, schema.marks, int(grid.lengths.max()))
        marks = schema.marks if use == "all" else learnable if use or schema.known_columns else []
        return cls(schema, scaling, known, marks, [i for i, name in enumerate(marks) if name in learnable])

    def effects(self) -> dict[str, Any] | None:
        """The sizes of the component for known covariates, if there are any."""
        if not self.schema.known_columns:
            return None
        categories = [len(labels) for _, labels in self.schema.known_categorical]
        return {"numeric": len(self.schema.known), "categories": categories, "cycles": self.cycles}

    def check(self, schema: Schema) -> None:
        """Refuse windows of other columns or another frequency."""
        if schema is self.schema:
            return
        for what, fitted, given in (
            ("channels", self.schema.channels, schema.channels),
            ("known columns", self.schema.known_columns, schema.known_columns),
            ("calendar marks", self.schema.marks, schema.marks),
            ("seconds per step", *(s.clock and s.clock.seconds for s in (self.schema, schema))),
        ):
            if fitted != given:
                raise ValueError(f"The model was fitted with {what} {fitted}, not {given}. Fit it anew.")

    def known_values(self, windows: Windows) -> np.ndarray:
        """The grid's known covariates in this model's category codes."""
        values, numeric = windows.grid.known, len(self.schema.known)
        pairs = zip(self.schema.known_categorical, windows.schema.known_categorical)
        for column, ((_, fitted), (_, given)) in enumerate(pairs, numeric):
            if not np.array_equal(fitted, given):
                places = np.append(find_ids(fitted, given, 0), -1)
                codes = places[np.nan_to_num(values[:, column], nan=-1).astype(np.int64)]
                values = values.copy()
                values[:, column] = np.where(codes < 0, np.nan, codes)
        return values

    def known_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The loc and scale of the known columns, which leave category codes as they are."""
        count, numeric = len(self.schema.known_columns), len(self.schema.known)
        loc, scale = np.zeros(count), np.ones(count)
        if self.known is not None:
            # A column that never varied in training has no learned effect, whatever it does later.
            loc[:numeric], scale[:numeric] = (
                self.known.loc[0],
                np.where(self.known.scale[0], self.known.scale[0], np.inf),
            )
        return loc, scale


def window_marks(windows: Windows, names: list[str], first: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """One table of marks for all the windows, and each one's first row in it. Shared times appear once."""
    grid, clock = windows.grid, windows.schema.clock
    assert clock is not None
    step, phase = grid.steps(windows.series, first), grid.phase[windows.series]
    order = np.lexsort((step, phase)) if np.ptp(phase) else np.argsort(step, kind="stable")
    step, phase = step[order], phase[order]
    opens = np.append(True, (np.diff(phase) != 0) | (np.diff(step) > length))
    starts = step[opens]
    lengths = step[np.append(opens[1:], True)] + length - starts
    rows = np.empty_like(step)
    rows[order] = (bounds_of(lengths)[:-1] - starts)[opens.cumsum() - 1] + step
    return calendar_marks(clock, ranges(starts, lengths), phase[opens].repeat(lengths), names), rows


class Feed:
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
        grid = windows.grid
        self.series, self.first, self.device = windows.series, windows.position - steps, device
        usage: dict[str, Any] = {"windows": passes * len(windows), "dtype": dtype}
        statistics = encoding.scaling.of(grid.ids, grid.n_series)
        fallback = encoding.scaling.typical_scale() if adaptive and not statistics[1].all() else None
        self.values = Tape(grid.values, grid.bounds, statistics, steps, device, fallback=fallback, **usage)
        self.known = self.marks = None
        if encoding.schema.known_columns:
            loc, scale = (np.tile(part, (grid.n_series, 1)) for part in encoding.known_statistics())
            self.known = Tape(encoding.known_values(windows), grid.bounds, (loc, scale), steps + ahead, device, **usage)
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

    def chunks(self, footprint: int, count: int | None = None) -> Iterator[slice]:
        """Slices of the windows, or of ``count`` of them, that are a good size for inference."""
        size = max(1, INFERENCE_FOOTPRINT * (1 if self.device.type == "cpu" else 32) // footprint)
        return (slice(start, start + size) for start in range(0, len(self) if count is None else count, size))


def sample_windows(samples: np.ndarray | list[np.ndarray], steps: int) -> Windows:
    """Ready-made ``(steps, channels)`` samples as windows, short ones unobserved at the end."""
    if isinstance(samples, np.ndarray):
        grid = Grid.of_samples(samples.reshape(-1, samples.shape[2]), np.full(len(samples), samples.shape[1]))
    else:
        grid = Grid.of_samples(np.concatenate(samples), np.array([len(sample) for sample in samples]))
    channels = grid.values.shape[1]
    schema, means = Schema(list(range(channels))), Scaling.identity(channels)
    return Windows(grid, np.arange(grid.n_series), grid.bounds[:-1] + steps, steps, schema, means)


def with_grid(windows: Windows, grid: Grid) -> Windows:
    """The same windows on another version of their grid."""
    return windows if grid is windows.grid else replace(windows, grid=grid)
