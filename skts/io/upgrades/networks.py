"""Tags and upgrades of the regressors, and of the state that all neural estimators share."""

import numpy as np

from ...estimators import dlinear, informer, patchtst, tide, timemixer, timesnet
from ...estimators.clipping import Signs
from ...estimators.regressor import NeuralRegressor
from ...nn.spread import Spread
from ...series.statistics import Scaling
from ...training.encoding import Encoding
from .state import Saved, State, Upgrade, renamed, without


def encoding(state: State) -> State:
    """In format 1 the calendar had effects only beside known columns."""
    return state | {"calendar_effects": False}


def _span(state: State) -> Saved:
    """Three attributes have become one span. Ready-made windows have none."""
    none = np.empty(0, np.int64)
    ids, until, held_out = state.get("trained_ids_"), state.get("trained_until_", none), state.get("held_out_", none)
    return Saved("Span", {"ids": ids, "until": until, "held_out": held_out if len(until) else none})


def regressor(state: State) -> State:
    """Format 1 has no spread, no window scale and no bounds, and only its exact solver trained on the latest rows."""
    solved = "solver" in state and state.get("solver_", "exact") == "exact"
    state = {"mixup": 0.0, "train_on_latest": solved} | renamed(state, pred_len_="horizon_")
    if "weights_" not in state:
        return state
    blueprint = state["blueprint_"]
    head = blueprint["head"] | {"scale": None, "periods": [], "bound": None, "unused": []}
    return without(state, "trained_ids_", "trained_until_", "held_out_") | {
        "blueprint_": blueprint | {"head": head},
        "trained_span_": _span(state),
        "schema_": state["encoding_"]["schema"],
        "signs_": Saved("Signs", {"ids": None, "negative": np.ones((2, head["outputs"]), bool)}),
        "spread_": None,
        "periods_in_data_": [],
        "odd_limit_": np.inf,
    }


TAGS: dict[str, type] = {
    "Encoding": Encoding,
    "Scaling": Scaling,
    "Signs": Signs,
    "Spread": Spread,
    "TiDEClassifier": tide.TiDEClassifier,
    "TiDEDetector": tide.TiDEDetector,
    "TiDEImputer": tide.TiDEImputer,
    "TiDERegressor": tide.TiDERegressor,
    "DLinearRegressor": dlinear.DLinearRegressor,
    "InformerRegressor": informer.InformerRegressor,
    "PatchTSTRegressor": patchtst.PatchTSTRegressor,
    "TimeMixerRegressor": timemixer.TimeMixerRegressor,
    "TimesNetRegressor": timesnet.TimesNetRegressor,
}
UPGRADES: dict[type, Upgrade] = {Encoding: encoding, NeuralRegressor: regressor}
