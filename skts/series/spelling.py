"""Reading times from text. Text that can be read in two ways is refused."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

ISO = "ISO8601"
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d\d)")
UTC_OFFSET = r"(?<=\d\d)(?: ?(?:Z|UTC|GMT)| ?(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?)$"
CLOCK = r"(?i)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?"
NOISE = r"(?i)\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|t$)"
# The orders in which people write the parts of a date. In these, a space stands for any separator.
ORDERS = [
    *["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"],
    *["%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"],
    *["%b %Y", "%Y %b", "%b %y", "%Y %m", "%m %Y", "%Y M %m", "%Y Q %m", "Q %m %Y", "%G W %V", "%Y%m%d", "%Y%m", "%Y"],
]
LAST_SHORT_YEAR = 2045  # "46" is 1946
REMEDY = "Convert it with pandas.to_datetime(..., format=...)."


@dataclass
class Spelling:
    """How text was read as times. A few later rows, which alone could be ambiguous, are read in the same way.

    ``order`` is ``ISO`` or one of ``ORDERS``. ``local`` says that UTC offsets were dropped, leaving local times.
    """

    order: str
    local: bool = False


def _date_parts(text: pd.Index) -> pd.Index:
    """Dates without a time of day or a weekday, as numbers and words of at most three letters between spaces."""
    bare = text.str.replace(CLOCK, "", regex=True).str.replace(NOISE, "", regex=True)
    return bare.str.findall(r"\d+|[^\W\d_]+").map(lambda parts: " ".join(p if p.isdigit() else p[:3] for p in parts))


def _read_dates(parts: pd.Index, order: str) -> pd.DatetimeIndex:
    """The dates, if their parts are in this order, and NaT for those that cannot be."""
    if "%V" in order:
        parts, order = parts + " 1", order + " %u"
    if " " not in order:  # digits without separators need their leading zeros
        parts = parts.where(parts.str.len() == len(order) + 2)
    dates = pd.to_datetime(parts, format=order, errors="coerce")
    if "Q" in order:  # the quarter was read as a month
        months = np.where(dates.month <= 4, 12 * (dates.year - 1970) + 3 * (dates.month - 1), np.nan)
        dates = pd.DatetimeIndex([pd.NaT if np.isnan(n) else np.datetime64(int(n), "M") for n in months])
    if "%y" in order:
        dates = dates.where(~(dates.year > LAST_SHORT_YEAR), dates - pd.DateOffset(years=100))
    return dates


def _evenness(dates: pd.DatetimeIndex) -> float:
    """The share of their span that dates fill at their usual distance: near 1 for a series, and near 0 if misread."""
    gaps = np.diff(np.unique(dates.asi8))
    return float(np.median(gaps) / gaps.mean()) if len(gaps) > 1 else 1.0


def _choose_order(parts: pd.Index, text: pd.Index, name: str) -> str:
    """The one order in which all dates can be read, or the one in which they make a series."""
    possible = [order for order in ORDERS if not _read_dates(parts[:1], order).hasnans]
    readings = {order: _read_dates(parts, order) for order in possible}
    whole = {order: dates for order, dates in readings.items() if not dates.hasnans}
    if not whole:
        unread = min((dates.isna() for dates in readings.values()), key=np.sum, default=np.ones(1)).argmax()
        like = f" like {text[0]!r}" if unread else ""
        raise ValueError(
            f"{name} holds {text[unread]!r}, which is not a date{like}. Correct or drop that row. {REMEDY}"
        )
    best = max(whole, key=lambda order: _evenness(whole[order]))
    for order, dates in whole.items():
        differ = dates != whole[best]
        if differ.any() and not (_evenness(whole[best]) >= 0.5 and _evenness(dates) < 0.25):
            row = differ.argmax()
            raise ValueError(
                f"{name} holds {text[row]!r}, whose parts could be swapped: it is {whole[best][row]:%d %B %Y} "
                f"({best}) or {dates[row]:%d %B %Y} ({order}). {REMEDY}"
            )
    return best


def _times_of_day(text: pd.Index, name: str) -> pd.TimedeltaIndex:
    """The time of day in each text, and midnight where there is none, as spreadsheets leave it out."""
    clock = text.str.extract(CLOCK)
    hour, minute, second = (pd.to_numeric(clock[part]).fillna(0).to_numpy(np.float64) for part in range(3))
    am, pm = (clock[3].isin(letters).to_numpy() for letters in (["a", "A"], ["p", "P"]))
    if (wrong := (hour > np.where(am | pm, 12, 24)) | (minute > 59) | (second >= 60)).any():
        raise ValueError(f"{name} holds {text[wrong.argmax()]!r}, which has no valid time of day. Correct that row.")
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    return pd.to_timedelta((1e6 * (3600 * hour + 60 * minute + second)).round().astype(np.int64), "us")


def _read_wall_clock(text: pd.Index, name: str, order: str | None) -> tuple[pd.DatetimeIndex, str]:
    """Times that carry no UTC offset, and the order of their parts, which is ``order`` if that suits them."""
    if ISO_DATE.match(text[0]) and not (times := pd.to_datetime(text, format=ISO, errors="coerce")).hasnans:
        return times, ISO
    codes, days = pd.factorize(text.str.replace(CLOCK, "", regex=True))
    parts = _date_parts(days)
    if order is None or order == ISO or _read_dates(parts, order).hasnans:
        order = _choose_order(parts, text[np.unique(codes, return_index=True)[1]], name)
    return _read_dates(parts, order)[codes] + _times_of_day(text, name), order


def _split_utc_offsets(text: pd.Index, name: str) -> tuple[pd.Index, pd.TimedeltaIndex | None]:
    """The text without its UTC offsets, and those offsets if it has any."""
    carries = np.asarray(text.str.contains(r"\d:\d\d[\d:.]* ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d:?(?:\d\d)?)$"), bool)
    if not carries.any():
        return text, None
    if not carries.all():
        raise ValueError(
            f"{name} holds {text[carries.argmax()]!r} with a UTC offset and {text[carries.argmin()]!r} without one. "
            "Give every row its offset, or none."
        )
    found = text.str.extract(UTC_OFFSET)
    hours, minutes = (pd.to_numeric(found[part]).fillna(0).to_numpy(np.int64) for part in (1, 2))
    minutes = np.where(found[0].isin(["-"]), -1, 1) * (60 * hours + minutes)
    return text.str.replace(UTC_OFFSET, "", regex=True), pd.to_timedelta(minutes, "min")


def _follows_local_clock(wall: pd.DatetimeIndex, offsets: pd.TimedeltaIndex) -> bool:
    """Whether times keep to local days or opening hours, which UTC would shift or cut in two."""
    local, utc = (np.unique((times - times.normalize()).total_seconds()) for times in (wall, wall - offsets))
    if wall.has_duplicates or not offsets.asi8.any() or len(local) != len(utc):
        return wall.is_unique and len(local) < len(utc)
    gaps = np.diff(local, append=local[0] + 86400)
    return len(local) == 1 or (gaps.max() > 2 * gaps.min() and len(wall) >= 2 * len(local))


def looks_like_dates(index: pd.Index) -> bool:
    """Whether an index begins with text that spells a date. Short numbers, which may be anything, do not."""
    first = index[0] if len(index) else None
    if not isinstance(first, str) or len(re.findall(r"\d", first)) < 2 or (first.isdigit() and len(first) < 8):
        return False
    if ISO_DATE.match(first):
        return True
    parts = _date_parts(_split_utc_offsets(pd.Index([first]), "The index")[0])
    years = (_read_dates(parts, order).year[0] for order in ORDERS if order != "%Y")
    return any(1800 <= year < 2200 for year in years)


def parse_times(values: pd.Index, name: str, spelling: Spelling | None = None) -> tuple[pd.DatetimeIndex, Spelling]:
    """Text as times, and how it was read. Times with UTC offsets become local times or times in UTC."""
    codes, text = pd.factorize(values.astype(str))
    text, offsets = _split_utc_offsets(text.str.strip(), name)
    times, order = _read_wall_clock(text, name, None if spelling is None else spelling.order)
    if offsets is None:
        return times[codes], Spelling(order)
    local = _follows_local_clock(times, offsets) if spelling is None else spelling.local
    return (times if local else (times - offsets).tz_localize("UTC"))[codes], Spelling(order, local)
