"""What follows a classifier's training: settling its statistics, and calibrating its probabilities."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..nn.heads.classify import ClassHead
from ..nn.layers import FEWEST_FOR_STATISTICS, BatchNorm
from .devices import faithful
from .labelled import LabelledSamples

SHARPNESS = np.geomspace(1 / 64, 4, 81)  # the candidates, among them 1
MOST_TO_CALIBRATE_ON = 4096


def settle_batch_norms(head: ClassHead, batches: Iterable[dict[str, Tensor]]) -> None:
    """Measure the statistics of the batch normalisations on ``batches``.

    Their running averages lag behind the weights, and were taken under dropout and on varied samples.
    """
    norms = [part for part in head.eval().modules() if isinstance(part, BatchNorm)]
    momenta = [norm.momentum for norm in norms]
    large_enough = (inputs for inputs in batches if norms and len(inputs["x"]) >= FEWEST_FOR_STATISTICS)
    for count, inputs in enumerate(large_enough, 1):
        for norm in norms:
            norm.train().momentum = 1 / count  # which gives the mean over the batches
        with torch.no_grad(), faithful(inputs["x"].device):
            head(**inputs)
    for norm, momentum in zip(norms, momenta):
        norm.eval().momentum = momentum


def _evidence(head: ClassHead, data: LabelledSamples, index: np.ndarray) -> Tensor:
    """What some samples add to the prior, before any calibration."""
    return (data.logits(head, index) - head.prior.cpu()) / head.sharpness.cpu()


def evidence_size(head: ClassHead, data: LabelledSamples, chosen: np.ndarray) -> float:
    """How far the evidence of the ``chosen`` samples sets the classes apart, on average. It is never 0."""
    return max(float(_evidence(head, data, data.probe(chosen)).std(1).mean()), 1e-12)


def best_sharpness(head: ClassHead, data: LabelledSamples, unseen: np.ndarray, weights: np.ndarray) -> float:
    """The factor on the evidence that best explains the labels of the ``unseen`` samples, under the classes' weights.

    A penalty draws it towards 1, so that a handful of samples moves it only if they disagree clearly.
    """
    index = data.probe(unseen, MOST_TO_CALIBRATE_ON)
    evidence, prior, labels = _evidence(head, data, index), head.prior.cpu(), torch.from_numpy(data.labels[index])
    losses = [
        F.cross_entropy(prior + factor * evidence, labels, torch.from_numpy(weights), reduction="sum").item()
        for factor in SHARPNESS
    ]
    return float(SHARPNESS[np.argmin(losses + np.abs(np.log(SHARPNESS)))])
