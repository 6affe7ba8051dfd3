"""Times as people have them: the right stamps, or a message that says why not."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas import offsets
from sklearn.pipeline import make_pipeline

from skts import TimeSplit, Windowizer, backtest, forecast, load, save
from skts.series.seasons import seasons

from .registry import pipeline, small


def ramp(index):
    return pd.DataFrame({"v": np.arange(len(index), dtype=float)}, index)


def stamps(count, freq="h", start="2024-01-01", **options):
    return pd.date_range(start, periods=count, freq=freq, **options)


def undeclared(index):
    return pd.DatetimeIndex(index, freq=None)


def sessions(days, *times):
    """The same times on each of some days."""
    return pd.DatetimeIndex([day + pd.Timedelta(time) for day in days for time in times])


def following(win, count):
    """The next times of the first remembered series."""
    ends = win.latest()
    return ends.times(np.zeros(count, int), ends.position[0] + np.arange(count))


def assert_continued(index, ahead=30, **win):
    """Each time is one step after the one before, and the times after training are the index's own."""
    win = Windowizer(3, **win).fit(ramp(index)[:-ahead])
    assert following(win, ahead).tolist() == index[-ahead:].tolist()
    assert_array_equal(np.asarray(win.transform(ramp(index)))[1:, -1], np.arange(len(index) - 1))
    return win


SPELLINGS = {
    "D": [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%y-%m-%d",
        "%Y/%m/%d",
        "%d-%b-%y",
        "%A, %B %d, %Y",
        "%Y%m%d",
        " %d %B %Y ",
    ],
    "h": [
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%Y, %H:%M",
        "%H:%M %d-%m-%Y",
        "%Y-%m-%dT%H:%M",
        "%a %b %d %H:%M:%S %Y",
    ],
    "MS": ["%b %Y", "%B %Y", "%b-%y", "%Y-%m", "%m/%Y", "%YM%m", "%d/%m/%Y", "%m/%d/%Y"],
    "W-MON": ["%G-W%V"],
}


@pytest.mark.parametrize(("freq", "spelling"), [(f, spelling) for f, group in SPELLINGS.items() for spelling in group])
def test_spellings_that_read_one_way(freq, spelling):
    index = stamps(402, freq, "1990-01-01")
    frame = ramp(index.strftime(spelling))
    for X, time_col in [(frame, None), (frame.reset_index(names="t"), "t")]:
        win = Windowizer(3, time_col=time_col).fit(X[:400][::-1])
        assert following(win, 1)[0] == index[400]
        assert following(win.update(X[400:401]), 1)[0] == index[401]  # one row alone could be read in other ways
        assert_array_equal(win.latest()[0], [398, 399, 400])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (["2023Q3", "2023Q4", "2024Q1"], "2024-04-01"),
        (["Q3 2023", "Q4 2023", "Q1 2024"], "2024-04-01"),
        (["Nov-68", "Dec-68", "Jan-69"], "1969-02-01"),
        (["1st May 2024", "2nd May 2024", "3rd May 2024"], "2024-05-04"),
        (["1/13/2024 23:00", "1/14/2024", "1/14/2024 1:00"], "2024-01-14 02:00"),
    ],
)
def test_dates_as_reports_and_spreadsheets_write_them(text, expected):
    assert following(Windowizer(2).fit(ramp(text)), 1)[0] == pd.Timestamp(expected)


def test_an_index_of_other_text_means_nothing_and_one_of_unclear_dates_is_refused():
    for labels in (["b", "a", "c"], ["3", "2", "1"], ["row 10", "row 11", "row 12"], ["1001", "1002", "1003"]):
        assert Windowizer(2).fit(ramp(labels)).freq_ is None
    with pytest.raises(ValueError, match="index holds '01/02/2020'.*swapped"):
        Windowizer(2).fit(ramp(["01/02/2020", "02/02/2020", "03/02/2020"]))


