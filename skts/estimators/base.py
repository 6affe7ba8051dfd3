"""What all the neural estimators share: parameters, building, training, devices and pickling."""

import copy
import inspect
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from skorch.history import History
from torch import nn

from .._sklearn import Options
from ..limits import require_memory
from ..nn import Layout
from ..nn.covariates import KnownEffects
from ..nn.heads import Head
from ..parameters import COUNT, NON_NEGATIVE, POSITIVE, SHARE, one_of, parameter, parameters
from ..series.windows import Windows
from ..training import parallel
from ..training.batches import Examples
from ..training.devices import RandomStream, resolve_device
from ..training.encoding import Encoding
from ..training.losses import Loss
from ..training.net import Net
from ..training.plan import Plan
from .inputs import WINDOWIZER_ADVICE

PERSISTENCE = 0.95  # of an observed value into a gap, per step
LIVE_ACTIVATIONS = 12  # as large as the largest, kept for the backward pass


@parameters
class NeuralEstimator(BaseEstimator):
    """Base class of the estimators. A task subclasses it, and a family is mixed in."""

    device: Any = parameter(
        "cpu",
        "str",
        '"cpu", "cuda", "cuda:1", "mps" or "auto". Changing it on a fitted model keeps the weights.',
        str,
        torch.device,
    )
    max_epochs: Any = parameter(30, "int", "The most epochs to train for.", COUNT)
    lr: Any = parameter(2e-3, "float", "The learning rate.", POSITIVE)
    batch_size: Any = parameter(32, "int", "Windows in a step; -1 for all.", COUNT, Options(Integral, {-1}))
    epoch_size: int | None = parameter(
        16384,
        "int or None",
        "The most windows in an epoch, drawn anew each time; a quarter as many validate. None for all.",
        COUNT,
        None,
    )
    optimizer: Any = parameter(torch.optim.AdamW, "class", "A torch optimiser, or a partial of one.", callable)
    weight_decay: float = parameter(0.0, "float", "Passed to the optimiser.", NON_NEGATIVE)
    loss: Any = parameter(
        "mse",
        '{"mse", "mae", "huber"} or torch loss',
        'The loss, on standardised values. "mse" aims at the mean and "mae" at the median.',
        one_of("mse", "mae", "huber"),
        callable,
    )
    validation_fraction: float = parameter(
        0.1,
        "float",
        "The latest share of each series (for classifiers, of each class) that decides when to stop. 0 turns "
        "early stopping off.",
        SHARE,
    )
    patience: Any = parameter(
        "auto",
        'int, "auto" or None',
        'Epochs without a lower validation loss before stopping at the best weights. "auto" is 3, and up to 10 '
        "where epochs are only a few steps long.",
        COUNT,
        one_of("auto"),
        None,
    )
    callbacks: Any = parameter(None, "list or None", "skorch callbacks. Each fit uses copies.", list, tuple, None)
    warm_start: bool = parameter(
        False, "bool", "Continue from the fitted weights, standardisation and category codes.", "boolean"
    )
    normalize: bool = parameter(
        True, "bool", "Normalise each window by its own statistics, and undo that on the output.", "boolean"
    )
    compile: bool = parameter(False, "bool", "Train through ``torch.compile``.", "boolean")
    precision: str = parameter(
        "float32", '{"float32", "bf16"}', '"bf16" trains under autocast.', one_of("float32", "bf16")
    )
    distributed: bool = parameter(
        False, "bool", "Share each batch among the processes that ``torchrun`` started.", "boolean"
    )
    random_state: Any = parameter(
        None, "int, RandomState or None", "The seed. Global random states are neither used nor changed.", "random_state"
    )
    verbose: int = parameter(0, "int", "Show a progress bar with the loss and the time left.", "verbose")

    _backbone: ClassVar[Any]  # the family's subclass of Backbone
    _head: ClassVar[Callable[..., Head]]

    def _uses_marks(self) -> str | None:
        """Which calendar marks the backbone reads: "all", the "learnable" ones, or None."""
        return "learnable" if getattr(self, "embed", None) else None

    def _mixes_channels(self) -> bool:
        """Whether the backbone lets channels inform each other."""
        return True

    def _normalization(self) -> str | None:
        """The instance normalisation, unless a WindowNormalizer names one."""
        return self._backbone.normalization if self.normalize else None

    @contextmanager
    def _fitting(self) -> Iterator[int]:
        """Check the parameters and give the seed. A failed fit leaves no model; a failed warm start, the old one."""
        if not self.warm_start:
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
        self._validate_params()
        resolve_device(self.device)
        before = dict(vars(self))
        state = self.random_state
        seed = secrets.randbits(31) if state is None else int(check_random_state(state).randint(2**31 - 1))
        try:
            yield parallel.agree(seed) if self.distributed else seed
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _learn_encoding(self, windows: Windows, windowed: bool) -> None:
        encoding = Encoding.learn(windows, self._uses_marks())
        if self.__sklearn_is_fitted__():
            self._check_kind(windowed)
            self.encoding_.check(windows.schema)
            encoding = replace(self.encoding_, scaling=self.encoding_.scaling.extended(encoding.scaling))
        self.encoding_: Encoding = encoding
        self.windowed_: bool = windowed

    def _check_kind(self, windowed: bool) -> None:
        """Refuse input that is not of the kind that ``fit`` saw."""
        if windowed != self.windowed_:
            how = "behind a Windowizer" if self.windowed_ else "on ready-made windows, without a Windowizer"
            raise ValueError(f"This model was fitted {how}, and needs the same input now. {WINDOWIZER_ADVICE}")

    def _read_windows(self, X: Windows, reset: bool) -> None:
        if reset:
            self.n_features_in_, self.seq_len_ = X.shape[1], X.seq_len
            return
        self._check_kind(windowed=True)
        if X.seq_len != self.seq_len_:
            raise ValueError(f"The model was fitted with seq_len={self.seq_len_}, not {X.seq_len}. Fit it anew.")

    def _build(self, seed: int) -> Head:
        blueprint = self.blueprint_
        with RandomStream(seed).active():
            effects = blueprint["effects"] and KnownEffects(**blueprint["effects"])
            build = partial(type(self)._backbone, **blueprint["architecture"])
            return type(self)._head(build, Layout(**blueprint["layout"]), effects=effects, **blueprint["head"])

    def _prepare(self, seed: int, windows: Windows, steps: tuple[int, int], effects: int, **head: Any) -> Head:
        """A new network for ``steps`` (seq_len, pred_len), or in a warm start a copy of the fitted one."""
        channels, marks = windows.panel.values.shape[1], len(self.encoding_.marks)
        normalization = windows.normalization or self._normalization()
        layout = Layout(int(steps[0]), int(steps[1]), channels, marks, normalization, PERSISTENCE)
        names = [p.name for p in inspect.signature(self._backbone).parameters.values() if p.kind is p.KEYWORD_ONLY]
        known = self.encoding_.effects()
        blueprint: dict[str, Any] = {
            "architecture": {name: copy.deepcopy(getattr(self, name)) for name in names},
            "layout": asdict(layout),
            "effects": known and known | {"outputs": effects},
            "head": head,
        }
        if not self.__sklearn_is_fitted__():
            self.blueprint_: dict[str, Any] = blueprint
            return self._build(seed).to(self._device())
        for part in ("architecture", "layout", "head"):
            for name, value in blueprint[part].items():
                if value != (fitted := self.blueprint_[part][name]):
                    raise ValueError(
                        f"warm_start cannot change {name} from {fitted!r} to {value!r}. Set warm_start=False."
                    )
        return copy.deepcopy(self.module_).to(self._device())

    def _device(self) -> torch.device:
        return resolve_device(self.device, self.distributed)

    def _adopt(self, module: Head, history: Any = ()) -> None:
        """Make a module that needs no training the fitted one."""
        self.net_: Net = Net(module, Loss, device=str(next(module.parameters()).device), verbose=0).ready()
        self.net_.history = History(history)

    def _plan(self, windows: int, auto: Plan | None = None) -> Plan:
        """The plan for that many training windows: the task's ``auto``, overruled by parameters that are not "auto".

        The parameter ``epoch_size`` only caps an epoch, which by default draws each window once.
        """
        auto = auto or Plan()
        given = {"epochs": self.max_epochs, "lr": self.lr, "batch_size": self.batch_size, "patience": self.patience}
        plan = replace(auto, **{name: value for name, value in given.items() if value != "auto"})
        size = auto.epoch_size or windows
        if self.epoch_size is None:
            return replace(plan, epoch_size=size)
        valid_size = auto.valid_size or max(1, self.epoch_size // 4)
        return replace(plan, epoch_size=min(size, self.epoch_size), valid_size=valid_size)

    def _train(
        self,
        module: Head,
        examples: tuple[Examples, Examples],
        seed: int,
        criterion: nn.Module,
        pretrained: bool = False,
        plan: Plan | None = None,
    ) -> None:
        """Train ``module`` on the first examples, validate it on the second, and make it the fitted one."""
        plan = plan or self._plan(len(examples[0]))
        self._require_step_memory(module, plan, len(examples[0]))
        callbacks = copy.deepcopy(list(self.callbacks or []))
        net = self._net(module, criterion, plan, seed, callbacks=callbacks, pretrained=pretrained, verbose=self.verbose)
        if self.__sklearn_is_fitted__():
            net.history = History(self.history_.to_list())
        self.net_ = net.partial_fit(examples)

    def _train_further(self, examples: Examples, seed: int, plan: Plan, criterion: nn.Module | None = None) -> None:
        """After :meth:`_train`, go on with a new optimiser and no validation, unseen by callbacks and the history."""
        criterion = self.net_.criterion_ if criterion is None else criterion
        self._net(self.module_, criterion, plan, seed + 1, verbose=0).partial_fit((examples, None))

    def _net(self, module: Head, criterion: nn.Module, plan: Plan, seed: int, **options: Any) -> Net:
        """A net that is ready to train ``module``."""
        if self.optimizer in (torch.optim.Adam, torch.optim.AdamW):
            options["optimizer__fused"] = True
        if self.weight_decay or self.optimizer is torch.optim.AdamW:
            options["optimizer__weight_decay"] = self.weight_decay
        return Net(
            module,
            copy.deepcopy(criterion),
            plan=plan,
            seed=seed,
            optimizer=self.optimizer,
            device=str(self._device()),
            precision=self.precision,
            distributed=self.distributed,
            compile=self.compile,
            **options,
        ).initialize()

    def _require_step_memory(self, module: Head, plan: Plan, windows: int) -> None:
        if self._device().type != "cpu":
            return
        windows = plan.epoch_size or windows
        batch = windows if plan.batch_size == -1 else min(plan.batch_size, windows)
        layout = module.backbone.layout
        activations = 4 * LIVE_ACTIVATIONS * module.footprint * (1 if module.backbone.separable else batch)
        data = 16 * batch * (layout.seq_len + layout.pred_len) * layout.channels
        require_memory(activations + data, "One training step", "Lower batch_size, seq_len or the model's width.")

    def _inference(self, exact: bool = False) -> tuple[Head, torch.device, torch.dtype]:
        """The module, ready on its device. ``exact`` gives a float64 copy, whose rows are independent to 1e-7."""
        device, module = self._device(), self.module_
        if next(module.parameters()).device != device:
            module.to(device)
            self.net_.device = str(device)
        if module.training:
            module.eval()
        if exact and device.type != "mps":
            return copy.deepcopy(module).double(), device, torch.float64
        return module, device, torch.float32

    @property
    def module_(self) -> Head:
        """The fitted torch module."""
        return self.net_.module_

    @property
    def history_(self) -> History:
        """skorch's record of the epochs."""
        return self.net_.history

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new ``device`` moves a fitted model at once."""
        if "device" in params and self.__sklearn_is_fitted__():
            resolve_device(params["device"])
            super().set_params(**params)._inference()
            return self
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return "net_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Plain data and arrays, which open on any machine. The optimiser and batch records are dropped."""
        state = dict(super().__getstate__())
        if state.pop("net_", None) is not None:
            weights = self.module_.state_dict()
            state["weights_"] = {name: value.cpu().numpy().copy() for name, value in weights.items()}
            state["epochs_"] = [row | {"batches": []} for row in self.history_]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        weights, epochs = state.pop("weights_", None), state.pop("epochs_", None)
        super().__setstate__(state)
        if weights is not None:
            module = self._build(0)
            module.load_state_dict({name: torch.from_numpy(np.array(value)) for name, value in weights.items()})
            self._adopt(module, epochs)

    def _fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
