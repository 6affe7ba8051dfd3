"""Forecast errors under the papers' protocol. Every choice is made on validation rows."""

import time
from functools import partial
from statistics import geometric_mean

import numpy as np
from sklearn.pipeline import Pipeline

import skts

from . import data
from .report import DEVICE, duration, each, verdict

HORIZONS = (96, 192, 336, 720)
LINEAR = {"ETTh1": (0.379, 0.408, 0.440, 0.471), "ETTh2": (0.300, 0.387, 0.490, 0.704), "ILI": (2.208,)}
PUBLISHED = {
    "PatchTST": {"ETTh1": 0.377, "ETTh2": 0.274, "ILI": 1.932},
    "TimeMixer": {"ETTh1": 0.372, "ETTh2": 0.281, "ILI": 1.804},
    "TimesNet": {"ETTh1": 0.389, "ETTh2": 0.334, "ILI": 2.131},
    "Informer": {"ETTh1": 0.865, "ETTh2": 3.755, "ILI": 5.764},
}
INFORMER_GOALS = {"ETTh1": 0.55, "ETTh2": 0.45}


def error(estimator, name, part, stride=1):
    """The MSE on the "validation" or "test" rows, standardised by the training rows."""
    frame, train, test = data.split(name)
    rows, start = (frame[:test], train) if part == "validation" else (frame, test)
    by_target = skts.backtest(estimator, rows, start=start, stride=stride).metrics("target")["mse"]
    return float((by_target / frame[:train].var(ddof=0)).mean())


def fit(family, name, horizon, seq_len, fold=0, **params):
    """Fit on the training rows; a network stops early on the validation rows. Each further fold ends earlier."""
    frame, train, test = data.split(name)
    train, test = (end - fold * (test - train) for end in (train, test))
    model = getattr(skts, f"{family}Regressor")(pred_len=horizon, **{"random_state": 0} | params)
    pipe = Pipeline([("win", skts.Windowizer(seq_len)), ("m", model)])
    if family == "DLinear":
        return pipe.fit(frame[:train])
    return pipe.set_params(m__validation_fraction=1 - train / test).fit(frame[:test])


def linear():
    def rows():
        for name, figures in LINEAR.items():
            for horizon, paper in zip((24,) if name == "ILI" else HORIZONS, figures):
                fits = {L: fit("DLinear", name, horizon, L) for L in ((36, 104) if name == "ILI" else (96, 336, 512))}
                chosen = min(fits, key=lambda L, fits=fits, name=name: error(fits[L], name, "validation"))
                mse = error(fits[chosen], name, "test")
                yield [name, horizon, chosen, f"{mse:.3f}", f"{paper:.3f}", f"below, {verdict(mse < paper)}"]
        mse = error(fit("DLinear", "ETTh1", 96, 336), "ETTh1", "test")
        yield ["ETTh1", 96, "336 (fixed)", f"{mse:.3f}", "", f"at most 0.375, {verdict(mse <= 0.375)}"]

    return ["Data", "Horizon", "`seq_len`", "Test MSE", "Published", "Target"], rows()


LOOK_BACK = {"PatchTST": 336, "TimeMixer": 96, "TimesNet": 96, "Informer": 96}
ALTERNATIVE = {
    "PatchTST": (512, {"patch_len": 24, "stride": 12}),
    "TimeMixer": (336, {"e_layers": 1, "d_model": 8, "d_ff": 16, "dropout": 0.3, "epoch_size": 4096}),
    "TimesNet": (96, {"top_k": 3, "num_kernels": 3, "e_layers": 1, "d_model": 32, "dropout": 0.3, "lr": 5e-4}),
    "Informer": (96, {"factor": 1, "d_model": 16, "e_layers": 1, "lr": 5e-3}),
}


FOLDS = {"ETTh1": 1, "ETTh2": 1, "ILI": 3}  # ILI has only 97 validation rows


def candidates(family, name):
    """Look-backs and settings; the first is the default."""
    if name == "ILI":
        return [(104, {}), (36, {}), (104, ALTERNATIVE[family][1])]
    return [(LOOK_BACK[family], {}), ALTERNATIVE[family]]


def trials(family, name, candidate):
    """The jobs that judge a candidate: the first seed on each fold."""
    return [(family, name, candidate, 0, fold) for fold in range(FOLDS[name])]


def run(job):
    """The validation loss, test MSE and seconds of one fit."""
    family, name, candidate, seed, fold = job
    seq_len, params = candidates(family, name)[candidate]
    start = time.perf_counter()
    pipe = fit(family, name, 24 if name == "ILI" else 96, seq_len, fold, random_state=seed, device=DEVICE, **params)
    spent = time.perf_counter() - start
    print(job, duration(spent), flush=True)
    return min(pipe["m"].history_[:, "valid_loss"]), None if fold else error(pipe, name, "test"), spent


def spread(values, digits=3):
    mean, low, high = (f"{value:.{digits}f}" for value in (np.mean(values), min(values), max(values)))
    return f"{mean} ({low} to {high})" if len(values) > 1 else mean


def networks():
    def rows():
        cases = [(family, name) for family in sorted(PUBLISHED, reverse=True) for name in LINEAR]
        jobs = [job for case in cases for i in range(len(candidates(*case))) for job in trials(*case, i)]
        runs = dict(zip(jobs, each(run, jobs)))

        def loss(case, i):
            return geometric_mean(runs[job][0] for job in trials(*case, i))

        chosen = {case: min(range(len(candidates(*case))), key=partial(loss, case)) for case in cases}
        jobs = [(*case, i, seed, 0) for case, i in chosen.items() if runs[*case, i, 0, 0][2] < 300 for seed in (1, 2)]
        runs |= dict(zip(jobs, each(run, jobs)))
        for (family, name), i in chosen.items():
            seeds = [result[1] for job, result in runs.items() if job[:3] == (family, name, i) and not job[4]]
            paper, goal = PUBLISHED[family][name], INFORMER_GOALS.get(name) if family == "Informer" else None
            default, mean = runs[family, name, 0, 0, 0][1], np.mean(seeds)
            seq_len, params = candidates(family, name)[i]
            yield [
                family,
                name,
                f"{paper:.3f}" + (f" (target {goal})" if goal else ""),
                f"{default:.3f}, {verdict(default <= 1.05 * (goal or paper))}",
                f"{seq_len}, {'alternative' if params else 'defaults'}",
                f"{spread(seeds)}, {verdict(mean <= (goal or 1.02 * paper))}",
            ]

    return ["Model", "Data", "Published", "Defaults: within 5%", "Chosen", "Chosen: within 2%"], rows(), (), DEVICE
