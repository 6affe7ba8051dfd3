"""Forecasting from many origins a part at a time, so that memory stays bounded and progress shows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..series.windows import Windows
from .protocol import Forecast, Forecaster

MOST_VALUES = 1 << 21  # in the forecasts of one call
FEWEST_ORIGINS = 512  # in one call, unless they are too many values
TICKS = 10  # of a progress bar, at least, where there are origins enough
SILENT_SECONDS = 2.0


def read_levels(quantiles: Any) -> list[float] | None:
    """The levels of the quantiles that a caller asked for, in rising order."""
    if quantiles is None:
        return None
    levels = np.unique(np.asarray(quantiles, dtype=np.float64))
    if not len(levels) or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"quantiles={quantiles!r} must be levels strictly between 0 and 1, such as [0.1, 0.9].")
    return levels.tolist()


def split(windows: Windows, values_each: int, parts: int = 1) -> list[Windows]:
    """The windows in order, in at least ``parts`` parts if they are many, and in more if each takes many values."""
    size = min(max(1, MOST_VALUES // values_each), max(FEWEST_ORIGINS, -(-len(windows) // parts)))
    if size >= len(windows):
        return [windows]
    rows = [slice(start, start + size) for start in range(0, len(windows), size)]
    return [windows.at(windows.series[part], windows.position[part]) for part in rows]


def join(parts: Sequence[Forecast]) -> Forecast:
    """The forecasts of consecutive parts of some windows, as one."""
    if len(parts) == 1:
        return parts[0]
    bands = [part.quantiles for part in parts if part.quantiles is not None]
    points = np.concatenate([part.points for part in parts])
    return Forecast(points, np.concatenate(bands) if bands else None, parts[0].correlation)


def progress_bar(total: int, label: str, items: Iterable[Any] | None = None) -> tqdm:
    """A progress bar that appears only once the work has taken a while."""
    return tqdm(items, label, total, leave=False, delay=SILENT_SECONDS)


def with_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
    """The items, with a progress bar if there are several."""
    return items if total < 2 else progress_bar(total, label, items)


def predict(forecaster: Forecaster, windows: Windows, targets: int, levels: Sequence[float] | None) -> Forecast:
    """One call of ``predict_horizon``, whose answer must have the shapes that the protocol asks for."""
    forecast = forecaster.predict_horizon(windows, levels)
    shape = (len(windows), int(forecaster.horizon_), targets)
    for name, values, expected in (
        ("points", forecast.points, shape),
        ("quantiles", forecast.quantiles if levels else None, (*shape, len(levels or ()))),
    ):
        if values is not None and values.shape != expected:
            raise ValueError(
                f"predict_horizon gave {name} of shape {values.shape}. They must be {expected}: "
                "(origins, steps, targets), and for quantiles a last axis of levels."
            )
    return forecast if levels or forecast.quantiles is None else Forecast(forecast.points)
