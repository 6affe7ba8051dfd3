"""Networks written in the calling convention of the Time-Series-Library, with one backbone for each task."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, TypedDict

import torch
from torch import Tensor, nn

from .backbone import Backbone, Layout
from .configs import Configs
from .informer import decoder_input

FREQ_BY_MARKS = {6: "s", 5: "t", 4: "h", 3: "d", 2: "w", 1: "m", 0: "h"}
# The marks that an embedding by table look-up takes, in its order, with their lowest and highest values.
WHOLE_MARKS = {"month": (1, 12), "day": (1, 31), "day_of_week": (0, 6), "hour": (0, 23), "minute": (0, 59)}


class Convention(TypedDict):
    """What a research model is given besides the user's ``config``. It is saved with the weights.

    Attributes
    ----------
    defaults : dict
        The settings that lie under ``config``.
    whole_marks : bool
        Whether the marks are those of ``WHOLE_MARKS``, to be passed as whole numbers.
    target : int or None
        The one channel to forecast, which the model expects last. None forecasts all.
    """

    defaults: dict[str, Any]
    whole_marks: bool
    target: int | None


def whole_numbers(marks: Tensor) -> Tensor:
    """The ``WHOLE_MARKS``, scaled to [-0.5, 0.5], as the numbers that they stand for. Minutes become quarters."""
    columns = []
    for column, (name, (low, high)) in zip(marks.unbind(-1), WHOLE_MARKS.items()):
        number = ((column + 0.5) * (high - low)).round() + low
        columns.append((number / 15).floor() if name == "minute" else number)
    return torch.stack(columns, -1)


class Adapter(Backbone):
    """Builds ``module(configs)`` for one ``task_name``, and calls it."""

    task_name: ClassVar[str]
    separable = False

    def __init__(
        self,
        layout: Layout,
        classes: int | None = None,
        *,
        module: Callable[..., nn.Module],
        config: dict[str, Any] | None,
        convention_: Convention,  # named as the estimator's fitted attribute that it is taken from
    ) -> None:
        super().__init__(layout)
        config = config or {}
        sizes = {"seq_len": layout.seq_len, "pred_len": layout.pred_len, "horizon": layout.pred_len}
        sizes |= dict.fromkeys(["enc_in", "dec_in", "c_out"], layout.channels)
        sizes |= {"num_class": classes} if classes else {}
        for name, size in sizes.items():
            if config.get(name, size) != size:
                raise ValueError(
                    f"config sets {name}={config[name]}, but the data give {size}. Leave it out: sizes come "
                    "from the data, Windowizer(seq_len=...) and the estimator's own parameters."
                )
        inferred = {"task_name": self.task_name, "label_len": layout.seq_len // 2, "freq": FREQ_BY_MARKS[layout.marks]}
        self.settings: dict[str, Any] = convention_["defaults"] | sizes | inferred | config
        self.convention, self.configs = convention_, Configs(**copy.deepcopy(self.settings))
        self.model = module(self.configs)
        self.footprint *= 64

    def _marks(self, marks: Tensor | None) -> Tensor | None:
        return whole_numbers(marks) if marks is not None and self.convention["whole_marks"] else marks

    def _run(self, inputs: tuple[Tensor | None, ...], dtype: torch.dtype) -> Any:
        # Research models often normalise their input in place, so they get copies through which no gradient flows.
        return self.model(*(x if x is None else x.detach().to(dtype).contiguous().clone() for x in inputs))

    def _call(self, x: Tensor, *others: Tensor | None) -> Tensor:
        """The model's output, or the first of several."""
        try:
            out = self._run((x, *others), x.dtype)
        except RuntimeError:
            if x.dtype != torch.float64:
                raise
            self.model.float()  # this is the float64 copy for prediction, but the model makes float32 tensors itself
            out = self._run((x, *others), torch.float32)
        out = out[0] if isinstance(out, tuple) else out
        if out is None:
            raise ValueError(
                f"The module returned None for task_name={self.settings['task_name']!r}, so it has no branch for that "
                "task. Use a module that has one, or the adapter of a task that it has."
            )
        return out.double() if x.dtype == torch.float64 else out

    def _require_shape(self, out: Tensor, shape: tuple[int, ...], meaning: str) -> Tensor:
        if out.shape[1:] != shape:
            raise ValueError(
                f"For task_name={self.settings['task_name']!r} the module returned shape {tuple(out.shape)}. It must "
                f"return {meaning}."
            )
        return out


