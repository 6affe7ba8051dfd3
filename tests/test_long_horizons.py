"""Forecasts beyond the model's horizon, and running totals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import lognorm, norm, poisson
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from skts import Windowizer, forecast
from skts.forecasting.totals import GRID, total_quantiles

from .test_protocol import BAND, recent

NOISE = np.random.default_rng(0).normal(size=3000)


def daily(values):
    return pd.DataFrame({"v": values}, pd.date_range("2010", periods=len(values)))


def deviations(bands):
    return np.diff(bands.to_numpy())[:, 0] / (2 * norm.ppf(0.9))


class Unstable(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return self.mean_ - 1.5 * (np.asarray(X)[:, -1] - self.mean_)


def test_recursion_cannot_diverge():
    frame = daily(100 + NOISE[:300])
    assert forecast(make_pipeline(Windowizer(28), Unstable()).fit(frame, frame.v), frame, 2000).v.between(50, 150).all()


@pytest.mark.parametrize("truth", [np.arange(700.0), 900 - 2 * np.arange(700.0), 1.01 ** np.arange(700)])
def test_real_growth_is_not_flattened(truth):
    frame, windowizer = daily(truth[:200]), Windowizer(8)
    model = LinearRegression().fit(np.asarray(windowizer.fit_transform(frame))[8:], frame.v[8:])
    assert_allclose(forecast(make_pipeline(windowizer, model), frame, 500).v, truth[200:], rtol=1e-4, atol=1e-4)


def test_a_planned_spike_is_not_flattened():
    frame = daily(100 + NOISE[:1000]).assign(promo=np.isin(np.arange(1000), [200, 500, 990]))
    frame["v"] += 900 * frame.promo
    pipe = make_pipeline(Windowizer(7, known="promo"), LinearRegression()).fit(frame[:950], frame.v[:950])
    assert_allclose(forecast(pipe, frame[:950], 50, future=frame[950:]).v, frame.v[950:], atol=10)


@pytest.mark.parametrize("pred_len", [1, 6])
def test_learned_quantiles_widen_as_the_errors_do(pred_len):
    walk, noise = daily(NOISE.cumsum()), daily(NOISE)
    pipe = recent(pred_len=pred_len).fit(walk)
    bands = forecast(pipe, walk, 30, quantiles=BAND)
    assert_allclose(deviations(bands), np.sqrt(np.arange(1, 31)), rtol=0.2)
    assert_allclose(bands[:pred_len], forecast(pipe, walk, quantiles=BAND))
    assert_allclose(
        deviations(forecast(recent(pred_len=pred_len, memory=24).fit(noise), noise, 30, quantiles=BAND)), 1, rtol=0.1
    )


@pytest.mark.parametrize("options", [{}, {"correlation": False}, {"spread": False}, {"pred_len": 4}], ids=str)
def test_totals_follow_the_correlation_of_the_steps(options):
    steps, params = np.arange(1, 13), {"pred_len": 12} | options
    for frame, memory, variance in [(daily(NOISE), 200, steps), (daily(NOISE.cumsum()), 1, (steps**2).cumsum())]:
        pipe = recent(200, memory=memory, **params).fit(frame)
        assert_allclose(forecast(pipe, frame, 12, cumulative=True), forecast(pipe, frame, 12).cumsum())
        totals = forecast(pipe, frame, 12, quantiles=BAND, cumulative=True)
        assert_allclose(deviations(totals), np.sqrt(variance), rtol=0.2)
        assert_allclose(totals[:1], forecast(pipe, frame, 12, quantiles=BAND)[:1])


@pytest.mark.parametrize("step", [poisson(0.3), poisson(4), lognorm(0.8)], ids=["sparse", "counts", "lognormal"])
@pytest.mark.parametrize("shared", [0, 0.3])
def test_totals_of_skewed_values(step, shared):
    random, levels = np.random.default_rng(0), [0.05, 0.5, 0.95]
    normal = np.sqrt(shared) * random.normal(size=(5000, 1)) + np.sqrt(1 - shared) * random.normal(size=(5000, 14))
    fine = np.linspace(0.0001, 0.9999, 2000)
    paths = np.interp(norm.cdf(normal), fine, step.ppf(fine))
    found = total_quantiles(np.tile(step.ppf(GRID), (1, 14, 1)), np.corrcoef(paths.T), levels)[0, -1]
    assert_allclose(found, np.quantile(paths.sum(1), levels), atol=0.3 * paths.sum(1).std())
