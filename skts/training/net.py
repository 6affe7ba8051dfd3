"""The skorch net that trains every estimator."""

import math
import traceback
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Checkpoint, EarlyStopping, EpochTimer, GradientNormClipping, LoadInitState, LRScheduler
from torch import Tensor

from . import parallel
from .batches import Batch, Examples, Loader
from .callbacks import BestWeights, Progress
from .devices import RandomStream
from .step import Step

PATIENT_STEPS = 160  # training often sits on a plateau for about this long
AVERAGED_SHARE = 5  # the average of the weights reaches back about one fifth of the steps taken
# These never change what a step computes, as freezing a layer would.
PASSIVE_CALLBACKS = {BestWeights, Progress, EpochTimer, EarlyStopping, Checkpoint, LoadInitState}
PASSIVE_CALLBACKS |= {LRScheduler, GradientNormClipping}

# glibc hands freed memory back to the system, and each step then faults it in again: a quarter of a step's time.
# Freeing one large, untouched block raises the amount that it keeps, to 64 MB. Elsewhere this does nothing.
np.empty(31 << 20, np.uint8)


def _raised_by_skorch(interrupt: KeyboardInterrupt) -> bool:
    """skorch's ``EarlyStopping`` ends training with the exception that Ctrl-C raises."""
    frame = list(traceback.walk_tb(interrupt.__traceback__))[-1][0]
    return frame.f_code.co_qualname == "EarlyStopping.on_epoch_end"


