"""How long a forecaster trains when ``max_epochs`` is "auto"."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .plan import Plan
from .training_set import TrainingSet

EPOCHS = 6
LR = 6e-3
STEPS_AT_TEN_THOUSAND = 190  # values
GROWTH = 0.45  # the steps grow with this power of the number of values
FEWEST_STEPS, MOST_STEPS = 72, 1500
TARGETS_IN_A_BATCH, COVARIATE_STEPS_IN_A_BATCH = 4096, 24_000
SMALLEST_BATCH, LARGEST_BATCH = 32, 256  # windows, with one target
SMALLEST_EPOCH = 512  # windows, where the number of epochs is given
LATEST_SHARE, LATEST_LR_SHARE = 0.5, 0.5  # of the first stage's steps and rate


class Effort(NamedTuple):
    """A family's share of the usual number of steps, and the fewest windows that a batch of many targets may have."""

    steps: float = 1.0
    fewest_windows: int = 8


def automatic_plan(data: TrainingSet, has_effects: bool, batch_size: int | None, effort: Effort) -> Plan:
    """One cycle, with a number of steps that follows the amount of data. More steps would memorise small data."""
    targets = len(data.inputs.chosen)
    values = int(data.split.everything.counts.sum()) * targets
    steps = np.clip(effort.steps * STEPS_AT_TEN_THOUSAND * (values / 1e4) ** GROWTH, FEWEST_STEPS, MOST_STEPS)
    size = TARGETS_IN_A_BATCH / (data.horizon * targets)
    if has_effects:  # they are worked out for every step of a window
        size = min(size, COVARIATE_STEPS_IN_A_BATCH / (data.windows.seq_len + data.horizon))
    smallest = max(effort.fewest_windows, SMALLEST_BATCH / math.sqrt(targets))  # each target of a window is an example
    batch = int(np.clip(size, smallest, LARGEST_BATCH))
    epoch_size = math.ceil(steps / EPOCHS) * (batch_size or batch)
    return Plan(
        epochs=EPOCHS,
        lr=LR,
        batch_size=batch,
        epoch_size=epoch_size,
        valid_size=max(64, epoch_size // 8),
        patience=None,
        averaged=False,
        schedule="one_cycle",
    )


def plan_for_latest(plan: Plan, epochs: int) -> Plan:
    """The second stage, on all rows, after a first one that trained for that many epochs."""
    assert plan.epoch_size is not None
    size = math.ceil(LATEST_SHARE * epochs * plan.epoch_size)
    if plan.batch_size == -1:
        return replace(plan, epochs=math.ceil(LATEST_SHARE * epochs), lr=LATEST_LR_SHARE * plan.lr)
    size = math.ceil(size / plan.batch_size) * plan.batch_size
    return replace(plan, epochs=1, epoch_size=size, lr=LATEST_LR_SHARE * plan.lr, averaged=False, schedule="one_cycle")
