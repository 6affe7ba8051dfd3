"""The plain description from which a network is built, in ``fit`` and again whenever it is loaded."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NotRequired, TypedDict

from ..nn import Backbone, Layout
from ..nn.covariates import KnownEffects
from ..nn.heads import Head
from ..training.devices import RandomStream, ordinary_tensors


class Blueprint(TypedDict):
    """The keyword arguments of each part of a network.

    Attributes
    ----------
    architecture : dict
        For the backbone: the estimator's parameters of the same names.
    layout : dict
        For the :class:`Layout`: the sizes that the data gave.
    effects : dict or None
        For :class:`KnownEffects`, if there are known covariates.
    head : dict
        For the task's head.
    seed : int
        Of everything that the constructors draw, which need not all be in the weights. Where it is absent, it is 0.
    """

    architecture: dict[str, Any]
    layout: dict[str, Any]
    effects: dict[str, Any] | None
    head: dict[str, Any]
    seed: NotRequired[int]


def architecture_names(backbone: type[Backbone]) -> list[str]:
    """The parameters that a backbone takes from its estimator: its keyword-only arguments."""
    arguments = inspect.signature(backbone).parameters.values()
    return [argument.name for argument in arguments if argument.kind is argument.KEYWORD_ONLY]


def build(blueprint: Blueprint, backbone: type[Backbone], head: Callable[..., Head]) -> Head:
    """An untrained network, the same every time."""
    with RandomStream(blueprint.get("seed", 0), beyond_torch=True).active(), ordinary_tensors():
        effects = KnownEffects(**blueprint["effects"]) if blueprint["effects"] else None
        builder = partial(backbone, **blueprint["architecture"])
        return head(builder, Layout(**blueprint["layout"]), effects=effects, **blueprint["head"])


def require_same_network(fitted: Blueprint, wanted: Blueprint) -> None:
    """Refuse a warm start whose parameters or data ask for another network than the fitted one."""
    for part in ("architecture", "layout", "head"):
        for name, value in wanted[part].items():
            if value != (old := fitted[part][name]):
                raise ValueError(f"warm_start cannot change {name} from {old!r} to {value!r}. Set warm_start=False.")
