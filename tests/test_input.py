"""Input as users have it, for every family."""

import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback

from skts import Windowizer, backtest, forecast

from .registry import every_family, pipeline, small, waves

DATA = waves(200)


def predictions(family, X, **win):
    return pipeline(family, win=win).fit(X).predict(X)


@every_family
def test_any_row_order(family):
    expected = predictions(family, DATA)
    for order in (np.arange(200)[::-1], np.random.default_rng(0).permutation(200)):
        assert_allclose(predictions(family, DATA.iloc[order]), expected[order], rtol=1e-6)


@every_family
def test_dates_in_any_container(family):
    expected, column = predictions(family, DATA), DATA.rename_axis("when").reset_index()
    assert_allclose(predictions(family, column), expected, rtol=1e-6)
    assert_allclose(predictions(family, pl.from_pandas(column)), expected, rtol=1e-6)
    assert_allclose(predictions(family, column.convert_dtypes(dtype_backend="pyarrow")), expected, rtol=1e-6)
    assert_allclose(predictions(family, column.astype({"when": str}), time_col="when"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["2020-01-01", "2020-01-02", "soon"], "'when' holds 'soon'"),
        (["01/02/2020", "02/02/2020", "03/02/2020"], "'when' holds '01/02/2020'.*swapped"),
        (["13/01/2020", "01/14/2020", "15/01/2020"], "'when' holds '01/14/2020'"),
        (["2020-01-01", None, "2020-01-03"], "'when' has no time in row 1"),
    ],
)
def test_bad_text_dates(dates, message):
    with pytest.raises(ValueError, match=message):
        Windowizer(time_col="when").fit(pd.DataFrame({"when": dates, "y": [1.0, 2, 3]}))


CALENDARS = {
    "spring": pd.date_range(end="2021-03-28 05:00", periods=106, freq="h", tz="Europe/Berlin"),
    "autumn": pd.date_range(end="2021-10-31 05:00", periods=106, freq="h", tz="Europe/Berlin", unit="ns"),
    "days": pd.date_range(end="2021-11-10", periods=106, freq="D", tz="America/New_York"),
    "utc days": pd.date_range(end="2021-11-20", periods=106, freq="24h", tz="UTC").tz_convert("America/New_York"),
    "wall hours": pd.date_range(end="2021-04-05", periods=106, freq="6h").tz_localize("Europe/Berlin"),
    "business": pd.bdate_range("2021-01-01", periods=106),
    "holidays": pd.bdate_range("2021-01-01", periods=106, freq="C", holidays=["2021-05-26"]),
    "month ends": pd.date_range("2010-01-31", periods=106, freq="ME"),
    "mid-month": pd.date_range("2010-01-15", periods=106, freq=pd.DateOffset(months=1)),
    **{f"periods {freq}": pd.period_range("1990", periods=106, freq=freq) for freq in ("h", "D", "W", "M", "Q", "Y")},
}


@pytest.mark.parametrize(
    ("family", "name"),
    [("DLinear", name) for name in CALENDARS]
    + [("Informer", "autumn"), ("TimesNet", "periods M"), ("TimeMixer", "business"), ("PatchTST", "days")],
)
def test_forecasts_carry_the_right_stamps(family, name):
    frame = DATA[:106].set_axis(CALENDARS[name])
    pipe = pipeline(family).fit(frame[:100])
    index = forecast(pipe, frame[:100]).index
    assert index.equals(frame.index[100:]) and index.dtype == frame.index.dtype
    assert backtest(pipe, frame, start=frame.index[100]).to_frame()["time"][::2].tolist() == frame.index[100:].tolist()


@every_family
def test_any_numeric_type(family):
    frame = pd.DataFrame({"n": (DATA.a * 10).round(), "flag": (DATA.b > -3) * 1.0})
    expected = predictions(family, frame)
    for dtypes in (("int32", "bool"), ("Int64", "boolean"), ("int64[pyarrow]", "bool[pyarrow]"), (object, "float32")):
        assert_allclose(predictions(family, frame.astype(dict(zip(frame, dtypes)))), expected, rtol=1e-5, atol=1e-5)