def test_every_task_reads_a_text_index_in_time_order():
    frame = pd.DataFrame({"v": np.sin(np.arange(120.0))}, stamps(120, "D"))
    text = frame.set_axis(frame.index.strftime("%d/%m/%Y"))[::-1]
    assert_allclose(forecast(pipeline().fit(text), text), forecast(pipeline().fit(frame), frame), rtol=1e-5)
    detector = make_pipeline(Windowizer(12), small("DLinear", "Detector")).fit(frame)
    assert_allclose(detector.score_samples(text)[::-1], detector.score_samples(frame), rtol=1e-5)
    imputer, gap = small("DLinear", "Imputer", seq_len=12).fit(frame), frame.v.iloc[50]
    assert_allclose(imputer.transform(text.mask(text == gap))[::-1], imputer.transform(frame.mask(frame == gap)))
    assert next(TimeSplit(1, test_size=3).split(text))[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("freq", "packing", "start"),
    [("D", packing, "2024") for packing in ("%Y%m%d", "%y%m%d", "%Y%j", "%d%m%Y")]
    + [("D", "%y%m%d", "2003"), ("h", "%Y%m%d%H", "2024"), ("min", "%Y%m%d%H%M", "2024")]
    + [("W-MON", "%G%V", "2024-01-01"), ("MS", "%Y%m", "1990")],
)
def test_packed_dates_are_refused_with_a_remedy_that_works(freq, packing, start):
    index = stamps(400, freq, start)
    numbers = pd.Series(index.strftime(packing).astype(int))
    with pytest.raises(ValueError, match="dates as numbers") as error:
        Windowizer(time_col="t").fit(pd.DataFrame({"t": numbers, "v": 1.0}))
    remedy = re.search(r"pandas.to_datetime.*'\)", str(error.value))[0]
    assert eval(remedy, {"pandas": pd, "numbers": numbers}).tolist() == index.tolist()


