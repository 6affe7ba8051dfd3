"""Forecasting beyond a model's horizon, by feeding its forecasts back as inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..series.targets import Targets
from ..series.windows import Windows
from .chunks import join, split
from .composites import restore_targets, transform_targets
from .correlation import continue_correlation
from .protocol import Forecast, Forecaster
from .wrappers import Levels, Wrapper, clip_quantiles, clip_values

SLACK = 8  # training deviations by which a continued forecast may leave the range of its window
PATHS = 16  # scenarios from which the spread beyond the horizon is measured
NOISE_LEVELS = [0.05, 0.5, 0.95]  # the quantiles that say how far a scenario strays


def _mean(values: np.ndarray) -> np.ndarray:
    """The mean over the observed steps of ``(windows, steps, channels)``, or NaN."""
    count = (~np.isnan(values)).sum(1, keepdims=True)
    return np.nansum(values, 1, keepdims=True) / np.where(count, count, np.nan)


def plausible_range(past: np.ndarray, first: np.ndarray, deviation: np.ndarray, steps: int) -> tuple[Any, Any]:
    """The lowest and highest values, ``(windows, steps, channels)``, that do not count as divergence.

    The range starts from that of the window and of the ``first`` forecast, with ample slack. It follows twice the
    window's trend, and compound growth too where the window rose from each quarter to the next.
    """
    seen, ahead = np.concatenate([past, first], 1), np.arange(1, steps + 1)[:, None]
    low, high = np.fmin.reduce(seen, 1, keepdims=True), np.fmax.reduce(seen, 1, keepdims=True)
    slack = np.maximum(high - low, SLACK * deviation[:, None])
    early, late = map(_mean, np.array_split(past, 2, axis=1))
    trend = 2 * np.nan_to_num(late - early) / (past.shape[1] / 2) * ahead
    quarters = np.concatenate([_mean(part) for part in np.array_split(past, 4, axis=1)], 1)
    rates = np.diff(np.log(np.where(quarters > 0, quarters, np.nan)), axis=1) / (past.shape[1] / 4)
    growth = np.exp((np.nan_to_num(rates).min(1, keepdims=True) * ahead).clip(0, 30))
    return low - slack + trend.clip(max=0), high + slack + np.maximum(trend.clip(min=0), high * (growth - 1))


def scenario_noise(stretches: int, correlation: np.ndarray) -> np.ndarray:
    """Fixed standard normal errors, ``(PATHS, stretches * horizon)``, that correlate so within each stretch.

    The draws are orthogonal in blocks, which makes few paths give nearly the right variances.
    """
    horizon, random = len(correlation), np.random.default_rng(0)
    blocks = random.standard_normal((-(-stretches * horizon // (PATHS - 1)), PATHS, PATHS - 1))
    draws = np.hstack(list(np.linalg.qr(blocks - blocks.mean(1, keepdims=True))[0])) * np.sqrt(PATHS)
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(values.clip(min=0))
    # Each stretch's strongest component takes a draw from the first blocks, as these matter most.
    components = draws[:, : stretches * horizon].reshape(PATHS, horizon, stretches)[:, ::-1]
    return np.einsum("hc,pcs->psh", root, components).reshape(PATHS, -1)


class Continued(Wrapper):
    """A forecaster of more steps than its model has: each stretch is made from the ones before it.

    ``transformers`` are the target transformers between the Windowizer, whose ``targets`` these are, and the model.
    """

    def __init__(self, inner: Forecaster, steps: int, targets: Targets, transformers: Sequence[Any] = ()) -> None:
        super().__init__(inner, steps)
        self.targets, self.transformers = targets, transformers
        self.stretches = -(-steps // int(inner.horizon_))

    def predict_horizon(self, windows: Windows, quantiles: Levels = None) -> Forecast:
        channels = windows.schema.channels
        if others := [name for i, name in enumerate(channels) if i not in (self.targets.channels or [])]:
            raise ValueError(
                f"steps={self.horizon_} is beyond the model's horizon of {self.inner.horizon_}, and its inputs "
                f"{others[:10]} are not forecast, so it cannot continue. Raise pred_len, forecast every column, "
                "or drop those."
            )
        values_each = (windows.seq_len + self.horizon_) * len(channels) * (PATHS if quantiles else 1)
        return join([self._forecast(part, quantiles) for part in split(windows, values_each)])

    def _forecast(self, windows: Windows, quantiles: Levels) -> Forecast:
        points = self._roll(windows).points
        sample = self.inner.predict_horizon(windows[:1], quantiles) if quantiles else None
        if not quantiles or sample is None or sample.quantiles is None:
            return Forecast(points)
        horizon = int(self.inner.horizon_)
        # Without a correlation, errors that move together give the wider and so the safer band.
        correlation = np.ones((horizon, horizon)) if sample.correlation is None else sample.correlation
        bands = self._quantiles(windows, points, quantiles, scenario_noise(self.stretches, correlation))
        informative = sample.correlation is not None and horizon > 1
        longer = continue_correlation(correlation, self.horizon_) if informative else None
        return Forecast(points, clip_quantiles(self.inner, bands), longer)

    def _quantiles(
        self, windows: Windows, central: np.ndarray, quantiles: Sequence[float], noise: np.ndarray
    ) -> np.ndarray:
        """The quantiles around the ``central`` forecast.

        Fed its own smooth forecasts, a model would grow sure of itself. So it is fed scenarios with errors as
        large as it expects. The spread is its own on those, widened by how far they move its forecasts.
        """
        levels = np.union1d(quantiles, NOISE_LEVELS)
        repeated = windows.at(windows.series.repeat(PATHS), windows.position.repeat(PATHS))
        paths = self._roll(repeated, levels.tolist(), np.tile(noise, (len(windows), 1)))
        assert paths.quantiles is not None
        points = paths.points.reshape(len(windows), PATHS, *paths.points.shape[1:], 1)
        bands = paths.quantiles.reshape(*points.shape[:-1], -1)
        own = (bands - points).mean(1)
        median, normal = own[..., [np.searchsorted(levels, 0.5)]], ndtri(quantiles)
        within, between = own[..., np.searchsorted(levels, quantiles)] - median, normal * points.std(1)
        floor = np.where(bands[..., :1].min(1) >= 0, 0, -np.inf)  # widening must not turn sales negative
        return np.maximum(central[..., None] + median + np.sign(normal) * np.hypot(within, between), floor)

    def _roll(self, windows: Windows, levels: list[float] | None = None, noise: np.ndarray | None = None) -> Forecast:
        """Forecast stretch after stretch. With ``noise``, scenarios are fed back in place of the point forecasts."""
        horizon, length = int(self.inner.horizon_), windows.seq_len
        total = self.stretches * horizon
        own = windows.isolated(total)
        values = own.panel.values.reshape(len(own), length + total, -1)
        values[:, length:] = np.nan
        points, bands = [], []
        for start in range(0, total, horizon):
            steps = slice(start, start + horizon)
            stretch = self.inner.predict_horizon(replace(own, position=own.position + start), levels)
            fed = self._to_channels(
                stretch.points if noise is None else self._scenario(stretch, levels, noise[:, steps])
            )
            if not start:
                deviation = own.means.of(own.panel.ids, len(own))[1][:, : values.shape[2]]
                low, high = plausible_range(values[:, :length], fed, deviation, total)
            values[:, length:][:, steps] = np.clip(fed, low[:, steps], high[:, steps])
            # What is known in advance may call for a spike that no window foretells. Then only the input is bounded.
            free = not start or bool(windows.schema.changing_columns)
            points.append(stretch.points if free else self._bounded(stretch.points, low[:, steps], high[:, steps]))
            if stretch.quantiles is not None:
                bands.append(stretch.quantiles + (points[-1] - stretch.points)[..., None])
        quantiles = np.concatenate(bands, 1)[:, : self.horizon_] if bands else None
        return Forecast(np.concatenate(points, 1)[:, : self.horizon_], quantiles)

    def _scenario(self, stretch: Forecast, levels: list[float] | None, noise: np.ndarray) -> np.ndarray:
        """One possible outcome of each forecast, given standard normal errors ``(windows, steps)``."""
        assert stretch.quantiles is not None and levels is not None
        low, median, high = (stretch.quantiles[..., levels.index(level)] for level in NOISE_LEVELS)
        errors = noise[..., None] / ndtri(NOISE_LEVELS[-1])
        outcome = median + errors * np.where(errors > 0, high - median, median - low)
        return clip_values(self.inner, np.where(low >= 0, outcome.clip(min=0), outcome))

    def _to_channels(self, forecasts: np.ndarray) -> np.ndarray:
        """The model's forecasts as the channels of a window."""
        channels = self.targets.channels or []
        order = [channels.index(channel) for channel in range(len(set(channels)))]
        return self.targets.to_channel_units(restore_targets(self.transformers, forecasts))[..., order]

    def _bounded(self, forecasts: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The model's forecasts within bounds that are given for the channels."""
        channels = self._to_channels(forecasts)
        outside = (channels < low) | (channels > high)
        if not outside.any():
            return forecasts
        bounded = transform_targets(self.transformers, self.targets.from_channels(channels.clip(low, high)))
        return np.where(outside[..., self.targets.channels], bounded, forecasts)
