"""The base of the regressors that forecast each target from its own window, without a network."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator

from ..forecasting.chunks import join, split
from ..forecasting.protocol import Forecast
from ..forecasting.smoothing import observed_mean
from ..nn.scaling import hide_odd_values
from ..nn.spread import Situation, Spread, known_features
from ..parameters import parameters
from ..series.panel import cut
from ..series.span import Span
from ..series.statistics import ODD
from ..series.targets import Targets
from ..series.windows import Windows
from ..training.checks import FEWEST_ORIGINS, SEEN_WINDOWS, UNSEEN_WINDOWS
from ..training.encoding import Encoding
from ..training.periods import find_periods
from ..training.split import Split, Stretch
from ..training.spread_fitting import Errors, calibrate, sampled_steps
from ..training.training_set import TrainingSet
from .fitting import guarded_fit
from .forecaster import SeriesRegressor
from .own_past import as_rows, as_windows, own_past, require_own_past

VALIDATION_FRACTION = 0.1


@parameters
class UnivariateRegressor(SeriesRegressor, BaseEstimator):
    """Base class of a point forecast to which ``fit`` adds a spread.

    A subclass implements :meth:`_points`, and :meth:`_learn` if it has anything to learn. Arrays have a row for each
    window and target.
    """

    _reads_known = False  # whether the forecasts, and so their spread, follow the known columns

    def _points(self, windows: Windows, past: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The forecasts at these steps of the horizon, from the targets' ``past``, which is ``(rows, seq_len)``."""
        raise NotImplementedError

    def _learn(self, data: TrainingSet, targets: Targets, stretch: Stretch) -> None:
        """Learn from the origins of a stretch."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how far off the forecasts are.

        Parameters
        ----------
        X : Windows, or array of shape (n, seq_len) or (n, seq_len, channels)
            The output of a :class:`~skts.Windowizer`, or ready-made windows.
        y : array-like, default=None
            With ``Windows``, the target series, row-aligned and not shifted; by default every numeric channel.
            Otherwise the values that follow each window.
        """
        with guarded_fit(self):
            windows, targets, values = self._learn_targets(X, y)
            require_own_past(self, windows, targets)
            self.spread_: Spread | None = None
            self.periods_in_data_: list[int] = []
            if self.windowed_:
                self._fit_series(windows, targets, values)
        return self

    def _fit_series(self, windows: Windows, targets: Targets, values: np.ndarray | None) -> None:
        self.encoding_, self.trained_span_ = Encoding.learn(windows, "learnable"), Span.of(windows)
        for fraction in (VALIDATION_FRACTION, 0):  # gaps may leave nothing before the latest rows
            parts = Split.of_series(*windows.spans(), fraction, windows.seq_len, self.horizon_)
            data = TrainingSet.of(windows, targets, values, (self.encoding_.scaling, None), self.horizon_, parts)
            if len(data.at(parts.train, most=4096)) > 1:
                break
        else:
            raise ValueError(f"{len(windows)} rows are too few to learn from. Pass at least 3 observed in a series.")
        self.periods_in_data_ = self._find_periods(data)
        self._learn(data, targets, parts.train)
        self.spread_ = self._calibrated(data, targets)
        if parts.valid.counts.any():
            self._learn(data, targets, parts.everything)

    def _find_periods(self, data: TrainingSet) -> list[int]:
        """The seasons that the forecasts use."""
        return find_periods(data)

    # Reading windows

    def _statistics(self, windows: Windows, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """The level and the deviation that each row's series had in training. The deviation is 0 if it had none."""
        scaling, panel = self.encoding_.scaling, windows.panel
        loc, scale = (part[windows.series] for part in scaling.of(panel.ids, panel.n_series))
        scale = np.abs(targets.slope) * scale[:, targets.channels]
        return targets.from_channels(loc).reshape(-1, 1), scale.reshape(-1, 1)

    def _past(self, windows: Windows, targets: Targets) -> np.ndarray:
        """The targets' windows without odd values. An empty one ends in its series' last value, or its level."""
        past = own_past(windows, targets)
        if not self.windowed_:
            return past
        loc, scale = self._statistics(windows, targets)
        standard = (past - loc) / np.where(scale > 0, scale, np.inf)
        if (np.abs(standard) > ODD).any():
            past = np.where(hide_odd_values(torch.from_numpy(standard), ODD).isnan().numpy(), np.nan, past)
        if (empty := np.isnan(past).all(1)).any():
            last = targets.from_channels(windows.panel.last_observed(windows.series, windows.position)[0]).ravel()
            past = past.copy()
            past[empty, -1] = np.where(np.isnan(last), loc[:, 0], last)[empty]
        return past

    def _actual(self, data: TrainingSet, targets: Targets, windows: Windows, stretch: Stretch) -> np.ndarray:
        """``(rows, horizon)``: what followed the windows, NaN beyond the stretch."""
        outputs = data.usual_outputs
        values = cut(outputs.values, outputs.bounds, windows.series, windows.position, self.horizon_)
        values[windows.position[:, None] + np.arange(self.horizon_) >= stretch.until[windows.series, None]] = np.nan
        return as_rows(targets.from_channel_units(values[..., outputs.chosen]))

    def _known(self, windows: Windows, first: int, steps: int) -> np.ndarray:
        """``(windows, steps, columns)``: the known columns from ``first`` steps after each origin, standardised."""
        values, (loc, scale) = self.encoding_.known_values(windows), self.encoding_.known_statistics()
        return (cut(values, windows.panel.bounds, windows.series, windows.position + first, steps) - loc) / scale

    # The spread

    def _known_for_spread(self, windows: Windows) -> torch.Tensor:
        """``(windows, horizon, features)``: what the spread reads of the known columns."""
        if not self.schema_.known_columns or not self._reads_known:
            return torch.zeros(len(windows), self.horizon_, 0)
        categories = [len(labels) for _, labels in self.schema_.known_categorical]
        return known_features(torch.from_numpy(self._known(windows, 0, self.horizon_)).float(), categories)

    def _situation(
        self, windows: Windows, targets: Targets, past: np.ndarray, points: np.ndarray
    ) -> tuple[Situation, np.ndarray, np.ndarray]:
        """What the spread reads, and the level and the deviation by which that was standardised."""
        loc, scale = observed_mean(past), self._statistics(windows, targets)[1]
        typical = self.encoding_.scaling.typical_scale().ravel()[targets.channels]
        usual = np.tile(np.abs(targets.slope) * typical, len(windows))
        for other in (np.sqrt(observed_mean((past - loc) ** 2)), 0.1 * np.abs(loc), usual[:, None], 1e-6):
            scale = np.where(scale > 1e-12 * np.abs(loc), scale, other)
        standard = (torch.from_numpy((part - loc) / scale).float() for part in (past, 0.0, points))
        known = self._known_for_spread(windows).repeat_interleave(len(targets.names), 0)
        return Situation(next(standard), next(standard), next(standard), known), loc, scale

    def _errors(self, data: TrainingSet, targets: Targets, stretch: Stretch, most: int) -> Errors | None:
        """The errors from a sample of a stretch's origins, if it has any."""
        windows = data.at(stretch, max(most // len(targets.names), FEWEST_ORIGINS))
        if not len(windows):
            return None
        past, steps = self._past(windows, targets), sampled_steps(self.horizon_)
        situation, loc, scale = self._situation(windows, targets, past, self._points(windows, past, steps.numpy()))
        actual = torch.from_numpy((self._actual(data, targets, windows, stretch) - loc) / scale).float()
        situation = situation._replace(known=situation.known[:, steps])
        return Errors(situation, actual[:, steps], torch.full((len(past),), stretch is data.split.valid))

    def _calibrated(self, data: TrainingSet, targets: Targets) -> Spread:
        parts, count = data.split, len(targets.names)
        # Neighbouring origins share their targets, so few held-out rows must not make up most of the sample.
        unseen = min(UNSEEN_WINDOWS, int(parts.valid.counts.sum()) * count * 6 // len(sampled_steps(self.horizon_)))
        both = self._errors(data, targets, parts.valid, unseen), self._errors(data, targets, parts.train, SEEN_WINDOWS)
        situations, actual, flags = zip(*filter(None, both))
        errors = Errors(Situation(*map(torch.cat, zip(*situations))), torch.cat(actual), torch.cat(flags))
        independent = min(5000, parts.everything.counts.sum() * count / 3)
        return calibrate(errors, self.periods_in_data_, self.horizon_, independent)

    # Forecasting

    def _forecast_part(self, windows: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        past, count = self._past(windows, targets), len(targets.names)
        points = self._points(windows, past, np.arange(self.horizon_))
        if levels is None or self.spread_ is None:
            return Forecast(as_windows(points, count))
        situation, loc, scale = self._situation(windows, targets, past, points)
        quantiles = loc[..., None] + scale[..., None] * self.spread_.quantiles(situation, levels).numpy()
        correlation = self.spread_.correlation(self.horizon_)
        return Forecast(as_windows(points, count), as_windows(quantiles, count), correlation)

    def _forecast(self, windows: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        parts = split(windows, len(targets.names) * (windows.seq_len + 8 * self.horizon_))
        return join([self._forecast_part(part, targets, levels) for part in parts])
