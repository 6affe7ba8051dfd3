"""The arguments that an optimiser is made with."""

import inspect
from functools import partial
from typing import Any

import torch

IMPLEMENTATION_CHOICES = {"fused", "foreach", "capturable", "differentiable"}


def optimizer_options(optimizer: Any, weight_decay: float) -> dict[str, Any]:
    """Keywords for ``optimizer``, a class or a partial of one. Weights decay only where the user asked for that."""
    kind, chosen = (optimizer.func, optimizer.keywords) if isinstance(optimizer, partial) else (optimizer, {})
    options: dict[str, Any] = {}
    if kind in (torch.optim.Adam, torch.optim.AdamW) and IMPLEMENTATION_CHOICES.isdisjoint(chosen):
        options["fused"] = True
    has_own_default = "weight_decay" in inspect.signature(kind).parameters and "weight_decay" not in chosen
    if weight_decay or has_own_default:
        options["weight_decay"] = weight_decay
    return options
