"""Reading a column or index as times."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from .spelling import Spelling, looks_like_dates, parse_times

# Dates written as one number, by their digits.
PACKINGS = {
    14: ["%Y%m%d%H%M%S"],
    12: ["%Y%m%d%H%M"],
    10: ["%Y%m%d%H"],
    8: ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d%H"],
    7: ["%Y%j"],
    6: ["%Y%m", "%G%V", "%y%m%d"],
}


def holds_times(values: Any) -> bool:
    """Whether a column or index has a date, time-stamp or period type."""
    if values.dtype == object:
        return types.infer_dtype(values, skipna=True) in ("date", "datetime")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return holds_times(values.dtype.categories)
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype)


def holds_times_or_text_dates(index: pd.Index) -> bool:
    """Whether an index holds times, or text that spells them."""
    return holds_times(index) or (index.dtype.kind in "OU" and looks_like_dates(index))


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


def _all_spell_dates(text: pd.Index, packing: str) -> bool:
    """Whether every number is a date of our era in this packing, digit for digit."""
    if packing == "%G%V":
        text, packing = text + "1", "%G%V%u"
    dates = pd.to_datetime(text, format=packing, errors="coerce")
    return bool(((dates.year >= 1800) & (dates.year < 2200)).all() and (dates.strftime(packing) == text).all())


def refuse_packed_dates(index: pd.Index, name: str, shortest: int = 6) -> None:
    """Refuse dates such as 20240131, which would pass for step numbers with gaps and be continued as 20240132."""
    if index.dtype.kind not in "iu" or isinstance(index, pd.RangeIndex) or index.hasnans:
        return
    if (digits := max(len(str(index.max())), 6)) < shortest or index.min() < 10_000:
        return
    numbers = np.sort(index.unique().to_numpy(np.int64))
    if digits < 8 and (len(numbers) < 3 or (np.diff(numbers) == numbers[1] - numbers[0]).all()):
        return  # nothing jumps at the turn of a month or a year, so these work as step numbers
    sample = pd.Index(np.append(numbers[:200], numbers[:: 1 + len(numbers) // 200])).astype(str).str.zfill(digits)
    for packing in PACKINGS.get(digits, []):
        if _all_spell_dates(sample, packing):
            text, form = (" + '1'", "%G%V%u") if packing == "%G%V" else ("", packing)
            raise ValueError(
                f"{name} holds dates as numbers, such as {numbers[0]}. Convert them with "
                f"pandas.to_datetime(numbers.astype(str).str.zfill({digits}){text}, format={form!r}), or subtract "
                "the lowest if they count steps."
            )


def _step_numbers(index: pd.Index, name: str) -> pd.Index:
    numbers = index.to_numpy()
    if index.dtype.kind == "f" and (broken := ~np.isfinite(numbers) | (numbers != numbers.round())).any():
        raise ValueError(f"{name} holds {numbers[broken][0]}. Give times as dates or whole step numbers.")
    return pd.Index(numbers.astype(np.int64, copy=False), copy=False)


def read_spelled_times(values: Any, name: str, spelling: Spelling | None = None) -> tuple[pd.Index, Spelling | None]:
    """:func:`read_times`, and how the times were spelled if they were text. A given ``spelling`` is tried first."""
    index = values if isinstance(values, pd.Index) else pd.Index(values)
    if index.hasnans:
        raise ValueError(f"{name} has no time in row {index.isna().argmax()}. Drop such rows or date them.")
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return index, None
    if isinstance(index, pd.CategoricalIndex):
        return read_spelled_times(index.astype(index.categories.dtype), name, spelling)
    if index.dtype.kind in "iuf":
        return _step_numbers(index, name), None
    if index.dtype.kind == "m":
        raise ValueError(f"{name} holds durations. Add them to a start time, or divide them by the step.")
    # Objects that each carry their own UTC offset fit into no index, and are read as their text is.
    if holds_times(index) and (index.dtype != object or len({getattr(t, "tzinfo", None) for t in index.unique()}) < 2):
        return pd.DatetimeIndex(index), None
    return parse_times(index, name, spelling)


def read_times(values: Any, name: str) -> pd.Index:
    """A ``DatetimeIndex``, a ``PeriodIndex`` or an index of whole step numbers."""
    return read_spelled_times(values, name)[0]
