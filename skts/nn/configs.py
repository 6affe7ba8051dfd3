"""The ``configs`` object from which a model of the Time-Series-Library reads its settings."""

import copy
import math
from types import SimpleNamespace
from typing import Any

DEFAULTS = {
    "embed": "timeF",
    "features": "M",
    "d_model": 512,
    "d_ff": 2048,
    "n_heads": 8,
    "e_layers": 2,
    "d_layers": 1,
    "factor": 1,
    "moving_avg": 25,
    "dropout": 0.1,
    "activation": "gelu",
    "distil": True,
    "top_k": 5,
    "num_kernels": 6,
    "output_attention": False,
    "channel_independence": 1,
    "decomp_method": "moving_avg",
    "use_norm": 1,
    "individual": False,
    "p_hidden_dims": [128, 128],
    "p_hidden_layers": 2,
    "expand": 2,
    "d_conv": 4,
    "down_sampling_window": 2,
    "down_sampling_method": "avg",
}


def _largest_divisor(number: int, limit: int) -> int:
    return next(size for size in range(limit, 0, -1) if number % size == 0)


def usual_defaults(seq_len: int, pred_len: int) -> dict[str, Any]:
    """The library's defaults, with those that must divide the window made to fit it.

    Otherwise SegRNN and TimeMixer would fail, and TimeXer would drop the latest steps.
    """
    halvings = sum(seq_len % size == 0 for size in (2, 4, 8))
    return copy.deepcopy(DEFAULTS) | {
        "patch_len": _largest_divisor(seq_len, 16),
        "seg_len": _largest_divisor(math.gcd(seq_len, pred_len), 96),
        "down_sampling_layers": max(1, halvings),
    }


class Configs(SimpleNamespace):
    """Settings as attributes. It names one that is missing, and remembers which were read."""

    __slots__ = ("_read",)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._read: set[str] = set()

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("_read").add(name)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The module reads configs.{name}, which is not set. Pass config={{{name!r}: ...}}.")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Configs":
        """A copy whose reads count as reads of the original."""
        twin = Configs(**copy.deepcopy(super().__getattribute__("__dict__"), memo))
        twin._read = self._read
        return twin

    def never_read(self) -> set[str]:
        """The settings that nothing has read. ``vars(configs)`` reads them all."""
        return set() if "__dict__" in self._read else set(super().__getattribute__("__dict__")) - self._read
