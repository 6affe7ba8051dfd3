"""The ensemble, its own members, and the seasonal naive."""

import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skts
from skts import DLinearRegressor, EnsembleRegressor, SeasonalNaiveRegressor, Windowizer, backtest, forecast
from skts.estimators.boosting import BoostedTreesRegressor
from skts.estimators.naive import SmoothingRegressor
from skts.forecasting.smoothing import smooth_forecast
from skts.forecasting.trees import DEPTH, Trees
from skts.forecasting.weighing import LEVELS, Outcomes, choose_weights

from .registry import panel, small, waves

PANEL = {"id_col": "id", "time_col": "time"}
BAND = [0.1, 0.5, 0.9]


def quick(pred_len=7, **params):
    members = [("linear", DLinearRegressor()), ("smooth", SmoothingRegressor())]
    return EnsembleRegressor(**{"pred_len": pred_len, "estimators": members, "random_state": 0} | params)


def shop(days=140, items=6):
    """Weekly sales that a promotion doubles."""
    random, time = np.random.default_rng(0), pd.date_range("2022-01-03", periods=days)
    frame = pd.DataFrame({"id": np.arange(items).repeat(days), "time": np.tile(time, items)})
    frame["promo"] = 1.0 * (random.random(len(frame)) < 0.2)
    frame["kind"] = np.where(frame.id % 2, "food", "drink")
    mean = 30 * (1 + frame.id) * (1 + 0.5 * (frame.time.dt.day_of_week > 4)) * (1 + frame.promo)
    return frame.assign(y=random.poisson(mean) * 1.0)


@pytest.fixture(scope="module")
def sales():
    frame = shop()
    frame.loc[frame.index % 31 == 5, "y"] = np.nan
    train, ahead = frame[frame.time < "2022-05-16"], frame[frame.time >= "2022-05-16"]
    win = Windowizer(28, known=["promo", "kind"], **PANEL)
    return make_pipeline(win, EnsembleRegressor(pred_len=7, random_state=0)).fit(train), train, ahead


# The seasonal naive and smoothing


def test_the_naive_repeats_the_last_observed_season():
    frame = panel().query("id == 's0'").set_index("time")[["y"]]
    expected = frame.y.to_numpy()[[-7, -6, -5, -4, -10, -2, -1, -7, -6]]
    frame.iloc[-3] = np.nan
    pipe = make_pipeline(Windowizer(), SeasonalNaiveRegressor(pred_len=9)).fit(frame)
    assert pipe[-1].season_ == 7
    np.testing.assert_array_equal(forecast(pipe, frame).y, expected)
    assert (forecast(pipe.set_params(seasonalnaiveregressor__season=1).fit(frame), frame).y == expected[6]).all()


def test_the_naive_refuses_what_it_cannot_repeat():
    frame = waves()
    with pytest.raises(ValueError, match="Raise seq_len"):
        make_pipeline(Windowizer(8), SeasonalNaiveRegressor(season=12)).fit(frame)
    with pytest.warns(skts.ExternalTargetWarning), pytest.raises(ValueError, match="own past"):
        make_pipeline(Windowizer(8), SeasonalNaiveRegressor()).fit(frame[["a"]], frame.b)


def test_the_band_of_the_naive_is_honest_on_random_walks():
    walks = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 12)).cumsum(0))
    pipe = make_pipeline(Windowizer(24), SeasonalNaiveRegressor(pred_len=4, season=1)).fit(walks[:250])
    windows = pipe[0].transform(walks)[250:396]
    made, actual = pipe[-1].predict_horizon(windows, [0.1, 0.9]), pipe[-1].targets_.ahead(windows, 4)
    assert 0.74 < ((made.quantiles[..., 0] <= actual) & (actual <= made.quantiles[..., 1])).mean() < 0.86
    assert made.correlation[2, 3] > 0.7


