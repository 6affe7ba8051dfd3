"""Splitting a sequence, time last, into a seasonal part and a trend."""

import torch
from torch import Tensor
from torch.nn import functional as F


def _window_means(x: Tensor, width: int) -> Tensor:
    """The means of ``width`` consecutive steps, from the second step on."""
    total = x.cumsum(-1)
    return (total[..., width:] - total[..., :-width]).div_(width)


def decompose(x: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """``(seasonal, trend)``, the trend a moving average with the edge values repeated."""
    front = x[..., :1].expand(*x.shape[:-1], width // 2 + 1)
    back = x[..., -1:].expand(*x.shape[:-1], (width - 1) // 2)
    trend = _window_means(torch.cat([front, x, back], -1), width)
    return x - trend, trend


def trend_matrix(steps: int, width: int) -> Tensor:
    """The float64 matrix ``A`` with ``x @ A`` the trend of ``x``."""
    return decompose(torch.eye(steps, dtype=torch.float64), width)[1]


def through_trend(weight: Tensor, width: int) -> Tensor:
    """Weights that give, on a sequence, what ``weight`` gives on its trend."""
    steps, front = weight.shape[-1], width // 2
    spread = _window_means(F.pad(weight, (width, width - 1)), width)
    if steps == 1:
        return spread.sum(-1, keepdim=True)
    first, middle, last = spread.split([front + 1, steps - 2, width - front], -1)
    return torch.cat([first.sum(-1, keepdim=True), middle, last.sum(-1, keepdim=True)], -1)


def strongest_frequencies(x: Tensor, top_k: int) -> Tensor:
    """Each sequence reduced to its ``top_k`` strongest non-zero frequencies."""
    spectrum = torch.fft.rfft(x.to(torch.promote_types(x.dtype, torch.float32)))
    amplitude = spectrum.detach().abs()
    strongest = amplitude[..., 1:].topk(min(top_k, amplitude.shape[-1] - 1)).indices + 1
    keep = torch.zeros_like(amplitude).scatter(-1, strongest, 1.0)
    return torch.fft.irfft(spectrum * keep, n=x.shape[-1]).to(x.dtype)
