import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_pinball_loss
from sklearn.pipeline import make_pipeline

from skts import TimeSplit, Windowizer, backtest, forecast, scorer
from skts.evaluation import result

from .registry import every_family, panel, pipeline, small, waves

DATA = waves(600)
PANEL = {"id_col": "id"}
BEYOND = {"start": "2022-06-01", "steps": 9, "stride": 3, "quantiles": [0.2, 0.8]}


@pytest.fixture(scope="module")
def fitted():
    return pipeline().fit(DATA[:400])


@pytest.mark.parametrize(("stride", "origins"), [(None, 33), (1, 195), (50, 4), ("D", 9)])
def test_every_origin_with_a_whole_horizon(fitted, stride, origins):
    frame = backtest(fitted, DATA, start=DATA.index[400], stride=stride).to_frame()
    assert frame.origin.nunique() == origins and frame.origin[0] == DATA.index[400]
    last = frame[frame.origin == frame.origin.max()].pivot(index="time", columns="target", values="forecast")
    assert_allclose(last, forecast(fitted, DATA[DATA.index < last.index[0]]), rtol=1e-6)


def test_ways_to_say_start(fitted):
    expected = backtest(fitted, DATA, start=400).metrics()
    for X, start in [(DATA, -200), (DATA, "2021-03-17 15:20"), (DATA[400:], 0), (DATA[::-1], 400)]:
        assert_allclose(backtest(fitted, X, start=start).metrics(), expected)


@every_family
def test_the_order_in_memory_changes_no_digit(family):
    pipe = pipeline(family).fit(DATA.to_numpy())
    assert_array_equal(*(pipe.predict(np.array(DATA, order=order)) for order in "CF"))


def test_metrics_match_the_frame(monkeypatch):
    frame = panel((200, 180, 250)).assign(z=lambda d: -2 * d.y**2)
    frame.loc[frame.index % 11 == 0, "y"] = np.nan
    train = frame[frame.time < "2022-06-01"]
    monkeypatch.setattr(result, "MOST_KEPT", 0)
    outcome = backtest(pipeline(win=PANEL).fit(train), frame, start="2022-06-01", stride=2, quantiles=[0.1, 0.9])
    rows = outcome.to_frame().dropna()
    scales = train.melt(["id", "time"], var_name="target").groupby(["id", "target"])["value"]
    rows = rows.join(scales.agg(sd=lambda v: v.std(ddof=0), naive=lambda v: v.diff().abs().mean()), on=["id", "target"])

    def expected(d):
        error = (d.actual - d.forecast).abs()
        return pd.Series(
            {
                "mse": (error**2).mean(),
                "mae": error.mean(),
                "rmse": (error**2).mean() ** 0.5,
                "smape": (200 * error / (d.actual.abs() + d.forecast.abs())).mean(),
                "mase": (error / d.naive).mean(),
                "wape": error.sum() / d.actual.abs().sum(),
                "bias": (d.forecast - d.actual).sum() / d.actual.abs().sum(),
                "coverage": d.actual.between(d["q0.1"], d["q0.9"]).mean(),
                "pinball": np.mean([mean_pinball_loss(d.actual, d[f"q{q}"], alpha=q) for q in (0.1, 0.9)]),
                "sql": np.mean(
                    [mean_pinball_loss(d.actual / d.naive, d[f"q{q}"] / d.naive, alpha=q) for q in (0.1, 0.9)]
                ),
            }
        )

    pd.testing.assert_series_equal(outcome.metrics(), expected(rows))
    for by in ("step", "target", "id", "origin"):
        assert_allclose(
            outcome.metrics(by), rows.groupby(by)[["actual", "forecast", "naive", "q0.1", "q0.9"]].apply(expected)
        )
    assert_allclose(outcome.metrics(standardize=True)["mse"], (((rows.actual - rows.forecast) / rows.sd) ** 2).mean())


def test_leaks_are_refused(fitted):
    with pytest.raises(ValueError, match="inside the training span, which ends at 2021-03-17 15:00"):
        backtest(fitted, DATA, start=399)
    imputing = make_pipeline(small("DLinear", "Imputer"), pipeline()).fit(DATA[:400], DATA[:400])
    with pytest.raises(ValueError, match="both sides"):
        backtest(imputing, DATA, start=400)
    with pytest.raises(ValueError, match="No origin"):
        backtest(fitted, DATA, start=595)


def test_refit_fits_clones_on_earlier_rows():
    frame = backtest(pipeline().fit(DATA, DATA.a), DATA, start=300, stride=50, refit=2).to_frame()
    for origin, trained in [(300, 300), (350, 300), (400, 400), (550, 500)]:
        expected = forecast(pipeline().fit(DATA[:trained], DATA.a[:trained]), DATA[:origin])
        assert_allclose(frame.forecast[frame.origin == DATA.index[origin]], expected.a, rtol=1e-6)


