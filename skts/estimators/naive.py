"""Forecasts that need no training: the seasonal naive, and exponential smoothing."""

from typing import Any

import numpy as np

from ..forecasting.smoothing import by_season, smooth_forecast
from ..parameters import COUNT, one_of, parameter, parameters
from ..series.windows import Windows
from ..training.training_set import TrainingSet
from .univariate import UnivariateRegressor


def _latest(values: np.ndarray) -> np.ndarray:
    """The last value along axis 1 that is not NaN, keeping the axis."""
    values = values[:, ::-1]
    return np.take_along_axis(values, (~np.isnan(values)).argmax(1, keepdims=True), 1)


@parameters
class SeasonalNaiveRegressor(UnivariateRegressor):
    """Repeat the last season. This is the baseline that any other model must beat.

    A step that was not observed is taken from an earlier season, or else from the latest observed step. The quantiles
    come from the errors in the training rows. Covariates are not used.

    Attributes
    ----------
    season_ : int
        The steps in a season.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import SeasonalNaiveRegressor, Windowizer, datasets
    >>> pipe = make_pipeline(Windowizer(), SeasonalNaiveRegressor(pred_len=24)).fit(datasets.make_hourly(days=14))
    >>> pipe[-1].season_
    24
    """

    season: Any = parameter(
        "auto",
        'int or "auto"',
        'The steps in a season; 1 repeats the last value. "auto" is the shortest season that the frequency implies and '
        "a window holds, unless the data show another more clearly.",
        COUNT,
        one_of("auto"),
    )

    def _find_periods(self, data: TrainingSet) -> list[int]:
        return super()._find_periods(data) if self.season == "auto" else [int(self.season)]

    def _learn_targets(self, X: Any, y: Any, warm: bool = False) -> Any:
        windows, targets, values = super()._learn_targets(X, y, warm)
        if self.season != "auto" and self.season > windows.seq_len:
            raise ValueError(
                f"season={self.season} is longer than the {windows.seq_len} steps of a window. Raise seq_len."
            )
        self.given_season_ = 1 if self.season == "auto" else int(self.season)
        return windows, targets, values

    @property
    def season_(self) -> int:
        """The steps in a season."""
        return [*self.periods_in_data_, self.given_season_][0]

    def _points(self, windows: Windows, past: np.ndarray, steps: np.ndarray) -> np.ndarray:
        season = _latest(by_season(past, self.season_))[:, 0]
        return np.where(np.isnan(season), np.nan_to_num(_latest(past)), season)[:, steps % self.season_]


@parameters
class SmoothingRegressor(UnivariateRegressor):
    """Exponential smoothing with seasons and a damped trend, tuned to each window. It suits short series."""

    def _points(self, windows: Windows, past: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return smooth_forecast(past, self.periods_in_data_, self.horizon_)[:, steps]
