"""Tags and upgrades of the detectors and imputers."""

import numpy as np

from ...estimators import dlinear, informer, patchtst, timemixer, timesnet
from ...estimators.anomalies import profile, rows, samples, series, shapes, stretches
from ...estimators.detector import NeuralDetector
from ...estimators.gaps import blend, calendar, cycles, partners
from ...estimators.imputer import NeuralImputer
from .state import Saved, State, Upgrade, without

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
    "SeriesReader": series.SeriesReader,
    "SampleReader": samples.SampleReader,
    "AnomalyProfile": profile.Profile,
    "AnomalyRecord": profile.Record,
    "UsualErrors": rows.UsualErrors,
    "UsualLevels": rows.UsualLevels,
    "UsualStretches": stretches.UsualStretches,
    "StretchGauge": stretches.Gauge,
    "LogScale": stretches.LogScale,
    "ShapeMemory": shapes.Memory,
    "GapBlend": blend.Blend,
    "GapCalendar": calendar.Calendar,
    "GapCycles": cycles.Cycles,
    "GapPartners": partners.Partners,
}


def _detector(state: State) -> State:
    """Format 1 judged single rows: no stretches, no drift, and the same usual error for all series."""
    weights = {"spike": 0.3, "stretch": 0.0, "shape": 0.0, "quiet": 0.0, "level": 1.0, "range": 1.0}
    state = state | {"score_weights": dict(weights), "stretch_len": 1}
    if "weights_" not in state:
        return state
    ones = np.ones_like(state["encoding_"]["scaling"]["loc"])
    errors = {"variance": state["error_variance_"], "blind_variance": state["blind_variance_"], "relative": ones}
    levels = {name: state[f"{name}_"] for name in ("centre", "low", "high", "whitening")}
    parts: State = {
        "errors": Saved("UsualErrors", errors),
        "levels": Saved("UsualLevels", levels | {"steadiness": ones, "margin": 0.25}),
        "stretches": None,
        "records": {},
    }
    if state["windowed_"]:
        reader = Saved("SeriesReader", {"stretch": 1, "least_history": 0})
    else:
        reader = Saved("SampleReader", {"folds": 4})
    state = without(state, "error_variance_", "blind_variance_", *(f"{name}_" for name in levels))
    return state | {"reader_": reader, "profile_": Saved("AnomalyProfile", parts | {"weights": weights, "tail": 10.0})}


def _imputer(state: State) -> State:
    """Format 1 used the network alone, trusted every value, and clipped none."""
    state = state | {"clip": None}
    if "weights_" not in state:
        return state
    negative = state["encoding_"]["scaling"]["loc"] < 0  # all that the file knows of the signs
    return state | {"blend_": None, "tallest_spike_": None, "was_negative_": negative}


UPGRADES: dict[type, Upgrade] = {NeuralDetector: _detector, NeuralImputer: _imputer}
