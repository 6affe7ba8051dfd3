"""A Dask frame gives the results of the same rows in memory, however it is partitioned."""

import os
import pickle
import signal
from pathlib import Path

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import skts
from skts import DLinearRegressor, Windowizer, backtest, forecast
from skts.preprocessing import sampling

SERIES, DAYS = 120, pd.date_range("2024-01-01", periods=90)
CUT, BAND = DAYS[69], [0.1, 0.9]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """A fit then holds about a fifth of the panel."""
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 6000)


def shop(seed=0):
    """Series of different sizes, noises and starts, with a few gaps."""
    random, shape = np.random.default_rng(seed), (SERIES, len(DAYS))
    week = np.sin(2 * np.pi * np.arange(len(DAYS)) / 7 + random.uniform(0, 7, (SERIES, 1)))
    noise = random.uniform(0.05, 0.5, (SERIES, 1)) * random.normal(size=shape)
    y = random.lognormal(2, 1, (SERIES, 1)) * (week + noise + random.uniform(-1, 4, (SERIES, 1)))
    ids = np.repeat([f"item{i:03}" for i in range(SERIES)], len(DAYS))
    frame = pd.DataFrame({"id": ids, "day": np.tile(DAYS, SERIES), "y": y.ravel()})
    started = (np.arange(len(DAYS)) >= random.integers(0, 20, (SERIES, 1))).ravel()
    return frame.assign(y=frame.y.mask(random.random(len(frame)) < 0.01))[started].reset_index(drop=True)


LAYOUTS = {
    "whole series": lambda frame, parts: dd.concat(
        [dd.from_pandas(own, 1) for _, own in frame.groupby(frame.id.str[-1])]
    ),
    "cut anywhere": lambda frame, parts: dd.from_pandas(frame, parts),
    "by time": lambda frame, parts: dd.from_pandas(frame.sort_values("day", ignore_index=True), parts),
    "at random": lambda frame, parts: dd.from_pandas(frame.sample(frac=1, random_state=0, ignore_index=True), parts),
}


def lazily(frame, layout="cut anywhere", parts=5):
    return LAYOUTS[layout](frame, parts)


def pipe(model=None, **window):
    return make_pipeline(Windowizer(**{"seq_len": 21, "id_col": "id"} | window), model or DLinearRegressor(pred_len=7))


def assert_same_forecast(lazy, expected, atol=1e-6):
    assert isinstance(lazy, dd.DataFrame)
    computed, keys = lazy.compute(), list(expected.index.names)
    assert_series_equal(computed.dtypes, lazy.dtypes)
    computed = computed.set_index(keys).sort_index()
    assert computed.index.tolist() == expected.index.tolist()
    assert_allclose(computed, expected, rtol=1e-4, atol=atol)


@settings(max_examples=6)
@given(st.sampled_from(list(LAYOUTS)), st.integers(1, 9), st.booleans())
def test_the_exact_solver_gives_the_solution_in_memory(layout, parts, positive):
    frame = shop()
    frame["y"] = (
        np.exp(frame.y / frame.groupby("id").y.transform("std") + frame.day.dt.day_of_year / 30)
        if positive
        else frame.y
    )
    ours, theirs = pipe(seq_len="auto").fit(lazily(frame, layout, parts)), pipe(seq_len="auto").fit(frame)
    assert not ours[0].remembers_all_ and ours[0].n_samples_seen_ == len(frame)
    assert ours[-1].uses_logarithms_ == theirs[-1].uses_logarithms_ == positive
    assert ours[-1].alpha_ == pytest.approx(theirs[-1].alpha_)
    assert_allclose(ours[-1].trend_coef_, theirs[-1].trend_coef_, atol=1e-6)
    assert_same_forecast(forecast(ours, lazily(frame, layout, parts)), forecast(theirs, frame), atol=1e-3)


@pytest.fixture(scope="module")
def fitted():
    frame = shop()
    return pipe().fit(frame[frame.day < CUT]), frame


