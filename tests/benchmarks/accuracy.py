"""Forecast errors under the papers' protocol. Every choice is made on validation rows."""

import time
from itertools import product

import numpy as np
from sklearn.ensemble import VotingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import skts

from . import data
from .report import duration, each, verdict

HORIZONS = (96, 192, 336, 720)
LINEAR = {"ETTh1": (0.379, 0.408, 0.440, 0.471), "ETTh2": (0.300, 0.387, 0.490, 0.704), "ILI": (2.208,)}
PUBLISHED = {
    "PatchTST": {"ETTh1": 0.377, "ETTh2": 0.274, "ILI": 1.932},
    "TimeMixer": {"ETTh1": 0.372, "ETTh2": 0.281, "ILI": 1.804},
    "TimesNet": {"ETTh1": 0.389, "ETTh2": 0.334, "ILI": 2.131},
    "Informer": {"ETTh1": 0.865, "ETTh2": 3.755, "ILI": 5.764},
}
INFORMER_GOALS = {"ETTh1": 0.55, "ETTh2": 0.45}
DUET = {"ETTh1": 0.398, "ETTh2": 0.334}


def error(estimator, name, part, stride=1):
    """The MSE on the "validation" or "test" rows, standardised by the training rows."""
    frame, train, test = data.split(name)
    rows, start = (frame[:test], train) if part == "validation" else (frame, test)
    by_target = skts.backtest(estimator, rows, start=start, stride=stride).metrics("target")["mse"]
    return float((by_target / frame[:train].var(ddof=0)).mean())


def fit(family, name, horizon, seq_len, **params):
    """Fit on the training rows; a network stops early on the validation rows."""
    frame, train, test = data.split(name)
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
    "PatchTST": (512, {"patch_len": 24, "stride": 24, "dropout": 0.3}),
    "TimeMixer": (336, {"e_layers": 1, "d_model": 8, "d_ff": 16, "dropout": 0.3, "epoch_size": 4096}),
    "TimesNet": (96, {"top_k": 3, "num_kernels": 3, "e_layers": 1, "d_model": 32, "dropout": 0.3, "lr": 5e-4}),
    "Informer": (96, {"factor": 1, "d_model": 16, "e_layers": 1, "lr": 5e-3}),
}


def run(family, name, seq_len, params, seed=0):
    """The validation loss, test MSE and seconds of one fit."""
    start = time.perf_counter()
    pipe = fit(family, name, 24 if name == "ILI" else 96, seq_len, random_state=seed, **params)
    spent = time.perf_counter() - start
    return min(pipe["m"].history_[:, "valid_loss"]), error(pipe, name, "test"), spent


def network_row(family, name):
    candidates = [(LOOK_BACK[family], {}), ALTERNATIVE[family]]
    if name == "ILI":
        candidates = [(104, {}), (36, {}), (104, ALTERNATIVE[family][1])]
    runs = [run(family, name, *candidate) for candidate in candidates]
    chosen = int(np.argmin([loss for loss, _, _ in runs]))
    seeds = [runs[chosen][1]] + [
        run(family, name, *candidates[chosen], seed)[1] for seed in (1, 2) if runs[chosen][2] < 300
    ]
    paper = PUBLISHED[family][name]
    goal = INFORMER_GOALS.get(name) if family == "Informer" else None
    default, mean, (seq_len, params) = runs[0][1], np.mean(seeds), candidates[chosen]
    spread = f" ({min(seeds):.3f} to {max(seeds):.3f})" if len(seeds) > 1 else ""
    return [
        family,
        name,
        f"{paper:.3f}" + (f" (target {goal})" if goal else ""),
        f"{default:.3f}, {verdict(default <= 1.05 * (goal or paper))}",
        duration(runs[0][2]),
        f"{seq_len}, {'alternative' if params else 'defaults'}",
        f"{mean:.3f}{spread}, {verdict(mean <= (goal or 1.02 * paper))}",
    ]


def networks():
    header = [
        "Model",
        "Data",
        "Published",
        "Defaults: within 5%",
        "Their fit, one thread",
        "Chosen",
        "Chosen: within 2%",
    ]
    return header, each(lambda case: network_row(*case), [(family, name) for family in PUBLISHED for name in LINEAR])


def vote(horizon, losses, look_backs):
    """The mean of DLinear models, on the channels as a panel: a VotingRegressor takes one target."""
    settings = {"mse": {}, "mae": {"max_epochs": 3, "batch_size": 512, "epoch_size": None, "lr": 3e-4}}
    members = []
    for loss, seq_len in product(losses, look_backs):
        model = skts.DLinearRegressor(pred_len=horizon, loss=loss, random_state=0, **settings[loss])
        members.append(
            (f"{loss} {seq_len}", Pipeline([("win", skts.Windowizer(seq_len, id_col="variable")), ("m", model)]))
        )
    return members


def best_row(name, horizon):
    frame, train, test = data.split(name)
    long = frame.melt(ignore_index=False)

    def score(estimator, X, y, start=frame.index[train], stride=5):
        return -skts.backtest(estimator, X, y, start=start, stride=stride).metrics(standardize=True)["mse"]

    options = product([["mse"], ["mae"], ["mse", "mae"]], [[336], [720], [336, 720]])
    known = long[long.index < frame.index[test]]
    fold = np.flatnonzero(known.index < frame.index[train]), np.flatnonzero(known.index >= frame.index[train])
    grid = {"estimators": [vote(horizon, *option) for option in options]}
    search = GridSearchCV(VotingRegressor([]), grid, scoring=score, cv=[fold], refit=False, error_score="raise")
    model = VotingRegressor(**search.fit(known, known.value).best_params_)
    model.fit(known.iloc[fold[0]], known.value.iloc[fold[0]])
    return ", ".join(label for label, _ in model.estimators), -score(model, long, long.value, frame.index[test], 1)


def best():
    def rows():
        for name, goal in DUET.items():
            start = time.perf_counter()
            results = list(each(lambda horizon, name=name: best_row(name, horizon), HORIZONS))
            for horizon, (members, mse) in zip(HORIZONS, results):
                yield [name, horizon, members, f"{mse:.3f}", ""]
            mean, spent = np.mean([mse for _, mse in results]), duration(time.perf_counter() - start)
            yield [
                name,
                "mean",
                f"all searches took {spent}",
                f"{mean:.4f}",
                f"under DUET's {goal}, {verdict(mean < goal)}",
            ]

    return ["Data", "Horizon", "Members (loss, `seq_len`)", "Test MSE", "Target"], rows()
