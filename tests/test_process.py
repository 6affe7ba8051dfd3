"""Models beside the process's global settings, random numbers, forks and memory limits."""

import multiprocessing
import os
import pickle
import random
import threading
import time
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from skts import AdapterRegressor, TooLargeError, limits
from skts.training.devices import RandomStream, faithful

from .registry import TASKS, every_family, pipeline, waves
from .test_saving import case, numbers
from .test_scale_out import python

DATA = waves()


def predictions(family="PatchTST", **params):
    return pipeline(family, **params).fit(DATA).predict(DATA)


@every_family
@pytest.mark.parametrize("task", TASKS)
def test_the_default_dtype_changes_nothing(family, task):
    expected = numbers(*case(family, task))
    torch.set_default_dtype(torch.float64)
    try:
        model, *data = case(family, task)
        assert numbers(pickle.loads(pickle.dumps(model)), *data) == pytest.approx(expected, rel=1e-4, abs=1e-6)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("family", ["DLinear", "PatchTST"])
def test_fitting_and_loading_where_gradients_are_off(mode, family):
    def life():
        loaded = pickle.loads(pickle.dumps(pipeline(family, warm_start=True).fit(DATA)))
        assert not any(weight.is_inference() for weight in loaded["m"].module_.parameters())
        return loaded.predict(DATA), loaded.fit(DATA).predict(DATA)

    with mode():
        inside = life()
        assert not torch.is_grad_enabled()
    assert_array_equal(inside, life())


class Sampling(torch.nn.Module):
    """Keeps draws outside its weights, and draws while it trains."""

    def __init__(self, configs):
        super().__init__()
        self.lags = (
            np.random.permutation(24)[:4].tolist() + random.sample(range(24), 4) + torch.randperm(24)[:4].tolist()
        )
        self.linear = torch.nn.Linear(12, configs.pred_len)

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
        noise = np.random.normal() + random.random() if self.training else 0
        return self.linear(x_enc.mT[..., self.lags] + noise).mT


def test_a_research_model_may_draw_from_any_generator():
    def fit(seed):
        return pipeline().set_params(m=AdapterRegressor(module=Sampling, max_epochs=1, random_state=seed)).fit(DATA)

    def draws_after(work):
        np.random.seed(0), random.seed(0), torch.manual_seed(0)
        np.random.normal()  # leaves a second draw waiting
        work()
        return np.random.normal(size=2).tolist(), random.random(), torch.rand(()).item()

    fitted = fit(1)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(DATA), fitted.predict(DATA))
    assert_array_equal(fit(1).predict(DATA), fitted.predict(DATA))
    assert fit(2)["m"].module_.backbone.model.lags != fitted["m"].module_.backbone.model.lags
    assert draws_after(lambda: pickle.loads(pickle.dumps(fit(None)))) == draws_after(lambda: None)


@pytest.mark.parametrize(("precision", "owner"), [("ieee", torch.backends), ("tf32", torch.backends.cudnn)])
def test_the_fp32_precision_flags_are_put_back(precision, owner):
    def flags():
        return cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark

    cudnn, first = torch.backends.cudnn, owner.fp32_precision
    owner.fp32_precision = precision
    try:
        before = flags()
        with faithful(torch.device("cuda")):
            assert flags() == ("ieee", True, False)
        assert flags() == before
    finally:
        owner.fp32_precision = first


def test_weights_decay_only_where_the_user_says_so():
    def decay(weight_decay=0.0, **chosen):
        pipe = pipeline(solver="adam", optimizer=partial(torch.optim.AdamW, **chosen), weight_decay=weight_decay)
        return pipe.fit(DATA)["m"].net_.optimizer_.param_groups[0]["weight_decay"]

    assert (decay(betas=(0.8, 0.9)), decay(0.3, foreach=True)) == (0, 0.3)
    own = pipeline(solver="adam", optimizer=partial(torch.optim.AdamW, weight_decay=0.2)).fit(DATA)["m"]
    assert own.net_.optimizer_.param_groups[0]["weight_decay"] == 0.2
    assert_array_equal(predictions(optimizer=partial(torch.optim.AdamW)), predictions())


def state_after_a_stream():
    with RandomStream(0).active():
        pass
    return torch.get_rng_state().tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_another_threads_step():
    def step():
        with RandomStream(1).active():
            inside.set()
            time.sleep(0.3)

    inside, state = threading.Event(), torch.get_rng_state().tolist()
    thread = threading.Thread(target=step)
    thread.start()
    inside.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(state_after_a_stream).get(timeout=30) == state
    thread.join()


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/jobs/one/step",
            {"jobs/memory.max": 2000, "jobs/one/memory.max": 6000, "jobs/one/step/memory.max": "max"},
        ),
        ("0::/", {"memory.max": 2000, "other/memory.max": 10}),
        ("5:cpu:/a\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 2000, "a/memory.max": 10}),
    ],
)
def test_the_tightest_enclosing_cgroup_sets_the_limit(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    assert limits.memory_limit.__wrapped__() == 1000


@pytest.mark.parametrize(
    ("family", "part", "name", "size", "error"),
    [
        ("Informer", "layout", "seq_len", 10**12, TooLargeError),
        ("PatchTST", "architecture", "d_ff", 10**12, TooLargeError),
        ("TimeMixer", "layout", "seq_len", 10**6, TooLargeError),
        ("TimeMixer", "architecture", "kernel_size", 10**12 + 1, TooLargeError),
        ("PatchTST", "architecture", "e_layers", 10**9, ValueError),
    ],
)
def test_a_state_cannot_declare_a_network_beyond_memory(family, part, name, size, error):
    model = pipeline(family).fit(DATA)["m"]
    state = model.__getstate__()
    state["blueprint_"][part][name] = size
    with pytest.raises(error, match="The saved network"):
        type(model)().__setstate__(state)


def test_loading_does_not_import_the_compiler(tmp_path):
    """That takes a second, and the meta device would do it."""
    (tmp_path / "model").write_bytes(pickle.dumps([pipeline(name, 96).fit(DATA) for name in ("DLinear", "Informer")]))
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb')); print('torch._dynamo' in sys.modules)"
    assert python("-c", code, tmp_path / "model").strip() == "False"


def test_the_layout_and_architecture_are_those_of_the_fit():
    model = pipeline(kernel_size=5).fit(DATA)["m"].set_params(kernel_size=7)
    assert (model.layout_.seq_len, model.layout_.pred_len, model.architecture_["kernel_size"]) == (24, 6, 5)