def test_an_index_of_packed_dates_is_refused_but_large_step_numbers_are_not():
    with pytest.raises(ValueError, match="index holds dates as numbers"):
        Windowizer().fit(ramp([20240103, 20240102, 20240101]))
    for start, step in [(200001, 1), (1_700_000_000, 3600), (1_893_456_000, 60), (240101, 1)]:
        frame = pd.DataFrame({"t": start + step * np.arange(300), "v": 1.0}).drop(7)
        assert Windowizer(time_col="t").fit(frame).freq_ == step


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "Asia/Kolkata"])
def test_text_with_utc_offsets(zone):
    def read(index):
        return pd.read_csv(io.StringIO(ramp(index).to_csv()), index_col=0)

    days = stamps(200, "B", tz=zone)
    opening = sessions(days.tz_localize(None), "9.5h", "10h", "10.5h", "11h").tz_localize(zone)
    hours = stamps(3000, tz=zone)
    for index, expected in [(days, days.tz_localize(None)), (opening, opening.tz_localize(None)), (hours, hours)]:
        win = Windowizer(3).fit(read(index)[: len(index) // 5])  # in winter
        assert following(win.update(read(index)[:-9]), 9).tolist() == expected[-9:].tolist()
    objects = ramp(pd.Index([pd.Timestamp(str(day)) for day in days], object))
    assert following(Windowizer(3).fit(objects[:-1]), 1)[0].date() == days[-1].date()


DECLARED = [
    *["bh", "2B", "WOM-3FRI", "SMS-16", "BQE"],
    offsets.BusinessHour(start="09:30", end="16:30"),
    offsets.BusinessHour(start=["09:00", "14:00"], end=["12:00", "18:00"]),
    offsets.CustomBusinessHour(weekmask="Tue Wed Sat", holidays=["2024-01-03", "2024-02-24", "2024-02-27"]),
]


@pytest.mark.parametrize("freq", DECLARED, ids=str)
def test_a_frequency_that_the_index_declares(freq):
    assert_continued(stamps(200, freq))
    assert_continued(undeclared(stamps(200, freq)), freq=freq)


WEEKDAYS = stamps(40, "B")
CALENDARS = {
    "three days a week": (stamps(90, offsets.CDay(weekmask="Tue Thu Sat")), [3, 156]),
    "two days a week": (stamps(90, offsets.CDay(weekmask="Mon Thu")), [2, 104]),
    "closed on Sundays": (stamps(90, offsets.CDay(weekmask="1111110")), [6, 312]),
    "Sunday to Thursday": (stamps(90, offsets.CDay(weekmask="1111001")), [5, 260]),
    "every other weekday": (stamps(90, "2B"), [130]),
    "third Fridays": (stamps(90, "WOM-3FRI"), [12]),
    "trading": (sessions(WEEKDAYS, *[f"{570 + 5 * i}min" for i in range(78)]), [78, 390]),
    "a week and a half": (sessions(WEEKDAYS[:9], *[f"{570 + 5 * i}min" for i in range(78)]), [78, 390]),
    "lunch break": (sessions(WEEKDAYS, "9h", "10h", "11h", "12.5h", "13.5h"), [5, 25]),
    "three shifts": (sessions(stamps(40, "D"), "8h", "12h", "18h"), [3, 21]),
    "a bar": (sessions(stamps(40, "D"), "22h", "23h", "24h", "25h"), [4, 28]),
    "weekdays around the clock": (sessions(WEEKDAYS, *[f"{i}h" for i in range(24)]), [24, 120]),
    "short Saturdays": (
        sessions(WEEKDAYS, "9h", "10h", "11h", "12h").union(sessions(stamps(8, "W-SAT"), "9h", "10h")),
        [22],
    ),
    "over a clock change": (sessions(stamps(70, "B"), "9h", "10h", "11h").tz_localize("Europe/Berlin"), [3, 15]),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_closed_times_are_not_steps(name, tmp_path):
    index, expected = CALENDARS[name]
    save(assert_continued(undeclared(index)), tmp_path / "win")
    win = load(tmp_path / "win")
    assert seasons(win.schema_.frequency) == expected
    gappy = Windowizer(3).fit(ramp(undeclared(index))[:-9].drop(index[[4, 5, 30]]))
    assert following(gappy, 9).tolist() == index[-9:].tolist()


@given(st.integers(0, 999), st.sampled_from(["D", "h", "10min"]), st.integers(30, 600), st.floats(0.02, 0.5))
def test_rows_lost_at_random_are_not_closed_times(seed, freq, rows, lost):
    index = stamps(rows, freq)
    win = Windowizer(3).fit(ramp(index)[np.random.default_rng(seed).random(rows) > lost])
    assert len(win.read(ramp(index))[1].panel.values) == rows


def test_daylight_and_hours_without_a_sale_are_not_closed_times():
    hours = stamps(24 * 170)
    daylight = hours[np.abs(hours.hour - 12) < 4 + hours.day_of_year / 55]
    assert Windowizer(3).fit(ramp(daylight)).schema_.frequency.kind == "elapsed"
    index = CALENDARS["trading"][0]
    assert following(Windowizer(3, fill_absent=0).fit(ramp(index)), 1)[0] == index[-1] + pd.Timedelta("5min")


def test_a_row_at_a_closed_time_is_told_what_works():
    index = CALENDARS["trading"][0]
    late = ramp(index.append(index[-1:] + pd.Timedelta("3h")))
    with pytest.raises(ValueError, match="18:55:00 is off the grid.*closed time.*freq='5min'"):
        Windowizer(3).fit(ramp(index)).transform(late)
    assert len(Windowizer(3, freq="5min").fit(ramp(index)).read(late)[1]) == len(late)


def test_a_backtest_over_trading_hours_starts_at_the_next_open_time():
    index = CALENDARS["lunch break"][0]
    result = backtest(pipeline().fit(ramp(index)[:150]), ramp(index), start="2024-02-17")
    assert result.to_frame()["time"].tolist() == index[175:199].tolist()
    assert result.metrics()["mae"] < 0.5


JITTERS = {
    "minutes": (stamps(200, "min"), -900, 900),
    "always late": (stamps(200, "15min"), 0, 40_000),
    "mornings": (stamps(200, "D", "2024-01-01 08:00", tz="Europe/Berlin"), -1_200_000, 1_200_000),
    "weekdays": (stamps(200, "B", "2024-01-01 17:00", unit="ns"), -60_000, 60_000),
    "months": (stamps(200, "MS"), 0, 600_000),
    "trading": (CALENDARS["trading"][0], -2000, 2000),
}


def jittered(index, low, high):
    return index + pd.to_timedelta(np.random.default_rng(0).integers(low, high, len(index)), "ms")


@pytest.mark.parametrize("name", JITTERS)
def test_stamps_that_jitter(name):
    index = JITTERS[name][0]
    frame = ramp(jittered(*JITTERS[name]))
    win = Windowizer(3).fit(frame[:-9].drop(frame.index[[20, 21]]))
    assert following(win, 9).tolist() == index[-9:].tolist()
    assert_array_equal(win.transform(frame[-9:-8])[0], frame.v[-12:-9])
    assert following(win.update(frame[-9:-8]), 1)[0] == index[-8]


def test_jittering_series_keep_their_own_phases_and_exact_ones_allow_slight_jitter():
    index = stamps(50)
    frame = pd.concat({i: ramp(jittered(index + pd.Timedelta(minutes=i), -5000, 5000)) for i in (0, 7, 30)})
    ends = Windowizer(3).fit(frame).latest()
    assert ends.times(ends.series, ends.position).strftime("%X").tolist() == ["02:00:00", "02:07:00", "02:30:00"]
    later = ramp(jittered(index, -900, 900))[40:]
    assert_array_equal(Windowizer(3).fit(ramp(index)[:40]).transform(later)[0], [37, 38, 39])


def test_a_fiscal_calendar_is_told_what_works():
    index = pd.Timestamp("2016-01-03") + pd.to_timedelta(np.cumsum([28, 28, 35] * 32), "D")
    with pytest.raises(ValueError, match="step numbers.*time_col"):
        Windowizer().fit(ramp(index))
    assert Windowizer(time_col="period").fit(ramp(index).assign(period=range(96))).freq_ == 1


def test_the_resolution_of_stamps_changes_nothing():
    frequencies = [Windowizer().fit(ramp(stamps(9, "min", unit=unit))).schema_.frequency for unit in ("s", "us", "ns")]
    assert [frequency.seconds for frequency in frequencies] == [60] * 3
