"""How the values of Python, NumPy, pandas and torch are taken apart into plainer ones, and put together again.

Only public constructors and attributes are used, so a file does not depend on the versions that wrote it.
"""

import datetime as dt
import functools
import pathlib
import zoneinfo
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from dateutil import relativedelta
from sklearn.utils import Bunch

from .archive import require_room

BYTES_PER_NUMBER = 40
OFFSETS = {name: cls for name, cls in vars(pd.offsets).items() if isinstance(cls, type)}
NUMBERS = {np.dtype(code).name: np.dtype(np.dtype(code).name).type for code in "?bhiqBHIQefd"}
MISSING = {"NA": pd.NA, "NaT": pd.NaT}
TORCH_DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}


@dataclass(frozen=True)
class Kind:
    """A kind of value. ``join(*split(value))`` equals the value, and files know the kind by its name."""

    name: str
    types: tuple[type, ...]
    split: Callable[[Any], Sequence[Any]]
    join: Callable[..., Any]
    subclasses: bool = False


def object_array(items: Sequence[Any]) -> np.ndarray:
    """A flat array of the items, which stay whole even if they are tuples."""
    return np.fromiter(items, object, len(items))


def _split_objects(array: np.ndarray) -> list[Any]:
    """Items of one type, as ids and labels are, become a few typed arrays, which is quick for any number of them."""
    items = array.ravel().tolist()
    types = set(map(type, items))
    only = types.pop() if len(types) == 1 else object
    if only is str:
        text = np.frombuffer("".join(items).encode("utf-8", "surrogatepass"), np.uint8)
        return [array.shape, "text", text, np.fromiter(map(len, items), np.int64)]
    if only is tuple and len(set(map(len, items))) == 1 and items[0]:
        return [array.shape, "tuples", *map(object_array, zip(*items))]
    if only is dt.date:
        return [array.shape, "python", np.array(items, "datetime64[D]")]
    if only in (bool, float) or (only is int and max(map(abs, items)) < 2**63):
        return [array.shape, "python", np.array(items)]
    if issubclass(only, np.generic):
        return [array.shape, "items", np.array(items)]
    if only in (pd.Timestamp, pd.Timedelta, pd.Period) and (index := pd.Index(items)).dtype != object:
        return [array.shape, "items", index]
    return [array.shape, "items", items]


def _join_objects(shape: tuple[int, ...], layout: str, *parts: Any) -> np.ndarray:
    if layout == "text":
        text, ends = parts[0].tobytes().decode("utf-8", "surrogatepass"), parts[1].cumsum().tolist()
        if (parts[1] < 0).any() or ends[-1] != len(text):
            raise ValueError("the lengths of some labels do not match their text")
        items: list[Any] = [text[start:end] for start, end in zip([0, *ends], ends)]
    elif layout == "tuples":
        items = list(zip(*parts, strict=True))
    else:
        items = parts[0].tolist() if layout == "python" else list(parts[0])
    return object_array(items).reshape(shape)


def _split_scalar(value: np.generic) -> list[Any]:
    """A number as its type's name and its value; anything else as an array of no dimensions."""
    return [value.dtype.name, value.item()] if value.dtype.name in NUMBERS else ["array", np.asarray(value)]


def _join_scalar(dtype: str, value: Any) -> Any:
    return value[()] if dtype == "array" else NUMBERS[dtype](value)


def _split_zone(zone: dt.tzinfo) -> list[Any]:
    """A fixed offset from UTC, or else the zone's name."""
    return [zone.utcoffset(None) if isinstance(zone, dt.timezone) else pa.timestamp("s", zone).tz]


def _join_zone(zone: dt.timedelta | str) -> dt.tzinfo:
    if isinstance(zone, dt.timedelta):
        return dt.timezone(zone)
    return pd.Timestamp(0, tz=zone).tz if zone.startswith(("+", "-")) else zoneinfo.ZoneInfo(zone)


def _in_zone(times: Any, zone: dt.tzinfo | None) -> Any:
    """Times that were stored in UTC, in their own zone. Given a name, pandas uses its preferred zone library."""
    return times if zone is None else times.tz_localize("UTC").tz_convert(getattr(zone, "key", zone))


def _split_offset(offset: Any) -> list[Any]:
    if type(offset) not in OFFSETS.values():
        raise TypeError(f"{type(offset).__name__} is not one of pandas' own offsets")
    options = dict(offset.kwds)
    if (calendar := options.pop("calendar", None)) is not None:
        options["holidays"] = calendar.holidays
        if not np.array_equal(np.busdaycalendar(options["weekmask"]).weekmask, calendar.weekmask):
            options["weekmask"] = "".join(str(int(is_open)) for is_open in calendar.weekmask)
    return [type(offset).__name__, offset.n, offset.normalize, options]


