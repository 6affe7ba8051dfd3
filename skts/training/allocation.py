"""Building a network whose sizes come from a file, without being made to fill the memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..limits import memory_limit, require_memory

SPARE_TENSORS = 10_000  # that a constructor may make besides those for its weights
TENSORS_PER_WEIGHT = 10
WIDEST_NUMBER = 8  # bytes
REMEDY = "Open it where there is more memory, or restore a damaged file from a backup."


class AllocationGuard(TorchFunctionMode):
    """Inside the block, this thread's torch calls are refused before they would exceed the memory limit.

    Only a call that might be too large is tried on the meta device first. Building the whole network there would
    add a second of imports to every load, and fail for constructors that read a tensor's values.
    """

    def __init__(self, stored_weights: int) -> None:
        super().__init__()
        self.tensors_left = SPARE_TENSORS + TENSORS_PER_WEIGHT * stored_weights
        self.allocated = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        arguments = list(_leaves([args, list(kwargs.values())]))
        from_nothing = not any(isinstance(argument, Tensor) for argument in arguments)
        if self.allocated + _most_bytes(arguments) > memory_limit():
            needed = _bytes_on_meta(func, args, kwargs | {"device": "meta"} if from_nothing else kwargs)
            require_memory(self.allocated + needed, "The saved network", REMEDY)
        result = func(*args, **kwargs)
        if from_nothing and isinstance(result, Tensor):
            self.allocated += result.nbytes
            self.tensors_left -= 1
            if self.tensors_left < 0:
                raise ValueError("The saved network declares far more layers than it has weights for.")
        return result


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _most_bytes(arguments: list[Any]) -> int:
    """A generous size for a call's result: as if each integer, and each shape of tensor, were an axis of it."""
    shapes = {argument.shape for argument in arguments if isinstance(argument, Tensor)}
    sizes = [shape.numel() for shape in shapes] + [abs(size) for size in arguments if isinstance(size, int)]
    if len(sizes) == 1 and not shapes:
        sizes *= 2  # torch.eye(n) has n * n entries
    return WIDEST_NUMBER * len(arguments) * math.prod(size for size in sizes if size)


def _on_meta(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_meta, value))
    return value.detach().to("meta") if isinstance(value, Tensor) else value


def _bytes_on_meta(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> int:
    result = None
    with suppress(RuntimeError, TypeError):  # it reads values, or is wrong in a way that the real call will report
        result = func(*_on_meta(args), **{name: _on_meta(value) for name, value in kwargs.items()})
    return sum(part.nbytes for part in _leaves(result) if isinstance(part, Tensor))
