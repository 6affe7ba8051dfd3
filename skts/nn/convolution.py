"""Same-padded convolution, through the Fourier transform where that is much less work."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def _angles(rows: Tensor, columns: Tensor, size: tuple[int, int]) -> Tensor:
    """``(frequencies, rows × columns)``, for the half of the spectrum that a real image needs."""
    down = torch.arange(size[0], device=rows.device)[:, None] * rows % size[0] / size[0]
    across = torch.arange(size[1] // 2 + 1, device=rows.device)[:, None] * columns % size[1] / size[1]
    return 2 * math.pi * (down[:, None, :, None] + across[None, :, None, :]).flatten(2).flatten(0, 1)


def spectral_convolution(image: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """As :func:`convolve`, with the transforms as matrix products, which suit images this small."""
    (_, inputs, height, width), (outputs, _, tall, wide) = image.shape, kernel.shape
    size, device = (height + tall // 2, width + wide // 2), image.device
    pixels = _angles(torch.arange(height, device=device), torch.arange(width, device=device), size)
    taps = _angles(torch.arange(tall, device=device) - tall // 2, torch.arange(wide, device=device) - wide // 2, size)
    count = len(pixels)
    waves = torch.stack([pixels.cos(), -pixels.sin()], 1).to(image.dtype)  # (frequencies, real and imaginary, pixels)
    spectrum = (waves.flatten(0, 1) @ image.permute(2, 3, 0, 1).reshape(height * width, -1)).view(count, -1, inputs)
    weights = kernel.permute(2, 3, 1, 0).reshape(tall * wide, -1)
    by_real, by_imaginary = (
        (spectrum @ (wave.to(image.dtype) @ weights).view(count, inputs, outputs)).view(count, 2, -1)
        for wave in (taps.cos(), taps.sin())
    )
    (a, b), (c, d) = by_real.unbind(1), by_imaginary.unbind(1)
    across = torch.arange(count, device=device) % (size[1] // 2 + 1)
    share = torch.where(2 * across % size[1] == 0, 1.0, 2.0) / (size[0] * size[1])  # most stand for a conjugate too
    out = (waves * share[:, None, None]).flatten(0, 1).T @ torch.stack([a - d, b + c], 1).flatten(0, 1)
    return (out.view(height, width, -1, outputs) + bias).permute(2, 3, 0, 1)


def convolve(image: Tensor, kernel: Tensor, bias: Tensor, may_transform: bool) -> Tensor:
    """``(batch, channels, height, width)`` under an odd kernel, zero-padded to keep its size."""
    (batch, inputs, height, width), (outputs, _, tall, wide) = image.shape, kernel.shape
    if may_transform and image.is_cpu and inputs * outputs >= 2048:  # narrower layers are bound by memory
        pixels, taps, pairs = height * width, tall * wide, inputs * outputs
        per_frequency = batch * (pixels * (inputs + outputs) + 2 * pairs) + taps * pairs
        if 2 * (height + tall // 2) * (width + wide // 2) * per_frequency < batch * pixels * taps * pairs:
            return spectral_convolution(image, kernel, bias)
    return F.conv2d(image, kernel, bias, padding=(tall // 2, wide // 2))
