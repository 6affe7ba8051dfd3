"""Tags and upgrades of the regressors, and of the state that all neural estimators share."""

from ...estimators import dlinear, informer, patchtst, timemixer, timesnet
from ...estimators.regressor import NeuralRegressor
from ...series.statistics import Scaling
from ...training.encoding import Encoding
from .state import Saved, State, Upgrade, renamed, without


def regressor(state: State) -> State:
    """The horizon has a new name, and three attributes have become one span. The first files lack mixup."""
    state = {"mixup": 0.0} | renamed(state, pred_len_="horizon_")
    if "trained_until_" not in state:
        return state
    span = {"ids": state["trained_ids_"], "until": state["trained_until_"], "held_out": state["held_out_"]}
    return without(state, "trained_ids_", "trained_until_", "held_out_") | {"trained_span_": Saved("Span", span)}


TAGS: dict[str, type] = {
    "Encoding": Encoding,
    "Scaling": Scaling,
    "DLinearRegressor": dlinear.DLinearRegressor,
    "InformerRegressor": informer.InformerRegressor,
    "PatchTSTRegressor": patchtst.PatchTSTRegressor,
    "TimeMixerRegressor": timemixer.TimeMixerRegressor,
    "TimesNetRegressor": timesnet.TimesNetRegressor,
}
UPGRADES: dict[type, Upgrade] = {NeuralRegressor: regressor}
