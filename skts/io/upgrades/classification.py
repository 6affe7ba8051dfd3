"""Tags and upgrades of the classifiers and the adapter."""

from ...estimators import adapter, dlinear, informer, patchtst, timemixer, timesnet
from .state import Upgrade

TAGS: dict[str, type] = {
    "AdapterRegressor": adapter.AdapterRegressor,
    "DLinearClassifier": dlinear.DLinearClassifier,
    "InformerClassifier": informer.InformerClassifier,
    "PatchTSTClassifier": patchtst.PatchTSTClassifier,
    "TimeMixerClassifier": timemixer.TimeMixerClassifier,
    "TimesNetClassifier": timesnet.TimesNetClassifier,
}
UPGRADES: dict[type, Upgrade] = {}
