"""Seeds, stopping, warm starts, callbacks and devices."""

import os
import random
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skorch import NeuralNet
from skorch.callbacks import Callback, Checkpoint, EarlyStopping, GradientNormClipping, LoadInitState, LRScheduler

from skts import AdapterRegressor, forecast
from skts.training import step
from skts.training.split import Split

from .registry import Research, every_family, panel, pipeline, waves

DATA = waves()
ROOT = Path(__file__).parents[1]


def predictions(family="PatchTST", **params):
    return pipeline(family, **params).fit(DATA).predict(DATA)


@every_family
def test_seeded_and_global_state_untouched(family):
    def states():
        return (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            random.getstate(),
        )

    before, loss = states(), {"loss": "huber"}
    runs = [predictions(family, random_state=seed, **loss) for seed in (1, 1, 2, None)]
    assert states() == before
    assert_array_equal(runs[0], runs[1])
    assert family == "DLinear" or not np.array_equal(runs[0], runs[2])


def test_two_threads_each_get_their_seeded_result():
    def fit(seed):
        model = AdapterRegressor(module=Research, pred_len=6, max_epochs=5, random_state=seed)
        pipe = pipeline().set_params(m=model) if seed % 2 else pipeline("Informer", max_epochs=5, random_state=seed)
        return pipe.fit(DATA).predict(DATA)

    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(fit, range(4))), [fit(seed) for seed in range(4)])


@given(st.lists(st.integers(1, 200), min_size=1, max_size=4), st.integers(1, 50), st.integers(1, 20), st.floats(0, 0.9))
def test_training_targets_never_overlap_the_latest_rows(lengths, seq_len, horizon, fraction):
    end = np.cumsum(lengths)
    split = Split.of_series(end - lengths, end, fraction, seq_len, horizon)
    assert (split.train.until <= split.valid.start).all() and (split.valid.until == end).all()
    series, position = split.train.with_whole(horizon).origins()
    assert ((position > (end - lengths)[series]) & (position + horizon <= split.valid.start[series])).all()


def test_early_stopping_restores_the_best_weights():
    noise = np.random.default_rng(0).normal(size=(200, 1))
    options = {"solver": "adam", "lr": 1e-2, "train_on_latest": False}
    pipe = pipeline(seq_len=60, max_epochs=60, patience=3, **options).fit(noise)
    losses = pipe["m"].history_[:, "valid_loss"]
    assert isinstance(pipe["m"].net_, NeuralNet) and len(losses) == np.argmin(losses) + 4 < 60
    shorter = pipeline(seq_len=60, max_epochs=int(np.argmin(losses)) + 1, **options).fit(noise)
    assert_array_equal(pipe.predict(noise), shorter.predict(noise))
    assert len(pipe.set_params(m__validation_fraction=0, m__max_epochs=9).fit(noise)["m"].history_) == 9


def test_a_batch_in_parts_gives_the_same_step(monkeypatch):
    gappy = DATA.mask(np.random.default_rng(0).random(DATA.shape) < 0.1)
    options = {"dropout": 0.0, "optimizer": torch.optim.SGD, "lr": 0.01}
    whole = pipeline("TimeMixer", **options).fit(gappy).predict(gappy)
    monkeypatch.setattr(step, "CACHE_FOOTPRINT", 3000)
    assert_allclose(pipeline("TimeMixer", **options).fit(gappy).predict(gappy), whole, atol=1e-4)


@pytest.mark.parametrize("loss", [torch.nn.L1Loss, torch.nn.L1Loss(), torch.nn.functional.l1_loss])
def test_torch_losses(loss):
    assert_array_equal(predictions(loss=loss), predictions(loss="mae"))


def test_progress_bar(capsys):
    predictions()
    assert capsys.readouterr() == ("", "")
    predictions(verbose=1)
    assert "valid_loss" in capsys.readouterr().err


def test_warm_start_keeps_weights_scaling_and_codes():
    frame = panel(scales=(1, 1, 1)).assign(kind=lambda d: np.where(d.index % 2, "m", "z"))
    frame["y"] += 3 * (frame.kind == "z")
    pipe = pipeline(win={"id_col": "id", "known": "kind"}, warm_start=True, max_epochs=3).fit(frame[frame.id != "s2"])
    before, loc = pipe.predict(frame), pipe["m"].encoding_.scaling.loc[:2].copy()
    later = frame.assign(y=frame.y + 5, kind=frame.kind.mask(frame.index % 9 == 0, "a"))
    pipe.set_params(m__lr=1e-9).fit(later)
    seen = frame.id != "s2"
    assert_allclose(pipe.predict(frame)[seen], before[seen], rtol=1e-4)
    assert_array_equal(pipe["m"].encoding_.scaling.loc[:2], loc)
    assert pipe["m"].encoding_.scaling.ids.tolist() == ["s0", "s1", "s2"] and len(pipe["m"].history_) == 6
    with pytest.raises(ValueError, match="warm_start cannot change kernel_size"):
        pipe.set_params(m__kernel_size=3).fit(later)


