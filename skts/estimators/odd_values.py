"""Finding the few values, such as -9999 for "no reading", that an imputer or a detector must not learn from."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..series.panel import Panel
from ..series.statistics import ODD, Scaling
from .units import Units

SPIKE_RANK, SPIKE_SHARE = 4, 0.002  # spikes that come this often are part of a channel's behaviour
FEWEST_ROWS = 50  # with fewer, no spike can be said to be rare


def _lone_spikes(values: np.ndarray, ratio: float) -> np.ndarray:
    """Where a value stands out from its observed neighbours by ``ratio`` times as much as recurring spikes do."""
    frame = pd.DataFrame(values)
    before, after = frame.ffill().shift(1).to_numpy(), frame.bfill().shift(-1).to_numpy()
    height = np.fmax(np.fmax(values - np.fmax(before, after), np.fmin(before, after) - values), 0)
    rank = max(SPIKE_RANK, int(SPIKE_SHARE * len(height)))
    return height > ratio * np.partition(height, -rank, axis=0)[-rank]


def without_odd_values(panel: Panel, tallest_spike: float) -> Panel:
    """The panel in which rare values are unobserved if they lie very far from the rest, or are lone, tall spikes."""
    values = Units.of(panel, Scaling.standard(panel.values, panel.bounds, panel.ids)).standardise(panel.values)
    odd = np.abs(values) > ODD
    if len(values) >= FEWEST_ROWS:
        odd |= _lone_spikes(values, tallest_spike)
    return replace(panel, values=np.where(odd, np.nan, panel.values)) if odd.any() else panel
