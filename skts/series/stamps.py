"""Reading a column or index as times."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format


def holds_times(values: Any) -> bool:
    """Whether a column or index has a date, time-stamp or period type."""
    if values.dtype == object:
        return types.infer_dtype(values, skipna=True) in ("date", "datetime")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return holds_times(values.dtype.categories)
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def without_periods(times: Any) -> pd.Index:
    """An index of the times, with each period as its start."""
    times = pd.Index(times)
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def ticks(times: pd.Index) -> np.ndarray:
    """Times or periods as microseconds since the epoch."""
    return without_periods(times).as_unit("us").asi8


def localize(wall: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    """Wall-clock times in a zone: the first of a repeated one, and the next after a skipped one."""
    return wall.tz_localize(zone, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")


def _refuse_packed_dates(numbers: np.ndarray, name: str) -> None:
    """Dates such as 20240131 would pass for step numbers with gaps, and be continued as 20240132."""
    low, high = int(numbers.min()), int(numbers.max())
    for form, digits in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if 1800 * digits < low and high < 2200 * digits and low // 100 != high // 100:
            unique = pd.unique(numbers).astype(str)
            if not pd.to_datetime(unique, format=form, errors="coerce").hasnans:
                raise ValueError(
                    f"{name} holds dates as numbers, such as {low}. Use pandas.to_datetime(format={form!r})."
                )


def _parse(text: pd.Index, name: str) -> pd.DatetimeIndex:
    codes, unique = pd.factorize(text.astype(str))
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(unique[0]) or "ISO8601"
    year_first = form.startswith(("%Y", "ISO"))
    parsed = pd.to_datetime(
        unique, format="ISO8601" if form.startswith("%Y-%m-") else form, errors="coerce", utc="%z" in form
    )
    remedy = "Convert the column with pandas.to_datetime(..., format=...)."
    if parsed.hasnans:
        raise ValueError(
            f"{name} holds {unique[parsed.isna()][0]!r}, which is not a date in the format {form!r}. {remedy}"
        )
    if not year_first and "%d" in form and "%m" in form and (parsed.day <= 12).all():
        swappable = unique[parsed.day != parsed.month]
        if len(swappable):
            raise ValueError(f"{name} holds {swappable[0]!r}, whose day and month could be swapped. {remedy}")
    return parsed[codes]


def read_times(values: Any, name: str) -> pd.Index:
    """A ``DatetimeIndex``, a ``PeriodIndex`` or an index of whole step numbers."""
    index = values if isinstance(values, pd.Index) else pd.Index(values)
    if index.hasnans:
        raise ValueError(f"{name} has no time in row {index.isna().argmax()}. Drop such rows or date them.")
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return index
    if isinstance(index, pd.CategoricalIndex):
        return read_times(index.astype(index.categories.dtype), name)
    if holds_times(index):
        return pd.DatetimeIndex(index)
    if index.dtype.kind in "iuf":
        numbers = index.to_numpy()
        if index.dtype.kind == "f" and (broken := ~np.isfinite(numbers) | (numbers != numbers.round())).any():
            raise ValueError(f"{name} holds {numbers[broken][0]}. Give times as dates or whole step numbers.")
        _refuse_packed_dates(numbers, name)
        return pd.Index(numbers.astype(np.int64, copy=False), copy=False)
    if index.dtype.kind == "m":
        raise ValueError(f"{name} holds durations. Add them to a start time, or divide them by the step.")
    return _parse(index, name)
