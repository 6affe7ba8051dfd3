"""Refusing, before allocating, what cannot fit in memory."""

import os
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


class TooLargeError(MemoryError, ValueError):
    """A request needs more memory than skts allows itself."""


def _cgroup_limits() -> list[int]:
    """The memory limits of this process's control group and of all those above it, in cgroup v2 or v1."""
    files = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                files.append(CGROUPS / folder / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]


@cache
def memory_limit() -> int:
    """Bytes that one request may take: half the memory of the machine, container or process."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0) // 2


def require_memory(size: float, what: str, remedy: str, limit: float | None = None) -> None:
    """Raise :class:`TooLargeError` if ``size`` bytes exceed ``limit`` or :func:`memory_limit`."""
    limit = min(limit or float("inf"), memory_limit())
    if size > limit:
        raise TooLargeError(f"{what} needs {size / 1e9:,.1f} GB, over the limit of {limit / 1e9:,.1f} GB. {remedy}")
