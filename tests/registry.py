"""Every family and task, and small versions of them, so that common tests leave none out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import Pipeline
from torch import nn

import skts

FAMILIES = sorted({name.removesuffix("Imputer") for name in skts.__all__ if name.endswith("Imputer")} - {"Adapter"})
TASKS = ["Regressor", "Classifier", "Imputer", "Detector"]
ESTIMATORS = [getattr(skts, family + task) for family in FAMILIES for task in TASKS]
SMALL = {"d_model": 8, "d_ff": 8, "e_layers": 1, "top_k": 2, "num_kernels": 2, "n_heads": 2}

QUICK = ("DLinear", "TiDE")

every_family = pytest.mark.parametrize("family", FAMILIES)
every_family_mostly_slow = pytest.mark.parametrize(
    "family", [pytest.param(family, marks=() if family in QUICK else pytest.mark.slow) for family in FAMILIES]
)


def small(family, task="Regressor", **params):
    model = getattr(skts, family + task)(max_epochs=1, epoch_size=64, random_state=0)
    sizes = {name: size for name, size in SMALL.items() if name in model.get_params()}
    return model.set_params(**sizes | params)


def pipeline(family="DLinear", seq_len=24, pred_len=6, win=None, **params):
    model = small(family, pred_len=pred_len, **params)
    return Pipeline([("win", skts.Windowizer(seq_len, **(win or {}))), ("m", model)])


def waves(rows=300, freq="h", start="2021-03-01", noise=0.05, seed=0, **index):
    t = np.arange(rows)
    values = np.column_stack([10 + np.sin(2 * np.pi * t / 12), -3 + 2 * np.cos(2 * np.pi * t / 8)])
    values += noise * np.random.default_rng(seed).standard_normal(values.shape)
    return pd.DataFrame(values, pd.date_range(start, periods=rows, freq=freq, **index), ["a", "b"])


def panel(lengths=(120, 90, 150), scales=(1.0, 1e3, 1e-3)):
    """A long frame whose series all end on the same day."""
    parts = []
    for i, (rows, scale) in enumerate(zip(lengths, scales)):
        values = scale * (5 + np.sin(2 * np.pi * (np.arange(rows) - rows) / 7 + i))
        values *= 1 + 0.005 * np.random.default_rng(i).standard_normal(rows)
        parts.append(pd.DataFrame({"id": f"s{i}", "time": pd.date_range(end="2022-06-30", periods=rows), "y": values}))
    return pd.concat(parts, ignore_index=True)


class Research(nn.Module):
    """A small encoder-decoder in the research calling convention."""

    def __init__(self, configs):
        super().__init__()
        self.configs = configs
        self.encoder = nn.Linear(configs.seq_len, configs.label_len + configs.pred_len)
        self.decoder = nn.Sequential(nn.Dropout(configs.dropout), nn.Linear(configs.dec_in, configs.c_out))

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec):
        return self.encoder(x_enc.mT).mT + self.decoder(x_dec), None


class ResearchTasks(nn.Module):
    """A small model with the research convention's branches for the other three tasks."""

    def __init__(self, configs):
        super().__init__()
        self.configs = configs
        self.time = nn.Linear(configs.seq_len, configs.seq_len)
        if configs.task_name == "classification":
            self.logits = nn.Sequential(nn.Linear(configs.seq_len * configs.enc_in, 64), nn.GELU())
            self.logits.append(nn.Linear(64, configs.num_class))

    def forward(self, x_enc, x_mark_enc, x_dec, x_mark_dec, mask=None):
        if self.configs.task_name == "classification":
            return self.logits((x_enc * x_mark_enc[..., None]).flatten(1))
        return self.time(x_enc.mT).mT