def test_smoothing_continues_a_trend_and_a_season():
    time = np.arange(60)
    series = (100 + time) * (1 + 0.3 * np.sin(2 * np.pi * time / 12))
    np.testing.assert_allclose(smooth_forecast(series[None, :48], [12], 12)[0], series[48:], rtol=0.05)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 30), st.sampled_from([1e-9, 1.0, 1e12]), st.floats(0, 1))
def test_smoothing_follows_the_unit_and_ignores_other_windows(seed, steps, unit, gaps):
    random = np.random.default_rng(seed)
    past = np.where(random.random((4, steps)) < gaps, np.nan, random.poisson([[0.3], [3], [30], [300]], (4, steps)))
    whole = smooth_forecast(past, [1, 4], 5)
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(smooth_forecast(unit * past[2:], [1, 4], 5) / unit, whole[2:], rtol=1e-6, atol=1e-6)


# Trees


def test_the_arrays_predict_as_scikit_learn_does():
    X = np.random.default_rng(0).standard_normal((1500, 5))
    y = 3 + X[:, 0] * X[:, 1] + np.sin(X[:, 2])
    options = {"max_depth": DEPTH, "min_samples_leaf": 40, "max_features": 0.3, "max_bins": 63, "random_state": 1}
    theirs = HistGradientBoostingRegressor(max_iter=10, early_stopping=False, **options).fit(X, y)
    np.testing.assert_allclose(Trees.grow(X, y, 10, 0.1, 1).predict(X), theirs.predict(X))


def test_trees_give_the_mean_of_sparse_sales_with_a_window_of_one_season():
    frame = shop(60, 20)[["id", "time"]].assign(y=np.random.default_rng(0).poisson(0.3, 1200) * 1.0)
    pipe = make_pipeline(Windowizer(7, **PANEL), BoostedTreesRegressor(pred_len=3, random_state=0)).fit(frame)
    assert forecast(pipe, frame).y.to_numpy().mean() == pytest.approx(0.3, abs=0.1)


# Weights


def test_weights_follow_the_evidence_as_far_as_there_is_any():
    random = np.random.default_rng(0)
    quantiles = (random.standard_normal((2, 500, 1)) * [[[1.0]], [[1.5]]]).repeat(len(LEVELS), 2)
    few, many = (
        choose_weights(Outcomes(np.zeros(500), np.ones(500), np.full(500, 1 / 500), count), quantiles)
        for count in (1, 10_000)
    )
    assert 0.5 < few[0] < many[0] < 0.8 and many.sum() == pytest.approx(1)


class Memory(RegressorMixin, BaseEstimator):
    """Is exact on the rows that it has seen, and useless on any other."""

    def fit(self, X, y):
        self.known_ = {row.tobytes(): value for row, value in zip(np.asarray(X), np.asarray(y))}
        return self

    def predict(self, X):
        return np.array([self.known_.get(row.tobytes(), 0.0) for row in np.asarray(X)])


def test_weights_come_from_unseen_rows_and_members_then_learn_all():
    frame = waves()[["a"]]
    model = quick(1, estimators=[("memory", Memory()), ("linear", DLinearRegressor())])
    pipe = make_pipeline(Windowizer(24), model).fit(frame)
    assert model.weights_ == {"memory": 0, "linear": 1}
    alone = make_pipeline(Windowizer(24), DLinearRegressor(pred_len=1)).fit(frame)
    pd.testing.assert_frame_equal(forecast(pipe, frame), forecast(alone, frame))


# The default members


def test_the_default_beats_the_naive_and_uses_promotions(sales):
    pipe, train, ahead = sales
    board = pipe[-1].leaderboard_
    assert set(board.index) == {"Smoothing", "DLinear", "BoostedTrees", "TiDE", "SeasonalNaive", "Ensemble"}
    assert board.error.is_monotonic_increasing and (board.seconds > 0).all()
    assert board.error[["Ensemble", "BoostedTrees"]].max() < 0.5 * board.error["SeasonalNaive"]
    made = forecast(pipe, train, future=ahead.drop(columns="y"))
    assert np.nanmean(np.abs(made.y.to_numpy() / ahead.y.to_numpy() - 1)) < 0.12