class Net(NeuralNet):
    """A ``NeuralNet`` for :class:`Examples`.

    It validates, checkpoints and ends with a running average of the weights, reads losses back from the device
    once an epoch, and lets Ctrl-C through. ``fit`` takes the training and validation examples as a pair.
    """

    def __init__(
        self,
        *args: Any,
        seed: int = 0,
        epoch_size: int | None = None,
        patience: int | str | None = None,
        precision: str = "float32",
        distributed: bool = False,
        pretrained: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.seed, self.epoch_size, self.patience = seed, epoch_size, patience
        self.precision, self.distributed, self.pretrained = precision, distributed, pretrained

    @property
    def _default_callbacks(self) -> list[tuple[str, Any]]:
        return [("epoch_timer", EpochTimer())]

    def torch_compile(self, module: Any, name: str) -> Any:
        """Leave the module itself, and so its state dict, as it is; training calls a compiled wrapper."""
        return module

    def ready(self) -> Self:
        """Initialise for prediction alone: a first optimiser costs a second of imports."""
        self._initialize_virtual_params()
        self._initialize_module()
        self._initialize_history()
        self.callbacks_: list[tuple[str, Any]] = []
        self.initialized_ = True
        self.module_.eval()
        return self

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        if not isinstance(dataset, Examples):
            return super().get_iterator(dataset, training)
        share = parallel.join() if self.distributed else (0, 1)
        size = len(dataset) if self.batch_size == -1 else self.batch_size
        limit = self.epoch_size if training or self.epoch_size is None else max(1, self.epoch_size // 4)
        return Loader(dataset, size, limit, training, self.seed, *share)

    def train_step_single(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        step = self.step_(batch, training=True)
        if self.distributed:
            weights = (weight for group in self.optimizer_.param_groups for weight in group["params"])
            parallel.average([weight.grad for weight in weights if weight.grad is not None])
        return step

    def _zero_grad_optimizer(self, set_to_none: bool = True) -> None:
        for group in self.optimizer_.param_groups:  # the optimiser's own method spends longer on its profiling hooks
            for weight in group["params"]:
                weight.grad = None

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        step = super().train_step(batch, **fit_params)
        self.steps_ += 1
        torch._foreach_lerp_(self.averages_, self.values_, AVERAGED_SHARE / (self.steps_ + AVERAGED_SHARE - 1))
        return step

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Tensor]:
        return self.step_(batch, training=False)

    def _mean(self, losses: list[Tensor], sizes: list[int]) -> tuple[float, list[float]]:
        each = torch.stack(losses).cpu().double()
        mean = (each * torch.tensor(sizes)).sum() / sum(sizes)
        if self.distributed:
            parallel.average([mean])
        if not math.isfinite(mean):
            raise ValueError(f"The loss became {float(mean)} with lr={self.lr}. Try a lower lr.")
        return float(mean), each.tolist()

    def run_single_epoch(
        self, iterator: Loader, training: bool, prefix: str, step_fn: Callable[..., Any], **fit_params: Any
    ) -> None:
        self.module_.train(training)
        losses, sizes, records = [], [], []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            losses.append(step["loss"])
            sizes.append(len(step["y_pred"]))
            records.append(self.history[-1]["batches"][-1])
            records[-1].update({f"{prefix}_loss": step["loss"], f"{prefix}_batch_size": sizes[-1]})
            self.notify("on_batch_end", batch=batch, training=training, **step)
        mean, each = self._mean(losses, sizes)
        for record, loss in zip(records, each):
            record[f"{prefix}_loss"] = loss
        earlier = [row.get(f"{prefix}_loss", math.inf) for row in self.history[self.first_epoch_ : -1]]
        self.history.record(f"{prefix}_loss", mean)
        self.history.record(f"{prefix}_loss_best", mean < min(earlier, default=math.inf))
        self.history.record(f"{prefix}_batch_count", len(each))

    def _epoch(self, train: Loader, valid: Loader | None) -> None:
        datasets = {"dataset_train": train.examples, "dataset_valid": valid and valid.examples}
        train.epoch = len(self.history)
        self.step_.stream = RandomStream(hash((self.seed, train.epoch, train.rank)) % 2**63, torch.device(self.device))
        self.notify("on_epoch_begin", **datasets)
        self.run_single_epoch(train, True, "train", self.train_step)
        if self.distributed:
            parallel.average_buffers(self.module_)
        self.latest_ = [value.clone() for value in self.values_]
        torch._foreach_copy_(self.values_, self.averages_)
        if valid is not None:
            self.run_single_epoch(valid, False, "valid", self.validation_step)
        self.notify("on_epoch_end", **datasets)

    def partial_fit(self, X: tuple[Examples, Examples], y: None = None, **fit_params: Any) -> Self:
        """Train until ``max_epochs`` more epochs are in the history, those of a loaded checkpoint included."""
        train = self.get_iterator(X[0], training=True)
        valid = self.get_iterator(X[1]) if len(X[1]) else None
        patience = min(max(3, -(-PATIENT_STEPS // len(train))), 10) if isinstance(self.patience, str) else self.patience
        best = BestWeights(patience).initialize()
        self.callbacks_.insert(1, ("best_weights", best))
        if self.verbose and train.rank == 0:
            name = type(self.module_.backbone).__name__
            self.callbacks_.append(("progress", Progress(self.max_epochs * len(train), name)))
        self.first_epoch_, self.finished_ = len(self.history), False
        self.notify("on_train_begin", X=X[0], y=None)
        resumed = len(self.history) - self.first_epoch_
        self.values_ = [weight.detach() for weight in self.module_.parameters() if weight.requires_grad]
        self.averages_, self.latest_ = [value.clone() for value in self.values_], self.values_
        self.steps_ = max(0, resumed) * len(train)
        unchanged = not self.distributed and all(type(each) in PASSIVE_CALLBACKS for _, each in self.callbacks_)
        options = {"compile": self.compile, "precision": self.precision, "unchanged": unchanged}
        self.step_: Step = Step(self.module_, self.criterion_, **options)
        try:
            if valid is not None and (resumed or self.pretrained):
                self.step_.stream = RandomStream(self.seed, torch.device(self.device))
                self.module_.eval()
                steps = [self.validation_step(batch) for batch in valid]
                best.consider(self, self._mean([s["loss"] for s in steps], [len(s["y_pred"]) for s in steps])[0])
            while len(self.history) < self.first_epoch_ + self.max_epochs and not self.finished_:
                torch._foreach_copy_(self.values_, self.latest_)
                self._epoch(train, valid)
        except KeyboardInterrupt as interrupt:
            if not _raised_by_skorch(interrupt):
                raise
        finally:
            self.step_.close()
        self.notify("on_train_end", X=X[0], y=None)
        self.module_.eval().zero_grad()
        if not torch.stack([value.isfinite().all() for value in self.values_]).all():
            raise ValueError(f"The weights became NaN with lr={self.lr}. Try a lower lr.")
        for name in ("values_", "averages_", "latest_", "step_"):
            self.__dict__.pop(name, None)
        return self
