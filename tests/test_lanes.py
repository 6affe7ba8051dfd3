"""Parts of a batch run side by side, and nothing else changes."""

import multiprocessing
import os
import signal
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback, Freezer

from skts.training import builder, lanes, step

from .registry import TASKS, pipeline, waves
from .test_saving import case, numbers
from .test_scale_out import python

DATA = waves()


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """Two threads on any machine, and pieces so small that the tests' batches are cut."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    monkeypatch.setattr(step, "LANE_FOOTPRINT", 100)
    monkeypatch.setattr(builder, "INFERENCE_FOOTPRINT", 20_000)
    yield
    torch.set_num_threads(threads)


@given(st.integers(1, 64), st.integers(0, 100))
def test_every_thread_is_in_one_lane(threads, pieces):
    shared = lanes.Lanes()
    shared.threads = threads
    assert threads % shared.count(pieces) == 0 and 1 <= shared.count(pieces) <= max(1, pieces)


def test_a_lane_has_its_share_and_other_threads_keep_theirs():
    seen = list(lanes.Lanes().map(lambda i: (i, torch.get_num_threads(), threading.current_thread().name), range(5)))
    assert [(i, threads, name[:4]) for i, threads, name in seen] == [(i, 1, "skts") for i in range(5)]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(lanes.own_threads).result() == torch.get_num_threads() == 2


def test_a_thread_that_starts_while_another_narrows_gets_all_threads(monkeypatch):
    set_threads, seen = torch.set_num_threads, []
    newcomer = threading.Thread(target=lambda: seen.append(lanes.Lanes().threads))

    def set_and_pause(count):
        set_threads(count)
        if count == 1 and newcomer.ident is None:
            newcomer.start()
            newcomer.join(0.2)

    monkeypatch.setattr(torch, "set_num_threads", set_and_pause)
    lanes.Lanes().narrow(2)
    newcomer.join()
    assert seen == [2]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", ["DLinear", "PatchTST", "TimeMixer"])
def test_lanes_give_the_results_of_whole_batches(family, task, monkeypatch):
    params = {} if family == "DLinear" else {"dropout": 0.0}
    params |= {"optimizer": torch.optim.SGD, "lr": 0.01}
    cut = numbers(*case(family, task, **params))
    monkeypatch.setattr(lanes, "MOST_LANES", 1)
    assert_allclose(cut, numbers(*case(family, task, **params)), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("family", "params"), [("PatchTST", {"precision": "bf16"}), ("Informer", {"distil": False})])
def test_random_layers_are_seeded_in_lanes(family, params):
    def fit(seed):
        return pipeline(family, max_epochs=4, random_state=seed, **params).fit(DATA).predict(DATA)

    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        first, again, other = pool.map(fit, [0, 0, 1])
    assert_array_equal(first, again)
    assert_array_equal(first, fit(0))
    assert not np.array_equal(first, other) and torch.equal(state, torch.get_rng_state())


def test_frozen_layers_stay_as_they_are():
    def weights(epochs):
        model = pipeline("PatchTST", max_epochs=epochs, validation_fraction=0, callbacks=[Freezer("*embed*")])
        return model.fit(DATA)["m"].module_.backbone

    short, long = weights(1), weights(2)
    assert torch.equal(short.embed.weight, long.embed.weight) and not torch.equal(short.head.weight, long.head.weight)


def test_an_interrupted_fit_gives_the_threads_back():
    class Interrupt(Callback):
        def on_batch_end(self, net, **kwargs):
            assert torch.get_num_threads() == 1
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        pipeline("PatchTST", callbacks=[Interrupt()]).fit(DATA)
    assert torch.get_num_threads() == 2


def doubled():
    return list(lanes.Lanes().map(lambda i: 2 * i, range(3)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_starts_its_own_lanes():
    expected = doubled()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(doubled).get(timeout=30) == expected == [0, 2, 4]


def test_work_goes_on_after_the_main_thread_ends():
    code = """
        import threading, torch
        from skts.training.lanes import Lanes

        def work():
            threading.main_thread().join()
            print(list(Lanes().map(abs, [-1, -2])))

        torch.set_num_threads(2)
        threading.Thread(target=work).start()
    """
    assert python("-c", textwrap.dedent(code)).strip() == "[1, 2]"
