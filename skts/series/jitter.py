"""Stamps that miss their grid by a small part of a step, as a logger's do."""

import numpy as np
import pandas as pd

from .counting import OFF_GRID
from .frequency import PER_SECOND, Frequency

TOLERANCE = 0.2  # of a step
# Where training was exact, a stamp that is further off than this is more likely a mistake.
SLIGHT_SHARE, SLIGHT_SECONDS = 0.03, 60
ROUND_SECONDS = [
    *(ms / 1000 for ms in (1, 2, 4, 5, 10, 20, 25, 40, 50, 100, 200, 250, 500)),
    *(unit * count for unit in (1, 60) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24, 168)),
]


def round_steps(unit: str) -> np.ndarray:
    """The steps that people set clocks to, in ticks of a unit."""
    steps = np.array([round(seconds * PER_SECOND[unit]) for seconds in ROUND_SECONDS])
    return np.unique(steps[steps > 0])


def _to_nearest(ticks: np.ndarray, grain: int) -> np.ndarray:
    """How far ticks lie after the nearest multiple of ``grain``."""
    return (ticks + grain // 2) % grain - grain // 2


def _origins(ticks: np.ndarray, series: np.ndarray, grain: int, unit: str) -> np.ndarray:
    """Where each series' grid lies within a grain: the roundest time among those that its stamps scatter around."""
    rows = np.bincount(series).clip(min=1)
    sample = np.zeros(len(rows), np.int64)
    sample[series] = ticks % grain
    apart = _to_nearest(ticks - sample[series], grain)
    mean = np.bincount(series, apart) / rows
    reach = min(2.5 * np.abs(apart - mean[series]).mean(), TOLERANCE * grain / 2)
    centre = origins = sample + mean.round().astype(np.int64)
    for step in round_steps(unit):
        if grain % step == 0:
            distance = _to_nearest(centre, step)
            origins = np.where(np.abs(distance) <= reach, centre - distance, origins)
    return origins


def lateness(ticks: np.ndarray, series: np.ndarray, grain: int, unit: str) -> np.ndarray:
    """How many ticks each stamp lies after its series' grid, whose points are ``grain`` ticks apart."""
    return _to_nearest(ticks - _origins(ticks, series, grain, unit)[series], grain)


def snapped(times: pd.Index, series: np.ndarray, frequency: Frequency, phases: np.ndarray | None) -> pd.Index:
    """The times, with those that are near their series' grid moved onto it. A series keeps its phase if it has one."""
    if not isinstance(times, pd.DatetimeIndex):
        return times
    grain = frequency.jitter or (frequency.stride if frequency.kind in ("elapsed", "wall", "hours") else frequency.day)
    limit = TOLERANCE * grain
    if not frequency.jitter:
        limit = min(SLIGHT_SHARE * grain, SLIGHT_SECONDS * PER_SECOND[frequency.unit])
    ticks = frequency.ticks(times)
    origins = _origins(ticks, series, grain, frequency.unit)
    if frequency.kind in ("hours", "calendar"):  # all series have the same phase
        phases = np.zeros_like(origins)
    if phases is not None:
        any_step = frequency.counter.locate(ticks[:1])[0].repeat(len(phases))
        remembered = frequency.counter.ticks(any_step, phases.clip(min=0))
        origins = np.where(phases == OFF_GRID, origins, remembered)
    late = _to_nearest(ticks - origins[series], grain)
    return times.as_unit(frequency.unit) - np.where(np.abs(late) <= limit, late, 0).astype(f"m8[{frequency.unit}]")
