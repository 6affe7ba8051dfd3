"""How long and how fast one stage of training runs."""

import math
from dataclasses import dataclass
from typing import Literal

PATIENT_STEPS = 160  # training often sits on a plateau for about this long
WARM_UP_SHARE = 0.1  # of the planned steps


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The settings of one stage of training, with nothing left to guess from the estimator.

    Attributes
    ----------
    epochs : int
        The most epochs to train for.
    lr : float
        The learning rate, or the peak of a cycle.
    batch_size : int
        Windows in a step; -1 for a whole epoch.
    epoch_size : int or None
        Windows in an epoch, which repeat if there are fewer examples. None is as many as there are examples.
    valid_size : int or None
        The most windows that validate. None is all of them.
    patience : int, "auto" or None
        Epochs without a lower validation loss before training stops. None never stops early.
    averaged : bool
        Whether a running average of the weights is validated and kept, rather than the latest weights.
    schedule : {"constant", "one_cycle"}
        One cycle is a short warm-up and then a cosine decay. A user's ``LRScheduler`` takes its place.
    """

    epochs: int = 30
    lr: float = 2e-3
    batch_size: int = 32
    epoch_size: int | None = None
    valid_size: int | None = None
    patience: int | Literal["auto"] | None = "auto"
    averaged: bool = True
    schedule: Literal["constant", "one_cycle"] = "constant"

    @property
    def draws(self) -> int:
        """The most windows that will be drawn, once the epoch has a size."""
        return self.epochs * (self.epoch_size or 0)

    def epochs_of_patience(self, steps_per_epoch: int) -> int | None:
        """``patience``, where "auto" is 3 epochs, and up to 10 where they are only a few steps long."""
        if self.patience == "auto":
            return min(max(3, math.ceil(PATIENT_STEPS / steps_per_epoch)), 10)
        return self.patience


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak learning rate at ``step`` of ``steps``, counting from 0. It is never 0."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step + 1 - warm_up) / (steps + 1 - warm_up))) / 2
