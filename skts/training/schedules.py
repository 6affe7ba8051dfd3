"""Starting a user's learning-rate schedulers at the right place."""

from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import LRScheduler
from skorch.history import History


def start_schedulers(
    net: NeuralNet, schedulers: list[LRScheduler], settings: list[dict[str, Any]], epochs: list[dict[str, Any]]
) -> None:
    """Start ``schedulers`` from the optimiser's first ``settings``, and take them through ``epochs`` already done.

    skorch would hand a scheduler only the length of the history. That is wrong for a warm start, for schedulers that
    step at each batch, and for those whose rate depends on earlier rates or losses. Replaying is right for them all.
    """
    for group, first in zip(net.optimizer_.param_groups, settings):
        weights = group["params"]
        group.clear()
        group.update(first, params=weights)
    history, net.history = net.history, History()
    for scheduler in schedulers:
        scheduler.on_train_begin(net)
    if epochs:  # without gradients this changes nothing, but torch warns of a scheduler that steps first
        net.optimizer_.step(lambda: torch.zeros(()))
    for epoch in epochs:
        _replay(net, schedulers, epoch)
    net.history = history


def _replay(net: NeuralNet, schedulers: list[LRScheduler], epoch: dict[str, Any]) -> None:
    net.history.append(epoch | {"batches": []})
    for batch in epoch["batches"]:
        net.history[-1]["batches"].append(dict(batch))
        for scheduler in schedulers:
            scheduler.on_batch_end(net, training="train_loss" in batch)
    for scheduler in schedulers:
        scheduler.on_epoch_end(net)