def test_the_default_is_saved_without_trust_and_goes_on_from_memory(sales, tmp_path):
    pipe, train, ahead = sales
    future = ahead.drop(columns="y")
    skts.save(pipe, tmp_path / "model")
    copy = skts.load(tmp_path / "model")
    expected = forecast(pipe, train, future=future, quantiles=BAND)
    pd.testing.assert_frame_equal(forecast(copy, future=future, quantiles=BAND), expected)
    pd.testing.assert_frame_equal(copy[-1].leaderboard_, pipe[-1].leaderboard_)
    later = future.assign(time=future.time + pd.Timedelta(days=7))
    whole = forecast(pipe, pd.concat([train, ahead]), future=later)
    pd.testing.assert_frame_equal(forecast(skts.update(copy, ahead), future=later), whole)


def test_a_series_is_forecast_alike_alone_and_a_new_one_from_its_like(sales):
    pipe, train, ahead = sales
    future = ahead.drop(columns="y")
    together = forecast(pipe, train, future=future, quantiles=BAND)
    alone = forecast(pipe, train[train.id == 2], future=future[future.id == 2], quantiles=BAND)
    np.testing.assert_allclose(alone, together.loc[[2]], rtol=1e-4)
    new = forecast(pipe, train, future=pd.concat([future, future[future.id == 2].assign(id=9)]), quantiles=BAND)
    assert 30 < new.loc[9].to_numpy()[:, 1].mean() < 300


def test_totals_are_narrower_than_sums_of_quantiles(sales):
    pipe, train, ahead = sales
    options = {"future": ahead.drop(columns="y"), "quantiles": [0.1, 0.9]}
    totals, steps = (forecast(pipe, train, cumulative=flag, **options).loc[3].to_numpy() for flag in (True, False))
    assert 0 < np.ptp(totals[-1]) < 0.9 * np.ptp(steps.sum(0))


def test_the_plot_shows_every_member(sales):
    import matplotlib.pyplot as plt

    ax = skts.plot_leaderboard(sales[0])
    shown = {text.get_text().split(",")[0] for text in ax.get_legend().get_texts()}
    assert shown == {*sales[0][-1].weights_, "Ensemble", "seasonal naive"}
    plt.close(ax.figure)


# Given members


@pytest.mark.parametrize("model", [quick(), SeasonalNaiveRegressor(pred_len=7)], ids=["ensemble", "naive"])
@pytest.mark.parametrize("transform", [(np.log, np.exp), (np.negative, np.negative)], ids=["log", "negative"])
def test_behind_a_target_transformer(model, transform):
    frame = panel()
    train = frame[frame.time < "2022-06-17"]
    inner = TransformedTargetRegressor(clone(model), func=transform[0], inverse_func=transform[1])
    pipe = make_pipeline(Windowizer(21, **PANEL), inner).fit(train, train.y)
    assert backtest(pipe, frame, frame.y, start="2022-06-17").metrics()["mase"] < 0.1
    band = forecast(pipe, frame, quantiles=BAND).to_numpy()
    assert (np.diff(band) > 0).all() and (band[:, 2] < 1.1 * band[:, 0]).all()


def test_rows_of_weight_zero_and_odd_values_decide_nothing():
    frame = panel().assign(w=1.0)
    spoiled = frame.copy()
    spoiled.loc[[110, 117], ["y", "w"]] = 0.0
    spoiled.loc[112, "y"] = -9999
    pipes = [make_pipeline(Windowizer(28, weight_col="w", **PANEL), quick()).fit(one) for one in (frame, spoiled)]
    np.testing.assert_allclose(forecast(pipes[1], spoiled), forecast(pipes[0], frame), rtol=0.05)