@pytest.mark.parametrize("layout", LAYOUTS)
def test_forecasts_of_partitions(fitted, layout):
    model, frame = fitted
    lazy = forecast(model, lazily(frame, layout), steps=9, quantiles=BAND, cumulative=True)
    assert lazy.columns.tolist() == ["id", "day", "y_q0.1", "y_q0.9"]
    assert_same_forecast(lazy, forecast(model, frame, steps=9, quantiles=BAND, cumulative=True), atol=1e-3)


def test_a_backtest_adds_the_errors_of_partitions(fitted):
    model, frame = fitted
    options = {"start": CUT, "stride": 3, "gap": 1, "quantiles": BAND}
    ours, theirs = backtest(model, lazily(frame, "by time"), **options), backtest(model, frame, **options)
    ours = pickle.loads(pickle.dumps(ours))
    assert repr(ours) == repr(theirs)
    assert_series_equal(ours.metrics(season=7), theirs.metrics(season=7))
    for by in ("step", "target", "origin", "id"):
        expected = theirs.metrics(by, standardize=True)
        assert_frame_equal(ours.metrics(by, standardize=True), expected, check_index_type=False, rtol=1e-4)
    assert_frame_equal(ours.calibration(), theirs.calibration())
    rows = ours.to_frame().compute().sort_values(["id", "origin", "step"])
    assert_allclose(rows.forecast, theirs.to_frame().forecast, rtol=1e-4, atol=1e-4)
    assert ours.plot().get_title("left") == theirs.plot().get_title("left")
    assert ours.plot(id="item000").get_title("left") == "item000"
    plt.close("all")
    with pytest.raises(ValueError, match="inside the training span"):
        backtest(model, lazily(frame), start=DAYS[50])
    with pytest.raises(ValueError, match="No origin"):
        backtest(model, lazily(frame), start=DAYS[-2])


@pytest.mark.parametrize("family", ["TiDE", "Ensemble", "SeasonalNaive"])
def test_other_models_learn_from_a_sample_and_know_every_series(family, tmp_path):
    frame, model = shop(), getattr(skts, family + "Regressor")(pred_len=7)
    model.set_params(**{name: 0 for name in model.get_params() if name == "random_state"})
    train = lazily(frame[frame.day < CUT])
    skts.save(pipe(model).fit(train, train["y"]), tmp_path / "model")
    fitted = skts.load(tmp_path / "model")
    metrics = backtest(fitted, lazily(frame), start=CUT, quantiles=BAND).metrics(season=7)
    assert metrics["mase"] < (1.05 if family == "SeasonalNaive" else 0.9)
    assert metrics["coverage"] == pytest.approx(0.8, abs=0.07)
    assert len(fitted[-1].trained_span_.ids) == SERIES


def test_known_columns_and_several_ids():
    frame = shop().assign(store=lambda rows: rows.id.str[-1].astype(int), id=lambda rows: rows.id.str[:-1])
    frame["promoted"] = np.random.default_rng(1).random(len(frame)) < 0.2
    frame["y"] += 20 * frame.promoted
    frame["kind"] = np.where(frame.id + frame.store.astype(str) == "item005", "rare", "usual")
    frame["size"] = np.where((frame.id == "item07") & (frame.store == 3) & (frame.day > DAYS[40]), 2.0, 1.0)
    history, future = frame[frame.day < DAYS[-7]], frame[(frame.day >= DAYS[-7]) & (frame.store != 4)].drop(columns="y")
    fitted = pipe(id_col=["id", "store"], known=["promoted", "kind", "size"]).fit(lazily(history))
    assert fitted[0].schema_.static == ["kind"] and set(fitted[0].schema_.known_categorical[0][1]) == {"rare", "usual"}
    expected = forecast(fitted, history, future=future)
    for lazy_future in (future.astype({"store": "int32"}), lazily(future.astype({"id": "category"}), "at random", 2)):
        assert_same_forecast(forecast(fitted, lazily(history), future=lazy_future), expected, atol=1e-3)


