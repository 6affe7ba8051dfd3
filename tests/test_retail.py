"""A shop's job: a range that changes, stock-outs, lead times, business metrics and a nightly run."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skts import ShortHistoryWarning, TimeSplit, Windowizer, backtest, forecast, scorer, update
from skts.forecasting import chunks

from .registry import pipeline
from .test_protocol import BAND, recent

DAYS = pd.date_range("2024-01-01", periods=127)
IDS = {"id_col": ["store", "item"]}
WEEKLY = {"seq_len": 28, "pred_len": 7, "season": 7, "memory": 2}
STORES, ITEMS = np.array([1, 2, 4, 8, 3, 5]), {"a": 10, "b": 100, "c": 1000, "d": 40, "e": 400}


def shop():
    frame = pd.MultiIndex.from_product([range(6), list(ITEMS), DAYS], names=["store", "item", "day"]).to_frame(False)
    frame["mean"] = STORES[frame.store] * frame.item.map(ITEMS).astype(float) * (1 + (frame.day.dt.day_of_week >= 5))
    return frame.assign(sold=1.0 * np.random.default_rng(0).poisson(frame.pop("mean")))


SHOP = shop()
PAST, PLAN = SHOP[SHOP.day < DAYS[120]], SHOP[SHOP.day >= DAYS[120]].drop(columns="sold")
FITTED = recent(win=IDS, **WEEKLY).fit(SHOP[SHOP.day < DAYS[90]])


def only(frame, store, item):
    return (frame.store == store) & (frame.item == item)


def test_several_ids_label_every_result():
    ahead, outcome = forecast(FITTED, PAST), backtest(FITTED, SHOP, start=DAYS[90])
    assert ahead.index.names == ["store", "item", "day"] and ahead.index[7] == (0, "b", DAYS[120])
    assert outcome.metrics("id").index.equals(ahead.index.droplevel("day").unique())
    rows = outcome.to_frame().merge(SHOP, left_on=["store", "item", "time"], right_on=["store", "item", "day"])
    assert len(rows) == 30 * 35 and (rows.actual == rows.sold).all()
    assert forecast(FITTED, pl.from_pandas(PAST)).columns == ["store", "item", "day", "sold"]
    for form in (SHOP, SHOP.set_index(["store", "item", "day"])):
        assert [len(test) for _, test in TimeSplit(2, test_size="7D").split(form)] == [210, 210]


def test_future_says_which_series_to_forecast():
    history = PAST[~only(PAST, 0, "a") | (PAST.day < DAYS[117])]
    ahead = forecast(FITTED, history, future=PLAN[PLAN.store == 2])
    assert ahead.equals(forecast(FITTED, PAST).loc[[2]])
    with pytest.warns(ShortHistoryWarning, match=r"\(0, 'a'\) ends at 2024-04-26.*across the gap"):
        ahead = forecast(pipeline(win=IDS).fit(history), history, future=PLAN)
    assert ahead.loc[0, "a"].index[0] == DAYS[120] and ahead.loc[0, "a"].sold.between(3, 30).all()
    with pytest.raises(ValueError, match="ends at 2024-04-29.*starts at 2024-05-02"):
        forecast(FITTED, PAST, future=PLAN[PLAN.day >= DAYS[122]])


@pytest.mark.parametrize("fill", [None, 0])
def test_a_series_that_only_memory_has_is_not_new(fill):
    sales = PAST[~only(PAST, 0, "a") | (PAST.day < DAYS[119 if fill == 0 else 120])]
    pipe = recent(win=IDS | {"fill_absent": fill}, **WEEKLY).fit(sales[sales.day < DAYS[119 if fill == 0 else 120]])
    yesterday = sales[(sales.day == DAYS[119]) & ~only(sales, 0, "a")]
    assert_allclose(forecast(pipe, yesterday, future=PLAN), forecast(pipe, sales))


@pytest.mark.parametrize("trained_until", [120, 117])
def test_a_new_series_takes_its_level_and_its_week_from_its_like(trained_until):
    history = PAST[~only(PAST, 3, "a") & ~only(PAST, 0, "c")]
    pipe = recent(win=IDS, **WEEKLY).fit(history[history.day < DAYS[trained_until]])
    ahead, week = forecast(pipe, history, future=PLAN).sold, 1 + (DAYS[120:].day_of_week >= 5)
    assert_allclose(ahead[3, "a"], 80 * week, rtol=0.2)
    assert_allclose(ahead[0, "c"], 1000 * week, rtol=0.2)
    assert_allclose(forecast(pipe, history[history.store == 1], future=PLAN[only(PLAN, 3, "a")]).sold, ahead[3, "a"])


@pytest.mark.parametrize("kind", [["small", "big"], [0.5, 7.0]], ids=["label", "number"])
@pytest.mark.parametrize("ridge", [False, True])
def test_a_new_series_takes_its_spread_from_its_kind(kind, ridge):
    random, frame = np.random.default_rng(0), pd.MultiIndex.from_product([range(62), DAYS], names=["id", "day"])
    frame = frame.to_frame(False).assign(kind=lambda d: np.array(kind)[d.id % 2])
    frame["sold"] = random.poisson(np.where(frame.id % 2, 1000 * random.uniform(0.5, 1.5, 62)[frame.id], 10))
    history, plan = frame[(frame.id < 60) & (frame.day < DAYS[120])], frame[frame.day >= DAYS[120]]
    win = {"id_col": "id", "known": "kind"}
    pipe = make_pipeline(Windowizer(28, **win), Ridge()) if ridge else recent(win=win, **WEEKLY)
    pipe.fit(history, history.sold)
    assert forecast(pipe, history, 7).equals(forecast(pipe, history, 7, future=plan[plan.id < 60]))
    bands = forecast(pipe, history, 7, future=plan, quantiles=[0.1, 0.5, 0.9]).groupby("id").mean().to_numpy()
    assert_allclose(bands[60, 1], 10, rtol=0.4)
    assert_allclose(bands[61], [600, 1000, 1400], rtol=0.2)
    with pytest.raises(ValueError, match=r"lacks \['kind'\].*60"):
        forecast(pipe, history, future=plan.drop(columns="kind"))


def test_a_series_whose_rows_observe_nothing_is_new_too():
    history = PAST.assign(sold=PAST.sold.mask(only(PAST, 3, "a")))
    pipe = recent(win=IDS, **WEEKLY).fit(history)
    with pytest.warns(ShortHistoryWarning):
        assert_allclose(forecast(pipe).sold[3, "a"], 80 * (1 + (DAYS[120:].day_of_week >= 5)), rtol=0.2)


def test_update_reaches_every_member_and_can_be_repeated():
    members = [("a", recent(win=IDS, **WEEKLY)), ("b", recent(7, IDS, season=7))]
    early = PAST[PAST.day < DAYS[118]]
    vote = VotingRegressor(members).fit(early, early.sold)
    expected = forecast(vote, PAST, quantiles=BAND)
    for day in DAYS[[118, 118, 119]]:
        assert update(vote, PAST[PAST.day == day]) is vote
    pd.testing.assert_frame_equal(forecast(vote, quantiles=BAND), expected)
    assert backtest(vote, SHOP, start=DAYS[118]).n_origins == 30  # the new rows were not trained on


def test_metrics_follow_the_weights():
    frame = SHOP.assign(weight=np.random.default_rng(0).choice([0, 1, 3], len(SHOP), p=[0.1, 0.6, 0.3]))
    pipe = pipeline(win=IDS | {"weight_col": "weight"}, pred_len=7).fit(frame[frame.day < DAYS[92]])
    for y in (None, frame.sold):
        outcome = backtest(pipe, frame, y, start=DAYS[92])
        rows = outcome.to_frame().merge(frame, left_on=["store", "item", "time"], right_on=["store", "item", "day"])
        error = (rows.forecast - rows.sold).abs()
        assert_allclose(outcome.metrics()["mae"], np.average(error, weights=rows.weight))
        assert_allclose(outcome.metrics()["wape"], error @ rows.weight / (rows.sold @ rows.weight))
    assert_allclose(scorer("wape")(pipe, frame[frame.day >= DAYS[92]]), -outcome.metrics()["wape"])


def test_a_gap_leaves_the_first_steps_out():
    whole, late = (backtest(FITTED, SHOP, start=DAYS[90], gap=gap, quantiles=BAND) for gap in (0, 3))
    pd.testing.assert_frame_equal(late.metrics("step"), whole.metrics("step").loc[4:])
    assert late.to_frame().equals(whole.to_frame().query("step > 3").reset_index(drop=True))
    with pytest.raises(ValueError, match="from 0 to 6"):
        backtest(FITTED, SHOP, start=DAYS[90], gap=7)


def test_the_scorer_at_a_given_horizon_is_a_backtest():
    fold = SHOP[SHOP.day.between(DAYS[90], DAYS[121])]
    expected = backtest(FITTED, fold, start=0, steps=12, gap=2, stride=10, quantiles=BAND).metrics()
    for metric in ("wape", "bias", "sql"):
        assert_allclose(scorer(metric, steps=12, gap=2, quantiles=BAND)(FITTED, fold), -abs(expected[metric]))


def test_a_season_scales_by_the_seasonal_naive_error_in_training():
    outcome, train = backtest(FITTED, SHOP, start=DAYS[99]), SHOP[SHOP.day < DAYS[90]]
    naive = train.groupby(["store", "item"]).sold.apply(lambda sold: sold.diff(7).abs().mean())
    assert_allclose(outcome.metrics("id", season=7).mase, outcome.metrics("id").mae / naive)
    with pytest.raises(ValueError, match="needs more than 365 steps"):
        outcome.metrics(season=365)


def test_only_long_work_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(chunks, "FEWEST_ORIGINS", 5)
    expected = forecast(FITTED, PAST)
    backtest(FITTED, SHOP, start=DAYS[90])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(chunks, "SILENT_SECONDS", 0)
    assert forecast(FITTED, PAST).equals(expected) and "forecast" in capsys.readouterr().err
    backtest(FITTED, SHOP, start=DAYS[90])
    assert "backtest" in capsys.readouterr().err
