"""Choosing a device, and keeping each model's random numbers apart."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_GLOBAL_STATE_LOCK = threading.RLock()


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
    with _GLOBAL_STATE_LOCK, cudnn.flags(cudnn.enabled, benchmark=False, deterministic=True, allow_tf32=False):
        yield


class RandomStream:
    """A private state for torch's global generators.

    Layers draw from those generators, so each fit swaps its own state in while it builds or runs its network.
    The caller's state is left as it was, and fits in other threads do not disturb each other.
    """

    def __init__(self, seed: int, device: torch.device | None = None) -> None:
        self.device = device if device is not None and device.type != "cpu" else None
        self.states = [torch.Generator(place).manual_seed(seed).get_state() for place in ("cpu", self.device) if place]

    def _swap(self) -> None:
        outer = [torch.get_rng_state()]
        torch.set_rng_state(self.states[0])
        if self.device is not None:
            backend = torch.get_device_module(self.device)
            outer.append(backend.get_rng_state(self.device))
            backend.set_rng_state(self.states[1], self.device)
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
