"""Refusing, before allocating, what cannot fit in memory."""

from functools import cache
from pathlib import Path

import psutil

CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


class TooLargeError(MemoryError, ValueError):
    """A request needs more memory than skts allows itself."""


@cache
def memory_limit() -> int:
    """Bytes that one request may take: half the memory of the machine, container or process."""
    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    if CGROUP_LIMIT.exists() and (text := CGROUP_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limit for limit in limits if limit > 0) // 2


def require_memory(size: float, what: str, remedy: str, limit: float | None = None) -> None:
    """Raise :class:`TooLargeError` if ``size`` bytes exceed ``limit`` or :func:`memory_limit`."""
    limit = min(limit or float("inf"), memory_limit())
    if size > limit:
        raise TooLargeError(f"{what} needs {size / 1e9:,.1f} GB, over the limit of {limit / 1e9:,.1f} GB. {remedy}")