def _join_offset(name: str, n: int, normalize: bool, options: dict[str, Any]) -> Any:
    if "holidays" in options:
        options = options | {"holidays": list(options["holidays"])}
    return OFFSETS[name](n, normalize, **options)


def _split_index(index: pd.Index) -> list[Any]:
    """The index's name, how its values are laid out, and their parts."""
    if isinstance(index, pd.MultiIndex):
        return [list(index.names), "levels", list(index.levels), list(map(np.asarray, index.codes))]
    if isinstance(index, pd.RangeIndex):
        return [index.name, "range", range(index.start, index.stop, index.step)]
    if isinstance(index, pd.DatetimeIndex):
        utc = index if index.tz is None else index.tz_convert(None)
        return [index.name, "times", utc.to_numpy(), index.tz, index.freq]
    if isinstance(index, pd.PeriodIndex):
        return [index.name, "periods", index.asi8, index.freqstr]
    if isinstance(index, pd.CategoricalIndex):
        return [index.name, "categories", index.codes, index.categories, index.ordered]
    if isinstance(index, pd.IntervalIndex):
        return [index.name, "intervals", index.left, index.right, index.closed]
    if isinstance(index.dtype, np.dtype):
        return [index.name, "numpy", index.to_numpy()]
    return [index.name, "extension", index.to_numpy(object), str(index.dtype)]


def _join_extension(values: np.ndarray, name: str) -> pd.Index:
    """Values of one of pandas' own types. pandas 2 lacks the type "str", and keeps text as objects."""
    dtype = pd.api.types.pandas_dtype(name)
    return pd.Index(values, dtype=object if isinstance(dtype, np.dtype) else dtype)


INDEX_LAYOUTS: dict[str, Callable[..., pd.Index]] = {
    "levels": lambda levels, codes: pd.MultiIndex(levels, codes),
    "range": pd.RangeIndex,
    "times": lambda times, zone, freq: pd.DatetimeIndex(_in_zone(pd.DatetimeIndex(times), zone), freq=freq),
    "periods": lambda ordinals, freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq),
    "categories": lambda codes, labels, ordered: pd.Index(pd.Categorical.from_codes(codes, labels, ordered)),
    "intervals": lambda left, right, closed: pd.IntervalIndex.from_arrays(left, right, closed),
    "numpy": lambda values: pd.Index(values, dtype=values.dtype, tupleize_cols=False),
    "extension": _join_extension,
}


def _join_index(name: Any, layout: str, *parts: Any) -> pd.Index:
    return INDEX_LAYOUTS[layout](*parts).set_names(name if layout == "levels" else [name])


def _split_series(series: pd.Series) -> list[Any]:
    return [_column(series), series.index, series.name]


def _join_series(values: Any, index: pd.Index, name: Any = None) -> pd.Series:
    if len(values) != len(index):
        raise ValueError("a column is not as long as its index")
    return pd.Series(values, index, dtype=values.dtype, name=name)


def _column(series: pd.Series) -> np.ndarray | pd.Index:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else pd.Index(series.array)


def _split_frame(frame: pd.DataFrame) -> list[Any]:
    return [frame.index, frame.columns, *(_column(series) for _, series in frame.items())]


def _join_frame(index: pd.Index, labels: pd.Index, *columns: Any) -> pd.DataFrame:
    rows = pd.RangeIndex(len(index))
    frame = pd.DataFrame({place: _join_series(values, rows) for place, values in enumerate(columns)}, rows)
    return frame.set_axis(index).set_axis(labels, axis=1)


def _split_tensor(tensor: torch.Tensor) -> list[Any]:
    values = tensor.detach().cpu()
    values = values.float() if values.dtype == torch.bfloat16 else values
    return [values.numpy(), tensor.dtype, tensor.requires_grad, isinstance(tensor, torch.nn.Parameter)]


def _join_tensor(values: np.ndarray, dtype: torch.dtype, requires_grad: bool, is_parameter: bool) -> torch.Tensor:
    tensor = torch.tensor(values, dtype=dtype, requires_grad=requires_grad)
    return torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor


def _pairs(mapping: dict[Any, Any]) -> list[Any]:
    return [[key, value] for key, value in mapping.items()]


def _bounds(value: range | slice) -> list[Any]:
    return [value.start, value.stop, value.step]


