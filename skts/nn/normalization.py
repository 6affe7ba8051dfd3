"""Per-window normalisation, and the filling of unobserved steps."""

import math

import torch
from torch import Tensor, nn

EPSILON = 1e-5


def _at(x: Tensor, steps: Tensor) -> Tensor:
    """Those steps of ``(batch, channels, time)``. On a GPU, ``gather`` would add up its gradient in any order."""
    if not (x.is_cuda and x.requires_grad):
        return x.gather(2, steps)
    batch, channel = (torch.arange(size, device=x.device) for size in x.shape[:2])
    return x[batch[:, None, None], channel[:, None], steps]


class Bridge:
    """Fills the unobserved steps of a finite ``(batch, time, channels)`` from their observed neighbours.

    The fill is the expectation of a zero-mean AR(1) process with coefficient ``persistence``: nearly straight
    across short gaps and fading to zero in long ones, and linear interpolation at 1.
    """

    def __init__(self, observed: Tensor, persistence: float, dtype: torch.dtype) -> None:
        observed = observed.mT.contiguous()
        steps = observed.shape[2]
        position = torch.arange(steps, device=observed.device)
        # Slot r of `table` is the position of the r-th observed step; unobserved steps land in slot 0.
        seen = observed.long()
        rank = seen.cumsum(2)
        table = rank.new_zeros(*rank.shape[:2], steps + 2).scatter(2, rank * seen, position * seen)
        self.before, self.after = table.gather(2, rank), table[..., 1:].gather(2, rank)
        time, count = position.to(dtype), rank.to(dtype)
        has_before, has_after = count.clamp(max=1), (count[..., -1:] - count).clamp(max=1)
        since, until = time - self.before.to(dtype), (self.after.to(dtype) - time).clamp(min=1)
        if persistence == 1:
            self.right = torch.lerp(has_after, since / (since + until), has_before * has_after)
            self.left = has_before * (1 - self.right)
        else:
            a, b = has_before * (since * math.log(persistence)).exp(), has_after * (until * math.log(persistence)).exp()
            both = 1 - (a * b).square()
            self.left, self.right = a * (1 - b * b) / both, b * (1 - a * a) / both

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.left * _at(x.mT, self.before), self.right, _at(x.mT, self.after)).mT


def observed_mean(x: Tensor, observed: Tensor | None) -> Tensor:
    """The mean over time of the observed steps, zero where there are none."""
    if observed is None:
        return x.mean(1, keepdim=True)
    count = observed.to(x.dtype).sum(1, keepdim=True).clamp(min=1)
    return torch.where(observed, x, 0.0).sum(1, keepdim=True) / count


def own_statistics(raw: Tensor, loc: Tensor, scale: Tensor, fallback: Tensor) -> tuple[Tensor, Tensor]:
    """``loc`` and ``scale``, but where ``scale`` is 0, those of the window itself; NaN is unobserved.

    A constant window gets its value exactly, and a scale of 0. An empty one keeps ``loc`` and gets ``fallback``.
    """
    observed = ~raw.isnan()
    some = observed.to(raw.dtype).sum(1, keepdim=True) > 0
    anchor = torch.where(some, torch.where(observed, raw, torch.inf).amin(1, keepdim=True), loc)
    mean = anchor + observed_mean(raw - anchor, observed)
    deviation = torch.where(some, observed_mean((raw - mean).square(), observed).sqrt(), fallback)
    return torch.where(scale == 0, mean, loc), torch.where(scale == 0, deviation, scale)


class InstanceNorm(nn.Module):
    """Normalise each window and channel over its observed steps, and fill the others.

    ``method`` is ``"standard"``, ``"mean"``, ``"last"`` or ``None``, which only fills.
    """

    def __init__(self, method: str | None, persistence: float = 0.0) -> None:
        super().__init__()
        self.method, self.persistence = method, persistence

    def forward(self, x: Tensor, observed: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return ``(z, loc, scale)``, where ``x = z * scale + loc`` at the observed steps."""
        loc = observed_mean(x, observed)
        scale = torch.ones_like(loc)
        z = x - loc
        if observed is not None:
            z = torch.where(observed, z, 0.0)
            z = Bridge(observed, self.persistence, z.dtype)(z) if self.persistence else z
        if self.method == "standard":
            scale = (observed_mean(z.detach().square(), observed) + EPSILON).sqrt()
            return z / scale, loc, scale
        if self.method == "last":
            return z - z[:, -1:], loc + z[:, -1:], scale
        if self.method is None:
            return (x if observed is None else z + loc), torch.zeros_like(loc), scale
        return z, loc, scale
