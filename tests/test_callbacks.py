"""skorch's schedulers, scores, loggers and stoppers."""

import pickle
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    LoadInitState,
    LRScheduler,
    MlflowLogger,
    TensorBoard,
)
from torch.optim import lr_scheduler

import skts
from skts.training.plan import Plan

from .registry import pipeline, small, waves
from .test_plan import Rates, rates, trained

DATA = waves()
SCHEDULERS = [
    LRScheduler("StepLR", step_size=2, gamma=0.5),
    LRScheduler("ExponentialLR", gamma=0.5),
    LRScheduler("CosineAnnealingLR", T_max=6),
    LRScheduler("WarmRestartLR", base_period=2),
    LRScheduler("ReduceLROnPlateau", patience=1, threshold=1e9, threshold_mode="abs"),
    LRScheduler("CyclicLR", base_lr=0.01, max_lr=0.1, step_size_up=5, step_every="batch"),
    LRScheduler(lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=12, step_every="batch"),
]
every_scheduler = pytest.mark.parametrize("scheduler", SCHEDULERS, ids=lambda each: str(each.policy))


@every_scheduler
@pytest.mark.parametrize("order", [1, -1])
def test_a_resumed_run_has_the_rates_of_a_whole_one(scheduler, order, tmp_path):
    checkpoint = Checkpoint(monitor=None, dirname=tmp_path)
    for epochs in (2, 3, 6):
        resumed = trained(
            Plan(epochs=epochs, batch_size=4), *[scheduler, checkpoint, LoadInitState(checkpoint)][::order]
        )
    whole = rates(trained(Plan(epochs=6, batch_size=4), scheduler))
    assert_allclose(rates(resumed), whole)
    assert len(set(whole)) > 2


@every_scheduler
def test_a_warm_start_begins_its_schedule_anew(scheduler):
    pipe = pipeline(max_epochs=6, patience=None, warm_start=True, callbacks=[Rates(), scheduler], validation_fraction=0)
    first, second = rates(pipe.fit(DATA).fit(DATA)["m"]).reshape(2, -1)
    assert_array_equal(first, second)


@pytest.mark.parametrize("task", ["Regressor", "Imputer", "Detector"])
def test_scores_are_of_the_values_that_the_loss_counts(task):
    gappy = DATA.mask(np.random.default_rng(0).random(DATA.shape) < 0.1)
    scores = [
        EpochScoring("neg_mean_squared_error", name="error", lower_is_better=False),
        EpochScoring(None, name="r2", on_train=True, use_caching=False),
        BatchScoring("neg_mean_squared_error", name="by_batch"),
    ]
    model = small("PatchTST", task, loss="mse", callbacks=scores, batch_size=-1)
    row = pipeline().set_params(m=model).fit(gappy)["m"].history_[-1]
    assert row["error"] == pytest.approx(row["by_batch"])
    if task == "Detector":  # its loss divides each error by the usual change, which is at most 1
        assert 0.5 * row["valid_loss"] < -row["error"] <= row["valid_loss"]
    else:
        assert -row["error"] == pytest.approx(row["valid_loss"], rel=1e-4)
    assert row["error_best"] and row["r2"] < 1


def test_a_classifier_is_scored_on_its_own_labels():
    y = np.array(["low", "high"] * 40)
    X = np.random.default_rng(0).normal(size=(80, 12)) + 5 * (y == "high")[:, None]
    scores = [EpochScoring(name, lower_is_better=False) for name in ("accuracy", "roc_auc", "neg_log_loss")]
    labels = EpochScoring(lambda net, X, y: float({*y, *net.predict(X)} == {"low", "high"}), name="labels")
    stopper = EarlyStopping("accuracy", patience=8, lower_is_better=False)
    model = small("DLinear", "Classifier", max_epochs=60, lr=0.02, patience=None, validation_fraction=0.25)
    history = model.set_params(callbacks=[*scores, labels, stopper]).fit(X, y).history_
    assert history[-1, ("accuracy", "roc_auc", "labels")] == (1, 1, 1) and len(history) < 60
    assert -0.5 < history[-1, "neg_log_loss"] < 0


