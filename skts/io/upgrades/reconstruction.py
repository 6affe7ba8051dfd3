"""Tags and upgrades of the detectors and imputers."""

from ...estimators import dlinear, informer, patchtst, timemixer, timesnet
from .state import Upgrade

TAGS: dict[str, type] = {
    "DLinearDetector": dlinear.DLinearDetector,
    "DLinearImputer": dlinear.DLinearImputer,
    "InformerDetector": informer.InformerDetector,
    "InformerImputer": informer.InformerImputer,
    "PatchTSTDetector": patchtst.PatchTSTDetector,
    "PatchTSTImputer": patchtst.PatchTSTImputer,
    "TimeMixerDetector": timemixer.TimeMixerDetector,
    "TimeMixerImputer": timemixer.TimeMixerImputer,
    "TimesNetDetector": timesnet.TimesNetDetector,
    "TimesNetImputer": timesnet.TimesNetImputer,
}
UPGRADES: dict[type, Upgrade] = {}
