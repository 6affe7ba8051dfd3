"""The seasons that a forecaster looks back over."""

import numpy as np

from ..series.panel import cut
from ..series.seasons import seasons
from .training_set import TrainingSet

WINDOWS = 128
CLEARLY = 0.15  # more autocorrelation


def _autocorrelation(windows: np.ndarray) -> np.ndarray:
    """The mean autocorrelation of ``(n, steps)`` at each lag, after each window's straight line is taken off."""
    steps, seen = windows.shape[1], ~np.isnan(windows)
    z = np.nan_to_num(windows - np.nansum(windows, 1, keepdims=True) / seen.sum(1, keepdims=True).clip(min=1))
    time = np.arange(steps) - (steps - 1) / 2
    z = (z - (z @ time)[:, None] * time / (time @ time)) * seen
    z /= np.linalg.norm(z, axis=1, keepdims=True).clip(min=1e-300)
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(z, 2 * steps))).mean(0))[:steps]
    return products / max(products[0], 1e-12)


def find_periods(data: TrainingSet) -> list[int]:
    """The seasons that the frequency implies and a window holds, led by one that the data show more clearly."""
    steps, inputs = data.windows.seq_len, data.inputs
    implied = [period for period in seasons(data.windows.schema.frequency) if period <= steps][:2]
    if steps < 6:
        return implied
    series, position = data.split.train.origins(max(8, WINDOWS // len(inputs.chosen)))
    windows = cut(inputs.values, inputs.bounds, series, position - steps, steps)[..., inputs.chosen[:WINDOWS]]
    strength = _autocorrelation(windows.mT.reshape(-1, steps))
    lags = np.arange(2, steps // 2 + 1)
    peaks = lags[(strength[lags] > strength[lags - 1]) & (strength[lags] >= strength[lags + 1])]
    usual = max([0.0, *(strength[period] for period in implied if period < steps)])
    if not len(peaks) or strength[peaks].max() < usual + CLEARLY:
        return implied
    found = int(peaks[strength[peaks].argmax()])
    return [found, *[period for period in implied if period > found][:1]]
