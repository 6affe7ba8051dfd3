"""What only a CUDA device can show. Tests that take the ``device`` fixture run there too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback, Freezer, GradientNormClipping, LRScheduler

from skts import load, save
from skts.training import graphs

from .registry import FAMILIES, TASKS, every_family, pipeline, waves
from .test_saving import case, numbers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

DATA = waves(600)
LONG = {"device": "cuda", "max_epochs": 4, "epoch_size": 200, "batch_size": 16}


def predictions(family, **params):
    return pipeline(family, **LONG | {"loss": "huber"} | params).fit(DATA).predict(DATA)


@pytest.fixture
def replays(monkeypatch):
    """The graphs replayed so far."""
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(id(graph)) or replay(graph))
    return calls


@pytest.mark.parametrize("task", TASKS)
@every_family
def test_replayed_steps_are_the_ordinary_ones(family, task, replays, monkeypatch):
    replayed = numbers(*case(family, task, **LONG))
    assert len(replays) > 20
    replays.clear()
    monkeypatch.setattr(graphs, "WARM_UP", np.inf)
    assert_allclose(replayed, numbers(*case(family, task, **LONG)), rtol=1e-3, atol=1e-4)
    assert not replays


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_schedules_and_clipping_reach_replayed_steps(precision, replays, monkeypatch):
    options = {"callbacks": [LRScheduler("StepLR", step_size=1, gamma=0.3), GradientNormClipping(0.01)]}
    options |= {"optimizer": torch.optim.SGD, "lr": 1.0, "precision": precision}
    replayed = predictions("PatchTST", **options)
    assert replays
    monkeypatch.setattr(graphs, "WARM_UP", np.inf)
    assert_allclose(replayed, predictions("PatchTST", **options), atol=1e-3)


@pytest.mark.parametrize("params", [{"callbacks": [Freezer("*embed*", at=2)]}, {"loss": torch.nn.L1Loss}])
def test_steps_that_run_a_users_code_are_not_replayed(params, replays):
    assert np.isfinite(predictions("PatchTST", **params)).all() and not replays


@pytest.mark.parametrize("task", TASKS)
@every_family
def test_seeded_and_loads_on_the_cpu(family, task, tmp_path):
    before = torch.cuda.get_rng_state()
    estimator, X, method = case(family, task, **LONG)
    expected = numbers(estimator, X, method)
    assert torch.equal(before, torch.cuda.get_rng_state())
    save(estimator, tmp_path / "model")
    assert_allclose(numbers(load(tmp_path / "model"), X, method), expected, rtol=1e-4, atol=1e-5)
    assert_array_equal(numbers(*case(family, task, **LONG)), expected)


def test_threads_each_get_their_seeded_result():
    def fit(seed):
        return predictions(FAMILIES[seed % len(FAMILIES)], random_state=seed)

    with ThreadPoolExecutor(3) as pool:
        assert_allclose(list(pool.map(fit, range(10))), [fit(seed) for seed in range(10)], atol=1e-4)


def test_fits_give_their_memory_back():
    used = []
    for _ in range(6):
        predictions("PatchTST")
        torch.cuda.empty_cache()
        used.append(torch.cuda.memory_reserved())
    assert used[-1] <= used[1] + 4e6


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "TimesNet"])  # it reads its periods
def test_no_host_sync_inside_a_batch(family):
    class Strict(Callback):
        def on_batch_begin(self, net, batch, **kwargs):
            assert batch.inputs["x"].is_cuda
            torch.cuda.set_sync_debug_mode("error" if len(net.history) > 1 else "default")

        def on_batch_end(self, net, **kwargs):
            torch.cuda.set_sync_debug_mode("default")

    try:
        assert np.isfinite(predictions(family, callbacks=[Strict()])).all()
    finally:
        torch.cuda.set_sync_debug_mode("default")
