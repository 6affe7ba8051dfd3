"""Parameters and fitted attributes of every kind come back from a file as they were."""

import datetime as dt
import zipfile
from collections import OrderedDict, defaultdict
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import torch
from dateutil.relativedelta import MO
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas import offsets
from sklearn.preprocessing import FunctionTransformer

from skts import load, save
from skts.io.values import OFFSETS, object_array

ZONED = pd.date_range("2021-10-31", periods=4, freq="h", tz="Europe/Berlin")  # 02:00 occurs twice


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("values") / "model"


def saved_and_loaded(value, path):
    save(FunctionTransformer(kw_args=value), path)
    return load(path).kw_args


@pytest.mark.parametrize(
    "value",
    [
        [float("nan"), float("-inf"), -0.0, 2**80, b"\x00", pd.NA, pd.NaT, Path("a/b"), range(3), slice(1, None)],
        [{1: "a", "1": "b", (2, None): {3}, False: frozenset()}, OrderedDict(a=1), defaultdict(list, a=[1])],
        [np.float32(0.1), np.float64("nan"), np.uint8(3), np.True_, np.str_("a"), np.datetime64("2020-01"), np.float32],
        [np.dtype("f4"), np.dtype(object), np.ma.masked_array([1, 2], [0, 1]), np.array(3), np.empty((0, 2), object)],
        [dt.date(2020, 2, 29), dt.time(9, 30), dt.datetime(2021, 10, 31, 2, tzinfo=ZoneInfo("Europe/Berlin"), fold=1)],
        [dt.timedelta(-1, 2, 3), pd.Timedelta(1), pd.Period("2020Q1", "Q-MAR"), pd.Interval(0, 1), *ZONED],
        [pd.Timestamp("2020-01-01 00:00:00.000000001"), pd.Timestamp("2020-01-01T00:00+05:30"), dt.UTC],
        [torch.tensor([0.5], dtype=torch.bfloat16), torch.nn.Parameter(torch.ones(1)), torch.device("cuda:1")],
    ],
)
def test_values(value, path):
    assert repr(saved_and_loaded(value, path)) == repr(value)


def test_offsets_of_all_kinds(path):
    plain = [cls(2) for name, cls in OFFSETS.items() if name not in ("BaseOffset", "Tick")]
    special = [
        pd.DateOffset(months=1, day=31),
        pd.DateOffset(weekday=MO(2), normalize=True),
        offsets.Week(weekday=2),
        offsets.QuarterEnd(startingMonth=2),
        offsets.BusinessDay(offset=dt.timedelta(hours=1)),
        offsets.BusinessHour(start=["08:00", "14:00"], end=["12:00", "18:00"]),
        offsets.CustomBusinessDay(weekmask="Mon Wed", holidays=["2021-03-03"]),
        offsets.CustomBusinessDay(calendar=np.busdaycalendar("0101011", ["2021-03-02"])),
        offsets.CustomBusinessHour(holidays=["2021-03-02"], start="10:00"),
        offsets.FY5253Quarter(weekday=5, startingMonth=1, variation="last"),
    ]
    start = pd.Timestamp("2021-03-01 11:00")
    for offset, copy in zip(plain + special, saved_and_loaded(plain + special, path), strict=True):
        assert type(copy) is type(offset)
        assert [start + copy * n for n in range(1, 9)] == [start + offset * n for n in range(1, 9)], offset
        assert copy == offset or offset is special[7]  # which keeps a weekmask that its calendar overrules


COLUMNS = {
    "float": [0.5, np.nan, 1, 2],
    "text": ["a", None, "é", ""],
    "objects": pd.Series(["a", "b", "c", "d"], dtype=object).array,
    "mixed": ["a", 1, (2, 3), None],
    "nullable": pd.array([1, None, 3, 2**60 + 1], "Int64"),
    "flags": pd.array([True, None, False, True], "boolean"),
    "category": pd.Categorical(["b", "a", None, "b"], ["b", "a", "c"], ordered=True),
    "times": pd.date_range("2020", periods=4, unit="s"),
    "zoned": ZONED,
    "periods": pd.period_range("2020-01", periods=4, freq="M"),
    "durations": pd.to_timedelta([1, 2, None, 4], "h"),
    "bins": pd.cut([1, 2, 3, 4], 2),
}


@pytest.mark.parametrize("index", [None, *COLUMNS, ["text", "zoned"]], ids=str)
def test_frames_and_series(index, path):
    frame = pd.DataFrame(COLUMNS).astype({"objects": object}).rename_axis(columns="kind")
    frame = frame if index is None else frame.set_index(index)
    copy, column, empty = saved_and_loaded([frame, frame.iloc[:, 0], frame.iloc[:0]], path)
    pd.testing.assert_frame_equal(copy, frame, check_exact=True)
    pd.testing.assert_series_equal(column, frame.iloc[:, 0], check_exact=True)
    pd.testing.assert_frame_equal(empty, frame.iloc[:0])


ATOMS = [
    st.text(st.characters(exclude_categories=())),
    st.integers(),
    st.floats(allow_nan=False),
    st.booleans(),
    st.dates(),
    st.integers(0, 9).map(np.int32),
    st.sampled_from(list(ZONED)),
]
LABELS = [*ATOMS, st.one_of(ATOMS), st.tuples(ATOMS[0], ATOMS[1]), st.lists(st.one_of(ATOMS), max_size=2).map(tuple)]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.one_of([st.lists(label, max_size=5) for label in LABELS]))
def test_any_labels_keep_their_values_and_types(path, labels):
    copy = saved_and_loaded(object_array(labels), path)
    assert copy.dtype == object and copy.tolist() == labels
    assert list(map(type, copy)) == list(map(type, labels))


@pytest.mark.parametrize(
    "make", [str, int, lambda i: (f"store {i % 9}", i), pd.Timestamp, lambda i: dt.date.fromordinal(i + 1), np.int64]
)
def test_ids_are_stored_as_a_few_arrays(make, path):
    ids = object_array([make(i) for i in range(2000)])
    assert saved_and_loaded(ids, path).tolist() == ids.tolist()
    with zipfile.ZipFile(path) as file:
        assert len(file.namelist()) < 7 and len(file.read("model.json")) < 1500
