"""What all plots share. Each plot takes matplotlib axes, or makes them, and returns them."""

from typing import Any

import numpy as np
import pandas as pd

from ..series.stamps import without_periods
from ..series.table import as_list, as_pandas, read_table

DATA, MODEL, ALERT = "0.25", "C0", "C3"


def axes(ax: Any, size: tuple[float, float] = (10, 3.6)) -> Any:
    """The given axes, or those of a new figure."""
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def finish(ax: Any, xlabel: Any, ylabel: Any, title: Any = None, legend: bool = True) -> Any:
    """Label the axes, write dates briefly, and put the legend above them."""
    from matplotlib import dates

    if isinstance(ax.xaxis.get_major_locator(), dates.DateLocator):
        zone = ax.xaxis.get_major_locator().tz
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), tz=zone))
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title)
    if legend and ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, borderaxespad=0)
        ax.set_title("")
        ax.set_title(title or "", loc="left")
    return ax


def one_series(data: Any, id: Any, time_col: Any, id_col: Any, required: bool = True) -> tuple[pd.DataFrame, Any]:
    """One series of a frame or array, indexed by time and in order, and its id. Unless required, it may be empty."""
    frame = pd.DataFrame(as_pandas(data))
    names = [*frame.columns, *frame.index.names]
    id_cols = [name for name in as_list(id_col) if name in names]
    table = read_table(frame, time_col if time_col in names else None, id_cols or None)
    rows = np.arange(len(table))
    if table.ids is not None:
        id = table.ids[0] if id is None else id
        ids = table.ids.tolist()
        if required and id not in ids:
            raise ValueError(f"There is no series {id!r}. The ids start with {ids[:5]}.")
        rows = rows[table.series == (ids.index(id) if id in ids else -1)]
    times = pd.RangeIndex(len(rows)) if table.times is None else without_periods(table.times[rows])
    if not times.is_unique:
        raise ValueError("These rows hold several series. Pass id_col.")
    return frame[table.columns].iloc[rows].set_axis(times).sort_index(), id


def draw_bands(ax: Any, times: Any, quantiles: dict[float, Any]) -> None:
    """Shade between each pair of quantiles, from the outermost inwards."""
    levels = sorted(quantiles)
    for depth, (low, high) in enumerate(zip(levels[: len(levels) // 2], levels[::-1])):
        label, alpha = f"{100 * (high - low):g}% interval", min(0.18 + 0.12 * depth, 0.6)
        ax.fill_between(times, quantiles[low], quantiles[high], color=MODEL, alpha=alpha, linewidth=0, label=label)


def name_of(id: Any) -> str | None:
    """A series' id as a title."""
    return None if id is None else ", ".join(map(str, id)) if isinstance(id, tuple) else str(id)
