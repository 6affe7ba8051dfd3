"""How a classifier is trained: for how long, on which samples and on which loss."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..series.panel import ranges
from .plan import Plan

FEW_SAMPLES = 500
PASSES = 30
DRAWS_AT_LEAST, DRAWS_FOR_FEW, DRAWS_FOR_MANY = 320, 9_600, 100_000  # samples shown to the network in a whole fit


def automatic_plan(samples: int, numbers: int, epoch_limit: int | None) -> Plan:
    """One cycle, long enough to learn from ``samples`` that hold ``numbers`` values each.

    Few samples are shown many times, and many samples at least five times. Samples of only a few numbers hold less to
    learn, and get at most two passes for each number.
    """
    passes = min(max(PASSES, DRAWS_FOR_FEW / samples), 2 * numbers)
    draws = max(DRAWS_AT_LEAST, min(passes * samples, max(DRAWS_FOR_MANY, 5 * samples)))
    batch_size = 16 if samples < FEW_SAMPLES else 32
    epoch_size = math.ceil(samples / batch_size) * batch_size  # a small last batch would have poor statistics
    epochs = math.ceil(draws / min(epoch_size, epoch_limit or epoch_size))
    return Plan(
        epochs=epochs,
        batch_size=batch_size,
        epoch_size=epoch_size,
        patience=max(3, epochs // 2),  # much of a cycle's gain comes late
        schedule="one_cycle",
        averaged=False,
    )


def latest_of_each_class(labels: np.ndarray, time: np.ndarray, fraction: float) -> np.ndarray:
    """Which samples are among the latest ``fraction`` of their class."""
    counts = np.bincount(labels)
    held = (counts * fraction).astype(np.int64)
    latest = np.zeros(len(labels), bool)
    latest[np.lexsort((time, labels))[ranges(counts.cumsum() - held, held)]] = True
    return latest


class CrossEntropy(nn.Module):
    """The cross-entropy, with a weight for each class and smoothed labels.

    Smoothing moves a share of each label towards the classes' ``shares``, so it does not inflate rare classes.
    """

    weights: Tensor
    shares: Tensor

    def __init__(self, weights: np.ndarray, shares: np.ndarray, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)
        self.register_buffer("shares", torch.tensor(shares, dtype=torch.float32), persistent=False)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        log_probabilities = logits.log_softmax(1)
        own = F.nll_loss(log_probabilities, labels, reduction="none")
        smoothed = torch.lerp(own, -log_probabilities @ self.shares, self.smoothing)
        return (smoothed * self.weights[labels]).mean()
