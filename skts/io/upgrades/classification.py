"""Tags and upgrades of the classifiers, the TCN family and the adapters."""

import numpy as np

from ...estimators import adapter, dlinear, informer, patchtst, tcn, timemixer, timesnet
from ...estimators.classifier import NeuralClassifier
from .state import State, Upgrade

# What lay under a user's ``config`` in format 1.
ADAPTER_DEFAULTS = {
    "embed": "timeF",
    "d_model": 512,
    "d_ff": 2048,
    "n_heads": 8,
    "e_layers": 2,
    "d_layers": 1,
    "factor": 1,
    "moving_avg": 25,
    "dropout": 0.1,
    "activation": "gelu",
    "distil": True,
    "top_k": 5,
    "num_kernels": 6,
    "output_attention": False,
}


def _with_blueprint(state: State, part: str, **added: object) -> State:
    blueprint = state["blueprint_"]
    return state | {"blueprint_": blueprint | {part: blueprint[part] | added}}


def classifier(state: State) -> State:
    """Format 1 has the papers' head, with its prior in the last layer's bias and no calibration."""
    state = state | {"pooling": False, "augment": False, "label_smoothing": 0.0, "channels_first": False}
    if "weights_" not in state:
        return state
    neutral = {"prior": np.zeros(len(state["classes_"]), np.float32), "sharpness": np.ones((), np.float32)}
    return _with_blueprint(state | {"weights_": state["weights_"] | neutral}, "head", pooling=False)


def timemixer_classifier(state: State) -> State:
    """Where channels are mixed, each step's features now end in the channels' trends, which get no weight."""
    if "weights_" not in state or state["blueprint_"]["architecture"]["channel_independence"]:
        return state
    layout, weight = state["blueprint_"]["layout"], state["weights_"]["logits.weight"]
    by_step = np.pad(weight.reshape(len(weight), layout["seq_len"], -1), [(0, 0), (0, 0), (0, layout["channels"])])
    return state | {"weights_": state["weights_"] | {"logits.weight": by_step.reshape(len(weight), -1)}}


def adapter_regressor(state: State) -> State:
    """A module may ask whether a setting exists, so it keeps the defaults and the inputs that it was trained with."""
    if "weights_" not in state:
        return state
    convention = {"defaults": dict(ADAPTER_DEFAULTS), "whole_marks": False, "target": None}
    return _with_blueprint(state | {"convention_": convention}, "architecture", convention_=convention)


TAGS: dict[str, type] = {
    "AdapterClassifier": adapter.AdapterClassifier,
    "AdapterDetector": adapter.AdapterDetector,
    "AdapterImputer": adapter.AdapterImputer,
    "AdapterRegressor": adapter.AdapterRegressor,
    "DLinearClassifier": dlinear.DLinearClassifier,
    "InformerClassifier": informer.InformerClassifier,
    "PatchTSTClassifier": patchtst.PatchTSTClassifier,
    "TCNClassifier": tcn.TCNClassifier,
    "TCNDetector": tcn.TCNDetector,
    "TCNImputer": tcn.TCNImputer,
    "TCNRegressor": tcn.TCNRegressor,
    "TimeMixerClassifier": timemixer.TimeMixerClassifier,
    "TimesNetClassifier": timesnet.TimesNetClassifier,
}
UPGRADES: dict[type, Upgrade] = {
    NeuralClassifier: classifier,
    timemixer.TimeMixerClassifier: timemixer_classifier,
    adapter.AdapterRegressor: adapter_regressor,
}
