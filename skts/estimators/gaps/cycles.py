"""What the same point of the neighbouring cycles, such as the same hour of nearby days, says about a value."""

from dataclasses import dataclass

import numpy as np

from ...series.frequency import Frequency
from ...series.panel import Panel
from ...series.seasons import seasons

LONGEST = 1024  # steps in a cycle that is found in the data
CLEAREST = 0.2  # by how much the autocorrelation must rise again at such a cycle
CLEARLY_BETTER = 2.0  # how many times as much it must explain as the season does


def _limits(panel: Panel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each position, the first of its series, and the one after the last."""
    return np.arange(panel.bounds[-1]), panel.bounds[:-1].repeat(panel.lengths), panel.bounds[1:].repeat(panel.lengths)


def sums_around(values: np.ndarray, panel: Panel, before: int, after: int) -> np.ndarray:
    """For each row, the sum of the ``before`` rows before it and the ``after`` rows from it on, within its series."""
    totals = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, 0, out=totals[1:])
    position, first, end = _limits(panel)
    return totals[np.minimum(position + after, end)] - totals[np.maximum(position - before, first)]


def _found_period(values: np.ndarray, panel: Panel) -> int:
    """The lag at which the channels' autocorrelation has risen most from a low, or 0 if it hardly does."""
    spectrum = np.abs(np.fft.rfft(np.nan_to_num(values), 2 * len(values), axis=0)) ** 2
    covariance = np.fft.irfft(spectrum.sum(1))[: 1 + min(LONGEST, panel.lengths.max() // 4)]
    rise = covariance - np.minimum.accumulate(covariance)
    return int(rise.argmax()) if rise.max() > CLEAREST * covariance[0] else 0


@dataclass
class Cycles:
    """Carries a pattern over from neighbouring cycles. Unlike the calendar's, it may change over time.

    Attributes
    ----------
    period : int
        Steps in a cycle, or 0 if there is none.
    share : ndarray of shape (channels,)
        How much of the neighbours' pattern recurs.
    neighbours, decay : numbers
        The cycles that count on each side, and the weight of each beside that of the one before.
    """

    period: int
    share: np.ndarray
    neighbours: int = 7
    decay: float = 0.85

    @classmethod
    def learn(cls, values: np.ndarray, panel: Panel, frequency: Frequency | None) -> "Cycles":
        """From standardised values, with the frequency's shortest season or a better period found in them."""
        best, most = cls(0, np.zeros(values.shape[1])), 0.0
        for period in dict.fromkeys(filter(None, [*seasons(frequency)[:1], _found_period(values, panel)])):
            trial = cls(period, np.ones(values.shape[1]))
            own, others = trial._departures(values, panel), trial.usual(values, panel)
            agreement = np.nansum(own * others, 0)
            share = (agreement / ((others**2 * ~np.isnan(own)).sum(0) + 1e-6)).clip(0, 1)
            if share @ agreement > most:
                best, most = cls(period, share), CLEARLY_BETTER * (share @ agreement)
        return best

    def _departures(self, values: np.ndarray, panel: Panel) -> np.ndarray:
        """The values less the mean of the cycle around them; NaN where most of that is unobserved."""
        span = self.period // 2, self.period - self.period // 2
        count = sums_around(~np.isnan(values), panel, *span)
        return values - sums_around(np.nan_to_num(values), panel, *span) / np.where(
            3 * count > self.period, count, np.nan
        )

    def usual(self, values: np.ndarray, panel: Panel) -> np.ndarray:
        """What the neighbouring cycles add to each value."""
        total, weight = np.zeros(values.shape), np.ones(values.shape)  # as if one more neighbour had no pattern
        if not self.period:
            return total
        departures, (position, _, end) = self._departures(values, panel), _limits(panel)
        seen, departures = ~np.isnan(departures), np.nan_to_num(departures)
        for number in range(self.neighbours):
            lag = (number + 1) * self.period
            linked = self.decay**number * (position + lag < end)[:-lag, None]
            for sums, terms in ((total, departures), (weight, seen)):
                sums[lag:] += linked * terms[:-lag]
                sums[:-lag] += linked * terms[lag:]
        return self.share * total / weight
