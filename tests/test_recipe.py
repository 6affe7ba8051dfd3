"""The forecasters' loss and the mixing of training windows."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback

from skts import forecast
from skts.training.augmentation import mix
from skts.training.losses import Loss
from skts.training.training_set import Columns

from .registry import pipeline, waves

SEEDS = st.integers(0, 99)


def test_the_spectral_loss_of_worked_errors():
    def loss(errors):
        return Loss("spectral")(torch.tensor(errors).view(1, -1, 1), torch.zeros(1, len(errors), 1)).item()

    assert loss([-3.0]) == pytest.approx(3)  # one step: the absolute error
    assert loss([1.0, 1, 1, 1]) == pytest.approx(0.2 * 1 + 0.8 * (2 + 0 + 0) / 3)
    assert loss([1.0, 0, 0, 0]) == pytest.approx(0.2 * 0.25 + 0.8 * 0.5)


@pytest.mark.parametrize("name", ["spectral", "mse", "mae", "huber"])
@given(SEEDS, st.integers(1, 9), st.floats(0, 1))
def test_unobserved_targets_give_no_loss_and_no_gradient(name, seed, steps, share):
    prediction, target, draw = torch.tensor(np.random.default_rng(seed).random((3, 2, steps, 2)))
    mask, prediction = draw < share, prediction.requires_grad_()
    loss = Loss(name)(prediction, target.masked_fill(~mask, torch.nan), mask)
    loss.backward()
    assert_allclose(loss.item(), Loss(name)(torch.where(mask, prediction, target), target).item())
    assert prediction.grad.isfinite().all() and not prediction.grad[~mask].any()


@given(SEEDS, st.integers(1, 9), st.floats(0, 0.99))
def test_mixing_keeps_linear_relations_and_invents_no_observation(seed, batch, share):
    random = np.random.default_rng(seed)
    x, along = (torch.tensor(random.normal(size=shape)).float() for shape in ((batch, 6, 3), (4, 6)))
    along += (1 - along.sum(1, keepdim=True)) / 6  # a forecast that follows the level
    mixed, y = mix(x, along @ x, share, random)
    assert_allclose(y, along @ mixed, atol=1e-4)
    assert_allclose(mixed.mean(1), x.mean(1), atol=1e-4)
    x[0, 2, 1] = torch.nan
    assert_array_equal(mix(x, x, share, random)[0].isnan(), x.isnan())


def test_the_share_of_windows_is_mixed():
    x = torch.tensor(np.random.default_rng(0).normal(size=(4000, 2, 1))).float()
    assert (mix(x, x, 0.3, np.random.default_rng(0))[0] != x).float().mean() == pytest.approx(0.3, abs=0.02)


def test_validation_windows_are_not_mixed():
    seen = {True: [], False: []}

    class Record(Callback):
        def on_batch_begin(self, net, batch, training, **kwargs):
            seen[training] += batch.target[0][batch.target[1]].tolist()

    pipeline("PatchTST", mixup=0.5, callbacks=[Record()]).fit(np.tile(np.arange(6.0)[:, None], (50, 1)))
    assert len(set(np.round(seen[False], 4))) == 6 and len(set(seen[True])) > 20


def test_windows_with_known_covariates_are_not_mixed():
    frame = waves()
    runs = [pipeline("PatchTST", win={"known": "b"}, mixup=share).fit(frame).predict(frame) for share in (0, 0.5)]
    assert_array_equal(*runs)


def test_defaults_still_learn_what_is_not_linear():
    """The logistic map has no autocorrelation, so only a curve can forecast it."""
    values = [0.3]
    for _ in range(1500):
        values.append(3.99 * values[-1] * (1 - values[-1]))
    series = np.array(values)[:, None]
    options = {"patch_len": 4, "stride": 4, "d_model": 16, "d_ff": 32, "normalize": False, "dropout": 0.0}
    pipe = pipeline("PatchTST", 4, 1, max_epochs=15, epoch_size=None, lr=1e-2, **options).fit(series[:1200])
    assert pipe.score(series[1200:]) > 0.95


@given(SEEDS, st.floats(1e-6, 1e6), st.floats(-9, 9), st.floats(0, 0.8))
def test_the_automatic_loss_sees_sparsity_in_any_units(seed, scale, offset, missing):
    random = np.random.default_rng(seed)
    columns = [random.poisson(0.3, 500), random.poisson(30, 500), np.zeros(500), np.full(500, np.nan)]
    values = np.where(random.random((500, 4)) < missing, np.nan, np.column_stack(columns) * scale + offset)
    values[0, 0] = offset - 5 * scale  # a refund
    sparse = [Columns(values, None, None, None, chosen).is_sparse() for chosen in ([0], [0, 1, 2], [1], [1, 2, 3])]
    assert sparse == [True, True, False, False]


@pytest.mark.parametrize("mixup", [0, 0.5])
def test_sparse_sales_are_not_forecast_as_none(mixup):
    random = np.random.default_rng(0)
    sales = pd.DataFrame({"y": random.poisson(0.3, 2000)}, pd.date_range("2020-01-01", periods=2000))
    pipe = pipeline("PatchTST", 56, 28, max_epochs=8, epoch_size=None, mixup=mixup).fit(sales)
    assert forecast(pipe, sales).y.mean() == pytest.approx(0.3, abs=0.1)
