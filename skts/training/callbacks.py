"""The callbacks that every fit uses."""

import math
from typing import Any

from skorch.callbacks import Callback
from tqdm.auto import tqdm


class BestWeights(Callback):
    """Stop after ``patience`` epochs without a lower validation loss, and restore the best weights."""

    def __init__(self, patience: int | None) -> None:
        self.patience = patience

    def initialize(self) -> "BestWeights":
        self.loss_, self.misses_ = math.inf, 0
        self.weights_: dict[str, Any] | None = None
        return self

    def consider(self, net: Any, loss: float) -> None:
        """Keep the net's weights if ``loss`` is the lowest so far."""
        self.misses_ += 1
        if loss < self.loss_:
            self.loss_, self.misses_ = loss, 0
            self.weights_ = {name: value.clone() for name, value in net.module_.state_dict().items()}
        net.finished_ |= self.patience is not None and self.misses_ >= self.patience

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        if "valid_loss" in net.history[-1]:
            self.consider(net, net.history[-1, "valid_loss"])

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        if self.weights_ is not None:
            net.module_.load_state_dict(self.weights_)
        self.weights_ = None


class Progress(Callback):
    """One bar over all the batches, with the latest losses and the time left."""

    def __init__(self, total: int, name: str) -> None:
        self.total, self.name = total, name

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=self.total, desc=self.name, unit="batch")

    def on_batch_end(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        if training:
            self.bar_.update()

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        row = net.history[-1]
        self.bar_.set_postfix({key: row[key] for key in ("epoch", "train_loss", "valid_loss") if key in row})

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        self.bar_.close()
        del self.bar_