def test_tensorboard_logs_from_a_clone_and_the_model_is_saved(tmp_path):
    tensorboard = pytest.importorskip("torch.utils.tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logger = TensorBoard(tensorboard.SummaryWriter(tmp_path / "log"), close_after_train=False)
    pipe = clone(pipeline(max_epochs=2, callbacks=[("board", logger)])).fit(DATA)
    skts.save(pipe, tmp_path / "model")
    logger.writer.close()
    logged = EventAccumulator(str(tmp_path / "log")).Reload().Scalars("Loss/valid_loss")
    assert_allclose([event.value for event in logged], pipe["m"].history_[:, "valid_loss"], rtol=1e-6)
    assert_array_equal(skts.load(tmp_path / "model").predict(DATA), pipe.predict(DATA))
    assert pipe["m"].callbacks[0][1].writer is logger.writer


def test_a_search_with_a_logger_is_saved(tmp_path):
    tensorboard = pytest.importorskip("torch.utils.tensorboard")
    with tensorboard.SummaryWriter(tmp_path / "log") as writer:
        pipe = pipeline(callbacks=[TensorBoard(writer, close_after_train=False)])
        search = GridSearchCV(pipe, {"m__lr": [0.01]}, cv=TimeSeriesSplit(2)).fit(DATA)
        with pytest.warns(UserWarning, match="TensorBoard.*left out"):
            skts.save(search, tmp_path / "model")
    assert_array_equal(skts.load(tmp_path / "model").predict(DATA), search.predict(DATA))


class MlflowClient:
    def __init__(self):
        self.metrics, self.artifacts, self.ended = {}, [], []

    def log_metric(self, run, key, value, step):
        assert isinstance(value, int | float)
        self.metrics.setdefault(key, []).append(value)

    def log_artifact(self, run, path):
        self.artifacts.append(Path(path).stat().st_size)

    def set_terminated(self, run):
        self.ended.append(run)


def test_mlflow_reports_to_the_given_client():
    client = MlflowClient()
    logger = MlflowLogger(SimpleNamespace(info=SimpleNamespace(run_id="run")), client, log_on_batch_end=True)
    model = pipeline(max_epochs=2, callbacks=[logger]).fit(DATA)["m"]
    assert client.metrics["valid_loss_epoch"] == model.history_[:, "valid_loss"]
    assert len(client.metrics["train_loss_batch"]) == 4 and client.ended == ["run"]
    assert len(client.artifacts) == 4 and all(client.artifacts)
    assert pickle.loads(pickle.dumps(model)).callbacks == []


class Diary(Callback):
    def __init__(self, file):
        self.file = file

    def on_epoch_end(self, net, **kwargs):
        self.file.write("epoch ")


def test_a_callback_with_an_open_file(tmp_path):
    with open(tmp_path / "diary", "w") as file:
        pipe = clone(pipeline(max_epochs=2, callbacks=[Diary(file), EarlyStopping()])).fit(DATA)
    assert (tmp_path / "diary").read_text() == "epoch epoch "
    with pytest.warns(UserWarning, match="Diary.*left out"):
        assert [type(each) for each in pickle.loads(pickle.dumps(pipe))["m"].callbacks] == [EarlyStopping]


def stop():
    raise KeyboardInterrupt


def in_epoch_three(hook, action):
    def method(self, net, **kwargs):
        if len(net.history) == 3:
            action()

    return type("Stopper", (Callback,), {hook: method})()


@pytest.mark.parametrize(("hook", "steps"), [("on_epoch_begin", 8), ("on_batch_end", 9), ("on_epoch_end", 12)])
def test_a_callback_stops_training_as_skorch_does(hook, steps):
    plan = Plan(epochs=9, batch_size=2)
    stopped = trained(plan, in_epoch_three(hook, stop))
    assert sum(stopped.history_[:, "train_batch_count"]) == steps
    assert stopped.module_.level == trained(Plan(epochs=steps, epoch_size=2, batch_size=2)).module_.level


@pytest.mark.parametrize("handler", [signal.default_int_handler, lambda number, frame: stop()])
def test_ctrl_c_inside_a_callback_reaches_the_caller(handler):
    before = signal.signal(signal.SIGINT, handler)
    pipe = pipeline(
        max_epochs=3, callbacks=[in_epoch_three("on_epoch_end", lambda: signal.raise_signal(signal.SIGINT))]
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            pipe.fit(DATA)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not hasattr(pipe["m"], "net_")
