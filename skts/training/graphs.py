"""Replaying a step as one CUDA graph: small networks otherwise spend their time launching kernels."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from ..nn.backbone import Backbone
from .batches import Batch

type Run = Callable[[Batch, bool], dict[str, Tensor]]

WARM_UP = 2  # ordinary steps before a recording, in which libraries make their plans and workspaces
HELD_STEPS = 64  # training steps for which a network keeps the shapes that follow the data


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


@dataclass
class Recording:
    """A graph, and the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: dict[str, Tensor]
    gradients: list[Tensor | None]


class Replay:
    """Calls ``step(batch, training)``, from a recording once a shape of batch has become usual.

    The step must run the same kernels for every batch of a shape while the ``backbone`` holds its own shapes, and
    find the gradients of ``weights`` cleared.
    """

    def __init__(self, backbone: Backbone, weights: list[Tensor]) -> None:
        self.backbone, self.weights = backbone, weights
        self.shapes: Hashable = None
        self.steps, self.training = 0, True
        self.seen: Counter[tuple] = Counter()
        self.recordings: dict[tuple, Recording] = {}
        # Each replay's results are used up before the next begins, so all recordings can work in the same memory.
        self.pool, self.stream = torch.cuda.graph_pool_handle(), _recording_stream(weights[0].device)

    def _record(self, step: Run, batch: Batch, training: bool) -> Recording:
        graph, batch = torch.cuda.CUDAGraph(), batch.map(torch.clone)
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            outputs = step(batch, training)
        return Recording(graph, batch.tensors(), outputs, [weight.grad for weight in self.weights if training])

    def _refresh_shapes(self, training: bool) -> None:
        """Hold the network's shapes anew after its first step, now and then, and around each validation."""
        if self.steps and (training != self.training or (training and self.steps % HELD_STEPS == 1)):
            self.shapes = self.backbone.hold_shapes()
        self.steps, self.training = self.steps + training, training

    def __call__(self, step: Run, batch: Batch, training: bool) -> dict[str, Tensor]:
        self._refresh_shapes(training)
        tensors = batch.tensors()
        kind = (training, self.shapes, *batch.inputs, *(tensor.shape for tensor in tensors))
        self.seen[kind] += 1
        if self.seen[kind] <= WARM_UP:
            return step(batch, training)
        with torch.cuda.device(self.stream.device):
            if kind not in self.recordings:
                self.recordings[kind] = self._record(step, batch, training)
            recording = self.recordings[kind]
            for place, tensor in zip(recording.inputs, tensors):
                place.copy_(tensor)
            recording.graph.replay()
        for weight, gradient in zip(self.weights, recording.gradients):
            weight.grad = gradient
        return {name: value.clone() for name, value in recording.outputs.items()}
