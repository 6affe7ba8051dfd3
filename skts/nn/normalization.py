"""Per-window normalisation, and the filling of unobserved steps."""

import math

import torch
from torch import Tensor, nn

EPSILON = 1e-5


def bridge(x: Tensor, observed: Tensor, persistence: float) -> Tensor:
    """Fill the unobserved steps of ``(batch, time, channels)`` from their observed neighbours.

    The fill is the expectation of a zero-mean AR(1) process with coefficient ``persistence``: zero at 0,
    nearly straight across short gaps and fading to zero in long ones, and linear interpolation at 1.
    """
    x = torch.where(observed, x, 0.0)
    if persistence == 0:
        return x
    steps = x.shape[1]
    position = torch.arange(steps, device=x.device).view(1, -1, 1).expand_as(x)
    # Slot r of `table` is the position of the r-th observed step; unobserved steps land in a spare slot.
    rank = observed.long().cumsum(1)
    table = torch.full_like(torch.cat([rank, rank[:, :1], rank[:, :1], rank[:, :1]], 1), -1)
    table = table.scatter(1, torch.where(observed, rank, steps + 2), position)
    before, after = table.gather(1, rank), table.gather(1, rank + 1)
    since, until = (position - before).to(x.dtype), (after - position).to(x.dtype)
    if persistence == 1:
        share = torch.where(before < 0, 1.0, torch.where(after < 0, 0.0, since / (since + until).clamp(min=1)))
        left, right = 1 - share, share
    else:
        a = torch.where(before < 0, 0.0, (since * math.log(persistence)).exp())
        b = torch.where(after < 0, 0.0, (until.clamp(min=1) * math.log(persistence)).exp())
        left, right = a * (1 - b * b) / (1 - (a * b) ** 2), b * (1 - a * a) / (1 - (a * b) ** 2)
    return left * x.gather(1, before.clamp(min=0)) + right * x.gather(1, after.clamp(min=0))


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
            z = bridge(z, observed, self.persistence)
        if self.method == "standard":
            scale = (observed_mean(z.detach().square(), observed) + EPSILON).sqrt()
            return z / scale, loc, scale
        if self.method == "last":
            return z - z[:, -1:], loc + z[:, -1:], scale
        if self.method is None:
            return (x if observed is None else z + loc), torch.zeros_like(loc), scale
        return z, loc, scale
