"""Series that now and then fall due at a time that does not exist."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from skts import Windowizer, backtest, forecast

from .registry import pipeline, waves

AT = 70  # the row whose time does not exist


def around(moment, zone, **step):
    """Regular local times; the one at ``moment`` is skipped, and is stamped an hour later."""
    due = [pd.Timestamp(moment) + pd.DateOffset(**{k: v * i for k, v in step.items()}) for i in range(-AT, 20)]
    skipped = pd.DatetimeIndex(due).tz_localize(zone, ambiguous=True, nonexistent="NaT").isna()
    assert skipped[AT]
    return (pd.DatetimeIndex(due) + pd.to_timedelta(skipped * 1, "h")).tz_localize(zone, ambiguous=[True] * len(due))


def monthly(day, months=1):
    first = pd.Timestamp("2021-01-01").replace(day=day)
    return pd.DatetimeIndex([first + pd.DateOffset(months=1 + months * i) for i in range(-AT, 20)])


CALENDARS = {
    "Santiago": around("2022-09-11", "America/Santiago", days=1),
    "Havana": around("2022-03-13", "America/Havana", days=1),
    "Tehran": around("2021-03-22", "Asia/Tehran", days=1),
    "weeks": around("2022-09-11", "America/Santiago", weeks=1),
    "two at night": around("2022-03-27 02:00", "Europe/Berlin", days=1),
    "months": around("2023-10-01", "America/Asuncion", months=1),
    "29th": monthly(29),
    "30th": monthly(30),
    "quarters": monthly(30, 3),
}
every_calendar = pytest.mark.parametrize("name", CALENDARS)


def series(name):
    return waves(90).set_axis(CALENDARS[name])


@every_calendar
@pytest.mark.parametrize("end", [AT - 2, AT, AT + 1, AT + 2, AT + 10])
def test_stamps_and_values_wherever_training_ends(name, end):
    frame = series(name)
    win = {"known": ["b"], "time_features": None}
    pipe = pipeline(win=win).fit(frame[:end])
    ahead = forecast(pipe, frame[:end], future=frame[end:])
    assert ahead.index.equals(frame.index[end : end + 6]) and ahead.index.dtype == frame.index.dtype
    plain = pipeline(win=win).fit(waves(90)[:end])
    assert_allclose(ahead, forecast(plain, waves(90)[:end], future=waves(90)[end:]), rtol=1e-5)


@every_calendar
@given(start=st.integers(AT - 2, AT + 1), rows=st.integers(1, 4))
def test_a_few_rows_find_their_history(name, start, rows):
    frame = series(name)
    win = Windowizer(5).fit(frame[:start])
    assert_allclose(win.transform(frame[start : start + rows]), np.asarray(win.transform(frame))[start : start + rows])


@every_calendar
def test_a_backtest_starts_there_and_a_scaler_may_drop_the_dates(name):
    frame, pipe = series(name), pipeline()
    pipe.steps.insert(0, ("scale", StandardScaler()))
    result = backtest(pipe.fit(frame[:60], frame.a[:60]), frame, start=frame.index[AT])
    assert result.to_frame()["time"].tolist() == frame.index[AT : AT + 18].tolist()
    assert forecast(pipe, frame[22:74]).index[0] == frame.index[74]


def test_hours_on_the_wall_clock():
    frame = waves(90).set_axis(around("2022-09-11", "America/Santiago", hours=6))
    assert forecast(pipeline().fit(frame[:84]), frame[:68]).index.tolist() == frame.index[68:74].tolist()


def test_a_start_without_a_zone_may_be_a_skipped_midnight():
    frame = series("Santiago")
    result = backtest(pipeline().fit(frame[:60]), frame, start="2022-09-11")
    assert result.to_frame()["time"][0] == frame.index[AT]


def test_absent_rows_are_filled_up_to_the_end_of_february():
    frame = series("30th").rename_axis("time").reset_index()
    both = pd.concat([frame[: AT + 1].assign(id="whole"), frame[:AT].assign(id="quiet")])
    ahead = forecast(pipeline(win={"id_col": "id", "fill_absent": 0}).fit(both), both, 1)
    assert ahead.index.get_level_values("time").tolist() == [pd.Timestamp("2021-03-30")] * 2


@every_calendar
def test_a_stray_stamp_is_still_named(name):
    frame = series(name)
    stray = frame.index[80] + pd.Timedelta("1h")
    with pytest.raises(ValueError, match=f"irregular: {stray.tz_localize(None)}"):
        Windowizer().fit(frame[:60]).transform(frame.rename({frame.index[80]: stray}))


def test_month_ends_are_not_month_starts():
    with pytest.raises(ValueError, match="irregular"):
        Windowizer().fit(waves(40, "MS")).transform(waves(40, "ME"))
