"""Monotone functions from a channel to a target, recognised from their values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

KNOTS = 512  # in a table, at most
FEWEST_TURNS = 8  # changes of direction: without them, any two rising series are functions of each other
EXACT = 1e-5  # the misfit, in deviations, up to which a formula is taken to be the function


def _power(x: np.ndarray, exponent: float) -> np.ndarray:
    return np.log(x) if exponent == 0 else np.where(x < 0, np.nan, x) ** exponent


def _root(y: np.ndarray, exponent: float) -> np.ndarray:
    return np.exp(y) if exponent == 0 else y.clip(min=0) ** (1 / exponent)


def _interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Linear interpolation, continued beyond each end with the slope of the outer tenth of the knots."""
    k = max(1, len(knots) // 10)
    below = (values[k] - values[0]) / (knots[k] - knots[0]) * (x - knots[0]).clip(max=0)
    above = (values[-1] - values[-1 - k]) / (knots[-1] - knots[-1 - k]) * (x - knots[-1]).clip(min=0)
    return np.interp(x, knots, values) + below + above


@dataclass
class Curve:
    """A monotone function, up to a factor and an offset.

    ``kind`` is ``"power"`` for ``(x + shift) ** exponent``, which is the logarithm at exponent 0 and covers
    Box-Cox; ``"yeo-johnson"``; ``"arcsinh"``; or ``"table"``, which joins the rising ``knots`` and ``values``.
    """

    kind: str
    exponent: float = 0.0
    shift: float = 0.0
    knots: np.ndarray | None = None
    values: np.ndarray | None = None

    def apply(self, x: np.ndarray) -> np.ndarray:
        """The function's values; NaN where it has none, as for the logarithm of 0."""
        x = np.asarray(x, np.float64)
        with np.errstate(all="ignore"):
            if self.knots is not None and self.values is not None:
                y = _interpolate(x, self.knots, self.values)
            elif self.kind == "arcsinh":
                y = np.arcsinh(x)
            elif self.kind == "yeo-johnson":
                exponent, log = np.where(x < 0, 2 - self.exponent, self.exponent), np.log1p(np.abs(x))
                y = np.sign(x) * np.where(exponent == 0, log, np.expm1(exponent * log) / exponent)
            else:
                y = _power(x + self.shift, self.exponent)
        return np.where(np.isinf(y), np.nan, y)

    def invert(self, y: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`apply`. A value that the function never reaches gives the end of its domain."""
        with np.errstate(all="ignore"):
            if self.knots is not None and self.values is not None:
                return _interpolate(y, self.values, self.knots)
            if self.kind == "arcsinh":
                return np.sinh(y)
            if self.kind == "yeo-johnson":
                exponent = np.where(y < 0, 2 - self.exponent, self.exponent)
                log = np.where(exponent == 0, np.abs(y), np.log1p((exponent * np.abs(y)).clip(min=-1)) / exponent)
                return np.sign(y) * np.expm1(log)
            return _root(y, self.exponent) - self.shift


def _is_monotone(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether ``y`` is a rising function of ``x`` that tells most of its values apart."""
    order = np.argsort(x)
    run, rise = np.diff(x[order]), np.diff(y[order])
    rounding = 1e-6 * y.std()
    if (rise < -rounding).any() or (rise[run == 0] > rounding).any():
        return False
    return bool(2 * np.count_nonzero(rise) > np.count_nonzero(run) > 1)


def _turns(x: np.ndarray) -> int:
    """How often a series changes direction."""
    changes = np.diff(x)
    return int(np.count_nonzero(np.diff(np.sign(changes[changes != 0]))))


def _misfit(curve: Curve, x: np.ndarray, y: np.ndarray) -> float:
    """The share of the variance of ``y`` that no multiple of the curve explains."""
    with np.errstate(all="ignore"):
        shape, centred = curve.apply(x), y - y.mean()
        shape = shape - shape.mean()
        rest = centred - shape * (shape @ centred) / (shape @ shape)
        return float(np.nan_to_num((rest @ rest) / (centred @ centred), nan=1.0))


def _shifted_log(lowest: float, log_distance: float) -> Curve:
    return Curve("power", 0.0, float(np.exp(log_distance) - lowest))


def _formulas(x: np.ndarray, y: np.ndarray) -> Iterator[Curve]:
    """The best of the usual functions, and then the best of each family that has a free parameter."""
    usual = [Curve("power", exponent, shift) for exponent in (0.0, 0.5, -1.0, 2.0) for shift in (0.0, 1.0)]
    yield min([*usual, Curve("arcsinh")], key=lambda curve: _misfit(curve, x, y))
    exponents, distances = np.linspace(-8, 8, 32), np.log(np.ptp(x)) + np.linspace(-20, 8, 32)
    for family, grid in (
        (partial(Curve, "yeo-johnson"), exponents),
        (partial(Curve, "power"), exponents),
        (partial(_shifted_log, x.min()), distances),
    ):
        start, width = min(grid, key=lambda value: _misfit(family(value), x, y)), grid[1] - grid[0]
        best = minimize_scalar(
            lambda value, family=family: _misfit(family(value), x, y),
            bounds=(start - width, start + width),
            options={"xatol": 1e-10},
        )
        yield family(float(best.x))


def find_curve(x: np.ndarray, y: np.ndarray) -> tuple[Curve, float, float] | None:
    """``(curve, slope, offset)`` if ``y = slope * curve(x) + offset``. Both are in time order and have no NaN."""
    direction = 1.0 if y[x.argmax()] > y[x.argmin()] else -1.0
    if not _is_monotone(x, direction * y):
        return None
    distinct, rows = np.unique(x, return_index=True)
    rows = rows[np.linspace(0, len(distinct) - 1, min(KNOTS, len(distinct))).round().astype(np.int64)]
    knots, values = x[rows], y[rows]
    for curve in _formulas(knots, values):
        if _misfit(curve, knots, values) < EXACT**2:
            shape = curve.apply(knots)
            slope = np.cov(shape, values)[0, 1] / shape.var(ddof=1)
            return curve, float(slope), float(values.mean() - slope * shape.mean())
    if _turns(x) < FEWEST_TURNS:
        return None
    rising, kept = np.unique(np.maximum.accumulate(direction * values), return_index=True)
    return Curve("table", knots=knots[kept], values=rising), direction, 0.0
