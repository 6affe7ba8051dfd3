"""Classifiers with their defaults on the UCR and UEA archives' splits, beside two baselines."""

import time

import numpy as np
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skts

from ..registry import FAMILIES
from . import data
from .report import duration, verdict

UNIVARIATE = ["GunPoint", "ItalyPowerDemand", "ArrowHead", "OSULeaf", "ACSF1"]
SETS = [*UNIVARIATE, "BasicMotions", "JapaneseVowels"]
MEAN_TARGETS = {"TCN": 94, "DLinear": 68}  # every other family: 80


def load(name):
    return [skts.datasets.load_ts(data.ROOT / f"uea/{name}_{part}.ts") for part in ("TRAIN", "TEST")]


def channels_first(X, steps):
    """The baselines take one array, so samples of unequal length are stretched to ``steps``."""
    at = np.linspace(0, 1, steps)
    return np.array([[np.interp(at, np.linspace(0, 1, len(x)), channel) for channel in x.T] for x in X])


def nearest_neighbour():
    return make_pipeline(FunctionTransformer(lambda X: X.reshape(len(X), -1)), KNeighborsClassifier(1))


def minirocket():
    from aeon.classification.convolution_based import MiniRocketClassifier

    return MiniRocketClassifier(random_state=0)


def measure(model, train, test):
    """Accuracy in percent, log loss, calibration error, and the seconds of fitting and predicting."""
    start = time.perf_counter()
    probabilities = model.fit(*train).predict_proba(test[0])
    seconds = time.perf_counter() - start
    right, confidence = model.classes_[probabilities.argmax(1)] == test[1], probabilities.max(1)
    bins = (10 * confidence).astype(int).clip(max=9)
    miscalibration = np.abs(np.bincount(bins, right - confidence)).sum() / len(right)
    return 100 * right.mean(), log_loss(test[1], probabilities), miscalibration, seconds


def baseline(make, train, test):
    steps = max(map(len, train[0]))
    train, test = ((channels_first(X, steps), y) for X, y in (train, test))
    make().fit(train[0][::4], train[1][::4]).predict(test[0][:2])  # MiniRocket compiles on first use
    return measure(make(), train, test)


def row(name, results, ours):
    accuracy, loss, miscalibration, seconds = np.array(results).T
    mean, count = accuracy[: len(UNIVARIATE)].mean(), len(UNIVARIATE)
    cells = [name, *(f"{value:.1f}" for value in (*accuracy[:count], mean, *accuracy[count:]))]
    times = f"{duration(seconds.mean())}, {duration(seconds.max())}"
    if not ours:  # the baselines give labels, not probabilities
        return [*cells, "", "", times, ""]
    goal, vowels = MEAN_TARGETS.get(name, 80), 97 if name == "TimesNet" else 93
    targets = f"mean {goal}, {verdict(mean >= goal)}; vowels {vowels}, {verdict(accuracy[-1] >= vowels)}"
    targets += f"; 30 s, {verdict(seconds.max() < 30)}" if name == "TCN" else ""
    return [*cells, f"{loss.mean():.2f}", f"{miscalibration.mean():.3f}", times, targets]


def classification():
    splits = [load(name) for name in SETS]

    def rows():
        for name, make in {"1-NN": nearest_neighbour, "MiniRocket (aeon)": minirocket}.items():
            yield row(name, [baseline(make, *split) for split in splits], ours=False)
        for family in sorted(FAMILIES, key=lambda family: family != "TCN"):
            make = getattr(skts, family + "Classifier")
            yield row(family, [measure(make(random_state=0), *split) for split in splits], ours=True)

    scores = [*UNIVARIATE, "Mean of these", *SETS[len(UNIVARIATE) :], "Log loss", "Calibration error"]
    return ["Model", *scores, "Time: mean, longest", "Targets"], rows(), ["aeon"]
