"""Tags of the ensemble and of the regressors that hold no network. Format 1 has none of them."""

from ...estimators.boosting import BoostedTreesRegressor
from ...estimators.chronos import ChronosRegressor
from ...estimators.ensemble import EnsembleRegressor
from ...estimators.members import Member
from ...estimators.naive import SeasonalNaiveRegressor, SmoothingRegressor
from ...forecasting.trees import Trees
from .state import Upgrade

TAGS: dict[str, type] = {
    "BoostedTreesRegressor": BoostedTreesRegressor,
    "ChronosRegressor": ChronosRegressor,
    "EnsembleRegressor": EnsembleRegressor,
    "Member": Member,
    "SeasonalNaiveRegressor": SeasonalNaiveRegressor,
    "SmoothingRegressor": SmoothingRegressor,
    "Trees": Trees,
}
UPGRADES: dict[type, Upgrade] = {}
