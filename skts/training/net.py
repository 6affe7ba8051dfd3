"""The skorch net that trains every estimator."""

import math
from collections.abc import Callable
from typing import Any, Self

import torch
from skorch.callbacks import (
    BatchScoring,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    EpochTimer,
    GradientNormClipping,
    LoadInitState,
    LRScheduler,
)
from skorch.callbacks.scoring import ScoringBase
from torch import Tensor

from ..nn.adapter import Adapter
from . import parallel
from .averaging import WeightAverage
from .batches import Batch, Examples, Loader
from .callbacks import LOGGERS, BestWeights, Progress
from .devices import RandomStream
from .plan import Plan, one_cycle
from .schedules import start_schedulers
from .scoring import ScorableNet
from .step import Step
from .stopping import asks_to_stop

# These never change what a step computes, as freezing a layer would.
PASSIVE_CALLBACKS = {BestWeights, Progress, EpochTimer, EarlyStopping, Checkpoint, LoadInitState}
PASSIVE_CALLBACKS |= {LRScheduler, GradientNormClipping, EpochScoring, BatchScoring, *LOGGERS}


class Net(ScorableNet):
    """A ``NeuralNet`` for :class:`Examples`.

    It follows a :class:`Plan`, reads losses back from the device once an epoch, and lets Ctrl-C through. ``fit``
    takes the training and validation examples as a pair. With ``pretrained``, the first weights compete for the best.
    """

    def __init__(
        self,
        *args: Any,
        plan: Plan | None = None,
        seed: int = 0,
        precision: str = "float32",
        distributed: bool = False,
        pretrained: bool = False,
        **kwargs: Any,
    ) -> None:
        self.plan = plan or Plan()
        kwargs |= {"lr": self.plan.lr, "max_epochs": self.plan.epochs, "batch_size": self.plan.batch_size}
        super().__init__(*args, **kwargs)
        self.seed, self.precision, self.distributed, self.pretrained = seed, precision, distributed, pretrained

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

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """Call each callback. One that raises ``KeyboardInterrupt`` makes this epoch the last."""
        getattr(self, method_name)(self, **kwargs)
        for _, callback in self.callbacks_:
            if method_name == "on_train_begin" and isinstance(callback, LRScheduler):
                continue  # _begin starts these, once any checkpoint is loaded
            arguments = kwargs
            if method_name == "on_batch_end" and isinstance(callback, ScoringBase):
                arguments = kwargs | self.scorable(kwargs["batch"], kwargs["y_pred"])
            try:
                getattr(callback, method_name)(self, **arguments)
            except KeyboardInterrupt as interrupt:
                if not asks_to_stop(interrupt):
                    raise
                self.finished_ = True

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        if not isinstance(dataset, Examples):
            return super().get_iterator(dataset, training)
        share = parallel.join() if self.distributed else (0, 1)
        if training:
            size = self.plan.epoch_size or len(dataset)
        else:
            size = min(len(dataset), self.plan.valid_size or len(dataset))
        return Loader(dataset, size if self.batch_size == -1 else self.batch_size, size, training, self.seed, *share)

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
        if self.cycle_steps_:
            for group in self.optimizer_.param_groups:
                group["lr"] = self.lr * one_cycle(self.steps_, self.cycle_steps_)
        step = super().train_step(batch, **fit_params)
        self.steps_ += 1
        if self.average_:
            self.average_.update(self.steps_)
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
            loss = float(step["loss"]) if self.reads_each_loss_ else step["loss"]
            records.append(self.history[-1]["batches"][-1])
            records[-1].update({f"{prefix}_loss": loss, f"{prefix}_batch_size": sizes[-1]})
            self.notify("on_batch_end", batch=batch, training=training, **step)
            if training and self.finished_:
                break
        mean, each = self._mean(losses, sizes)
        for record, loss in zip(records, each):
            record[f"{prefix}_loss"] = loss
        self._record_epoch(prefix, mean, len(each))

    def _record_epoch(self, prefix: str, loss: float, batches: int) -> None:
        earlier = [row.get(f"{prefix}_loss", math.inf) for row in self.history[self.first_epoch_ : -1]]
        self.history.record(f"{prefix}_loss", loss)
        self.history.record(f"{prefix}_loss_best", loss < min(earlier, default=math.inf))
        self.history.record(f"{prefix}_batch_count", batches)

    def _stream(self, seed: int) -> RandomStream:
        """Random numbers for the network. Research code may also draw from NumPy and ``random``."""
        return RandomStream(seed, torch.device(self.device), beyond_torch=isinstance(self.module_.backbone, Adapter))

    def _epoch(self, train: Loader, valid: Loader | None) -> None:
        """Train on the latest weights, and leave in the module those that are validated and kept."""
        datasets = {"dataset_train": train.examples, "dataset_valid": valid and valid.examples}
        train.epoch = len(self.history)
        self.step_.stream = self._stream(hash((self.seed, train.epoch, train.rank)) % 2**63)
        if self.average_:
            self.average_.use_latest()
        self.notify("on_epoch_begin", **datasets)
        cancelled = self.finished_
        if not cancelled:
            self.run_single_epoch(train, True, "train", self.train_step)
        if self.distributed:
            parallel.average_buffers(self.module_)
        if self.average_:
            self.average_.use_average()
        if cancelled:
            self.history.pop()
            return
        if valid is not None:
            self.run_single_epoch(valid, False, "valid", self.validation_step)
        self.notify("on_epoch_end", **datasets)

    def _add_callbacks(self, train: Loader) -> BestWeights:
        best = BestWeights(self.plan.epochs_of_patience(len(train))).initialize()
        self.callbacks_.insert(1, ("best_weights", best))
        if self.verbose and train.rank == 0:
            name = type(self.module_.backbone).__name__
            self.callbacks_.append(("progress", Progress(self.max_epochs * len(train), name)))
        return best

    def _begin(self, train: Loader) -> None:
        """Let the callbacks load any checkpoint, and take up the schedule and the average where it ends."""
        self.first_epoch_, self.finished_ = len(self.history), False  # a warm start has earlier epochs
        settings = [dict(group) for group in self.optimizer_.param_groups]
        schedulers = [each for _, each in self.callbacks_ if isinstance(each, LRScheduler)]
        self.notify("on_train_begin", X=train.examples, y=None)
        resumed = list(self.history)[self.first_epoch_ :]
        if schedulers:
            start_schedulers(self, schedulers, settings, resumed)
        self.steps_ = len(resumed) * len(train)
        self.cycle_steps_ = self.max_epochs * len(train) if self.plan.schedule == "one_cycle" and not schedulers else 0
        self.average_ = WeightAverage(self.module_) if self.plan.averaged else None

    def _make_step(self) -> None:
        callbacks = [callback for _, callback in self.callbacks_]
        passive = all(type(callback) in PASSIVE_CALLBACKS for callback in callbacks)
        # Reading a loss makes the host wait for an accelerator, which only a logger of every batch may cause.
        logs_batches = any(getattr(callback, "log_on_batch_end", False) for callback in callbacks)
        self.reads_each_loss_ = logs_batches or self.device == "cpu"
        unchanged = passive and not self.distributed
        self.step_: Step = Step(
            self.module_, self.criterion_, compile=self.compile, precision=self.precision, unchanged=unchanged
        )

    def _first_loss(self, valid: Loader) -> float:
        """The validation loss before any step. It is no epoch, so neither the history nor callbacks see it."""
        self.step_.stream = self._stream(self.seed)
        self.module_.eval()
        steps = [self.validation_step(batch) for batch in valid]
        return self._mean([step["loss"] for step in steps], [len(step["y_pred"]) for step in steps])[0]

    def _end(self, train: Loader) -> None:
        self.notify("on_train_end", X=train.examples, y=None)
        self.module_.eval().zero_grad()
        if not torch.stack([weight.isfinite().all() for weight in self.module_.parameters()]).all():
            raise ValueError(f"The weights became NaN with lr={self.lr}. Try a lower lr.")
        del self.average_, self.step_

    def partial_fit(self, X: tuple[Examples, Examples | None], y: None = None, **fit_params: Any) -> Self:
        """Train until ``max_epochs`` more epochs are in the history, those of a loaded checkpoint included."""
        train = self.get_iterator(X[0], training=True)
        valid = self.get_iterator(X[1]) if X[1] else None
        best = self._add_callbacks(train)
        self._begin(train)
        self._make_step()
        try:
            if valid is not None and (self.steps_ or self.pretrained):
                best.consider(self, self._first_loss(valid))
            while len(self.history) < self.first_epoch_ + self.max_epochs and not self.finished_:
                self._epoch(train, valid)
        finally:
            self.step_.close()
        self._end(train)
        return self