class ForecastAdapter(Adapter):
    """Calls ``forward(x_enc, x_mark_enc, x_dec, x_mark_dec)``, and keeps the last ``pred_len`` steps."""

    task_name = "long_term_forecast"

    def _forecast(self, x: Tensor, marks: Tensor | None, label_len: int) -> Tensor:
        steps, horizon = self.layout.seq_len, self.layout.pred_len
        if label_len > steps:
            raise ValueError(f"label_len={label_len} exceeds seq_len={steps}. Lower it in config.")
        past_marks = None if marks is None else marks[:, :steps]
        return self._call(x, past_marks, *decoder_input(x, marks, label_len, horizon))[:, -horizon:]

    def _needs_whole_window(self, x: Tensor, marks: Tensor | None) -> bool:
        """After a failed call, whether one with the whole window in the decoder's input works."""
        try:
            self._forecast(x, marks, self.layout.seq_len)
        except RuntimeError:
            return False
        return True

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        steps, horizon, channels = self.layout.seq_len, self.layout.pred_len, self.layout.channels
        marks, target, label_len = self._marks(marks), self.convention["target"], self.settings["label_len"]
        if target is not None:
            x = torch.cat([x[..., :target], x[..., target + 1 :], x[..., target : target + 1]], 2)
        try:
            out = self._forecast(x, marks, label_len)
        except RuntimeError as error:
            if label_len == steps or not self._needs_whole_window(x, marks):
                raise
            raise ValueError(
                f"The module fails with label_len={label_len}: like MICN, it needs the whole window in its decoder's "
                f"input. Pass config={{'label_len': {steps}}}."
            ) from error
        if target is not None:  # the head picks the target from among the channels
            out = out[..., -1:].expand(*out.shape[:-1], channels)
        meaning = f"{horizon} steps of {channels} channels, or of one with config={{'features': 'MS'}}"
        return self._require_shape(out, (horizon, channels), meaning)


class DetectionAdapter(Adapter):
    """Calls ``forward(x, None, None, None)``, which returns the window."""

    task_name = "anomaly_detection"

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        return self._require_shape(self._call(x, None, None, None), x.shape[1:], f"the window, {tuple(x.shape)}")


class ImputationAdapter(Adapter):
    """Calls ``forward(x, marks, None, None, mask)``, with ``mask`` 1 where observed and ``x`` zero elsewhere."""

    task_name = "imputation"
    wants_mask = True

    def forward(self, x: Tensor, observed: Tensor | None = None, marks: Tensor | None = None) -> Tensor:
        z, loc, scale = self.normalize(x, observed)
        mask = torch.ones_like(z) if observed is None else observed.to(z.dtype)
        # Models divide by the count of a channel's observed steps, so an empty channel passes for observed zeros.
        told = torch.where(mask.sum(1, keepdim=True) > 0, mask, 1.0)
        out = self._call(z * mask, self._marks(marks), None, None, told)
        return self._require_shape(out, x.shape[1:], f"the window, {tuple(x.shape)}") * scale + loc


class ClassificationAdapter(Adapter):
    """Calls ``forward(x, valid_steps, None, None)``, which returns logits."""

    task_name = "classification"

    def logits(self, x: Tensor, valid: Tensor | None) -> Tensor:
        """``(batch, classes)``. ``valid`` is false where a short sample was padded."""
        classes = self.settings["num_class"]
        out = self._call(x, torch.ones_like(x[..., 0]) if valid is None else valid, None, None)
        return self._require_shape(out, (classes,), f"a logit for each of the {classes} classes (configs.num_class)")
