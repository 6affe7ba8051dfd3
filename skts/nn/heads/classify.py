"""The heads that classify."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..adapter import ClassificationAdapter
from ..backbone import Backbone, Layout
from ..covariates import KnownEffects
from ..dropout import Dropout
from ..layers import BatchNorm, output_layer
from ..normalization import InstanceNorm
from ..views import Views
from .base import Builder, Head

LEVEL_GAIN = 4.0  # the channels' few means and deviations would otherwise be lost among the many features
LARGEST_INPUT = 100.0  # in deviations; a stray -9999 or 1e30 would otherwise swamp the statistics of its batch


class ClassHead(Head):
    """Logits: the classes' prior, plus the evidence in a window.

    Attributes
    ----------
    prior : Tensor
        The logarithm of each class's share in training.
    sharpness : Tensor
        The factor on the evidence that calibrates the probabilities. Training leaves it out.
    """

    prior: Tensor
    sharpness: Tensor

    def __init__(self, classes: int, effects: KnownEffects | None) -> None:
        super().__init__()
        self.effects, self.describe = effects, InstanceNorm("standard")
        self.register_buffer("prior", torch.zeros(classes))
        self.register_buffer("sharpness", torch.ones(()))

    def evidence(self, x: Tensor, observed: Tensor | None, valid: Tensor | None) -> Tensor:
        """What the window adds to each class's logit."""
        raise NotImplementedError

    def measure(self, inputs: dict[str, Tensor]) -> None:
        """Before training, take any statistics that the head needs from a sample of the inputs."""

    def _filled(self, x: Tensor, observed: Tensor | None, valid: Tensor | None) -> Tensor:
        """The window, normalised, with its gaps filled and its padding zero."""
        z = self.backbone.normalize(x, observed)[0]
        return z if valid is None else torch.where(valid[..., None], z, 0.0)

    def _level(self, x: Tensor, observed: Tensor | None, valid: Tensor | None) -> Tensor:
        """Each channel's mean and deviation, which normalising would hide."""
        if observed is None and valid is not None:
            observed = valid[..., None].expand_as(x)
        return torch.cat(self.describe(x, observed)[1:], 2)[:, 0]

    def _example_features(self) -> Tensor:
        """The backbone's features of one window, from which the last layer takes its size."""
        layout = self.backbone.layout
        with torch.no_grad():
            features = self.backbone.eval().encode(torch.zeros(1, layout.seq_len, layout.channels))
        self.backbone.train()
        return features

    def forward(
        self,
        x: Tensor,
        observed: Tensor | None = None,
        valid: Tensor | None = None,
        marks: Tensor | None = None,
        known: Tensor | None = None,
    ) -> Tensor:
        """``valid`` is ``(batch, steps)``, false where a short sample was padded."""
        evidence = self.evidence(x, observed, valid)
        if self.effects is not None:
            evidence = evidence + self.effects(known, marks)[0][:, -1]
        return self.prior + (evidence if self.training else self.sharpness * evidence)


class Classifier(ClassHead):
    """The papers' head: a weight for every feature of every step. It also weighs each channel's level."""

    def __init__(
        self, build: Builder, layout: Layout, *, classes: int, dropout: float, effects: KnownEffects | None = None
    ) -> None:
        super().__init__(classes, effects)
        self.backbone, self.dropout = build(replace(layout, marks=0)), Dropout(dropout)
        self.logits = nn.Linear(self._example_features().numel(), classes)
        self.level = nn.Parameter(torch.zeros(classes, 2 * layout.channels))  # a tenth of its size, to learn faster

    def evidence(self, x: Tensor, observed: Tensor | None, valid: Tensor | None) -> Tensor:
        features = self.dropout(F.gelu(self.backbone.encode(self._filled(x, observed, valid))))
        if valid is not None and features.shape[1:-1] == valid.shape[1:]:  # patches are not steps
            features = torch.where(valid[..., None], features, 0.0)
        return self.logits(features.flatten(1)) + F.linear(self._level(x, observed, valid), 10 * self.level)


