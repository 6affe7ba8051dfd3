"""What all the neural estimators share.

A task's ``fit`` runs inside ``_fitting``. It calls ``_learn_encoding`` to learn how the data are standardised,
``_prepare`` to get a network, and ``_train`` to train it (or ``_adopt`` if it was solved exactly). Its predictions use
the network that ``_inference`` gives.
"""

import copy
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from skorch.history import History
from torch import nn

from ..limits import require_memory
from ..nn import Layout
from ..nn.heads import Head
from ..parameters import parameters
from ..series.windows import Windows
from ..training import parallel
from ..training.allocation import AllocationGuard
from ..training.batches import Examples
from ..training.callbacks import copy_callbacks, storable_callbacks
from ..training.devices import resolve_device
from ..training.encoding import Encoding
from ..training.lanes import own_threads
from ..training.losses import Loss
from ..training.net import Net
from ..training.optimizers import optimizer_options
from ..training.plan import Plan
from .blueprint import Blueprint, architecture_names, build, require_same_network
from .fitting import guarded_fit
from .inputs import require_same_kind
from .training_options import TrainingOptions

PERSISTENCE = 0.95  # of an observed value into a gap, per step
LIVE_ACTIVATIONS = 12  # as large as the largest, kept for the backward pass


@parameters
class NeuralEstimator(TrainingOptions, BaseEstimator):
    """Base class of the estimators. A task subclasses it, and a family is mixed in."""

    _backbone: ClassVar[Any]  # the family's subclass of Backbone
    _head: ClassVar[Callable[..., Head]]  # the task's subclass of Head

    # What a family may override

    def _uses_marks(self) -> str | None:
        """Which calendar marks the backbone reads: "all", the "learnable" ones, or None."""
        return "learnable" if getattr(self, "embed", None) else None

    def _mixes_channels(self) -> bool:
        """Whether the backbone lets channels inform each other."""
        return True

    def _normalization(self) -> str | None:
        """The instance normalisation, unless a WindowNormalizer names one."""
        return self._backbone.normalization if self.normalize else None

    # The steps of a fit

    @contextmanager
    def _fitting(self) -> Iterator[int]:
        """Guard a fit and give its seed. Inside the block, an estimator that counts as fitted is warm-started."""
        with guarded_fit(self, self.warm_start):
            resolve_device(self.device)
            own_threads()  # before any torch call, which could pick up the share of another fit's lane
            with torch.inference_mode(False), torch.enable_grad():
                yield self._seed()

    def _seed(self) -> int:
        if self.random_state is None:
            seed = secrets.randbits(31)
        else:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return parallel.agree(seed) if self.distributed else seed

    def _learn_encoding(self, windows: Windows, windowed: bool) -> None:
        """Learn the standardisation and the codes. A warm start keeps its own, and adds those of new series."""
        encoding = Encoding.learn(windows, self._uses_marks())
        if self.__sklearn_is_fitted__():
            require_same_kind(windowed, self.windowed_)
            self.encoding_.check(windows.schema)
            encoding = replace(self.encoding_, scaling=self.encoding_.scaling.extended(encoding.scaling))
        self.encoding_: Encoding = encoding
        self.windowed_: bool = windowed

    def _read_windows(self, X: Windows, reset: bool) -> None:
        """Remember the shape of the windows if ``reset``, and otherwise check it."""
        if reset:
            X.require_whole(type(self).__name__)
            self.n_features_in_, self.seq_len_ = X.shape[1], X.seq_len
            return
        require_same_kind(True, self.windowed_)
        if X.seq_len != self.seq_len_:
            raise ValueError(f"The model was fitted with seq_len={self.seq_len_}, not {X.seq_len}. Fit it anew.")

    def _prepare(self, seed: int, windows: Windows, steps: tuple[int, int], effects: int, **head: Any) -> Head:
        """A new network, or in a warm start a copy of the fitted one.

        ``steps`` is (seq_len, pred_len), ``effects`` is the number of outputs that known covariates act on, and
        ``head`` holds the arguments of the task's head.
        """
        channels, marks = windows.panel.values.shape[1], len(self.encoding_.marks)
        normalization = windows.normalization or self._normalization()
        known = self.encoding_.effects()
        blueprint = Blueprint(
            architecture={name: copy.deepcopy(getattr(self, name)) for name in architecture_names(self._backbone)},
            layout=asdict(Layout(int(steps[0]), int(steps[1]), channels, marks, normalization, PERSISTENCE)),
            effects=known | {"outputs": effects} if known else None,
            head=head,
            seed=seed,
        )
        if self.__sklearn_is_fitted__():
            require_same_network(self.blueprint_, blueprint)
            return copy.deepcopy(self.module_).to(self._device())
        self.blueprint_: Blueprint = blueprint
        return self._build().to(self._device())

    def _build(self) -> Head:
        return build(self.blueprint_, type(self)._backbone, type(self)._head)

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
        callbacks = copy_callbacks(list(self.callbacks or []))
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
        for name, value in optimizer_options(self.optimizer, self.weight_decay).items():
            options[f"optimizer__{name}"] = value
        return Net(
            module,
            copy.deepcopy(criterion),
            plan=plan,
            seed=seed,
            classes=getattr(self, "classes_", None),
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

    # Using the fitted network

    def _fitted(self) -> None:
        """Raise scikit-learn's error unless fitted, without the cost of its check in every call."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _inference(self, exact: bool = False) -> tuple[Head, torch.device, torch.dtype]:
        """The module, ready on its device. ``exact`` gives a float64 copy, whose rows are independent to 1e-7."""
        device, module = self._device(), self.module_
        if next(module.parameters()).device != device:
            with torch.inference_mode(False):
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

    @property
    def layout_(self) -> Layout:
        """The sizes that the network was built for: ``seq_len``, ``pred_len``, ``channels`` and ``marks``."""
        return Layout(**self.blueprint_["layout"])

    @property
    def architecture_(self) -> dict[str, Any]:
        """The architecture's parameters as they were in ``fit``, whatever has been set since."""
        return dict(self.blueprint_["architecture"])

    # Parameters, cloning and pickling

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

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy, whose callbacks share any writer with these: scikit-learn would try to copy it."""
        bare = object.__new__(type(self))
        bare.__dict__ = vars(self) | {"callbacks": None}
        clone = super(NeuralEstimator, bare).__sklearn_clone__()
        clone.callbacks = copy_callbacks(self.callbacks)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """Plain data and arrays, which open on any machine. The optimiser, batch records and loggers are dropped."""
        state = dict(super().__getstate__())
        state["callbacks"] = storable_callbacks(self.callbacks, self.__sklearn_is_fitted__())
        if state.pop("net_", None) is not None:
            weights = self.module_.state_dict()
            state["weights_"] = {name: value.cpu().numpy().copy() for name, value in weights.items()}
            state["epochs_"] = [row | {"batches": []} for row in self.history_]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        weights, epochs = state.pop("weights_", None), state.pop("epochs_", None)
        super().__setstate__(state)
        if weights is None:
            return
        with AllocationGuard(len(weights)):
            module = self._build()
        module.load_state_dict({name: torch.from_numpy(np.array(value)) for name, value in weights.items()})
        self._adopt(module, epochs)
