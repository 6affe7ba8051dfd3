"""Running a forecasting head on a sample of the training set, to compare its versions and to measure its errors."""

import numpy as np
import torch
from torch import Tensor

from ..nn.heads import ForecastHead
from ..nn.spread import Situation, Spread, known_features
from .builder import BatchBuilder
from .encoding import Encoding
from .horizons import Goal, Horizons, head_inputs
from .spread_fitting import MOST_STEPS, Errors, calibrate, sampled_steps
from .training_set import TrainingSet

UNSEEN_WINDOWS, SEEN_WINDOWS = 1200, 800  # of one target each
FEWEST_ORIGINS = 16
MOST_COLUMNS_TRIED = 12
CLEARLY_BETTER = 0.995
LEAST_NOISE = 0.1  # in standardised units


def situation_of(head: ForecastHead, inputs: dict[str, Tensor], points: Tensor) -> Situation:
    """What the spread reads of a batch and its forecasts."""
    known = points.new_zeros(points.shape[0], points.shape[1], 0)
    if head.effects is not None and "known" in inputs:
        known = known_features(head.usable_known(inputs["known"])[:, head.steps :].cpu(), head.effects.categories)
    if head.free:  # such targets have no past in the window
        past, zero = torch.full_like(points[:, :1], torch.nan), torch.zeros_like(points[:, :1])
    else:
        past, zero = head.of_targets(inputs["x"]), head.of_targets(inputs["zero"])
    return Situation.of(*(part.cpu().float() for part in (past, zero, points, known)))


def _forecasts(head: ForecastHead, builder: BatchBuilder) -> Tensor:
    return torch.cat(list(builder.map(lambda rows: head(**head_inputs(builder, rows)[0]), head.eval())))


class Sample:
    """Some of the origins that validate and some of those that train, with their actual values."""

    def __init__(self, data: TrainingSet, encoding: Encoding, device: torch.device, periods: list[int]) -> None:
        self.periods, self.lag = periods, periods[0] if periods and 2 * periods[0] <= data.windows.seq_len else 1
        targets, steps = len(data.inputs.chosen), min(data.horizon, MOST_STEPS)
        self.horizon, self.independent = data.horizon, min(5000, data.split.everything.counts.sum() * targets / 3)
        # Neighbouring origins share their targets, so few held-out rows must not make up most of the sample.
        unseen = min(UNSEEN_WINDOWS // targets, int(data.split.valid.counts.sum()) * 6 // steps)
        counts = (max(count, FEWEST_ORIGINS) for count in (unseen, SEEN_WINDOWS // targets))
        self.unseen, self.seen = (
            Horizons(data, stretch, encoding, device, Goal(), most=most)
            for stretch, most in zip((data.split.valid, data.split.train), counts)
        )
        self.squared = data.sparse

    def _judged(self, head: ForecastHead) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The inputs, forecasts and actual values of the unseen origins, or of the others if there are none."""
        horizons = self.unseen if len(self.unseen) else self.seen
        index = np.arange(len(horizons))
        return head_inputs(horizons.builder, index)[0], _forecasts(head, horizons.builder), horizons.targets(index)[0]

    def error(self, head: ForecastHead) -> float:
        """The mean error, relative to each window's noise."""
        inputs, forecasts, actual = self._judged(head)
        errors = forecasts - actual
        if not head.free:
            past = head.of_targets(inputs["x"])
            changes = (past[:, self.lag :] - past[:, : -self.lag]).abs()
            errors = errors / (changes.nanmean(1, keepdim=True).nan_to_num(1.0) + LEAST_NOISE)
        return float(errors.square().nanmean().sqrt() if self.squared else errors.abs().nanmean())

    def percentage_error(self, head: ForecastHead) -> float:
        """The symmetric mean absolute percentage error, for a head whose channels are all targets."""
        inputs, forecasts, actual = self._judged(head)
        sizes = (forecasts - inputs["zero"]).abs() + (actual - inputs["zero"]).abs()
        return float(((forecasts - actual).abs() / sizes).nanmean())

    def unhelpful_known(self, head: ForecastHead) -> list[int]:
        """The known columns without which the unseen origins are forecast better. The head then ignores them."""
        columns = list(range(len(head.ignored)))
        unused = head.ignored.nonzero()[:, 0].tolist()
        if not len(self.unseen):
            return unused
        best = self.error(head)
        singly = [[column] for column in columns] if 1 < len(columns) <= MOST_COLUMNS_TRIED else []
        for more in [*singly, columns]:
            head.ignore_known(trial := sorted({*unused, *more}))
            if trial != unused and (error := self.error(head)) < CLEARLY_BETTER * best:
                unused, best = trial, error
        head.ignore_known(unused)
        return unused

    @torch.no_grad()
    def drop_unhelpful_past(self, head: ForecastHead) -> None:
        """Set the read-out of past covariates to 0 for the rest of the fit, if that is better on the unseen origins."""
        assert head.past is not None
        if not len(self.unseen):
            return
        weight, error = head.past.weight, self.error(head)
        kept = weight.clone()
        weight.zero_().requires_grad_(False)
        if self.error(head) >= error:
            weight.copy_(kept).requires_grad_(True)

    def _errors(self, head: ForecastHead, horizons: Horizons) -> Errors:
        index, steps = np.arange(len(horizons)), sampled_steps(self.horizon)
        past, zero, points, known = situation_of(
            head, head_inputs(horizons.builder, index)[0], _forecasts(head, horizons.builder)
        )
        actual = horizons.targets(index)[0].mT.flatten(0, 1).cpu()
        rows = slice(None, None, max(1, len(past) // UNSEEN_WINDOWS) | 1)  # for very many targets
        situation = Situation(past[rows], zero[rows], points[rows][:, steps], known[rows][:, steps])
        unseen = torch.full((len(situation.past),), horizons is self.unseen)
        return Errors(situation, actual[rows][:, steps], unseen)

    @torch.no_grad()
    def spread(self, head: ForecastHead, aims_at_median: bool) -> Spread:
        """The spread of a head whose weights have not been fitted to the validation rows."""
        situations, actual, unseen = zip(*(self._errors(head, part) for part in (self.unseen, self.seen) if len(part)))
        errors = Errors(Situation(*map(torch.cat, zip(*situations))), torch.cat(actual), torch.cat(unseen))
        return calibrate(errors, self.periods, self.horizon, self.independent, aims_at_median)
