"""What the thread lanes gain on a processor."""

from functools import partial
from unittest.mock import patch

from sklearn.pipeline import make_pipeline

import skts
from skts.training import lanes as thread_lanes

from . import data
from .report import duration, race

STEPS = 20
# The look-back and parameters of networks that run in lanes: their defaults, and the sizes of their papers.
CASES = {
    "DLinear, batch 256": ("DLinear", 336, {"solver": "adam", "batch_size": 256}),
    "PatchTST": ("PatchTST", 96, {"batch_size": 32}),
    "PatchTST, paper": ("PatchTST", 336, {"d_model": 16, "n_heads": 4, "d_ff": 128, "e_layers": 3, "batch_size": 128}),
    "TimeMixer": ("TimeMixer", 96, {"batch_size": 32}),
    "TimeMixer, paper": ("TimeMixer", 96, {"d_model": 16, "d_ff": 32, "down_sampling_layers": 3, "batch_size": 128}),
    "Informer, no distilling": ("Informer", 96, {"distil": False, "batch_size": 32}),
}


def without_lanes(work):
    """Torch then spreads each operation over all its threads."""
    with patch.object(thread_lanes, "MOST_LANES", 1):
        work()


def row(label, work, count=1):
    shared, plain = race(work, partial(without_lanes, work), rounds=3)
    return [label, duration(shared / count), duration(plain / count), f"{plain / shared:.2f}×"]


def lanes():
    def rows():
        frame, train, test = data.split("ETTh1")
        for label, (family, seq_len, params) in CASES.items():
            brief = {"max_epochs": 1, "epoch_size": STEPS * params["batch_size"], "validation_fraction": 0}
            model = getattr(skts, f"{family}Regressor")(pred_len=96, random_state=0, **params, **brief)
            pipe = make_pipeline(skts.Windowizer(seq_len), model)
            yield row(f"{label}: a step, over a `fit` of {STEPS}", partial(pipe.fit, frame[:train]), STEPS)
            yield row(
                f"{label}: `backtest`", lambda pipe=pipe: skts.backtest(pipe, frame, start=test, stride=1).metrics()
            )

    return ["Work", "With lanes", "Without", "Gain"], rows()
