"""Twelve real forecasting tasks, with defaults, beside the peers."""

import os
import runpy
import time
import warnings
from functools import cache
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

import skts

from . import data, field_peers
from .report import DEVICE, DOCS, each, memory, verdict

FOLDER = data.ROOT.parent / "field"
NAIVE, CHRONOS = "Seasonal naive", "Chronos-2, its library"
PEERS = {NAIVE: field_peers.seasonal_naive, CHRONOS: field_peers.chronos, "statsforecast": field_peers.statsforecast}
if "SKTS_AUTOGLUON_PYTHON" in os.environ:
    PEERS["AutoGluon"] = field_peers.autogluon
HALF_OF_RELEASE = 0.5 * 397 / 294  # the seconds of 0.1's PatchTST, over those of Chronos-2 in the same run
# Each of ours: its family and parameters, the highest score to reach, and the most of Chronos-2's time to take.
OURS = {
    "TiDE": ("TiDE", {}, 0.63, 1 / 3),
    "Ensemble": ("Ensemble", {}, 0.60, 1),
    "DLinear": ("DLinear", {}, 0.70, None),
    "PatchTST": ("PatchTST", {}, 0.66, HALF_OF_RELEASE),
    "TimeMixer": ("TimeMixer", {}, 0.66, HALF_OF_RELEASE),
    "TiDE, seed 1": ("TiDE", {"random_state": 1}, 0.63, 1 / 3),
    "TiDE, seed 2": ("TiDE", {"random_state": 2}, 0.63, 1 / 3),
    "Ensemble, pretrained": ("Ensemble", {"pretrained": True}, 0.565, None),
    "ChronosRegressor": ("Chronos", {}, None, None),
    "Informer": ("Informer", {}, None, None),
    "TimesNet": ("TimesNet", {}, None, None),
}
# The methods in the picture: each one's label, and how far that stands from its point.
LABELS = {
    CHRONOS: ("Chronos-2", 0, 11),
    "statsforecast": ("statsforecast", 0, -11),
    "AutoGluon": ("AutoGluon", 0, 11),
    "DLinear": ("DLinear", 0, 11),
    "TiDE": ("TiDE", 0, 11),
    "PatchTST": ("PatchTST", -12, -11),
    "TimeMixer": ("TimeMixer", 0, 11),
    "Ensemble": ("Ensemble", -10, -11),
    "Ensemble, pretrained": ("Ensemble with Chronos-2", 0, -11),
}


@cache
def tasks():
    return runpy.run_path(str(FOLDER / "field.py"))["tasks"](FOLDER)


def ours(task, family, params):
    params = ({} if family == "Chronos" else {"random_state": 0}) | params
    model = getattr(skts, f"{family}Regressor")(pred_len=task.horizon, device=DEVICE, **params)
    seq_len = field_peers.CHRONOS_STEPS if params.get("pretrained") or family == "Chronos" else "auto"
    pipe = make_pipeline(skts.Windowizer(seq_len, id_col="id", time_col="time", known=task.known or None), model)
    rounds = task.rounds()
    pipe.fit(rounds[0][0])
    options = {"quantiles": field_peers.LEVELS}
    bands = [skts.forecast(pipe, history, future=ahead.drop(columns="y"), **options) for history, ahead in rounds]
    quantiles = np.reshape(bands, (len(rounds), -1, task.horizon, len(field_peers.LEVELS)))
    return quantiles[..., len(field_peers.LEVELS) // 2], quantiles


@cache
def warm_up():
    """Imports are nobody's time."""
    import chronos  # noqa: F401

    make_pipeline(skts.Windowizer(), skts.TiDERegressor(max_epochs=1)).fit(skts.datasets.make_hourly(days=9))


@memory.cache
def run(method, name):
    """The scaled quantile loss, the coverage of the 80% band, and the seconds of fitting and forecasting."""
    warnings.simplefilter("ignore")
    warm_up()
    task, start = tasks()[name], time.perf_counter()
    forecasts = PEERS[method](task) if method in PEERS else ours(task, *OURS[method][:2])
    spent, errors = time.perf_counter() - start, task.score(*forecasts)
    print(f"{method}, {name}: {errors['sql']:.4f}, {errors['coverage']:.0%}, {spent:.1f} s", flush=True)
    return errors["sql"], errors["coverage"], spent


@cache
def results():
    """For each method, ``(tasks, 3)``: the loss over the seasonal naive's, the coverage and the seconds."""
    methods = [*PEERS, *OURS]
    jobs = [(method, name) for method in methods for name in tasks()]
    table = np.reshape(list(each(lambda job: run(*job), jobs)), (len(methods), -1, 3))
    table[..., 0] /= table[0, :, 0].copy()
    return dict(zip(methods, table))


def draw(path):
    """Each method's score against its time."""
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    ax = figure.subplots()
    for method, table in results().items():
        if method in LABELS:
            label, *shift = LABELS[method]
            point, color = (table[:, 2].sum(), geometric_mean(table[:, 0])), "C0" if method in OURS else "C1"
            ax.scatter(*point, color=color, s=45)
            ax.annotate(label, point, shift, textcoords="offset points", color=color, ha="center", va="center")
    ax.set(xscale="log", xlabel="seconds to fit and forecast twelve tasks, on one core")
    ax.set(ylabel="error over the seasonal naive's (lower is better)", title="skts (blue) and its peers (orange)")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter("")
    ax.spines[["top", "right"]].set_visible(False)
    ax.margins(0.13, 0.1)
    figure.savefig(path, dpi=100)


def field():
    draw(DOCS / "field.png")

    def rows():
        for method, (losses, coverage, seconds) in ((method, table.T) for method, table in results().items()):
            score, share = geometric_mean(losses), seconds.sum() / results()[CHRONOS][:, 2].sum()
            honest = int(((coverage >= 0.74) & (coverage <= 0.86)).sum())
            _, _, best, quickest = OURS.get(method, [None] * 4)
            targets = [] if best is None else [f"{best}: {verdict(score <= best)}"]
            targets += [] if quickest is None else [f"{quickest:.2g} of the time: {verdict(share <= quickest)}"]
            targets += [f"nine bands: {verdict(honest >= 9)}"] if method in OURS else []
            cells = [f"{score:.3f}", honest, int((losses > 1).sum()), f"{seconds.sum():.0f}", f"{share:.2f}"]
            yield [method, *cells, "; ".join(targets)]

    header = ["Method", "Score", "Honest bands", "Losses to the naive", "Seconds", "Of Chronos-2's", "Targets"]
    return header, rows(), ["chronos-forecasting", "statsforecast"]


def field_tasks():
    def rows():
        for method, table in results().items():
            yield [method, *(f"{loss:.2f} / {100 * covered:.0f} / {spent:.0f}" for loss, covered, spent in table)]

    return ["Score / coverage in % / seconds", *tasks()], rows()
