"""From raw windows to forecasts in the user's units."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..limits import require_memory
from ..nn.heads import ForecastHead
from ..nn.scaling import hide_odd_values
from ..nn.spread import Spread
from ..series.statistics import Scaling
from ..series.targets import Targets
from ..series.windows import Windows
from .builder import BatchBuilder
from .checks import situation_of
from .encoding import Encoding
from .horizons import head_inputs


def to_units(z: Tensor, loc: Tensor, scale: Tensor, targets: Targets) -> Tensor:
    """Standardised forecasts ``(batch, steps, targets)`` in the units of ``y``, given those of their channels."""
    slope, offset = torch.tensor(targets.slope), torch.tensor(targets.offset)
    return torch.addcmul(loc * slope + offset, z.double(), scale * slope)


def quantiles_in_units(z: Tensor, loc: Tensor, scale: Tensor, targets: Targets) -> Tensor:
    """As :func:`to_units`, for ``(batch × targets, steps, levels)``. Gives ``(batch, steps, targets, levels)``."""
    by_level = z.unflatten(0, (-1, len(targets.names))).permute(3, 0, 2, 1)
    return to_units(by_level, loc, scale, targets).permute(1, 2, 3, 0)


@dataclass
class Inference:
    """A fitted forecasting head, with what it needs around it.

    Attributes
    ----------
    output_scaling : Scaling or None
        The statistics of targets that are no channels.
    spread : Spread or None
        None if the model has not learned one.
    odd_limit : float
        A few standardised values beyond this count as unobserved.
    adaptive : bool
        Whether a window of a series that training did not show takes its statistics from itself.
    """

    head: ForecastHead
    encoding: Encoding
    output_scaling: Scaling | None
    spread: Spread | None
    odd_limit: float
    device: torch.device
    dtype: torch.dtype
    adaptive: bool

    def target_scaling(self) -> Scaling | None:
        """The statistics of targets outside ``X``. An unseen series has no window of them, so it gets usual ones."""
        if (scaling := self.output_scaling) is None:
            return None
        return replace(scaling, scale=np.vstack([scaling.scale[:-1], scaling.typical_scale()]))

    def quantiles(self, inputs: dict[str, Tensor], points: Tensor, targets: Targets, levels: np.ndarray) -> Tensor:
        """Standardised ``(batch × targets, steps, levels)``, mirrored for a target that falls as its channel rises."""
        assert self.spread is not None
        situation = situation_of(self.head, inputs, points)
        rising = self.spread.quantiles(situation, levels)
        if (targets.slope > 0).all():
            return rising
        falls = torch.tensor(targets.slope < 0).expand(points.shape[0], -1).reshape(-1, 1, 1)
        return torch.where(falls, self.spread.quantiles(situation, 1 - levels), rising)

    def _builder(self, windows: Windows) -> BatchBuilder:
        steps, horizon = self.head.steps, self.head.backbone.layout.pred_len
        options = {"adaptive": self.adaptive, "dtype": self.dtype}
        return BatchBuilder(windows, self.encoding, steps, horizon, self.device, **options)  # type: ignore[arg-type]

    def _inputs(self, builder: BatchBuilder, rows: slice) -> tuple[dict[str, Tensor], np.ndarray, np.ndarray]:
        inputs, loc, scale = head_inputs(builder, rows)
        if self.adaptive and (inputs["x"].abs() > self.odd_limit).any():
            inputs["x"] = hide_odd_values(inputs["x"], self.odd_limit)
            inputs["observed"] = ~inputs["x"].isnan()
        return inputs, loc, scale

    def forecast(
        self, windows: Windows, targets: Targets, levels: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The points ``(windows, steps, targets)``, and their quantiles at ``levels`` if there is a spread."""
        levels = None if self.spread is None else levels
        shape = (len(windows), self.head.backbone.layout.pred_len, len(targets.names))
        size = 8 * np.prod(shape, dtype=float) * (1 + (0 if levels is None else len(levels)))
        require_memory(size, f"{len(windows):,} forecasts", "Predict fewer rows at once.")
        points = np.empty((shape[0], shape[2], shape[1])).mT
        quantiles = None if levels is None else np.empty((*shape, len(levels)))
        carried = windows.with_last_level(shape[1]) if self.adaptive else windows
        builder = self._builder(carried)
        # A carried level is flat, so the spread reads the windows as they are.
        original = builder if carried is windows or levels is None else self._builder(windows)
        scaling, panel = self.target_scaling(), carried.panel
        external = None if scaling is None else scaling.of(panel.ids, panel.n_series)

        def fill(rows: slice) -> None:
            inputs, *statistics = self._inputs(builder, rows)
            if external is not None:
                statistics = [part[carried.series[rows], None] for part in external]
            elif self.head.targets is not None:
                statistics = [part[..., targets.channels] for part in statistics]
            loc, scale = map(torch.from_numpy, statistics)
            z = self.head(**inputs).cpu()
            if not torch.isfinite(z.sum()):
                raise ValueError("The network's output is not finite: X is far outside the range seen in fit.")
            points[rows] = to_units(z, loc, scale, targets).numpy()
            if quantiles is not None and levels is not None:
                inputs = inputs if original is builder else self._inputs(original, rows)[0]
                quantiles[rows] = quantiles_in_units(
                    self.quantiles(inputs, z, targets, levels), loc, scale, targets
                ).numpy()

        list(builder.map(fill, self.head))
        return points, quantiles
