"""Learned quantiles follow the series, and a forecast only reads them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import skts
from skts import Windowizer, backtest, forecast

BAND, DAYS = [0.1, 0.9], pd.date_range("2024-01-01", periods=400)
both_solvers = pytest.mark.parametrize("family", ["DLinear", "TiDE"])


def long(values, **columns):
    """A panel from ``(series, days)``."""
    index = pd.MultiIndex.from_product([range(len(values)), DAYS], names=["id", "t"])
    return pd.DataFrame({name: np.ravel(part) for name, part in {"v": values, **columns}.items()}, index).reset_index()


def fitted(frame, family="DLinear", until=300, known=None, **params):
    model = getattr(skts, family + "Regressor")(pred_len=7, random_state=0, **params)
    return make_pipeline(Windowizer(28, id_col="id", known=known), model).fit(frame[frame.t < DAYS[until]])


def coverage(pipe, frame, start=300):
    return backtest(pipe, frame, start=DAYS[start], quantiles=BAND).metrics(by="id").coverage


def noise(series, seed=0):
    return np.random.default_rng(seed).normal(size=(series, 400))


@both_solvers
def test_calm_and_noisy_series_are_each_covered(family):
    week = 20 * np.sin(2 * np.pi * np.arange(400) / 7)
    frame = long(100 + np.vstack([week + noise(15), 10 * noise(15, 1)]))
    shares = coverage(fitted(frame, family), frame)
    assert [shares[:15].mean(), shares[15:].mean()] == pytest.approx([0.8, 0.8], abs=0.06)


@both_solvers
def test_the_band_follows_a_known_covariate(family):
    promoted = noise(20, 1) > 1.2
    frame = long(100 + 100 * promoted + (5 + 35 * promoted) * noise(20), promoted=promoted)
    rows = backtest(fitted(frame, family, known="promoted"), frame, start=DAYS[300], quantiles=BAND).to_frame()
    rows = rows.merge(frame, left_on=["id", "time"], right_on=["id", "t"])
    widths = (rows["q0.9"] - rows["q0.1"]).groupby(rows.promoted).mean()
    assert list(widths) == pytest.approx([2.56 * 5, 2.56 * 40], rel=0.3)


@both_solvers
def test_growth_launches_and_ends(family):
    random = np.random.default_rng(0)
    values = random.poisson(random.lognormal(3, 1, (20, 1)), (20, 400)) * 1.0
    values[0] = 100 * np.exp(np.arange(400) / 100) * random.normal(1, 0.05, 400)
    values[1] = np.r_[np.zeros(299), 1, random.poisson(100, 100)]
    values[2, 150:] = 0
    pipe = fitted(frame := long(values), family)
    assert coverage(pipe, frame, 340)[[0, 1]].min() > 0.6
    assert forecast(pipe, frame, quantiles=BAND).loc[2].to_numpy().max() < 0.1 * values[2, :150].mean()


@both_solvers
def test_the_band_of_small_counts_holds_their_zeros(family):
    frame = long(np.random.default_rng(0).poisson(0.5, (20, 400)))
    bands = forecast(pipe := fitted(frame, family), frame, quantiles=[0.01, 0.3])
    assert (bands.to_numpy() == 0).mean() > 0.95 and coverage(pipe, frame).mean() > 0.8


def test_clip_auto_is_decided_for_each_series_and_window():
    values = np.abs(noise(3)) ** 3
    values[1, 10] = values[2, 395] = -0.5
    frame = long(values)
    lowest = forecast(fitted(frame), frame, quantiles=[0.001]).groupby("id").min().to_numpy().ravel()
    unclipped = forecast(fitted(frame, clip=None), frame, quantiles=[0.001]).groupby("id").min().to_numpy().ravel()
    assert (unclipped < 0).all() and lowest[0] == 0
    assert_allclose(lowest[1:], unclipped[1:])


@pytest.fixture(scope="module")
def shop():
    frame = long(np.random.default_rng(0).poisson(10 * np.exp(noise(6)[:, :1]), (6, 400)))
    return fitted(frame, "TiDE"), frame


@given(st.lists(st.floats(1e-6, 1 - 1e-6), min_size=1, max_size=8, unique=True), st.integers(0, 5))
def test_any_levels_never_cross_and_need_one_window_of_one_series(shop, levels, id):
    pipe, frame = shop
    alone = forecast(pipe, frame[frame.id == id][-28:], quantiles=levels).to_numpy()
    assert (np.diff(alone) >= -1e-4).all()
    assert_allclose(alone, forecast(pipe, frame, quantiles=levels).loc[id], rtol=1e-4, atol=1e-4)


def test_a_target_that_falls_as_its_column_rises_has_mirrored_quantiles():
    frame = pd.DataFrame({"v": np.exp(noise(1)[0])}, DAYS)
    pipe = make_pipeline(Windowizer(28), skts.DLinearRegressor(pred_len=7, clip=None))
    rising = forecast(pipe.fit(frame), frame, quantiles=[0.1, 0.7]).to_numpy()
    assert_allclose(forecast(pipe.fit(frame, -frame.v), frame, quantiles=[0.3, 0.9]), -rising[:, ::-1], rtol=1e-5)


def test_a_warm_start_calibrates_again():
    """Each step is the last plus noise, at first of a light-tailed kind and later of a heavy-tailed one."""
    random = np.random.default_rng(0)
    pipe = fitted(long(random.uniform(-1, 1, (20, 400)).cumsum(1)), "TiDE")
    later = long(random.laplace(size=(20, 400)).cumsum(1))

    def tail_ratio():
        low, lower, upper, high = forecast(pipe, later, 1, quantiles=[0.005, 0.25, 0.75, 0.995]).mean()
        return (high - low) / (upper - lower)

    before = tail_ratio()
    pipe.set_params(tideregressor__warm_start=True).fit(later)
    assert tail_ratio() > 1.1 * before
