"""Data-parallel training over the processes that ``torchrun`` starts.

The gradients are averaged here, in one exchange after each step. ``DistributedDataParallel`` does that in hooks of
``backward``, which do not run for the gradients that lanes compute, and it would leave out a loss's own parameters.
"""

import atexit
import os
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch import distributed as dist

_own: "WeakSet[dist.ProcessGroup]" = WeakSet()  # at most one, which torch holds until it is destroyed


def join() -> tuple[int, int]:
    """This process's rank and the number of processes, after joining the group if need be."""
    if not dist.is_initialized():
        if "RANK" not in os.environ:
            raise ValueError("distributed=True needs a process group. Start the program with torchrun.")
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    return dist.get_rank(), dist.get_world_size()


def _host_group() -> "dist.ProcessGroup":
    """A group for tensors on the CPU, whose threads end when it is destroyed.

    Gloo's threads abort the process if they let go of a tensor while Python shuts down. Those of the default group
    cannot be ended: the first optimiser imports torch functions that keep that group as a default argument.
    """
    if not _own:
        _own.add(dist.new_group(backend="gloo"))
    return next(iter(_own))


@atexit.register
def _leave() -> None:
    if _own and dist.is_initialized():
        dist.destroy_process_group(_own.pop())


def agree(seed: int) -> int:
    """The first process's seed."""
    join()
    shared = torch.tensor(seed)
    dist.broadcast(shared, 0, group=_host_group())
    return int(shared)


def average(tensors: list[Tensor]) -> None:
    """Replace tensors by their means over the processes, in one exchange."""
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    dist.all_reduce(flat, group=_host_group() if flat.is_cpu else None)
    flat /= dist.get_world_size()
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors])):
        tensor.copy_(mean.view(tensor.shape))


def average_buffers(module: nn.Module) -> None:
    """Make running statistics, which each process gathers from its own windows, the same everywhere."""
    saved = module.state_dict()
    if buffers := [value for name, value in module.named_buffers() if name in saved and value.is_floating_point()]:
        average(buffers)
