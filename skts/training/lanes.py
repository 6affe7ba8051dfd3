"""Running pieces of work side by side, each on its own share of torch's threads.

Torch spreads every small operation over all its threads, which then wait for each other and pass data between their
caches. Work that stays on one core avoids both.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from threading import Lock, Thread

import torch

MOST_LANES = 4  # more would queue for the interpreter

_DEFAULT_LOCK = Lock()  # held while torch's default number of threads is not the user's


def own_threads() -> int:
    """Torch's number of threads for the calling thread. A thread's first call fixes it at the user's default."""
    with _DEFAULT_LOCK:
        return torch.get_num_threads()


def _use_threads(own: int, default: int) -> None:
    """Set torch's number of threads for the calling thread alone."""
    own_threads()  # or a later first call would undo the setting
    with _DEFAULT_LOCK:
        torch.set_num_threads(own)
        other = Thread(target=torch.set_num_threads, args=(default,))  # the latest setting is also the default
        other.start()
        other.join()


@cache
def _pool(lanes: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(lanes, "skts", _use_threads, (threads // lanes, threads))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(
        before=_DEFAULT_LOCK.acquire, after_in_parent=_DEFAULT_LOCK.release, after_in_child=_DEFAULT_LOCK.release
    )


class Lanes:
    """The threads that torch may use at present, to be shared out."""

    def __init__(self) -> None:
        self.threads, self.narrowed = own_threads(), False

    def count(self, pieces: int) -> int:
        """How many of that many pieces run at once: a divisor of the number of threads, so that none is idle."""
        return max(lanes for lanes in range(1, min(max(pieces, 1), MOST_LANES) + 1) if self.threads % lanes == 0)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The results in order. Torch's gradient and autocast modes do not carry over to a lane."""
        lanes = self.count(len(items))
        if lanes > 1:
            with suppress(RuntimeError):  # pools close when the main thread ends, and other threads may still work
                return _pool(lanes, self.threads).map(function, items)
        return map(function, items)

    def narrow(self, pieces: int) -> None:
        """Until :meth:`restore`, hold the caller to one lane's share: its idle threads would spin on the others."""
        if not self.narrowed:
            self.narrowed = True
            _use_threads(self.threads // self.count(pieces), self.threads)

    def restore(self) -> None:
        """Give the caller its threads back."""
        if self.narrowed:
            torch.set_num_threads(self.threads)
            self.narrowed = False
