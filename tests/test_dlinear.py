import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skts import DLinearRegressor, Windowizer, WindowNormalizer, backtest, forecast
from skts.nn.decomposition import decompose
from skts.nn.normalization import InstanceNorm
from skts.training import ridge, window_sums

from .registry import pipeline, waves


def brute_force(values, steps, horizon, width, alpha, method):
    """scikit-learn's ridge on every window, written out, one horizon step at a time."""
    z = (values - np.nanmean(values, 0)) / np.nanstd(values, 0)
    windows = np.concatenate([np.lib.stride_tricks.sliding_window_view(column, steps + horizon) for column in z.T])
    windows = torch.tensor(windows[~np.isnan(windows[:, :steps]).all(1)])[..., None]
    x, loc, scale = InstanceNorm(method, 0.95)(windows[:, :steps], ~windows[:, :steps].isnan())
    design = torch.cat([*decompose((x * scale)[..., 0], width), 1e4 * scale[..., 0]], 1).numpy()
    fits = [
        Ridge(alpha, fit_intercept=False, solver="svd").fit(design[~np.isnan(y)], y[~np.isnan(y)]).coef_
        for y in (windows[:, steps:] - loc)[..., 0].numpy().T
    ]
    return np.array(fits) * np.append(np.ones(2 * steps), 1e4)


def weights(model):
    bias = model.module_.backbone.bias.detach().numpy()[..., None]
    return np.concatenate([model.seasonal_coef_, model.trend_coef_, bias], -1)


@given(
    st.integers(1, 70),
    st.integers(1, 5),
    st.integers(1, 9),
    st.sampled_from([None, "mean", "last", "standard"]),
    st.booleans(),
)
def test_exact_solver_is_ridge_regression(steps, horizon, width, method, gaps):
    random = np.random.default_rng(steps)
    values = random.normal(size=(200, 2)).cumsum(0)
    if gaps:
        values[random.integers(200, size=6), random.integers(2, size=6)] = np.nan
    model = DLinearRegressor(pred_len=horizon, kernel_size=width, alpha=3.0, normalize=False, solver="exact")
    make_pipeline(Windowizer(steps), WindowNormalizer(method) if method else "passthrough", model).fit(values)
    assert_allclose(weights(model), brute_force(values, steps, horizon, width, 3.0, method), atol=2e-5)


def test_the_solution_does_not_depend_on_how_the_work_is_cut(monkeypatch):
    values = np.random.default_rng(0).normal(size=(400, 3)).cumsum(0)
    values[100, 1] = np.nan
    whole = weights(pipeline().fit(values)["m"])
    monkeypatch.setattr(window_sums, "BLOCK", 150)
    monkeypatch.setattr(ridge, "GROUP_BYTES", 1)
    assert_allclose(weights(pipeline().fit(values)["m"]), whole, atol=1e-6)


def test_individual_solves_each_channel_alone():
    values = waves().to_numpy()
    model = pipeline(individual=True, alpha=1.0, kernel_size=5).fit(values)["m"]
    for channel in range(2):
        assert_allclose(weights(model)[channel], brute_force(values[:, [channel]], 24, 6, 5, 1.0, "mean"), atol=2e-5)


@pytest.mark.parametrize("individual", [False, True])
def test_adam_approaches_the_exact_solution(individual):
    frame = waves(600, noise=0.3)
    options = {"individual": individual, "loss": "mse", "validation_fraction": 0, "epoch_size": None}
    solved = pipeline(alpha=1e-6, **options).fit(frame).predict(frame)[24:]
    distances = [
        np.abs(pipeline(solver="adam", max_epochs=epochs, **options).fit(frame).predict(frame)[24:] - solved).mean()
        for epochs in (1, 40)
    ]
    assert distances[1] < 0.035 < distances[0] / 5  # Adam draws recent windows more often


@pytest.mark.parametrize("fraction", [0.1, 0])
def test_auto_alpha_shrinks_noise_and_not_signal(fraction):
    noise = np.random.default_rng(0).normal(size=(600, 2))
    alphas = [pipeline(validation_fraction=fraction).fit(x)["m"].alpha_ for x in (noise, waves(600, noise=0.01))]
    assert alphas[0] > 100 * alphas[1]


def test_auto_takes_gradient_steps_only_where_it_must():
    frame = waves()
    assert pipeline().fit(frame, frame.a)["m"].solver_ == "exact"
    assert pipeline(loss="mae").fit(frame)["m"].solver_ == "adam"
    with pytest.raises(ValueError, match="cannot handle known covariates"):
        pipeline(win={"known": "b"}, solver="exact").fit(frame)


@pytest.mark.parametrize("solver", ["exact", "adam"])
def test_scattered_gaps_barely_hurt(solver):
    whole = waves(906)
    gappy = whole[:900].mask(np.random.default_rng(0).random((900, 2)) < 0.1).drop(whole.index[300:340])
    pipe = pipeline(seq_len=48, solver=solver, max_epochs=15, epoch_size=None).fit(gappy)
    assert (forecast(pipe, gappy) - whole[900:]).abs().to_numpy().mean() < 0.1


def test_ready_made_windows():
    random = np.random.default_rng(0)
    X = random.normal(50, 3, size=(300, 8, 2))
    y = 2 * X[:, -3:] + 100
    assert_allclose(DLinearRegressor().fit(X, y).predict(X), y, atol=0.5)
    for target in (y[:, 0, 0], y[:, :, 0], y[:, :1, 0]):
        assert_allclose(DLinearRegressor().fit(X[..., 0], target).predict(X[..., 0]), target, atol=1e-2)


def test_the_etth1_figure(real):
    frame = real("ett/ETTh1.csv", index_col=0, parse_dates=True)[:14400]
    pipe = make_pipeline(Windowizer(336), DLinearRegressor(pred_len=96)).fit(frame[:8640])
    result = backtest(pipe, frame, start=11520, stride=1)
    assert result.n_origins == 2785 and result.metrics(standardize=True)["mse"] <= 0.375


@pytest.mark.parametrize("share", [0.004, 0.1, 0.4])
def test_few_gaps_and_many_give_the_same_ridge_regression(share):
    random = np.random.default_rng(0)
    values = random.normal(size=(600, 2)).cumsum(0)
    values[random.random(values.shape) < share] = np.nan
    model = pipeline(pred_len=12, alpha=3.0, kernel_size=5).fit(values)["m"]
    assert_allclose(weights(model), brute_force(values, 24, 12, 5, 3.0, "mean"), atol=2e-5)
