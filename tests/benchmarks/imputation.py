"""Imputation of real data, beside simple methods and the untrained network."""

import time

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import skts

from ..registry import FAMILIES
from . import data
from .report import duration, each, verdict

UNTRAINED = {"max_epochs": 1, "epoch_size": 1, "lr": 1e-30}
BRIEF = {"max_epochs": 3, "epoch_size": 2048}  # of the families other than DLinear, which also leave out the last set
PAPER = [0.057, 0.069, 0.102]


def etth1():
    """The standardised training rows and test rows, and four masks for the test rows."""
    frame, train, test = data.split("ETTh1")
    frame = (frame - frame[:train].mean()) / frame[:train].std(ddof=0)
    actual, random = frame[test:], np.random.default_rng(0)
    masks = [random.random(actual.shape) < share for share in (0.125, 0.25, 0.5)]
    masks.append(np.broadcast_to((np.arange(len(actual))[:, None] + 90) % 149 < 24, actual.shape))
    return frame[:train], actual, masks


def moved_gaps(frame, rows):
    """A frame with gaps, standardised, under its own mask moved by ``rows``. The rest of it trains."""
    frame = (frame - frame.mean()) / frame.std()
    mask = np.roll(frame.isna(), rows, axis=0) & frame.notna().to_numpy()
    return frame.mask(mask), frame, [mask]


def air_quality(rows=3000):
    raw = pd.read_csv(data.ROOT / "missing/AirQualityUCI.csv", sep=";", decimal=",").dropna(subset="Date")
    times = pd.to_datetime(raw.Date + raw.Time, format="%d/%m/%Y%H:%M:%S")
    frame = raw.iloc[:, 2:15].set_index(times).replace(-200, np.nan)
    return moved_gaps(frame.drop(columns="NMHC(GT)"), rows)  # nine tenths of it are missing


def pollution():
    raw = pd.read_csv(data.ROOT / "missing/pollution.csv")
    frame = raw.set_index(pd.to_datetime(raw[["year", "month", "day", "hour"]])).iloc[:, 5:].drop(columns="cbwd")
    return moved_gaps(frame, 3000)


def interpolation(train):
    return lambda gappy: gappy.interpolate(limit_direction="both")


def iterative(train):
    return IterativeImputer(random_state=0).set_output(transform="pandas").fit(train).transform


def imputer(family, **params):
    return lambda train: getattr(skts, family + "Imputer")(random_state=0, **params).fit(train).transform


def measure(method, sets):
    """The mean squared error under every mask of every set, and the seconds for all."""
    errors, start = [], time.perf_counter()
    for train, actual, masks in sets:
        fill = method(train)
        errors += [(fill(actual.mask(mask)) - actual).pow(2).to_numpy()[mask].mean() for mask in masks]
    return np.array(errors), time.perf_counter() - start


def imputation():
    sets = [etth1(), air_quality(), pollution()]
    masks = ["ETTh1 12.5%", "25%", "50%", "Whole days", "AirQuality", "Beijing PM2.5"]
    methods = {
        "Linear interpolation": interpolation,
        "IterativeImputer": iterative,
        "Untrained network, with the regressions": imputer("DLinear", **UNTRAINED),
        "DLinear, defaults": imputer("DLinear"),
    }
    runs = {name: (method, sets) for name, method in methods.items()}
    for family in (family for family in FAMILIES if family != "DLinear"):
        runs[f"{family}, 3 epochs of 2,048 windows"] = imputer(family, **BRIEF), sets[:-1]

    def rows():
        yield ["TimesNet paper", *PAPER, "", "", "", "", ""]
        results = {}
        for name, (errors, seconds) in zip(runs, each(lambda run: measure(*run), runs.values())):
            results[name], target = errors, ""
            if name.startswith(tuple(FAMILIES)):
                ratio = errors[4] / results["IterativeImputer"][4]
                target = (
                    f"beats interpolation, {verdict((errors < results['Linear interpolation'][: len(errors)]).all())}; "
                    f"AirQuality {ratio:.2f} of IterativeImputer's (0.45), {verdict(ratio <= 0.45)}"
                )
            yield [
                name,
                *(f"{value:.3f}" for value in errors),
                *[""] * (len(masks) - len(errors)),
                duration(seconds),
                target,
            ]

    return ["Method", *masks, "Time for the row", "Target"], rows()
