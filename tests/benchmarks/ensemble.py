"""The ensemble, untuned, under the papers' protocol. It is fitted on the training rows only."""

import time
from itertools import product

import numpy as np
from sklearn.pipeline import make_pipeline

import skts

from . import data
from .accuracy import HORIZONS, error
from .report import duration, each, verdict

DUET = {"ETTh1": 0.398, "ETTh2": 0.334}
STRIDE = 13  # between the test origins; it shares no factor with a day or a week


def examine(job):
    """The test MSE of the ensemble and of the seasonal naive, and the seconds of the ensemble's fit."""
    name, horizon = job
    frame, train, _ = data.split(name)
    start = time.perf_counter()
    ours = make_pipeline(skts.Windowizer(), skts.EnsembleRegressor(pred_len=horizon, random_state=0)).fit(frame[:train])
    spent = time.perf_counter() - start
    naive = make_pipeline(skts.Windowizer(), skts.SeasonalNaiveRegressor(pred_len=horizon)).fit(frame[:train])
    return error(ours, name, "test", STRIDE), error(naive, name, "test", STRIDE), spent


def ensemble():
    def rows():
        results = np.reshape(list(each(examine, product(DUET, HORIZONS))), (len(DUET), len(HORIZONS), -1))
        for (name, goal), (ours, naive, spent) in zip(DUET.items(), results.mT):
            target = f"under {goal}, {verdict(ours.mean() < goal)}"
            by_horizon = " ".join(f"{value:.3f}" for value in ours)
            yield [name, by_horizon, f"{ours.mean():.3f}", f"{naive.mean():.3f}", target, duration(spent.sum())]

    header = [f"Test MSE, one origin in {STRIDE}", "By horizon", "Mean", "Seasonal naive", "DUET's mean", "Four fits"]
    return header, rows()