def test_polars_in_polars_out():
    frame = pl.from_pandas(panel())
    pipe = pipeline(win=PANEL).fit(frame.filter(pl.col("time").dt.month() < 6))
    assert isinstance(backtest(pipe, frame, start="2022-06-01", refit=3).to_frame(), pl.DataFrame)
    assert forecast(pipe, frame, quantiles=[0.1, 0.9]).columns == ["id", "time", "y_q0.1", "y_q0.9"]


@every_family
def test_intervals_cover_and_never_cross(family):
    data = waves(2500, noise=0.5)
    outcome = backtest(pipeline(family).fit(data[:1200]), data, start=1200, quantiles=[0.9, 0.45, 0.5, 0.1])
    assert abs(outcome.metrics()["coverage"] - 0.8) < 0.04
    assert (np.diff(outcome.to_frame().filter(like="q").to_numpy()) >= 0).all()


def test_conformal_intervals_come_from_rows_that_were_not_fitted():
    noise = np.random.default_rng(0).normal(size=(400, 1))
    overfitted = make_pipeline(Windowizer(150), LinearRegression()).fit(noise, noise)
    low, high = forecast(overfitted, noise, quantiles=[0.1, 0.9]).ravel()
    assert high - low > 2.56  # the noise's own 80% range, which errors on fitted rows would undercut


def test_too_few_errors_says_how_many():
    fitted = make_pipeline(Windowizer(24), Ridge()).fit(DATA[:400], DATA[:400])
    with pytest.raises(ValueError, match="need 999 errors"):
        forecast(fitted, DATA, quantiles=[0.001, 0.999])
    with pytest.raises(ValueError, match="need 9 errors.*Pass the training rows"):
        forecast(fitted, DATA[300:400], quantiles=[0.1, 0.9])


@given(day=st.integers(0, 29), refit=st.sampled_from([False, 4]))
def test_later_rows_never_change_a_forecast_or_its_conformal_interval(day, refit):
    frame = panel()
    frame = frame[frame.index % 13 > 0]
    when = pd.Timestamp("2022-06-01") + pd.Timedelta(days=day)
    train = frame[(frame.time < "2022-06-01") & (frame.id != "s1")]
    pipe = make_pipeline(Windowizer(14, **PANEL), Ridge()).fit(train, train.y)
    outcomes = [
        backtest(pipe, X, start="2022-06-01", steps=2, stride=3, refit=refit, quantiles=[0.2, 0.8]).to_frame()
        for X in (frame, frame.assign(y=frame.y.where(frame.time < when, 1e5)))
    ]
    assert_allclose(*(out.loc[out.origin <= when, ["forecast", "q0.2", "q0.8"]] for out in outcomes), rtol=1e-5)


@pytest.fixture(scope="module")
def planned():
    """A panel with a known column, a model of it, and its backtest beyond the horizon."""
    frame = panel().assign(price=lambda d: np.arange(len(d)) % 5)
    frame.loc[frame.index % 13 == 0, "y"] = np.nan
    pipe = pipeline(win=PANEL | {"known": "price"}).fit(frame[frame.time < "2022-06-01"])
    return frame, pipe, backtest(pipe, frame, **BEYOND).to_frame()


@given(day=st.integers(0, 29), value=st.sampled_from([np.nan, 0.0, 1e5]))
@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")
def test_later_values_never_change_quantiles_even_beyond_the_horizon(planned, day, value):
    frame, pipe, expected = planned
    when = pd.Timestamp("2022-06-01") + pd.Timedelta(days=day)
    changed = backtest(pipe, frame.assign(y=frame.y.where(frame.time < when, value)), **BEYOND).to_frame()
    assert_allclose(
        *(out.loc[out.origin <= when, ["forecast", "q0.2", "q0.8"]] for out in (changed, expected)), rtol=1e-4
    )


def test_scorer_leaves_out_gaps(fitted):
    test = DATA[400:].copy()
    test.iloc[::5, 0] = np.nan
    assert_allclose(scorer("mae")(fitted, test), -np.nanmean(np.abs(fitted.predict(test) - test.to_numpy())))
    with pytest.raises(ValueError, match="one of"):
        scorer("mape")


@given(st.randoms(), st.sampled_from([None, 10, "7D"]))
def test_time_split_cuts_at_times_in_any_order(random, size):
    frame = panel().sample(frac=1, random_state=random.randrange(99))
    folds = list(TimeSplit(3, test_size=size).split(frame))
    for train, test in folds:
        assert_array_equal(train, np.flatnonzero(frame.time < frame.time.iloc[test].min()))
        assert frame.time.iloc[test].nunique() == {None: 37, 10: 10, "7D": 7}[size]
    assert len(folds) == 3 and sum(map(len, folds[-1])) == len(frame)