def test_a_search_reaches_the_members():
    frame = waves()
    pipe = make_pipeline(Windowizer(24), quick(6, estimators=[("naive", SeasonalNaiveRegressor())]))
    grid = {"ensembleregressor__naive__season": [5, 24]}
    search = GridSearchCV(pipe, grid, cv=skts.TimeSplit(2), scoring=skts.scorer("mae")).fit(frame)
    assert search.best_params_ == {"ensembleregressor__naive__season": 24}
    assert isinstance(quick().set_params(linear=Ridge()).estimators[0][1], Ridge)


def test_other_libraries_members_get_a_horizon_and_a_spread():
    frame = waves()[["a"]]
    model = quick(6, estimators=[("ridge", Ridge()), ("mean", DummyRegressor())])
    pipe = make_pipeline(Windowizer(24), model).fit(frame[:-6])
    band = forecast(pipe, frame[:-6], quantiles=BAND).to_numpy()
    assert model.weights_["ridge"] > 0.9 and (np.diff(band) > 0).all()
    np.testing.assert_allclose(band[:, 1], frame.a[-6:], atol=0.2)


def test_a_failing_member_is_left_out_but_not_all():
    broken = ("broken", DLinearRegressor(kernel_size=-1))
    with pytest.warns(FitFailedWarning, match="'broken' is left out.*kernel_size"):
        pipe = make_pipeline(Windowizer(24), quick(estimators=[broken, ("good", DLinearRegressor())])).fit(waves())
    assert pipe[-1].weights_ == {"good": 1}
    with pytest.raises(ValueError, match="kernel_size"):
        pipe.set_params(ensembleregressor__estimators=[broken]).fit(waves())
    with pytest.raises(NotFittedError):
        pipe.predict(waves())


@pytest.mark.parametrize("members", [[], [Ridge()], [("a", Ridge()), ("a", Ridge())], [("a", "drop")]])
def test_members_must_be_named_regressors(members):
    with pytest.raises(ValueError, match="pairs with different names"):
        make_pipeline(Windowizer(24), quick(estimators=members)).fit(waves())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")  # on a slow machine, a refit may be skipped
@pytest.mark.parametrize("limit", [1e-6, 3])
def test_a_time_limit_ends_endless_training(limit):
    endless = small("TiDE", max_epochs=10**6, patience=None)
    start = time.perf_counter()
    pipe = make_pipeline(Windowizer(24), quick(estimators=[("tide", endless)], time_limit=limit)).fit(waves())
    assert time.perf_counter() - start < 30 and np.isfinite(forecast(pipe, waves(), quantiles=BAND)).all().all()
    assert all(getattr(member, "callbacks", None) is None for member in pipe[-1].named_estimators_.values())


def test_parallel_members_give_the_same_model():
    from joblib import parallel_config

    members = [("tide", small("TiDE", random_state=None)), ("linear", DLinearRegressor())]
    with parallel_config("threading"):
        pipes = [make_pipeline(Windowizer(24), quick(estimators=members, n_jobs=n)).fit(waves()) for n in (1, 2)]
    np.testing.assert_allclose(*(forecast(pipe, waves()) for pipe in pipes), rtol=1e-4)


def test_series_too_short_to_validate_get_equal_weights():
    frame = panel((14, 14, 14))
    model = make_pipeline(Windowizer(4, **PANEL), quick()).fit(frame)[-1]
    assert model.weights_ == {"linear": 0.5, "smooth": 0.5} and model.leaderboard_.error.isna().all()


@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")
def test_a_target_that_starts_among_the_latest_rows_is_still_learned():
    frame = waves(120)
    frame.iloc[:100, 0] = np.nan
    pipe = make_pipeline(Windowizer(12), quick(3)).fit(frame)
    np.testing.assert_allclose(forecast(pipe, frame).a, 10, atol=2)


def test_the_band_of_sparse_sales_holds_the_zeros():
    frame = shop(60, 20)[["id", "time"]].assign(y=np.random.default_rng(0).poisson(0.4, 1200) * 1.0)
    pipe = make_pipeline(Windowizer(14, **PANEL), quick(3)).fit(frame)
    assert (forecast(pipe, frame, quantiles=BAND)["y", 0.1] == 0).mean() > 0.9
