"""Networks written in the calling convention of the Time-Series-Library."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

from .backbone import Backbone, Layout
from .informer import decoder_input

DEFAULTS = {
    "task_name": "long_term_forecast",
    "embed": "timeF",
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
}
FREQ_BY_MARKS = {6: "s", 5: "t", 4: "h", 3: "d", 2: "w", 1: "m", 0: "h"}


class Configs(SimpleNamespace):
    """The attributes that a research model reads."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The module reads configs.{name}, which is not set. Pass config={{{name!r}: ...}}.")


class Adapter(Backbone):
    """Build ``module(configs)`` and call it as ``forward(x_enc, x_mark_enc, x_dec, x_mark_dec)``."""

    separable = False

    def __init__(self, layout: Layout, *, module: Callable[..., nn.Module], config: dict[str, Any] | None) -> None:
        super().__init__(layout)
        config = config or {}
        sizes = {"seq_len": layout.seq_len, "pred_len": layout.pred_len, "horizon": layout.pred_len}
        sizes |= dict.fromkeys(["enc_in", "dec_in", "c_out"], layout.channels)
        for name, size in sizes.items():
            if config.get(name, size) != size:
                raise ValueError(
                    f"config sets {name}={config[name]}, but the data give {size}. Leave it out: sizes come "
                    "from the data, Windowizer(seq_len=...) and the estimator's pred_len."
                )
        inferred = {"label_len": layout.seq_len // 2, "freq": FREQ_BY_MARKS[layout.marks]}
        settings: dict[str, Any] = DEFAULTS | sizes | inferred | config
        self.label_len: int = settings["label_len"]
        if self.label_len > layout.seq_len:
            raise ValueError(f"label_len={self.label_len} exceeds seq_len={layout.seq_len}. Lower it in config.")
        self.model = module(Configs(**settings))
        self.footprint *= 64

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        steps, horizon = self.layout.seq_len, self.layout.pred_len
        past_marks = None if marks is None else marks[:, :steps].contiguous()
        # A copy, because research models often normalise their input in place.
        out = self.model(x.contiguous().clone(), past_marks, *decoder_input(x, marks, self.label_len, horizon))
        out = (out[0] if isinstance(out, tuple) else out)[:, -horizon:]
        if out.shape[1:] != (horizon, self.layout.channels):
            raise ValueError(
                f"The module returned shape {tuple(out.shape)}; it must end in {horizon} steps of "
                f"{self.layout.channels} channels."
            )
        return out
