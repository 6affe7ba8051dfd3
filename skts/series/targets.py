"""Recognising the columns of ``y`` among the channels of ``X``."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .curves import Curve, find_curve
from .panel import cut
from .statistics import Scaling
from .table import read_target
from .windows import Windows

PROBE = 256
TOLERANCE = 1e-4  # of the deviation: a scaler in front may have rounded to float32


class Match(NamedTuple):
    """A target as ``slope * curve(channel) + offset``."""

    channel: int
    slope: float
    offset: float
    curve: Curve | None = None

    @property
    def is_equal(self) -> bool:
        """Whether the target is the channel itself, but for rounding."""
        return self.curve is None and abs(self.slope - 1) < 1e-6 and abs(self.offset) < 1e-4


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


def _candidates(values: np.ndarray, position: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The columns that rise and fall with ``y``, or against it, on a sample of the rows."""
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[:: max(1, len(rows) // PROBE)]
    agreement = np.diff(values[position[rows]], axis=0) * np.diff(y[rows])[:, None]
    along, against = (agreement > 0).sum(0), (agreement < 0).sum(0)
    return np.flatnonzero(20 * np.minimum(along, against) <= along + against)


def _find_line(values: np.ndarray, columns: Iterable[int], position: np.ndarray, y: np.ndarray) -> Match | None:
    """The column of which ``y`` is a linear function: an equal one, else the first."""
    matches = [Match(int(i), *line) for i in columns if (line := _line(values[position, i], y))]
    return min(matches, key=lambda match: not match.is_equal, default=None)


def _find_curve(values: np.ndarray, columns: Iterable[int], position: np.ndarray, y: np.ndarray) -> Match | None:
    """The first column of which ``y`` is a monotone function."""
    order = np.argsort(position, kind="stable")
    position, y = position[order], y[order]
    for column in columns:
        x = values[position, column].astype(np.float64)
        both = ~(np.isnan(x) | np.isnan(y))
        if 2 * both.sum() > np.count_nonzero(~np.isnan(y)) and (found := find_curve(x[both], y[both])):
            return Match(int(column), found[1], found[2], found[0])
    return None


def _may_be(name: Any, column: Any) -> bool:
    """Whether a target's name allows it to be this column in other units. A ColumnTransformer adds prefixes."""
    return not (isinstance(name, str) and isinstance(column, str)) or column == name or column.endswith(f"__{name}")


def _guesses(windows: Windows, y: np.ndarray, names: list[Any]) -> list[int | None]:
    """For each target, the channel of its name, else one that equals it on a sample of the rows, else None.

    A right guess saves the search of all channels, whose time over all targets is quadratic.
    """
    by_name = {name: channel for channel, name in enumerate(windows.schema.numeric)}
    if all(name in by_name for name in names):
        return [by_name[name] for name in names]
    rows = slice(None, None, max(1, len(y) // PROBE))
    channels = windows.panel.values[windows.position[rows], : len(by_name)].T.astype(np.float64)
    by_sample = {sample.tobytes(): channel for channel, sample in reversed(list(enumerate(channels)))}
    samples = y[rows].T.astype(np.float64)
    return [by_name.get(name, by_sample.get(sample.tobytes())) for name, sample in zip(names, samples)]


def _match(windows: Windows, y: np.ndarray, name: Any, guess: int | None) -> Match | None:
    """The channel that ``y`` is. One of another name must equal it: at a fixed price, revenue is still not units."""
    names, position = windows.schema.numeric, windows.position
    values = windows.panel.values[:, : len(names)]
    match = None if guess is None else _find_line(values, [guess], position, y)
    if match and (match.is_equal or names[match.channel] == name):
        return match
    candidates = _candidates(values, position, y)
    match = _find_line(values, candidates, position, y)
    if match and match.is_equal:
        return match
    allowed = [i for i in candidates if _may_be(name, names[i])]
    return _find_line(values, allowed, position, y) or _find_curve(values, allowed, position, y)


def _observed(y: np.ndarray, windows: Windows) -> np.ndarray:
    """Row-aligned values, NaN where the weight is 0."""
    weights = windows.panel.weights
    return y if weights is None else np.where(weights[windows.position, None] > 0, y, np.nan)


@dataclass
class Targets:
    """What is forecast, and how it follows from the channels of ``X``.

    Attributes
    ----------
    names : list
        The targets' names.
    channels : list of int or None
        The channel that each target is, or None if some target is not in ``X``.
    slope, offset : ndarray of shape (targets,)
        Target ``k`` is ``slope[k] * channel + offset[k]``.
    flat, given : bool
        Whether ``y`` was one-dimensional, and whether there was one.
    curves : list or None
        For each target, the monotone function, such as a logarithm, that comes before the slope and the offset,
        or None. The list itself is None if all targets are linear in their channels.
    """

    names: list[Any]
    channels: list[int] | None
    slope: np.ndarray
    offset: np.ndarray
    flat: bool = False
    given: bool = False
    curves: list[Curve | None] | None = None

    @classmethod
    def find(cls, windows: Windows, y: Any) -> tuple["Targets", np.ndarray | None]:
        """The targets of a ``fit``, and ``y`` as ``(rows, targets)``. Without ``y``, they are all numeric columns."""
        numeric = windows.schema.numeric
        if y is None:
            return cls(list(numeric), list(range(len(numeric))), np.ones(len(numeric)), np.zeros(len(numeric))), None
        values, names, flat = read_target(y, len(windows))
        values, count = _observed(values, windows), values.shape[1]
        found = windows.targets  # by the Windowizer; a target transformer may have come since
        if found is not None and (names or found.names) == found.names and found._describes(windows, values):
            return replace(found, flat=flat, given=True), values
        labels = names or [None] * count
        each = zip(values.T, labels, _guesses(windows, values, labels))
        matches = [match for target in each if (match := _match(windows, *target))]
        channels, curves = [match.channel for match in matches], [match.curve for match in matches]
        if len(matches) < count or (any(curves) and len(set(channels)) < count):
            names = names or (["y"] if count == 1 else [f"y{k}" for k in range(count)])
            return cls(names, None, np.ones(count), np.zeros(count), flat, True), values
        slope, offset = np.array([(match.slope, match.offset) for match in matches]).T
        names = names or [numeric[channel] for channel in channels]
        return cls(names, channels, slope, offset, flat, True, curves if any(curves) else None), values

    def _describes(self, windows: Windows, y: np.ndarray) -> bool:
        """Whether these targets, read from the channels, are ``y``."""
        if self.channels is None or len(self.channels) != y.shape[1]:
            return False
        own = self.from_channels(windows.panel.values[windows.position])
        return bool(np.allclose(own, y, rtol=1e-9, atol=0, equal_nan=True))

    def in_units_of_y(self, windows: Windows) -> tuple["Targets", Windows]:
        """Windows in whose channels the targets are linear, and the targets as they follow from those.

        A model of the logarithm must read logarithms. So where there are curves, the target channels are
        converted to the units of ``y``. Otherwise nothing changes.
        """
        if self.curves is None or self.channels is None:
            return self, windows
        self._require_fill_value(windows.schema.fill_absent)
        panel = windows.panel
        earlier = None if panel.earlier is None else self._with_targets(panel.earlier)
        scaling = None if windows.scaling is None else self._converted(windows.scaling)
        panel, means = (
            replace(panel, values=self._with_targets(panel.values), earlier=earlier),
            self._converted(windows.means),
        )
        linear = replace(self, slope=np.ones_like(self.slope), offset=np.zeros_like(self.offset), curves=None)
        return linear, replace(windows, panel=panel, scaling=scaling, means=means, targets=linear)

    def _with_targets(self, values: np.ndarray) -> np.ndarray:
        """A copy of ``(rows, channels)`` in which the target channels hold the targets."""
        converted = values.astype(np.float64)
        converted[:, self.channels] = self.from_channels(converted)
        return converted

    def _require_fill_value(self, fill: float | None) -> None:
        if fill is not None and np.isnan(self.from_channel_units(np.full(len(self.names), fill))).any():
            raise ValueError(
                f"y is a function of {self.names}, such as the logarithm, that has no value at fill_absent={fill}. "
                "Use one that has, such as numpy.log1p."
            )

    def _converted(self, scaling: Scaling) -> Scaling:
        """Statistics of the channels, with those of the targets carried over to the units of ``y``."""
        loc, scale = scaling.loc.copy(), scaling.scale.copy()
        centre, above = self.from_channels(scaling.loc), self.from_channels(scaling.loc + scaling.scale)
        loc[:, self.channels], scale[:, self.channels] = np.nan_to_num(centre), np.nan_to_num(np.abs(above - centre))
        return replace(scaling, loc=loc, scale=scale)

    def refuse_known(self, windows: Windows, y: np.ndarray) -> None:
        """Refuse a target that is also declared known in advance."""
        schema = windows.schema
        for name, column in zip(self.names, y.T) if schema.known else ():
            known = windows.panel.known[:, : len(schema.known)]
            match = _find_line(known, _candidates(known, windows.position, column), windows.position, column)
            # A channel of the target's own name may be a straight line, or constant, by chance.
            if match and (name not in schema.numeric or (match.is_equal and np.nanstd(column) > 0)):
                raise ValueError(
                    f"The target {name!r} equals the column {schema.known[match.channel]!r}, which is declared known "
                    "in advance, so the model would be given the answer. Remove it from known."
                )

    def read(self, y: Any, windows: Windows) -> np.ndarray:
        """A later ``y`` as ``(rows, targets)``, its columns in the order of ``fit``."""
        values, names, _ = read_target(y, len(windows))
        values = _observed(values, windows)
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
        if self.curves is not None:
            columns = zip(self.curves, np.moveaxis(values, -1, 0))
            values = np.stack([column if curve is None else curve.apply(column) for curve, column in columns], -1)
        unchanged = (self.slope == 1).all() and not self.offset.any()
        return values if unchanged else values * self.slope + self.offset

    def to_channel_units(self, values: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`from_channel_units`."""
        values = (values - self.offset) / self.slope
        if self.curves is None:
            return values
        columns = zip(self.curves, np.moveaxis(values, -1, 0))
        return np.stack([column if curve is None else curve.invert(column) for curve, column in columns], -1)

    def on_panel(self, windows: Windows, y: np.ndarray | None) -> np.ndarray:
        """The targets at every position of the panel: ``y`` at the rows, and the channels elsewhere."""
        if y is None:
            return self.from_channels(windows.panel.values)
        if self.channels is None:
            return windows.on_panel(y)
        out = np.array(self.from_channels(windows.panel.values), np.float64)
        out[windows.position] = y
        return out

    def past(self, windows: Windows) -> np.ndarray:
        """The targets within each window, ``(windows, seq_len, targets)``, oldest step first and NaN if unobserved."""
        panel, first = windows.panel, windows.position - windows.seq_len
        return self.from_channels(cut(panel.values, panel.bounds, windows.series, first, windows.seq_len))

    def ahead(self, windows: Windows, steps: int, y: np.ndarray | None = None) -> np.ndarray:
        """What to learn: the targets after each window, ``(windows, steps, targets)``. ``y`` is from :meth:`find`."""
        return cut(self.on_panel(windows, y), windows.panel.bounds, windows.series, windows.position, steps)
