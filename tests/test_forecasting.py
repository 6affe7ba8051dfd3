"""Panels, covariates and recursion."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import skts
from skts import ShortHistoryWarning, Windowizer, backtest, forecast

from .registry import every_family, every_family_mostly_slow, panel, pipeline, waves

PANEL = {"id_col": "id"}


def test_array_in_array_out():
    X = waves().to_numpy()
    assert forecast(pipeline().fit(X), X).shape == (6, 2)
    assert forecast(pipeline().fit(X, X[:, 0]), X, 4).shape == (4,)
    assert forecast(pipeline().fit(X), X, quantiles=[0.2, 0.5, 0.8]).shape == (6, 2, 3)
    with pytest.warns(ShortHistoryWarning, match="10 of the 24 rows"):
        forecast(pipeline().fit(X), X[:10])


@every_family
def test_recursion_feeds_forecasts_back(family):
    frame = waves()
    pipe = pipeline(family).fit(frame, frame[["b", "a"]] * 2)
    first = forecast(pipe, frame)
    second = forecast(pipe, pd.concat([frame, first / 2]))
    assert_allclose(forecast(pipe, frame, 10), pd.concat([first, second])[:10], rtol=1e-5)
    with pytest.raises(ValueError, match=r"inputs \['b'\] are not forecast"):
        forecast(pipe.fit(frame, frame.a), frame, 7)


@every_family
def test_panels_in_any_form(family):
    frame = panel()
    expected = forecast(pipeline(family, win=PANEL).fit(frame), frame)
    assert expected.index.names == ["id", "time"] and expected.index[6] == ("s1", pd.Timestamp("2022-07-01"))
    indexed = frame.sample(frac=1, random_state=0).set_index(["id", "time"])
    for form in (indexed, indexed.swaplevel()):
        pd.testing.assert_frame_equal(forecast(pipeline(family).fit(form), form), expected)
    polars = pl.from_pandas(frame).with_columns(pl.col("id").cast(pl.Categorical))
    out = forecast(pipeline(family, win=PANEL).fit(polars), polars)
    assert isinstance(out, pl.DataFrame) and out.columns == ["id", "time", "y"]
    assert_allclose(out["y"], expected.y)


@every_family
def test_every_scale_is_forecast_equally_well_seen_or_not(family):
    frame = panel((200, 150, 180, 100), (1.0, 1e6, 1e-6, 1e-12))
    train = frame[(frame.time < "2022-06-01") & (frame.id != "s3")]
    pipe = pipeline(family, win=PANEL, max_epochs=10, epoch_size=None, lr=1e-2).fit(train)
    errors = backtest(pipe, frame, start="2022-06-01").metrics("id")["smape"]
    assert errors.max() < 5  # the mean would score 13


def load(days=40):
    random = np.random.default_rng(0)
    rows = 24 * days
    frame = pd.DataFrame({"heat": random.normal(20, 5, rows), "sale": random.random(rows) < 0.3}, waves(rows).index)
    frame["kind"] = random.choice(["x", "y", "z"], rows)
    effect = (frame.heat - 20) ** 2 / 10 + 4 * frame.sale + frame.kind.map({"x": 0, "y": 3, "z": -3})
    return frame.assign(y=100 + effect + random.normal(0, 0.1, rows))


KNOWN = {"known": ["heat", "sale", "kind"]}


@every_family_mostly_slow
def test_known_covariates_of_each_type_and_a_u_shape(family):
    frame = load()
    pipe = pipeline(family, win=KNOWN, max_epochs=8, epoch_size=None, lr=1e-2).fit(frame[:-100])
    ahead = forecast(pipe, frame[:-100], 20, future=frame[-100:].drop(columns="y"))
    assert (ahead.y - frame.y[-100:-80]).abs().mean() < 0.25 * frame.y.std()
    assert_allclose(forecast(pipe, frame[:-100], 3, future=frame[-100:-97]), ahead[:3], rtol=1e-6)
    assert np.isfinite(forecast(pipe, frame[:-100], future=frame[-100:].assign(kind="new")).y).all()


@every_family_mostly_slow
@pytest.mark.parametrize("effect", [lambda x: x, np.square], ids=["linear", "square"])
def test_past_covariates(family, effect):
    driver = np.random.default_rng(0).normal(size=1506)
    frame = pd.DataFrame({"x": driver[6:], "y": effect(driver[:-6])})
    pipe = pipeline(family, 12, 2, max_epochs=8, epoch_size=None, lr=1e-2).fit(frame[:1200], frame.y[:1200])
    assert pipe.score(frame[1200:]) > 0.5


def test_future_must_hold_every_known_value():
    frame = load(5)
    history, future = frame[:-6], frame[-6:]
    pipe = pipeline(win=KNOWN).fit(history)
    for bad, message in [
        (None, "Pass their values as future"),
        (future.drop(columns="sale"), r"lacks the known columns \['sale'\]"),
        (future[:-1], "lacks 'heat' at 2021-03-05 23:00:00"),
        (future.assign(kind=None), "lacks 'kind' at 2021-03-05 18:00:00"),
        (pd.concat([future, future]), "twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecast(pipe, history, future=bad)


def test_known_columns_of_an_array():
    X = load()[["y", "heat"]].to_numpy()
    pipe = pipeline(win={"known": [1]}, max_epochs=2).fit(X[:-6])
    assert_allclose(forecast(pipe, X[:-6], future=X[-6:, 1]), pipe.predict(X[-36:])[-6:], rtol=1e-6)


@every_family
def test_a_brand_new_series_is_forecast_from_future(family):
    frame = panel(scales=(1, 1, 1)).assign(size="big")
    days = pd.date_range("2022-07-01", periods=6)
    future = pd.DataFrame(
        [(i, day, "big") for i in ("s0", "s1", "s2", "new") for day in days], columns=["id", "time", "size"]
    )
    ahead = forecast(pipeline(family, win=PANEL | {"known": "size"}).fit(frame), frame, future=future)
    assert ahead.loc["new"].index.equals(days) and ahead.loc["new"].y.between(3, 7).all()


def test_sales_extracts_are_forecast_from_the_tables_end_and_clipped():
    frame = panel(scales=(1, 1, 1)).assign(y=lambda d: (d.y - 5).clip(lower=0))
    sales = frame[(frame.y > 0.1) | ((frame.id == "s0") & (frame.time == "2022-06-30"))]
    pipe = pipeline(win=PANEL | {"fill_absent": 0}, clip=(0, None)).fit(sales)
    ahead = forecast(pipe, sales, 14, quantiles=[0.05, 0.5, 0.95])
    assert ahead.index.get_level_values("time").min() == pd.Timestamp("2022-07-01")
    assert ahead.to_numpy().min() == 0 and (ahead["y", 0.5] < 0.1).mean() > 0.3


@pytest.mark.slow
def test_pollution_beats_the_seasonal_naive_forecast(real):
    raw = real("missing/pollution.csv")
    frame = (
        raw.set_index(pd.to_datetime(raw[["year", "month", "day", "hour"]])).iloc[:, 5:].astype({"cbwd": "category"})
    )
    pipe = make_pipeline(Windowizer(), skts.DLinearRegressor(pred_len=24)).fit(frame[:"2013"], frame["pm2.5"][:"2013"])
    assert backtest(pipe, frame, start="2014").metrics()["mae"] < 0.85 * frame["pm2.5"].diff(24)["2014":].abs().mean()


def test_airline_beats_the_seasonal_naive_forecast(real):
    frame = real("small/airline-passengers.csv")
    pipe = make_pipeline(Windowizer(time_col="Month"), skts.DLinearRegressor(pred_len=12)).fit(frame[:-24])
    assert backtest(pipe, frame, start=-24).metrics()["mae"] < frame.Passengers.diff(12)[-24:].abs().mean()


def test_nab_duplicates_are_named(real):
    with pytest.raises(ValueError, match="Duplicate timestamps: 2014-03-09 03:00:00"):
        Windowizer(time_col="timestamp").fit(real("nab/ec2_request_latency_system_failure.csv"))