def _join_range(start: int, stop: int, step: int) -> range:
    numbers = range(start, stop, step)
    require_room(BYTES_PER_NUMBER * len(numbers))  # what holds the range may make a list of it
    return numbers


KINDS = [
    Kind("float", (float,), lambda number: [repr(number)], float),  # only NaN and infinity, which JSON lacks
    Kind("tuple", (tuple,), list, lambda *items: items),
    Kind("set", (set,), list, lambda *items: set(items)),
    Kind("frozenset", (frozenset,), list, lambda *items: frozenset(items)),
    Kind("pairs", (dict,), _pairs, lambda *pairs: dict(pairs)),
    Kind("ordered", (OrderedDict,), _pairs, lambda *pairs: OrderedDict(pairs)),
    Kind("bunch", (Bunch,), _pairs, lambda *pairs: Bunch(**dict(pairs))),
    Kind("defaultdict", (defaultdict,), lambda d: [d.default_factory, dict(d)], lambda make, d: defaultdict(make, d)),
    Kind("range", (range,), _bounds, _join_range),
    Kind("slice", (slice,), _bounds, slice),
    Kind("path", (pathlib.PurePath,), lambda path: [path.as_posix()], pathlib.Path, subclasses=True),
    Kind(
        "partial",
        (functools.partial,),
        lambda call: [call.func, call.args, call.keywords],
        lambda function, args, keywords: functools.partial(function, *args, **keywords),
    ),
    # Times
    Kind("date", (dt.date,), lambda date: [date.isoformat()], dt.date.fromisoformat),
    Kind("time", (dt.time,), lambda time: [time.isoformat()], dt.time.fromisoformat),
    Kind(
        "datetime",
        (dt.datetime,),
        lambda time: [time.replace(tzinfo=None).isoformat(), time.tzinfo, time.fold],
        lambda text, zone, fold: dt.datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    ),
    Kind("timedelta", (dt.timedelta,), lambda span: [span.days, span.seconds, span.microseconds], dt.timedelta),
    Kind("zone", (dt.tzinfo,), _split_zone, _join_zone, subclasses=True),
    Kind("weekday", (relativedelta.weekday,), lambda day: [day.weekday, day.n], relativedelta.weekday),
    Kind(
        "timestamp",
        (pd.Timestamp,),
        lambda time: [time.to_datetime64(), time.tz],
        lambda time, zone: _in_zone(pd.Timestamp(time), zone),
    ),
    Kind("duration", (pd.Timedelta,), lambda span: [span.to_timedelta64()], pd.Timedelta),
    Kind(
        "period",
        (pd.Period,),
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    Kind("offset", (pd.offsets.BaseOffset,), _split_offset, _join_offset, subclasses=True),
    # NumPy. Arrays of numbers are members of the archive, so only those of objects come here.
    Kind("objects", (np.ndarray,), _split_objects, _join_objects),
    Kind("scalar", (np.generic,), _split_scalar, _join_scalar, subclasses=True),
    Kind("dtype", (np.dtype,), lambda dtype: [np.empty(0, dtype)], lambda empty: empty.dtype, subclasses=True),
    Kind(
        "masked",
        (np.ma.MaskedArray,),
        lambda array: [array.data, np.ma.getmaskarray(array)],
        lambda data, mask: np.ma.MaskedArray(data, mask),
    ),
    # pandas
    Kind(
        "missing", (type(pd.NA), type(pd.NaT)), lambda value: ["NA" if value is pd.NA else "NaT"], MISSING.__getitem__
    ),
    Kind("interval", (pd.Interval,), lambda span: [span.left, span.right, span.closed], pd.Interval),
    Kind("index", (pd.Index,), _split_index, _join_index, subclasses=True),
    Kind("series", (pd.Series,), _split_series, _join_series),
    Kind("frame", (pd.DataFrame,), _split_frame, _join_frame),
    # torch
    Kind("tensor", (torch.Tensor, torch.nn.Parameter), _split_tensor, _join_tensor),
    Kind("tensor_dtype", (torch.dtype,), lambda dtype: [str(dtype)], TORCH_DTYPES.__getitem__),
    Kind("device", (torch.device,), lambda device: [str(device)], torch.device),
]
KINDS_BY_NAME = {kind.name: kind for kind in KINDS}


@functools.cache
def kind_of(cls: type) -> Kind | None:
    """The kind of the values of a class, if it has one."""
    matches = (kind for kind in KINDS if cls in kind.types or (kind.subclasses and issubclass(cls, kind.types)))
    return next(matches, None)
