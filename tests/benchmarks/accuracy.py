"""Forecast errors under the papers' protocol. Every choice is made on validation rows."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import skts

from . import data
from .report import duration, seconds, verdict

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