class PooledClassifier(ClassHead):
    """A head that weighs each feature's mean and maximum over time, so that a pattern counts wherever it occurs.

    The backbone sees :class:`~skts.nn.views.Views` of each ``group`` of steps, mapped down to ``width`` channels if
    there are more. With ``latest``, the last step's features are weighed too. A backbone that has no features of its
    own gives too few numbers to pool, so all its steps are weighed.
    """

    def __init__(
        self,
        build: Builder,
        layout: Layout,
        *,
        classes: int,
        group: int,
        width: int | None,
        latest: bool,
        effects: KnownEffects | None = None,
    ) -> None:
        super().__init__(classes, effects)
        self.views = Views(layout.seq_len, layout.channels, group)
        width = min(width or self.views.channels, self.views.channels)
        self.narrow = nn.Linear(self.views.channels, width) if width < self.views.channels else nn.Identity()
        self.backbone = build(replace(layout, seq_len=self.views.steps, channels=width, marks=0))
        self.backbone.separable = False  # batch normalisation needs the whole batch
        self.backbone.footprint = max(self.backbone.footprint, self.views.steps * self.views.channels)
        self.latest, self.every_step = latest, type(self.backbone).encode is Backbone.encode
        size, levels = self._summary(self._example_features(), None).shape[1], 2 * layout.channels
        self.norm, self.level_norm = BatchNorm(size), BatchNorm(levels)
        self.logits = output_layer(size + levels, classes)

    def measure(self, inputs: dict[str, Tensor]) -> None:
        valid = inputs.get("valid")
        self.views.measure(self._filled(inputs["x"], inputs.get("observed"), valid), valid)

    def _summary(self, features: Tensor, valid: Tensor | None) -> Tensor:
        """``(batch, numbers)`` from features whose last two axes are time and features."""
        steps = features.shape[-2]
        count: Tensor | int = steps
        if valid is not None:
            real = valid[:, torch.arange(steps, device=valid.device) * valid.shape[1] // steps].to(features.dtype)
            real = real[:, :, None] if features.ndim == 3 else real[:, None, :, None]
            features, count = features * real, real.sum(-2)
        active = features.relu()
        parts = [active.sum(-2) / count, active.max(-2).values]
        if self.every_step or self.latest:
            parts.append(features if self.every_step else features[..., -1, :])
        return torch.cat([part.flatten(1) for part in parts], 1)

    def evidence(self, x: Tensor, observed: Tensor | None, valid: Tensor | None) -> Tensor:
        x = x.clamp(-LARGEST_INPUT, LARGEST_INPUT)
        views = self.narrow(self.views(self._filled(x, observed, valid), valid))
        summary = self.norm(self._summary(self.backbone.encode(views), valid))
        level = LEVEL_GAIN * self.level_norm(self._level(x.asinh(), observed, valid))
        return self.logits(torch.cat([summary, level], 1))


def class_head(build: Builder, layout: Layout, *, pooling: bool, **settings: Any) -> ClassHead:
    """The head that an estimator's ``pooling`` asks for."""
    return (PooledClassifier if pooling else Classifier)(build, layout, **settings)


class ResearchClassifier(ClassHead):
    """The head around a research model, which gives logits itself."""

    backbone: ClassificationAdapter

    def __init__(
        self,
        build: Callable[[Layout, int], ClassificationAdapter],
        layout: Layout,
        *,
        classes: int,
        effects: KnownEffects | None = None,
    ) -> None:
        super().__init__(classes, effects)
        self.backbone = build(replace(layout, marks=0), classes)

    def evidence(self, x: Tensor, observed: Tensor | None, valid: Tensor | None) -> Tensor:
        return self.backbone.logits(self._filled(x.clamp(-LARGEST_INPUT, LARGEST_INPUT), observed, valid), valid)
