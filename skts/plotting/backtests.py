"""The plots of a backtest. They draw the frames that its result gives them."""

from typing import Any

import numpy as np
import pandas as pd

from ..series.stamps import without_periods
from .common import DATA, MODEL, axes, draw_bands, finish, name_of

READABLE = 336  # steps across a whole figure, which is two weeks of hours


def _recent(frame: pd.DataFrame, last: Any, readable: int) -> pd.DataFrame:
    """The rows of the last steps. With "auto", as many as are readable, and at least one whole forecast."""
    if last == "auto":
        last = max(readable, frame["step"].nunique())
    elif last is not None and (not isinstance(last, int | np.integer) or last < 1):
        raise ValueError(f'last={last!r} must be a positive number of steps, "auto" or None.')
    times = frame["time"].drop_duplicates().sort_values()
    return frame if last is None else frame[frame["time"] >= times.iloc[-min(last, len(times))]]


def _without_overlap(frame: pd.DataFrame) -> pd.DataFrame:
    """The latest forecast, the latest that ends before it starts, and so on: overlapping ones would hide each other."""
    spans, origins, start = frame.groupby("origin")["time"].agg(["min", "max"]), [], None
    for origin, first, last in spans[::-1].itertuples():
        if start is None or last < start:
            origins.append(origin)
            start = first
    return frame[frame["origin"].isin(origins)]


def _draw(ax: Any, frame: pd.DataFrame) -> None:
    """Draw the actual values, forecasts and bands of one series and target. Lines break where steps are left out."""
    shown = _without_overlap(frame).set_index("time")
    actual = frame.drop_duplicates("time").set_index("time")["actual"].sort_index()
    times = without_periods(actual.index)
    distances = np.diff(times.to_numpy() if times.dtype.kind != "M" else times.asi8)
    breaks = np.flatnonzero(distances > 3.5 * np.median(distances)) + 1 if len(distances) else np.empty(0, np.int64)
    rows = np.insert(np.arange(len(times)), breaks, breaks)
    blank = np.insert(np.ones(len(times)), breaks, np.nan)
    levels = {float(name[1:]): name for name in shown.columns[shown.columns.get_loc("forecast") + 1 :]}
    values = shown[["forecast", *levels.values()]].reindex(actual.index).iloc[rows].mul(blank, axis=0)
    ax.plot(times[rows], actual.to_numpy()[rows] * blank, color=DATA, linewidth=0.8, label="actual")
    draw_bands(ax, times[rows], {level: values[name].to_numpy() for level, name in levels.items()})
    ax.plot(times[rows], values["forecast"].to_numpy(), color=MODEL, linewidth=1.2, label="forecast")


def plot_errors(errors: pd.Series, ax: Any) -> Any:
    """Draw the mean absolute error by step or by origin."""
    ax, by_step = axes(ax), errors.index.name == "step"
    ax.plot(without_periods(errors.index), errors.to_numpy(), color=MODEL, marker="." if len(errors) < 50 else None)
    ax.set_ylim(0, 1.1 * errors.max() or 1)
    if by_step:
        ax.xaxis.get_major_locator().set_params(integer=True)
    return finish(ax, "steps ahead" if by_step else "origin", "mean absolute error")


def plot_backtest(id: Any, frame: pd.DataFrame, errors: pd.Series, last: Any, ax: Any) -> Any:
    """Draw one series and target. A new figure shows the errors by step beside it."""
    frame = _recent(frame, last, READABLE)
    if ax is None:
        import matplotlib.pyplot as plt

        _, (ax, side) = plt.subplots(1, 2, figsize=(12, 3.6), width_ratios=[4, 1], layout="constrained")
        plot_errors(errors, side)
    _draw(ax, frame)
    return finish(ax, None, frame["target"].iloc[0], name_of(id))


def plot_worst(frames: dict[Any, pd.DataFrame], last: Any) -> Any:
    """Draw small multiples of some series, in the order of their frames, and return the first one's axes."""
    import matplotlib.pyplot as plt

    rows = -(-len(frames) // 2)
    figure = plt.figure(figsize=(12, 0.5 + 2.2 * rows), layout="constrained")
    for place, (id, frame) in enumerate(frames.items()):
        ax = figure.add_subplot(rows, 2, place + 1)
        _draw(ax, _recent(frame, last, READABLE // 2))
        finish(ax, None, None if place % 2 else frame["target"].iloc[0], legend=False)
        ax.set_title(name_of(id), loc="left", fontsize="medium")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=5, frameon=False)
    figure.suptitle("The series with the largest scaled errors", x=0.01, ha="left")
    return figure.axes[0]


def plot_calibration(shares: pd.DataFrame, ax: Any) -> Any:
    """Draw the share of actual values under each quantile against its level."""
    ax = axes(ax, (4.6, 4.6))
    ax.plot([0, 1], [0, 1], color=DATA, linestyle=":", label="calibrated")
    ax.vlines(shares.index, shares["below"], shares["at_or_below"], color=MODEL, alpha=0.4, linewidth=5)
    ax.plot(shares.mean(axis=1), color=MODEL, marker="o", label="observed")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    return finish(ax, "level of the quantile", "share of actual values below it")
