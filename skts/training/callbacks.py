"""The callbacks that every fit uses, and copying those of the user."""

import copy
import math
import warnings
from pickle import PicklingError
from typing import Any

from skorch.callbacks import Callback, MlflowLogger, NeptuneLogger, SacredLogger, TensorBoard, WandbLogger
from tqdm.auto import tqdm

LOGGERS = (MlflowLogger, NeptuneLogger, SacredLogger, TensorBoard, WandbLogger)

COPY_ERRORS = (TypeError, ValueError, RuntimeError, PicklingError, copy.Error)  # of files, locks and queues


def _unnamed(entry: Any) -> Any:
    """skorch takes a callback alone, or as a pair with its name."""
    return entry[1] if isinstance(entry, tuple | list) else entry


def _can_be_copied(value: Any) -> bool:
    try:
        copy.deepcopy(value)
    except COPY_ERRORS:
        return False
    return True


def _connections(callback: Any) -> list[Any]:
    """What a callback reports through, such as a writer, a client or an open file."""
    if isinstance(callback, type):
        return []
    held = getattr(callback, "__dict__", {}).values()
    return [value for value in held if isinstance(callback, LOGGERS) or not _can_be_copied(value)]


def copy_callbacks(callbacks: Any) -> Any:
    """Deep copies that still report through the originals' connections."""
    entries = callbacks if isinstance(callbacks, list | tuple) else []
    shared = {id(value): value for entry in entries for value in _connections(_unnamed(entry))}
    return copy.deepcopy(callbacks, shared)


def _is_left_out(callback: Any, fitted: bool) -> bool:
    """A fitted model needs no connection. An unfitted one may be on its way to a worker, and keeps all that it can."""
    if fitted:
        return bool(_connections(callback))
    return isinstance(callback, LOGGERS) and not _can_be_copied(callback)


def storable_callbacks(callbacks: Any, fitted: bool) -> Any:
    """The callbacks to pickle or save. Only a logger whose work is done is left out without a warning."""
    if not isinstance(callbacks, list | tuple):
        return callbacks
    kept = []
    for entry in callbacks:
        callback = _unnamed(entry)
        if not _is_left_out(callback, fitted):
            kept.append(entry)
        elif not (fitted and isinstance(callback, LOGGERS)):
            warnings.warn(
                f"The callback {type(callback).__name__} holds something that cannot be stored, such as an open "
                "file, and is left out of the copy. Predictions do not need it. To train with it, set callbacks "
                "again, and keep a search in one process (n_jobs=None).",
                stacklevel=2,
            )
    return type(callbacks)(kept)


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
