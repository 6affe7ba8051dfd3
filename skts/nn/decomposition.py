"""Splitting a sequence, time last, into a seasonal part and a trend."""

import torch
from torch import Tensor
from torch.nn import functional as F


def _window_sums(x: Tensor, width: int) -> Tensor:
    """The sums of ``width`` consecutive steps, from the second step on."""
    total = x.cumsum(-1)
    return total[..., width:] - total[..., :-width]


def decompose(x: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """``(seasonal, trend)``, the trend a moving average with the edge values repeated."""
    front = x[..., :1].expand(*x.shape[:-1], width // 2 + 1)
    back = x[..., -1:].expand(*x.shape[:-1], (width - 1) // 2)
    trend = _window_sums(torch.cat([front, x, back], -1), width).div_(width)
    return x - trend, trend


def trend_matrix(steps: int, width: int) -> Tensor:
    """The float64 matrix ``A`` with ``x @ A`` the trend of ``x``."""
    return decompose(torch.eye(steps, dtype=torch.float64), width)[1]


def recombine(seasonal: Tensor, trend: Tensor, width: int) -> Tensor:
    """The weights that give, on a sequence, what this pair gives on its seasonal part and its trend."""
    spread = _window_sums(F.pad(trend - seasonal, (width, width - 1)), width)
    before, inside, after = spread.split_with_sizes([width // 2, trend.shape[-1], (width - 1) // 2], -1)
    inside[..., 0].add_(before.sum(-1))  # what falls on the padding belongs to the repeated edge values
    inside[..., -1].add_(after.sum(-1))
    return seasonal.add(inside, alpha=1 / width)


def strongest_frequencies(x: Tensor, top_k: int) -> Tensor:
    """Each sequence reduced to its ``top_k`` strongest non-zero frequencies."""
    spectrum = torch.fft.rfft(x.to(torch.promote_types(x.dtype, torch.float32)))
    amplitude = spectrum.detach().abs()
    strongest = amplitude[..., 1:].topk(min(top_k, amplitude.shape[-1] - 1)).indices + 1
    keep = torch.zeros_like(amplitude).scatter(-1, strongest, 1.0)
    return torch.fft.irfft(spectrum * keep, n=x.shape[-1]).to(x.dtype)
