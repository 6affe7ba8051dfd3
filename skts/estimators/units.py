"""A location and a scale for every value of a panel."""

from dataclasses import dataclass

import numpy as np

from ..series.panel import Panel
from ..series.statistics import Scaling


@dataclass
class Units:
    """``loc`` and ``scale`` broadcast against the panel's values."""

    loc: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, panel: Panel, scaling: Scaling) -> "Units":
        """Those of each row's series."""
        loc, scale = scaling.of(panel.ids, panel.n_series)
        if panel.ids is None:
            return cls(loc[:1], scale[:1])
        return cls(loc.repeat(panel.lengths, 0), scale.repeat(panel.lengths, 0))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """As float64. A constant, whose scale is 0, has no standardised value and gives NaN."""
        return (values - self.loc) / np.where(self.scale > 0, self.scale, np.nan)
