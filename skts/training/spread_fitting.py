"""Fitting a :class:`Spread` to a model's errors, and calibrating it on errors that the weights had not seen."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri
from torch import Tensor

from ..nn.scaling import ZERO
from ..nn.spread import (
    LOG_SCALE_RANGE,
    SCORES,
    Evidence,
    Situation,
    Spread,
    correlation_patterns,
    error_ratio,
    gather_evidence,
    step_curves,
)

MOST_STEPS = 12  # of the horizon, at which errors are sampled
ROUNDS = 6
LARGEST_ERROR = 12.0  # in scales; a larger one counts as this large, so that no single value decides the spread
PRIOR_ERRORS = 5  # the weights are drawn towards 0 as if by this many errors
USUAL_WIDENING = 0.2  # assumed where no row was held out
SEEN_WEIGHT = 0.05
OFTEN_ZERO, NEAR_ZERO = 0.05, 0.25  # a share of the values, and a distance in scales
MOST_SHAPES = 6
FEWEST_PER_SHAPE = 1000


class Errors(NamedTuple):
    """Forecasts at the sampled steps of a horizon, and what then happened.

    Attributes
    ----------
    situation : Situation
        The n windows and their forecasts.
    actual : Tensor of shape (n, steps)
        NaN where unobserved.
    unseen : Tensor of shape (n,)
        Whether the weights had not been fitted to these actual values.
    """

    situation: Situation
    actual: Tensor
    unseen: Tensor


def sampled_steps(horizon: int) -> Tensor:
    """The steps of the horizon at which errors are sampled: all of a short one, else mostly early ones."""
    if horizon <= MOST_STEPS:
        return torch.arange(horizon)
    order = torch.arange(MOST_STEPS)
    return order + ((order / (MOST_STEPS - 1)) ** 2 * (horizon - MOST_STEPS)).round().long()


def _design(evidence: Evidence, curves: Tensor, unseen: Tensor, observed: Tensor) -> list[Tensor]:
    """The columns of the regression, in groups, with a row for each observed error."""
    window, step = observed.nonzero().T
    traits, ahead = evidence.window[window], curves[step, 1:2]
    widening = unseen[window, None] * torch.cat([1 - ahead, ahead], 1)
    return [traits, traits * ahead, curves[step, 2:], evidence.step[observed], widening]


def _fit_log_scale(design: Tensor, size: Tensor, penalty: Tensor) -> Tensor:
    """Weights for which ``exp(design @ weights)`` is the mean of ``size``: a gamma regression, by Fisher scoring."""
    solver = torch.linalg.inv((design.T @ design).double() + penalty.diag()).float()
    weights = solver @ (design.T @ (size + 0.05 * size.median() + 1e-4).log())
    for _ in range(ROUNDS):
        ratio = (size * torch.exp(-(design @ weights).clamp(*LOG_SCALE_RANGE))).clamp(max=LARGEST_ERROR)
        weights += solver @ (design.T @ (ratio - 1) - penalty * weights) / ratio.mean().clamp(min=1)
    return weights


def _fit_shapes(standard: np.ndarray, ratio: np.ndarray, typical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles of standard errors, in groups of equal size by their error ratio, and each group's ratio.

    The median is that of the ``typical`` errors, or 0 if there are none. A bias on the held-out rows widens the
    quantiles but does not shift them, since the model goes on to learn from those rows.
    """
    groups = np.array_split(np.argsort(ratio), np.clip(len(standard) // FEWEST_PER_SHAPE, 1, MOST_SHAPES))
    groups, shapes = groups * 2 if len(groups) == 1 else groups, []
    for group in groups:
        errors = standard[group]
        centre = np.median(errors[typical[group]]) if typical[group].any() else 0.0
        shapes.append(np.quantile(errors, ndtr(SCORES), method="weibull") - np.median(errors) + centre)
    return ratio[[group[len(group) // 2] for group in groups]], np.stack(shapes)


def _fit_persistence(standard: np.ndarray, unseen: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The correlation of the normal scores of ``(n, steps)`` standard errors, as a mixture of the patterns."""
    observed, scores = ~np.isnan(standard), np.zeros(standard.shape)
    scores[observed] = ndtri((standard[observed].argsort().argsort() + 0.5) / observed.sum())
    # Training takes lasting errors out of the rows that it sees, so those count little.
    weight = np.where(unseen, 1.0, SEEN_WEIGHT)[:, None]
    products, squares = (scores * weight).T @ scores, (scores**2 * weight).T @ observed
    if not (use := np.triu(squares * squares.T, 1) > 0).any():
        return np.zeros(4)
    correlation, trust = products[use] / np.sqrt(squares * squares.T)[use], np.sqrt(squares[use])
    shares = nnls(correlation_patterns(steps)[use] * trust[:, None], correlation * trust)[0]
    return shares / max(1.0, shares.sum() / 0.99)


@torch.no_grad()
def calibrate(
    errors: Errors, periods: list[int], horizon: int, independent: float, aims_at_median: bool = False
) -> Spread:
    """The spread of a model's errors, of which about ``independent`` are independent of each other.

    Errors on rows that trained are plentiful and show what the spread follows, but they are too small. So one
    regression takes both kinds, with a term of its own for the unseen ones, and that term widens the spread.
    """
    steps = sampled_steps(horizon)
    evidence = gather_evidence(errors.situation, periods, steps)
    error = (errors.actual - errors.situation.points) / evidence.unit
    observed = ~error.isnan()
    groups = _design(evidence, step_curves(horizon)[steps], errors.unseen, observed)
    design, sizes = torch.cat(groups, 1), [group.shape[1] for group in groups]
    penalty = torch.full((sum(sizes),), 1e-4 + PRIOR_ERRORS / independent, dtype=torch.float32)
    penalty[[0, sizes[0], -2, -1]] = 1e-4  # the overall size and its growth with the step are not drawn to 0
    weights = _fit_log_scale(design, error[observed].abs(), len(design) * penalty)
    scale = torch.full_like(error, torch.nan)
    scale[observed] = (design @ weights).clamp(*LOG_SCALE_RANGE).exp()
    standard, ratio = error / scale, error_ratio(scale * evidence.unit, errors.situation)

    level, slope, bend, step_weights, widening = (part.numpy() for part in weights.split(sizes))
    window_weights = np.stack([level, slope, np.pad(bend, (0, len(level) - 1))], 1)
    # Unseen rows may be calmer by chance, but they are not easier.
    widening = widening.clip(min=0) if errors.unseen.any() else np.full(2, USUAL_WIDENING)
    typical = (~errors.unseen[:, None] & observed)[observed].numpy() & (not aims_at_median)
    ratios, shapes = _fit_shapes(standard[observed].numpy(), ratio[observed].numpy(), typical)
    persistence = _fit_persistence(standard.numpy(), errors.unseen.numpy(), steps.numpy())
    zeros = ((errors.actual - errors.situation.zero).abs() < ZERO)[observed].float().mean()
    near_zero = NEAR_ZERO if zeros > OFTEN_ZERO else 0.0
    return Spread(periods, window_weights, step_weights.copy(), widening, ratios, shapes, persistence, near_zero)