@every_family
def test_read_only_and_mapped_arrays_are_not_modified(family, tmp_path):
    values = DATA.to_numpy().copy()
    values[50, 0] = np.nan
    np.save(tmp_path / "x.npy", values)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_allclose(predictions(family, mapped), predictions(family, values), rtol=1e-5)
    assert_array_equal(mapped, values)


@every_family
def test_extreme_units(family):
    assert_allclose(predictions(family, DATA * 1e-9) / 1e-9, predictions(family, DATA), atol=1e-3)
    # Networks read how far a window lies above 0, so both of these lie far above it.
    assert_allclose(predictions(family, DATA + 1e9) - 1e9, predictions(family, DATA + 1e4) - 1e4, atol=1e-3)


@every_family
@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")
def test_constant_and_missing_channels(family):
    frame = DATA.assign(c=0.1)
    frame.iloc[-40:, 0] = np.nan
    pipe = pipeline(family).fit(frame)
    assert np.isfinite(pipe.predict(frame)).all()
    assert (forecast(pipe, frame).c == 0.1).all()
    assert (forecast(pipe, frame.assign(c=7.0)).c == 7).all()


@every_family
def test_short_series(family):
    assert np.isfinite(pipeline(family, seq_len=96).fit(DATA[:40]).predict(DATA[40:60])).all()
    with pytest.raises(ValueError, match="has 7 steps.*at least 8"):
        pipeline(family).fit(DATA[:7])


def shifted(frame, row, by):
    return frame.set_axis(frame.index.where(np.arange(len(frame)) != row, frame.index + pd.Timedelta(by)))


@every_family
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (shifted(DATA, 5, "1h"), "Duplicate timestamps: 2021-03-01 06:00:00.*Aggregate"),
        (shifted(DATA, 5, "30min"), "irregular: 2021-03-01 05:30:00.*Resample"),
        (
            DATA.set_axis(
                DATA.index[0] + pd.to_timedelta(np.random.default_rng(0).integers(1, 99, 200).cumsum(), "min")
            ),
            "irregular",
        ),
        (DATA.assign(b=np.inf), "'b' holds infinity.*NaN"),
        (DATA.assign(note="x"), "'note' is not numeric.*Drop it"),
        (DATA.assign(b=np.nan), "'b' is all NaN.*Drop it"),
        (DATA.reset_index().assign(later=DATA.index), "all hold times.*time_col"),
        (DATA.a.to_numpy(), "Reshape your data"),
    ],
)
def test_bad_input_names_cause_and_remedy(family, X, message):
    with pytest.raises(ValueError, match=f"(?s){message}"):
        pipeline(family).fit(X)


@every_family
def test_input_unlike_fit(family):
    pipe = pipeline(family).fit(DATA)
    for X, message in [
        (DATA.rename(columns={"b": "c"}), "unseen at fit time:\n- c"),
        (waves(freq="D"), "frequency of fit, 'h'.*coarser"),
        (waves(freq="15min"), "off the grid of frequency 'h'"),
        (DATA.tz_localize("UTC"), "with a zone.*without a zone"),
        (DATA.reset_index(drop=True), "no times"),
    ]:
        with pytest.raises(ValueError, match=message):
            pipe.predict(X)


@every_family
def test_infinity_in_ready_made_windows(family):
    X, y = np.ones((20, 4)), np.arange(20.0)
    for task in ("Regressor", "Classifier", "Imputer", "Detector"):
        with pytest.raises(ValueError, match="infinity"):
            small(family, task).fit(X * np.inf, y)


def adam(family, **params):
    return pipeline(family, **params | ({"solver": "adam"} if family == "DLinear" else {}))


@every_family
def test_a_diverging_loss_is_an_error(family):
    pipe = adam(family, lr=1e30, max_epochs=3, loss="mse")
    with pytest.raises(ValueError, match="lower lr"):
        pipe.fit(DATA)
    assert not hasattr(pipe["m"], "net_")


class CtrlC(Callback):
    def on_batch_end(self, net, **kwargs):
        signal.raise_signal(signal.SIGINT)


@every_family
def test_ctrl_c_reaches_the_caller(family):
    with pytest.raises(KeyboardInterrupt):
        adam(family, callbacks=[CtrlC()]).fit(DATA)
