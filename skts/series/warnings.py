"""Warning of forecasts that have hardly any history to go by."""

import warnings

import numpy as np

from .windows import Windows


class ShortHistoryWarning(UserWarning):
    """Predictions are being made from hardly any history."""


def _observed(windows: Windows) -> np.ndarray:
    """How many values each window has of its least observed target, or of any channel if no channel is a target."""
    panel, channels = windows.panel, windows.schema.target_channels
    low, high = panel.bounds[windows.series], panel.bounds[windows.series + 1]
    start, stop = (windows.position - windows.seq_len).clip(low, high), windows.position.clip(low, high)
    missing = np.isnan(panel.values)
    if not missing.any():
        return stop - start
    missing = missing[:, channels] if channels else missing.all(1, keepdims=True)
    most = np.zeros(len(windows), np.int64)
    for column in missing.T[missing.any(0)]:
        gaps = np.flatnonzero(column)
        most = np.maximum(most, np.searchsorted(gaps, stop) - np.searchsorted(gaps, start))
    return stop - start - most


def _too_few(windows: Windows, observed: np.ndarray) -> np.ndarray:
    """Which windows are less than a quarter observed. Without dates, those that lack any rows are short, too."""
    short = 4 * observed < windows.seq_len
    if windows.schema.frequency is None:
        short |= windows.position - windows.panel.bounds[windows.series] < windows.seq_len
    return short


def _name_series(windows: Windows, rows: np.ndarray) -> str:
    """The series of some windows, the first one's first, as the end of a sentence."""
    if windows.panel.ids is None:
        return ""
    series = list(dict.fromkeys(windows.series[rows].tolist()))
    names = ", ".join(repr(windows.panel.ids[number]) for number in series[:5])
    return f" of series {names}" + (f" and {len(series) - 5:,} more" if len(series) > 5 else "")


def _describe_holes(windows: Windows) -> str | None:
    """A message if some windows reach into a hole between the remembered rows and the given ones."""
    panel = windows.panel
    if panel.holes is None:
        return None
    (start, stop), step = panel.holes[windows.series].T, panel.steps(windows.series, windows.position)
    rows = np.flatnonzero((start < stop) & (start < step) & (step - windows.seq_len < stop))
    if not len(rows):
        return None
    series = windows.series[rows[[0, 0]]]
    first, last = windows.times(series, panel.positions(series, np.array([start[rows[0]], stop[rows[0]] - 1])))
    return (
        f"There is a hole from {first} to {last} between the remembered and the given rows"
        f"{_name_series(windows, rows)}. Pass the last {windows.seq_len} steps before the first prediction as well, "
        "with NaN for what was not observed."
    )


def _describe_short(windows: Windows, observed: np.ndarray, short: np.ndarray) -> str | None:
    """A message if some windows are short."""
    if not len(rows := np.flatnonzero(short)):
        return None
    when = windows.times(windows.series[rows[:1]], windows.position[rows[:1]])[0]
    return (
        f"Predictions{_name_series(windows, rows)} have hardly any history: {observed[rows[0]]} of the "
        f"{windows.seq_len} rows before {when if windows.schema.frequency else f'row {when}'} are observed. Pass "
        "those rows if you have them. Where a window has none, the last observed level is carried forward."
    )


def warn_of_short_history(windows: Windows, stacklevel: int = 3) -> None:
    """Warn, naming the series, if forecasts from these windows have few observed values or reach into a hole."""
    observed = _observed(windows)
    if message := _describe_holes(windows) or _describe_short(windows, observed, _too_few(windows, observed)):
        warnings.warn(message, ShortHistoryWarning, stacklevel=stacklevel + 1)


def warn_of_rows_without_history(windows: Windows) -> None:
    """Warn about the windows of a table's rows.

    Every series has to begin somewhere, so its first windows are no cause. A hole is, and so are a series that
    never gets a fair window and an outage that fills a whole window.
    """
    panel = windows.panel
    ends = windows.at(np.arange(panel.n_series), panel.bounds[1:])
    message = _describe_holes(windows)
    if message is None:
        rows = panel.lengths.clip(max=windows.seq_len)
        message = _describe_short(ends, rows, _too_few(ends, rows))
    if message is None and np.isnan(panel.values).any():
        observed = _observed(windows)
        settled = windows.position - panel.bounds[windows.series] >= windows.seq_len
        message = _describe_short(windows, observed, settled & (observed == 0))
    if message:
        warnings.warn(message, ShortHistoryWarning, stacklevel=3)