def test_skorch_callbacks():
    schedule = LRScheduler("StepLR", step_size=1, gamma=0.5)
    stopper = EarlyStopping(patience=3, threshold=1e9, threshold_mode="abs")
    model = pipeline("PatchTST", lr=0.01, max_epochs=9, callbacks=[schedule, GradientNormClipping(1), stopper]).fit(
        DATA
    )["m"]
    assert model.history_[:, "event_lr"] == [0.01, 0.005, 0.0025, 0.00125]
    assert not hasattr(schedule, "lr_scheduler_")


class Kill(Callback):
    def on_epoch_begin(self, net, **kwargs):
        if len(net.history) == 5:
            os._exit(9)


def resumable(folder, *more):
    checkpoint = Checkpoint(monitor=None, dirname=folder)
    return pipeline("PatchTST", max_epochs=6, lr=1e-2, callbacks=[checkpoint, LoadInitState(checkpoint), *more])


def test_a_killed_run_resumes_from_its_checkpoint(tmp_path):
    code = f"from tests.test_training import *; resumable({str(tmp_path / 'killed')!r}, Kill()).fit(DATA)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 9
    resumed, whole = (
        resumable(str(tmp_path / name)).set_params(m__random_state=seed).fit(DATA)["m"].history_
        for name, seed in (("killed", 5), ("whole", 0))
    )
    assert resumed[:, "epoch"] == [1, 2, 3, 4, 5, 6] and resumed[:4, "train_loss"] == whole[:4, "train_loss"]
    assert resumed[-1, "valid_loss"] < resumed[3, "valid_loss"]


@pytest.mark.parametrize("solver", ["exact", "adam"])
def test_a_mapped_series_is_not_copied_whole(solver, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((50_000, 400), np.float32))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    pipeline(solver=solver).fit(DATA)  # imports are not the fit's memory
    tracemalloc.start()
    pipe = pipeline(solver=solver, max_epochs=2, epoch_size=32).fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 2 and np.shares_memory(pipe["win"].transform(mapped).panel.values, mapped)


@every_family
def test_changing_device_keeps_the_weights(family, device):
    pipe = pipeline(family).fit(DATA)
    expected = forecast(pipe, DATA)
    assert_allclose(forecast(pipe.set_params(m__device=device), DATA), expected, atol=1e-2)
    assert next(pipe["m"].module_.parameters()).device.type == device
    assert_allclose(forecast(pipe.set_params(m__device="auto"), DATA), expected, atol=1e-2)
    with pytest.raises(ValueError, match="'cuda:99' is not available.*cpu"):
        pipe.set_params(m__device="cuda:99")
    with pytest.raises(ValueError, match="not available"):
        pipeline(family, device="cuda:99").fit(DATA)


@every_family
def test_bf16(family, device):
    runs = [predictions(family, loss="huber", device=device, precision=precision) for precision in ("float32", "bf16")]
    assert np.abs(runs[0] - runs[1]).mean() < 0.1
    assert family == "DLinear" or not np.array_equal(*runs)


@pytest.mark.filterwarnings("ignore")  # the compiler's own
@pytest.mark.slow
def test_compile():
    options = {"solver": "adam", "validation_fraction": 0}
    compiled = pipeline(compile=True, **options).fit(DATA)
    assert_allclose(compiled.predict(DATA), predictions("DLinear", **options), atol=1e-3)
    assert not any("_orig_mod" in name for name in compiled["m"].module_.state_dict())


class Offset(torch.nn.Module):
    """A loss whose own parameter has a gradient of 1 at every step."""

    def __init__(self):
        super().__init__()
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, prediction, target):
        return (prediction - target).square().mean() + self.offset


def test_gradients_of_a_loss_with_parameters_do_not_pile_up():
    model = pipeline(loss=Offset, optimizer=torch.optim.SGD, lr=0.01, train_on_latest=False).fit(DATA)["m"]  # two steps
    assert_allclose(model.net_.criterion_.loss.offset.item(), -0.02, rtol=0.02)  # piled up, it is -0.03