def test_absent_rows_are_filled_to_the_last_time_of_any_partition():
    frame = shop().dropna().assign(y=lambda rows: rows.y.abs())
    frame = frame[(frame.y > 1) & ((frame.day < DAYS[-5]) | (frame.id == "item001"))]
    ours, theirs = pipe(fill_absent=0).fit(lazily(frame, "whole series")), pipe(fill_absent=0).fit(frame)
    assert_same_forecast(forecast(ours, lazily(frame, "whole series")), forecast(theirs, frame), atol=1e-3)


def test_ids_in_the_index_of_parquet_files(tmp_path):
    frame = shop().assign(id=lambda rows: rows.id.str[4:].astype(int))
    lazily(frame).set_index("id").to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    assert_same_forecast(forecast(pipe().fit(lazy), lazy), forecast(pipe().fit(frame), frame), atol=1e-3)


def test_a_small_frame_is_its_own_sample():
    frame = shop()[:1500]
    ours, theirs = (pipe(skts.TiDERegressor(pred_len=7, random_state=0)).fit(X) for X in (lazily(frame), frame))
    assert_allclose(forecast(ours, quantiles=BAND), forecast(theirs, quantiles=BAND), rtol=1e-5)


def test_a_lazy_forecast_does_not_follow_a_later_fit():
    frame = shop()
    fitted = pipe().fit(frame)
    lazy, expected = forecast(fitted, lazily(frame)), forecast(fitted, frame)
    fitted.fit(shop(1))
    assert_same_forecast(lazy, expected, atol=1e-3)


def test_what_cannot_work_names_what_does(fitted):
    frame = shop().dropna()
    lazy, conformal = lazily(frame), pipe(Ridge()).fit(frame[frame.day < CUT], frame.y[frame.day < CUT])
    for remedy, call in [
        ("id_col", lambda: pipe(id_col=None).fit(lazy)),
        ("time_col", lambda: pipe().fit(lazy.drop(columns="day"))),
        ("X.assign", lambda: pipe().fit(lazy, lazy["y"] * 2)),
        ("skts regressor", lambda: pipe(skts.DLinearDetector()).fit(lazy)),
        ("skts regressor", lambda: pipe(Ridge()).fit(lazy, lazy["y"])),
        ("skts.forecast", lambda: fitted[0].predict(lazy)),
        ("skts.forecast", lambda: skts.DLinearImputer().fit(lazy)),
        ("Pass the history", lambda: forecast(pipe().fit(lazy))),
        ("Pass the history", lambda: skts.update(pipe().fit(lazy), frame[-1:])),
        ("backtest each fit", lambda: backtest(fitted[0], lazy, start=CUT, refit=True)),
        ("leave out quantiles", lambda: backtest(conformal, lazy, start=CUT, quantiles=BAND)),
        ("leave out quantiles", lambda: forecast(conformal, lazy, quantiles=BAND).compute()),
        (r"collect\(\)", lambda: pipe().fit(pl.from_pandas(frame).lazy())),
    ]:
        with pytest.raises(ValueError, match=remedy):
            call()


def die_once(frame, calls, fatal):
    """Kill the worker that reads a partition for the ``fatal``-th time."""
    with open(calls, "a") as log:
        log.write(".")
        log.flush()
        if log.tell() == fatal:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return frame


def test_a_cluster_gives_the_results_in_memory_though_workers_are_killed(fitted, tmp_path, monkeypatch):
    expected, frame = fitted
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}

    def deadly(rows, name, fatal):
        lazy = lazily(rows, "by time", 6)
        return lazy.map_partitions(die_once, str(tmp_path / name), fatal, meta=lazy)

    with (
        dask.config.set(temporary_directory=str(tmp_path)),
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
    ):
        first_workers = set(client.run(os.getpid).values())
        ours = pipe().fit(deadly(frame[frame.day < CUT], "fit", 21))
        assert_same_forecast(forecast(ours, lazily(frame, "by time")), forecast(expected, frame), atol=1e-3)
        result = backtest(ours, deadly(frame, "backtest", 10), start=CUT)
        assert_series_equal(result.metrics(), backtest(expected, frame, start=CUT).metrics(), rtol=1e-4)
        assert len((tmp_path / "fit").read_text()) > 21 and set(client.run(os.getpid).values()) != first_workers
