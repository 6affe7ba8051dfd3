"""Plans, sampling weights, a second stage and a task's own criterion."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback, Checkpoint, LoadInitState, LRScheduler

from skts.estimators.base import NeuralEstimator
from skts.nn import Backbone, Layout
from skts.nn.heads import Head
from skts.training import step
from skts.training.batches import Batch, Examples, Loader
from skts.training.losses import Loss
from skts.training.plan import Plan, one_cycle


class Level(Head):
    """Predicts one learned number."""

    def __init__(self):
        super().__init__()
        self.backbone, self.effects = Backbone(Layout(1, 1, 1)), None
        self.level = torch.nn.Parameter(torch.zeros(1))

    def forward(self, x):
        return x * self.level


def around(value, count=8):
    def gather(index, random):
        return Batch({"x": torch.ones(len(index), 1)}, torch.full((len(index), 1), value))

    return Examples(np.arange(count), gather)


class Rates(Callback):
    def on_batch_end(self, net, training, **kwargs):
        net.history.record_batch("rate", net.optimizer_.param_groups[0]["lr"])


def trained(plan, *callbacks):
    model = NeuralEstimator(callbacks=[Rates(), *callbacks])
    model._train(Level(), (around(1.0), around(1.0, 0)), 0, Loss(), plan=plan)
    return model


def rates(model):
    return np.ravel(model.history_[:, "batches", :, "rate"])


def drawn(count, size, weights=None):
    examples = Examples(np.arange(count), lambda index, random: index, weights)
    return np.bincount(np.concatenate(list(Loader(examples, 7, size, True, 0))), minlength=count)


@given(st.integers(1, 30), st.integers(1, 100))
def test_an_epoch_repeats_examples_evenly(count, size):
    times = drawn(count, size)
    assert times.sum() == size and np.ptp(times) <= 1


@given(st.lists(st.integers(0, 9), min_size=1, max_size=9).filter(any), st.integers(1, 100))
def test_examples_are_drawn_in_proportion_to_their_weights(weights, size):
    weights = np.array(weights)
    assert (abs(drawn(len(weights), size, weights) - size * weights / weights.sum()) < 1).all()


def test_parameters_overrule_the_task_unless_they_are_auto():
    auto = Plan(epochs=7, lr=0.5, batch_size=64, epoch_size=900, patience=None, schedule="one_cycle")
    model = NeuralEstimator(max_epochs="auto", lr=0.1, batch_size="auto", epoch_size=400)
    assert model._plan(10, auto) == replace(auto, lr=0.1, epoch_size=400, valid_size=100)
    assert NeuralEstimator()._plan(10) == Plan(epoch_size=10, valid_size=4096)


CYCLE = Plan(epochs=5, lr=0.1, batch_size=2, schedule="one_cycle")


def test_one_cycle_rises_and_falls_unless_the_user_has_a_scheduler():
    seen = rates(trained(CYCLE))
    assert_allclose(seen[:2], [0.05, 0.1])
    assert (np.diff(seen[1:]) < 0).all() and 0 < seen[-1] < 0.001 and one_cycle(0, 1) == 1
    assert set(rates(trained(CYCLE, LRScheduler("StepLR", step_size=99)))) == {0.1}


def test_one_cycle_resumes(tmp_path):
    checkpoint = Checkpoint(monitor=lambda net: len(net.history) <= 2, dirname=tmp_path)
    whole = rates(trained(CYCLE, checkpoint))
    assert_array_equal(rates(trained(CYCLE, LoadInitState(checkpoint))), whole)


@pytest.mark.parametrize("averaged", [True, False])
def test_a_second_stage_moves_only_the_weights(averaged):
    plan = Plan(epochs=20, lr=0.1, batch_size=2, averaged=averaged, schedule="one_cycle")
    model = trained(plan)
    before = rates(model)
    assert model.module_.level.item() == pytest.approx(1, abs=0.05)
    model._train_further(around(2.0), 0, plan)
    assert model.module_.level.item() == pytest.approx(2, abs=0.05) and not model.module_.training
    assert_array_equal(rates(model), before)


class Weighted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, prediction, target, weights, shift):
        return (weights * (prediction + self.offset - target - shift).square()).mean()


def test_a_criterion_with_several_targets_runs_in_lanes(monkeypatch):
    monkeypatch.setattr(step, "LANE_FOOTPRINT", 1)
    module, criterion = Level(), Weighted()
    module.backbone.static = True
    run = step.Step(module, criterion, compile=False, precision="float32", unchanged=True)
    run.stream, run.lanes.threads = step.RandomStream(0), 2
    target, weights, threads = torch.arange(4.0)[:, None], torch.tensor([[0.0], [0], [1], [3]]), torch.get_num_threads()
    loss = run(Batch({"x": torch.ones(4, 1)}, (target, weights, torch.ones(4, 1))), training=True)["loss"]
    in_lanes = run.lanes.narrowed
    run.close()
    torch.set_num_threads(threads)
    assert in_lanes and loss == (9 + 3 * 16) / 4 and module.level.grad == criterion.offset.grad == -2 * (3 + 3 * 4) / 4
