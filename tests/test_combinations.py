"""Features together: sparse sales, steps in front of the Windowizer, refits and warm starts."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skts import TimeSplit, Windowizer, backtest, forecast, plot_forecast, scorer

from .registry import panel, pipeline, waves

DATA = waves(300, "D")
SALES = DATA[["a"]] * ((np.random.default_rng(0).random((300, 1)) < 0.3) | (np.arange(300)[:, None] % 50 < 1))
SALES.iloc[[199, 299]] = 10
SPARSE, FILL, PANEL = SALES[SALES.a > 0], {"fill_absent": 0}, {"id_col": "id"}
CUT = SPARSE.index < DATA.index[200]


def test_filled_steps_count_as_explicit_zeros_do():
    sparse, dense = pipeline(win=FILL).fit(SPARSE[CUT]), pipeline().fit(SALES[:200])
    assert_allclose(scorer("mae")(sparse, SPARSE[~CUT]), scorer("mae")(dense, SALES[200:]))
    assert_allclose(sparse.score(SPARSE[~CUT], SPARSE.a[~CUT]), dense.score(SALES[200:]))
    scaled = TransformedTargetRegressor(pipeline(win=FILL), transformer=StandardScaler()).fit(
        SPARSE[CUT], SPARSE.a[CUT]
    )
    errors = backtest(scaled, SPARSE, SPARSE.a, start=DATA.index[200]).metrics()
    assert_allclose(errors["mae"], backtest(dense, SALES, start=200).metrics()["mae"], rtol=1e-5)


def test_fill_absent_is_refused_where_it_would_mislead():
    with pytest.raises(ValueError, match="never saw the steps"):
        forecast(make_pipeline(Windowizer(7, **FILL), Ridge()).fit(SPARSE, SPARSE.a), SPARSE)
    with pytest.raises(ValueError, match="other units"):
        make_pipeline(StandardScaler().set_output(transform="pandas"), pipeline(win=FILL)).fit(SPARSE, SPARSE.a)


def test_a_series_that_was_constant_in_training_gets_intervals_once_it_moves():
    frame = panel((300, 300), (1, 1))
    frame.loc[(frame.id == "s1") & (frame.time < "2022-03-01"), "y"] = 0
    pipe = pipeline(win=PANEL).fit(frame[frame.time < "2022-03-01"])
    assert (forecast(pipe, frame, quantiles=[0.1, 0.9]).diff(axis=1).iloc[:, 1] > 0).all()
    assert backtest(pipe, frame, start="2022-03-01", quantiles=[0.1, 0.9]).metrics("id").coverage.min() > 0.4


def test_a_failed_refit_leaves_no_model():
    pipe = pipeline().fit(DATA, DATA.a)
    with pytest.raises(ValueError, match="too few"):
        pipe.fit(DATA[:3], DATA.b[:3])
    with pytest.raises(NotFittedError):
        forecast(pipe, DATA)


def test_a_warm_start_remembers_earlier_training_spans():
    frame = panel()
    pipe = pipeline(win=PANEL, warm_start=True).fit(frame).fit(frame[frame.id == "s2"])
    with pytest.raises(ValueError, match="inside the training span"):
        backtest(pipe, frame[frame.id == "s0"], start="2022-06-01")


def test_future_behind_other_steps():
    frame = DATA.assign(kind=np.resize(["u", "v"], 300))
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["kind"]), remainder="passthrough", verbose_feature_names_out=False
    )
    pipe = make_pipeline(encoder, SimpleImputer()).set_output(transform="pandas")
    pipe = make_pipeline(pipe, pipeline(win={"known": "b"})).fit(frame[:-6], frame.a[:-6])
    assert_allclose(forecast(pipe, frame[:-6], future=frame[["b"]][-6:]).a, pipe.predict(frame[-6:]), rtol=1e-6)
    with pytest.raises(ValueError, match="lacks the known column 'b'"):
        forecast(pipe, frame[:-6], future=frame[["kind"]][-6:])


def test_dates_still_count_when_a_scaler_drops_them():
    pipe = make_pipeline(StandardScaler(), pipeline(win={"known": [1]})).fit(DATA[:-6], DATA.a[:-6])
    expected = forecast(pipe, DATA[:-6], future=DATA[-6:])
    assert_allclose(forecast(pipe, DATA[:-6], future=DATA[["b"]][::-1]), expected)
    with pytest.raises(ValueError, match="lacks the known column 1"):
        forecast(pipe, DATA[:-6], future=DATA[["a"]])
    with pytest.raises(ValueError, match="inside the training span"):
        backtest(pipe, DATA, start=200)
    with pytest.raises(ValueError, match="not in time order"):
        pipe.fit(DATA[::-1], DATA.a[::-1])


def test_refits_see_nothing_later():
    frame = panel()
    frame = frame[(frame.id != "s1") | (frame.time < "2022-06-01")]
    with pytest.raises(ValueError, match="Give start as a time"):
        backtest(pipeline(win=PANEL).fit(frame), frame, start=-8, refit=1)
    wild = DATA * np.where(np.arange(300) < 200, 1, 20)[:, None]
    assert_allclose(*(backtest(pipeline().fit(X), wild, start=200, refit=99).metrics() for X in (wild, wild[:200])))


def test_a_nearly_empty_column_is_not_taken_for_the_target():
    values = np.column_stack([np.full(300, np.nan), DATA.a])
    values[[5, 90], 0] = 1, 2
    assert pipeline().fit(values, 2 * values[:, 1])["m"].target_channels_ == [1]


def test_columns_of_y_are_matched_by_name():
    pipe = pipeline().fit(DATA[:200], DATA[:200])
    assert pipe.score(DATA[200:], DATA[["b", "a"]][200:]) == pipe.score(DATA[200:])
    with pytest.raises(ValueError, match=r"\['b'\], but fit saw \['a'\]"):
        backtest(pipe.fit(DATA[:200], DATA.a[:200]), DATA, DATA.b, start=200)


def test_calendar_offsets_across_daylight_saving():
    frame = waves(24 * 30, start="2023-03-01", tz="Europe/Berlin")
    origins = backtest(pipeline().fit(frame[:400]), frame, start="2023-03-25 02:00", stride="D").to_frame().origin
    assert origins.drop_duplicates().dt.hour.tolist()[:3] == [2, 3, 2]
    assert [len(test) for _, test in TimeSplit(3, test_size="1D").split(frame[:"2023-03-27 02:00"])] == [24, 23, 24]


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m"])
def test_dates_packed_into_numbers_are_refused(form):
    frame = waves(30, "MS")
    with pytest.raises(ValueError, match="dates as numbers"):
        Windowizer(time_col="t").fit(frame.assign(t=frame.index.strftime(form).astype(int)))


def test_a_polars_panel_keeps_its_dates_and_plots():
    frame = pl.from_pandas(panel()).with_columns(pl.col("time").cast(pl.Date))
    ahead = forecast(pipeline(win=PANEL).fit(frame), frame)
    assert ahead.schema["time"] == pl.Date and plot_forecast(frame, ahead).get_ylabel() == "y"
    plt.close("all")
    with pytest.raises(ValueError, match="collect"):
        pipeline(win=PANEL).fit(frame.lazy())
