"""The loss and gradient of one batch, by the quickest way that the device and the network allow."""

import math
from contextlib import AbstractContextManager, nullcontext
from operator import itemgetter

import torch
from torch import Tensor, nn

from ..nn.dropout import drawing_from
from ..nn.heads import Head
from .batches import Batch
from .devices import RandomStream, faithful
from .graphs import Replay
from .lanes import Lanes
from .losses import Loss

CACHE_FOOTPRINT = 1 << 20
LANE_FOOTPRINT = 1 << 18  # a smaller part is mostly the interpreter's work, which lanes cannot share


class Step:
    """Gives a batch's "loss" and "y_pred", and in training leaves the gradient on the cleared weights.

    A processor takes the batch in parts that fit its cache, side by side if the network is static. A GPU replays a
    static network from a recording, provided that the module stays ``unchanged`` but for its weights. A task's own
    criterion must be static too, and a mean over the batch's windows. A user's loss is not assumed to be static.
    """

    stream: RandomStream

    def __init__(self, module: Head, criterion: nn.Module, *, compile: bool, precision: str, unchanged: bool) -> None:
        self.module, self.criterion, self.compile, self.precision = module, criterion, compile, precision
        self.forward = torch.compile(module) if compile else module
        self.weights: list[Tensor] = [*module.parameters(), *criterion.parameters()]
        named = all(part.named for part in criterion.modules() if isinstance(part, Loss))
        self.static = module.backbone.static and named and not compile
        replays = self.static and unchanged and self.weights[0].is_cuda
        self.replay = Replay(module.backbone, self.weights) if replays else None
        self.lanes = Lanes()

    def close(self) -> None:
        """Give back threads and graphs. Left to the garbage collector, a graph could go while another records."""
        self.lanes.restore()
        self.module.backbone.release_shapes()
        self.replay = None

    def __call__(self, batch: Batch, training: bool) -> dict[str, Tensor]:
        if not batch.wanted[0].is_cpu:
            with self.stream.active(), faithful(batch.wanted[0].device):  # a recording could not set these
                return self.replay(self._whole, batch, training) if self.replay else self._whole(batch, training)
        parts = self._cut(batch, training)
        if len(parts) == 1:
            return self._whole(batch, training, self.stream.active())
        scale = self._scale(batch) / len(batch.wanted[0])
        if self.static and self.lanes.count(len(parts)) > 1:
            results = self._side_by_side(parts, training, scale)
        else:
            results = [self._run(part, training, scale * len(part.wanted[0]), self.stream.active()) for part in parts]
        return {
            "loss": torch.stack([result["loss"] for result in results]).sum(),
            "y_pred": torch.cat([result["y_pred"] for result in results]),
        }

    def _cut(self, batch: Batch, training: bool) -> list[Batch]:
        total = len(batch.wanted[0])
        if self.compile or (training and not self.module.backbone.separable):
            return [batch]
        work = total * self.module.footprint
        lanes = self.lanes.count(min(total, work // LANE_FOOTPRINT)) if self.static else 1
        size = math.ceil(total / (lanes * math.ceil(work / CACHE_FOOTPRINT / lanes)))
        if size == total:
            return [batch]
        return [batch.map(itemgetter(slice(start, start + size))) for start in range(0, total, size)]

    @staticmethod
    def _scale(batch: Batch) -> Tensor | float:
        """What turns a mean over all entries into one over those that count."""
        return 1 / batch.wanted[1].float().mean().clamp(min=1e-12) if len(batch.wanted) > 1 else 1.0

    def _loss(
        self, part: Batch, training: bool, scale: Tensor | float, random: AbstractContextManager | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        device = part.wanted[0].device.type
        reduced = torch.autocast(device, torch.bfloat16) if self.precision == "bf16" else nullcontext()
        with torch.set_grad_enabled(training):
            with random or nullcontext(), reduced:
                prediction = (self.forward if training else self.module)(**part.inputs).float()
            loss = self.criterion(prediction, *part.wanted)
            if isinstance(scale, Tensor) or scale != 1:
                loss = loss * scale
        return loss, {"loss": loss.detach(), "y_pred": prediction.detach()}

    def _run(
        self, part: Batch, training: bool, scale: Tensor | float, random: AbstractContextManager | None
    ) -> dict[str, Tensor]:
        loss, result = self._loss(part, training, scale, random)
        if training:
            loss.backward()
        return result

    def _whole(self, batch: Batch, training: bool, random: AbstractContextManager | None = None) -> dict[str, Tensor]:
        return self._run(batch, training, self._scale(batch), random)

    def _side_by_side(self, parts: list[Batch], training: bool, scale: Tensor | float) -> list[dict[str, Tensor]]:
        """Each part has its own random numbers and the gradients are added in order, so timing changes nothing."""
        weights = [weight for weight in self.weights if training and weight.requires_grad]
        with self.stream.active():
            seeds = torch.randint(2**62, (len(parts),)).tolist()

        def run(i: int) -> tuple[dict[str, Tensor], tuple[Tensor | None, ...]]:
            random = drawing_from(torch.Generator().manual_seed(seeds[i]))
            loss, result = self._loss(parts[i], training, scale * len(parts[i].wanted[0]), random)
            return result, torch.autograd.grad(loss, weights, allow_unused=True) if weights else ()

        if training:
            self.lanes.narrow(len(parts))
        results = []
        for result, gradients in self.lanes.map(run, range(len(parts))):
            results.append(result)
            for weight, gradient in zip(weights, gradients):
                if gradient is not None and weight.grad is not None:
                    weight.grad.add_(gradient)
                elif gradient is not None:  # a copy: it may be a view, and fused optimisers need the weight's layout
                    weight.grad = torch.empty_like(weight).copy_(gradient)
        return results
