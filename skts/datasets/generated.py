"""Data for examples that need no download."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def make_hourly(days: int = 365, *, start: str = "2024-01-01", random_state: int | None = 0) -> pd.DataFrame:
    """Generate hourly electricity load, with the temperature that drives it and the price that follows it.

    The load has morning and evening peaks and quiet weekends, and rises in both cold and heat.

    Parameters
    ----------
    days : int, default=365
        How many days.
    start : str, default="2024-01-01"
        The first of them.
    random_state : int or None, default=0
        The seed.

    Returns
    -------
    DataFrame
        The columns ``load``, ``temperature`` and ``price``, indexed by ``time``.

    Examples
    --------
    >>> from skts.datasets import make_hourly
    >>> make_hourly(days=7).shape
    (168, 3)
    """
    time = pd.date_range(start, periods=24 * days, freq="h", name="time")
    shocks = np.random.default_rng(random_state).standard_normal((len(time), 4)).T
    hour, season = time.hour.to_numpy(), 2 * np.pi * (time.day_of_year.to_numpy() - 15) / 365.25

    def drift(shock: np.ndarray, persistence: float) -> np.ndarray:
        return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shock)

    temperature = 14 - 9 * np.cos(season) - 4 * np.cos(2 * np.pi * (hour - 3) / 24) + 3.5 * drift(shocks[0], 0.985)
    routine = 0.7 * np.exp(-(((hour - 9) / 3) ** 2)) + np.exp(-(((hour - 18.5) / 3.2) ** 2))
    routine *= np.where(time.day_of_week < 5, 1.0, 0.6)
    load = 480 + 210 * routine + 0.55 * (temperature - 17) ** 2 + 12 * drift(shocks[1], 0.97) + 6 * shocks[2]
    price = 45 * np.exp((load - 600) / 320 + 0.1 * drift(shocks[3], 0.9))
    return pd.DataFrame({"load": load, "temperature": temperature, "price": price}, time).round(2)
