"""Recognising the columns of ``y`` among the channels of ``X``."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .table import read_target
from .windows import Windows

PROBE = 256
TOLERANCE = 1e-4  # of the deviation: a scaler in front may have rounded to float32


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float] | None:
    """``(slope, offset)`` if ``y`` is ``x`` up to those wherever both are observed."""
    both = ~(np.isnan(x) | np.isnan(y))
    if not both.any() or 2 * both.sum() < np.count_nonzero(~np.isnan(y)):  # any two points lie on a line
        return None
    x, y = (x, y) if both.all() else (x[both], y[both])
    if np.array_equal(x, y):
        return 1.0, 0.0
    x = x.astype(np.float64)
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return (1.0, float(y[0] - x[0])) if np.ptp(x) == np.ptp(y) else None
    dx, dy = x - x.mean(), y - y.mean()
    slope = (dx * dy).sum() / (dx * dx).sum()
    rounding = 8 * np.finfo(np.float64).eps * np.abs(y).max() + 2e-7 * abs(slope) * np.abs(x).max()
    if np.abs(dy - slope * dx).max() > min(TOLERANCE * dy.std() + rounding, 0.01 * dy.std()):
        return None
    return float(slope), float(y.mean() - slope * x.mean())


def _match(
    values: np.ndarray, names: list[Any], position: np.ndarray, y: np.ndarray, name: Any
) -> tuple[int, float, float] | None:
    """The column of ``values`` that is ``y``: the one of its name, else an equal one, else the first."""
    if name in names and (line := _line(values[position, names.index(name)], y)):
        return names.index(name), *line
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[:: max(1, len(rows) // PROBE)]
    probe = values[position[rows], : len(names)]
    with np.errstate(invalid="ignore", divide="ignore"):
        both = ~np.isnan(probe)
        dx, dy = (np.where(both, part, 0.0) for part in (probe, y[rows, None]))
        dx, dy = (np.where(both, part - part.sum(0) / both.sum(0), 0) for part in (dx, dy))
        unlike = (dx * dy).sum(0) ** 2 < 0.99 * (dx * dx).sum(0) * (dy * dy).sum(0)
    lines = [(int(i), *line) for i in np.flatnonzero(~unlike) if (line := _line(values[position, i], y))]
    return min(lines, key=lambda line: line[1:] != (1.0, 0.0), default=None)


@dataclass
class Targets:
    """What is forecast.

    Target ``k`` is ``slope[k] * channel + offset[k]`` for the channel ``channels[k]``; ``channels`` is None if
    some target is not in ``X``. ``flat`` says that ``y`` was one-dimensional, and ``given`` that there was one.
    """

    names: list[Any]
    channels: list[int] | None
    slope: np.ndarray
    offset: np.ndarray
    flat: bool = False
    given: bool = False

    @classmethod
    def find(cls, windows: Windows, y: Any) -> tuple["Targets", np.ndarray | None]:
        """The targets, and ``y`` as ``(rows, targets)``."""
        schema, panel = windows.schema, windows.panel
        if y is None:
            count = len(schema.numeric)
            return cls(list(schema.numeric), list(range(count)), np.ones(count), np.zeros(count)), None
        values, names, flat = read_target(y, len(windows))
        count = values.shape[1]
        given = names or [None] * count
        found = [_match(panel.values, schema.numeric, windows.position, *pair) for pair in zip(values.T, given)]
        lines = [line for line in found if line]
        if len(lines) < count:
            names = names or (["y"] if count == 1 else [f"y{k}" for k in range(count)])
            return cls(names, None, np.ones(count), np.zeros(count), flat, True), values
        channels = [line[0] for line in lines]
        slope, offset = np.array([line[1:] for line in lines]).T
        names = names or [schema.numeric[channel] for channel in channels]
        return cls(names, channels, slope, offset, flat, True), values

    def refuse_known(self, windows: Windows, y: np.ndarray) -> None:
        """Refuse a target that is also declared known in advance."""
        schema = windows.schema
        for name, column in zip(self.names, y.T) if schema.known else ():
            line = _match(windows.panel.known, schema.known, windows.position, column, name)
            # A channel of the target's own name may be a straight line, or constant, by chance.
            if line and (name not in schema.numeric or (line[1:] == (1.0, 0.0) and np.nanstd(column) > 0)):
                raise ValueError(
                    f"The target {name!r} equals the column {schema.known[line[0]]!r}, which is declared known "
                    "in advance, so the model would be given the answer. Remove it from known."
                )

    def read(self, y: Any, windows: Windows) -> np.ndarray:
        """A later ``y`` as ``(rows, targets)``, its columns in the order of ``fit``."""
        values, names, _ = read_target(y, len(windows))
        if names and set(names) == set(self.names):
            return values[:, [names.index(name) for name in self.names]]
        other = windows.schema.named and set(names or ()) & set(windows.schema.numeric) and self.channels is not None
        if values.shape[1] != len(self.names) or other:
            raise ValueError(f"y has the columns {names or values.shape[1]}, but fit saw {self.names}. Pass those.")
        return values

    def from_channels(self, values: np.ndarray) -> np.ndarray:
        """The targets, given the channels in the last axis."""
        if self.channels is None:
            raise ValueError(f"The targets {self.names} are not columns of X. Pass their values as y.")
        if self.channels != list(range(values.shape[-1])):
            values = values[..., self.channels]
        return self.from_channel_units(values)

    def from_channel_units(self, values: np.ndarray) -> np.ndarray:
        """Targets in the units of ``y``, given them in the units of their channels."""
        unchanged = (self.slope == 1).all() and not self.offset.any()
        return values if unchanged else values * self.slope + self.offset

    def to_channel_units(self, values: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`from_channel_units`."""
        return (values - self.offset) / self.slope

    def on_panel(self, windows: Windows, y: np.ndarray | None) -> np.ndarray:
        """The targets at every position of the panel: ``y`` at the rows, and the channels elsewhere."""
        if y is None:
            return self.from_channels(windows.panel.values)
        if self.channels is None:
            return windows.on_panel(y)
        out = np.array(self.from_channels(windows.panel.values), np.float64)
        out[windows.position] = y
        return out
