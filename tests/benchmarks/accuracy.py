"""Forecast errors under the papers' protocol. Every choice is made on validation rows."""

from sklearn.pipeline import Pipeline

import skts

from . import data
from .report import DEVICE, each, verdict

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


def fit(family, name, horizon, seq_len, **params):
    """Fit on the training rows alone."""
    frame, train, _ = data.split(name)
    model = getattr(skts, f"{family}Regressor")(pred_len=horizon, **{"random_state": 0} | params)
    return Pipeline([("win", skts.Windowizer(seq_len)), ("m", model)]).fit(frame[:train])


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
ALTERNATIVE = {"TimeMixer": (336, {"e_layers": 1, "d_model": 8, "d_ff": 16, "mixup": 0.5})}


def run(case):
    """The test MSE with defaults, and that of the candidate which the validation rows choose."""
    family, name = case
    horizon, seq_len = (24, 104) if name == "ILI" else (96, LOOK_BACK[family])
    fits = [fit(family, name, horizon, seq_len, device=DEVICE)]
    if family in ALTERNATIVE and name != "ILI":
        seq_len, params = ALTERNATIVE[family]
        fits.append(fit(family, name, horizon, seq_len, device=DEVICE, **params))
    chosen = min(fits, key=lambda pipe: error(pipe, name, "validation")) if len(fits) > 1 else fits[0]
    default = error(fits[0], name, "test")
    return default, default if chosen is fits[0] else error(chosen, name, "test"), chosen is fits[0]


def networks():
    def rows():
        cases = [(family, name) for family in sorted(PUBLISHED, reverse=True) for name in LINEAR]
        for (family, name), (default, chosen, same) in zip(cases, each(run, cases)):
            paper, goal = PUBLISHED[family][name], INFORMER_GOALS.get(name) if family == "Informer" else None
            yield [
                family,
                name,
                f"{paper:.3f}" + (f" (target {goal})" if goal else ""),
                f"{default:.3f}, {verdict(default <= 1.05 * (goal or paper))}",
                "defaults" if same else "alternative",
                f"{chosen:.3f}, {verdict(chosen <= (goal or 1.02 * paper))}",
            ]

    return ["Model", "Data", "Published", "Defaults: within 5%", "Chosen", "Chosen: within 2%"], rows(), (), DEVICE
