"""Anomaly detection on labelled public data, beside simple methods and the untrained network."""

import time

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skts

from ..registry import FAMILIES
from . import data
from .report import duration, each, verdict

GROUPS = {"NAB (5 files)": "nab", "SKAB (4 files)": "skab", "UCR 135": "ucr"}
MACHINES = ("1-6", "2-1")
WINDOW = 48
UNTRAINED = {"max_epochs": 1, "epoch_size": 1, "lr": 1e-30}
BRIEF = {"max_epochs": 2, "epoch_size": 1024}  # of the other families, which also leave out the two large machines


def labelled_files():
    """For each file: its group, all rows, the number that train, and the labels of the others."""
    for path in sorted((data.ROOT / "anomaly").glob("*.parquet")):
        frame, group = pd.read_parquet(path), path.name.split("_")[0]
        values, labels = frame.filter(like="x").to_numpy(float), frame.anomaly[~frame.train].to_numpy(bool)
        yield group if group in GROUPS.values() else "nab", values, int(frame.train.sum()), labels


def machines():
    for train, test, labels in map(data.smd, MACHINES):
        yield "smd", np.vstack([train, test]), len(train), labels > 0


def windows(values, train):
    """The standardised window that ends with each training row and each test row; wide data gets shorter ones."""
    steps = WINDOW if values.shape[1] < 20 else 1
    z = StandardScaler().fit(values[:train]).transform(values)
    table = sliding_window_view(z, steps, axis=0).reshape(len(z) - steps + 1, -1)
    return np.split(table, [train - steps + 1])


def z_score(values, train):
    return (StandardScaler().fit(values[:train]).transform(values[train:]) ** 2).mean(1), None


def window_pca(values, train):
    normal, test = windows(values, train)
    axes = PCA(0.9).fit(normal)
    return ((test - axes.inverse_transform(axes.transform(test))) ** 2).mean(1), None


def nearest_window(values, train):
    normal, test = windows(values, train)
    return NearestNeighbors(n_neighbors=1).fit(normal).kneighbors(test)[0][:, 0], None


def detector(family, **params):
    def method(values, train):
        pipe = make_pipeline(skts.Windowizer(), getattr(skts, family + "Detector")(random_state=0, **params))
        decision = pipe.fit(values[:train]).decision_function(values[train - pipe[0].seq_len_ :])[pipe[0].seq_len_ :]
        return -decision, decision < 0

    return method


def measure(method, sets):
    """For each set: its group, the average precision, the share of normal rows that are flagged, and the seconds."""
    rows = []
    for group, values, train, labels in sets:
        start = time.perf_counter()
        scores, flags = method(values, train)
        seconds, false_alarms = time.perf_counter() - start, np.nan if flags is None else flags[~labels].mean()
        rows.append((group, average_precision_score(labels, scores), false_alarms, seconds))
    return pd.DataFrame(rows, columns=["group", "precision", "flagged", "seconds"])


def cells(result):
    files, smd = result[result.group != "smd"], result[result.group == "smd"]
    flagged = files.flagged.dropna()
    return [
        *(f"{files.precision[files.group == group].mean():.3f}" for group in GROUPS.values()),
        f"{files.precision.mean():.3f}",
        f"{flagged.median():.1%}" if len(flagged) else "",
        duration(files.seconds.sum()),
        *([f"{value:.3f}" for value in smd.precision] or [""] * len(MACHINES)),
    ]


def detection():
    files = list(labelled_files())
    everything = [*files, *machines()]
    runs = {
        "Mean squared z-score": (z_score, everything),
        f"PCA of windows of {WINDOW} steps (SMD: of rows)": (window_pca, everything),
        f"Nearest training window of {WINDOW} steps (SMD: row)": (nearest_window, everything),
        "Untrained network": (detector("DLinear", **UNTRAINED), everything),
        "DLinear, defaults": (detector("DLinear"), everything),
    }
    for family in (family for family in FAMILIES if family != "DLinear"):
        runs[f"{family}, 2 epochs of 1,024 windows"] = detector(family, **BRIEF), files

    def rows():
        results = {}
        for name, result in zip(runs, each(lambda run: measure(*run), runs.values())):
            results[name], target = result[result.group != "smd"], ""
            if name == "DLinear, defaults":
                mean, untrained = results[name].precision.mean(), results["Untrained network"].precision.mean()
                target = (
                    f"0.68, {verdict(mean >= 0.68)}; 0.04 above untrained, {verdict(mean >= untrained + 0.04)}; "
                    f"3% flagged, {verdict(results[name].flagged.median() <= 0.03)}"
                )
            yield [name, *cells(result), target]

    summary = ["Mean of the ten", "Normal rows flagged (median)", "Time for the ten"]
    return ["Method", *GROUPS, *summary, *(f"SMD {machine}" for machine in MACHINES), "Target"], rows()
