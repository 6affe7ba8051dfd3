"""Forecasting with a pretrained Chronos model."""

import os
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from ..forecasting.chunks import join, split
from ..forecasting.pretrained import Context, at_levels, exact_revision, has_bfloat16, open_pipeline, own_quantiles
from ..forecasting.protocol import Forecast
from ..parameters import one_of, parameter, parameters
from ..series.panel import cut
from ..series.span import Span
from ..series.targets import Targets
from ..series.windows import Windows
from ..training.devices import resolve_device
from .fitting import guarded_fit
from .forecaster import SeriesRegressor
from .own_past import channels_in, require_own_past

MOST_INDICATORS = 8  # a category with more labels is passed as its codes


def _known_columns(windows: Windows, horizon: int) -> np.ndarray:
    """The known columns over each window and its horizon, as numbers. Static ones tell a single series nothing."""
    panel, schema, length = windows.panel, windows.schema, windows.seq_len
    known = cut(panel.known, panel.bounds, windows.series, windows.position - length, length + horizon).mT
    labels = {name: len(labels) for name, labels in schema.known_categorical}
    columns = [known[:, :0]]
    for place, name in enumerate(schema.known_columns):
        column = known[:, [place]]
        if 2 < labels.get(name, 0) <= MOST_INDICATORS:
            column = np.where(np.isnan(column), np.nan, column == np.arange(labels[name])[:, None])
        if name not in schema.static:
            columns.append(column)
    return np.concatenate(columns, 1)


@parameters
class ChronosRegressor(SeriesRegressor, BaseEstimator):
    """Forecast with a pretrained Chronos model (Ansari et al., 2025), through the ``chronos-forecasting`` library.

    It needs ``pip install ".[pretrained]"``. The model reads ``seq_len`` steps and gains from many, so use
    ``Windowizer(2048)``. Chronos-2 reads past and known covariates; Chronos-Bolt reads each target alone. The point
    forecast is the median.

    Attributes
    ----------
    revision_ : str or None
        The commit of the model that ``fit`` found, or None for a folder. A saved file holds this, not the weights.
    """

    model: Any = parameter(
        "amazon/chronos-2", "str or path", "An id on the Hugging Face hub, or a folder.", str, os.PathLike
    )
    revision: str | None = parameter(None, "str or None", "A branch, tag or commit. None is the latest.", str, None)
    device: Any = parameter("cpu", "str", '"cpu", "cuda", "cuda:1", "mps" or "auto".', str, torch.device)
    precision: str = parameter(
        "auto",
        '{"auto", "float32", "bf16"}',
        '"auto" is bfloat16 where the processor or GPU has it.',
        one_of("auto", "float32", "bf16"),
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Open the model, downloading it if need be. Nothing is trained.

        Parameters
        ----------
        X : Windows, or array of shape (n, seq_len) or (n, seq_len, channels)
            The output of a :class:`~skts.Windowizer`, or ready-made windows.
        y : array-like, default=None
            With ``Windows``, the target series, row-aligned and not shifted; by default every numeric channel.
            Otherwise the values that follow each window.
        """
        with guarded_fit(self):
            windows, targets, _ = self._learn_targets(X, y)
            require_own_past(self, windows, targets)
            self.scaling_ = windows.channel_scaling()
            self.trained_span_, self.model_ = Span.empty(), os.fspath(self.model)
            self.revision_ = exact_revision(self.model_, self.revision)
            self._pipeline()
        return self

    def _pipeline(self) -> Any:
        device = resolve_device(self.device)
        if self.precision == "auto" and not self.windowed_ and device.type != "mps":
            dtype = torch.float64  # scikit-learn expects the rows of a table to be independent to seven digits
        elif self.precision == "bf16" or (self.precision == "auto" and has_bfloat16(device)):
            dtype = torch.bfloat16
        else:
            dtype = torch.float32
        return open_pipeline(self.model_, self.revision_, device, dtype)

    def _spread_of_blind(self, windows: Windows, targets: Targets, levels: np.ndarray) -> np.ndarray | float:
        """What to add to the quantiles of windows that observe too little to show the model any variation."""
        if targets.channels is None or not (blind := (~np.isnan(targets.past(windows))).sum(1) < 2).any():
            return 0.0
        scale = self.scaling_.of(windows.panel.ids, windows.panel.n_series)[1][windows.series]
        scale = np.where(scale > 0, scale, self.scaling_.typical_scale())[:, targets.channels] * np.abs(targets.slope)
        return (blind * scale)[:, None, :, None] * ndtri(levels)

    def _forecast_part(self, given: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        windows = given.with_last_level(self.horizon_)
        values = channels_in(windows)
        own = values if targets.channels is None else targets.from_channels(values)
        past = values[..., :0] if targets.channels is None else np.delete(values, targets.channels, 2)
        context = Context(own.mT, past.mT, _known_columns(windows, self.horizon_))
        trained, quantiles = own_quantiles(self._pipeline(), context, self.horizon_)
        quantiles = quantiles.swapaxes(1, 2)
        points = at_levels(trained, quantiles, np.array([0.5]))[..., 0]
        if levels is None:
            return Forecast(points)
        return Forecast(points, at_levels(trained, quantiles, levels) + self._spread_of_blind(given, targets, levels))

    def _forecast(self, windows: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        columns = windows.panel.values.shape[1] + windows.panel.known.shape[1]
        parts = split(windows, columns * (windows.seq_len + self.horizon_))
        return join([self._forecast_part(part, targets, levels) for part in parts])
