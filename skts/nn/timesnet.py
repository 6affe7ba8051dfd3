"""TimesNet (Wu et al., 2023)."""

import math
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbone import Backbone, Layout
from .convolution import convolve
from .layers import StepEmbedding, output_layer

MOMENTUM = 0.1


class Inception(nn.Module):
    """The mean of square convolutions of sizes 1, 3, 5, …, which is one convolution."""

    def __init__(self, inputs: int, outputs: int, num_kernels: int) -> None:
        super().__init__()
        sizes = range(1, 2 * num_kernels, 2)
        self.kernels = nn.ParameterList(
            nn.init.kaiming_normal_(torch.empty(outputs, inputs, size, size), mode="fan_out") for size in sizes
        )
        self.bias = nn.Parameter(torch.zeros(outputs))

    def merged(self) -> Tensor:
        """The one kernel."""
        total = self.kernels[0]
        for kernel in list(self.kernels)[1:]:
            total = F.pad(total, (1, 1, 1, 1)) + kernel
        return total / len(self.kernels)

    def forward(self, image: Tensor, kernel: Tensor) -> Tensor:
        """Convolve with the part of the merged ``kernel`` that can reach the image."""
        centre = kernel.shape[-1] // 2
        down, across = (min(centre, size - 1) for size in image.shape[2:])
        kernel = kernel[..., centre - down : centre + down + 1, centre - across : centre + across + 1]
        return convolve(image, kernel, self.bias, may_transform=self.training)


class TimesBlock(nn.Module):
    """Fold the sequence by its main periods and convolve each image.

    Training takes the periods from the batch. Evaluation takes them from a running mean spectrum, so that
    a window's result does not depend on its neighbours. So does training while the periods are held.
    """

    spectrum: Tensor

    def __init__(self, steps: int, top_k: int, d_model: int, d_ff: int, num_kernels: int) -> None:
        super().__init__()
        self.steps, self.top_k = steps, max(1, min(top_k, steps // 2))
        self.expand = Inception(d_model, d_ff, num_kernels)
        self.contract = Inception(d_ff, d_model, num_kernels)
        self.register_buffer("spectrum", torch.zeros(max(1, steps // 2)))  # of frequencies 1, 2, …
        self._settled: list[int] | None = None
        self._held = False

    def _strongest(self, spectrum: Tensor) -> list[int]:
        return (spectrum.topk(self.top_k).indices + 1).tolist()

    def frequencies(self) -> list[int]:
        """Those of evaluation, read from the device once."""
        if self._settled is None:
            self._settled = self._strongest(self.spectrum)
        return self._settled

    def hold(self, held: bool) -> None:
        """Read the running spectrum anew, and choose whether training keeps to its periods."""
        self._settled, self._held = None, held

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._settled = None
        super()._load_from_state_dict(*args, **kwargs)

    @torch.compiler.disable
    @torch.no_grad()
    def _observe(self, x: Tensor) -> list[int]:
        if self.steps > 1:
            spectrum = torch.fft.rfft(x.float(), dim=1)[:, 1:].abs().mean((0, 2))
            self.spectrum.lerp_(spectrum, MOMENTUM)
            if self._held:
                return self.frequencies()
            self._settled = None
            return self._strongest(spectrum)
        return [1]

    def _amplitudes(self, x: Tensor, frequencies: list[int]) -> Tensor:
        time = torch.arange(self.steps, device=x.device)
        angle = torch.stack([time * f % self.steps for f in frequencies]).to(x.dtype) * (2 * math.pi / self.steps)
        real, imaginary = (torch.cat([angle.cos(), angle.sin()]) @ x).chunk(2, 1)
        return (real.square() + imaginary.square() + 1e-20).sqrt().mean(-1)

    def forward(self, x: Tensor) -> Tensor:
        frequencies = self._observe(x) if self.training else self.frequencies()
        weights = self._amplitudes(x, frequencies).softmax(1).unbind(1)
        by_period: dict[int, Tensor] = {}
        for frequency, weight in zip(frequencies, weights):
            period = self.steps // frequency
            by_period[period] = by_period[period] + weight if period in by_period else weight
        first, second = self.expand.merged(), self.contract.merged()
        out = x
        for period, weight in by_period.items():
            image = F.pad(x, (0, 0, 0, -self.steps % period)).unflatten(1, (-1, period)).permute(0, 3, 1, 2)
            image = self.contract(F.gelu(self.expand(image, first)), second)
            out = torch.addcmul(out, image.permute(0, 2, 3, 1).flatten(1, 2)[:, : self.steps], weight[:, None, None])
        return out


class TimesNet(Backbone):
    """Two-dimensional convolutions over the series folded by its periods."""

    separable = False
    static = True

    def __init__(
        self,
        layout: Layout,
        *,
        top_k: int,
        num_kernels: int,
        d_model: int,
        d_ff: int,
        e_layers: int,
        dropout: float,
        embed: str | None,
    ) -> None:
        super().__init__(layout)
        steps = layout.seq_len + layout.pred_len
        marks = layout.marks if embed else 0
        self.embed = StepEmbedding(layout.seq_len, layout.channels, marks, d_model, dropout)
        self.stretch = nn.Linear(layout.seq_len, steps) if layout.pred_len else nn.Identity()
        self.blocks = nn.ModuleList(TimesBlock(steps, top_k, d_model, d_ff, num_kernels) for _ in range(e_layers))
        self.norm = nn.LayerNorm(d_model)
        self.project = output_layer(d_model, layout.channels)
        self.footprint = steps * max(d_ff, 3 * layout.channels)

    def _blocks(self) -> list[TimesBlock]:
        return [block for block in self.blocks if isinstance(block, TimesBlock)]

    def periods(self) -> list[list[int]]:
        """Each block's periods in evaluation, strongest first."""
        return [[block.steps // frequency for frequency in block.frequencies()] for block in self._blocks()]

    def hold_shapes(self) -> Hashable:
        for block in self._blocks():
            block.hold(True)
        return tuple(frozenset(block.frequencies()) for block in self._blocks())

    def release_shapes(self) -> None:
        for block in self._blocks():
            block.hold(False)

    def encode(self, x: Tensor, marks: Tensor | None = None) -> Tensor:
        x = self.embed(x, None if marks is None else marks[:, : self.layout.seq_len])
        x = self.stretch(x.mT).mT.contiguous()
        for block in self.blocks:
            x = self.norm(block(x))
        return x

    def predict(self, x: Tensor, marks: Tensor | None) -> Tensor:
        return self.project(self.encode(x, marks)[:, -self.layout.out_len :])
