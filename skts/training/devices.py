"""Choosing a device, and keeping each model apart from the process's global settings and random numbers."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

_GLOBAL_STATE_LOCK = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A fork waits for other threads to put the global state back. They do not exist in the child, and never would.
    os.register_at_fork(
        before=_GLOBAL_STATE_LOCK.acquire,
        after_in_parent=_GLOBAL_STATE_LOCK.release,
        after_in_child=_GLOBAL_STATE_LOCK.release,
    )


def resolve_device(name: str | torch.device, distributed: bool = False) -> torch.device:
    """The device of that name, or an error that lists those present."""
    if name == "cpu":
        return torch.device("cpu")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu"]
    if accelerator is not None:
        present += [accelerator.type] + [f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count())]
    name = present[min(1, len(present) - 1)] if name == "auto" else str(name)
    if name not in present:
        raise ValueError(
            f"device={name!r} is not available. Use set_params(device=...) with 'auto' or one of {present}."
        )
    if name == "cpu" or ":" in name:
        return torch.device(name)
    index = int(os.environ.get("LOCAL_RANK", 0)) if distributed else torch.accelerator.current_device_index()
    return torch.device(name, index)


@contextmanager
def faithful(device: torch.device) -> Iterator[None]:
    """Inside the block, a GPU's convolutions repeat exactly and keep float32's digits, as a processor's do."""
    if device.type != "cuda":
        yield
        return
    cudnn = torch.backends.cudnn
    # cudnn.flags would do this, but it raises an error once the user has set any fp32_precision flag.
    settings = [(cudnn, "benchmark", False), (cudnn, "deterministic", True), (cudnn.conv, "fp32_precision", "ieee")]  # type: ignore[attr-defined]
    with _GLOBAL_STATE_LOCK, ExitStack() as undo:
        for owner, name, value in settings:
            if (before := getattr(owner, name)) != value:
                undo.callback(setattr, owner, name, before)
                setattr(owner, name, value)
        yield


@contextmanager
def ordinary_tensors() -> Iterator[None]:
    """Inside the block, new tensors are float32 and can be trained, whatever mode the caller is in."""
    with _GLOBAL_STATE_LOCK, torch.inference_mode(False):
        before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(before)


class RandomStream:
    """A private state for torch's global generators and, if ``beyond_torch``, those of NumPy and ``random``.

    Layers draw from those generators, so each fit swaps its own state in while it builds or runs its network.
    The caller's state is left as it was, and fits in other threads do not disturb each other.
    ``torch.random.fork_rng`` does only part of this: it has no lock, and cannot go on where its last block ended.
    """

    def __init__(self, seed: int, device: torch.device | None = None, beyond_torch: bool = False) -> None:
        self.device = device if device is not None and device.type != "cpu" else None
        self.states: dict[str, Any] = {"cpu": torch.Generator().manual_seed(seed).get_state()}
        if self.device is not None:
            self.states["device"] = torch.Generator(self.device).manual_seed(seed).get_state()
        if beyond_torch:
            self.states["numpy"] = type(np.random.get_bit_generator())(seed).state  # type: ignore[attr-defined]
            self.states["python"] = random.Random(seed).getstate()

    def _swap(self) -> None:
        """Exchange the global states for those held here."""
        own, outer = self.states, dict[str, Any](cpu=torch.get_rng_state())
        torch.set_rng_state(own["cpu"])
        if self.device is not None:
            backend = torch.get_device_module(self.device)
            outer["device"] = backend.get_rng_state(self.device)
            backend.set_rng_state(own["device"], self.device)
        if "numpy" in own:
            outer["numpy"] = np.random.get_state(legacy=False)
            np.random.set_state(own["numpy"])
            outer["python"] = random.getstate()
            random.setstate(own["python"])
        self.states = outer

    @contextmanager
    def active(self) -> Iterator[None]:
        """Draw from this stream inside the block."""
        with _GLOBAL_STATE_LOCK:
            self._swap()
            try:
                yield
            finally:
                self._swap()
