"""The models that pin a release, the data they were fitted on, and the answers that they must keep giving.

``python -m tests.released FOLDER`` writes the files of the installed release, and their answers.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skts

FAMILIES = ["DLinear", "Informer", "PatchTST", "TimeMixer", "TimesNet"]
SIZES = {"d_model": 4, "d_ff": 4, "e_layers": 1, "top_k": 2, "num_kernels": 2, "n_heads": 2}
TRAIN, ROWS, AHEAD = 160, 240, 4


def series(seed=0, freq="h", zone=None):
    """A target with a few gaps, a past covariate, and two covariates that are known in advance."""
    random, t = np.random.default_rng(seed), np.arange(ROWS)
    frame = pd.DataFrame(index=pd.date_range("2021-03-20", periods=ROWS, freq=freq, tz=zone, name="time"))
    frame["price"], frame["kind"] = random.uniform(1, 2, ROWS), random.choice(["a", "b"], ROWS)
    frame["past"] = np.cos(t / 3) + random.normal(0, 0.1, ROWS)
    frame["y"] = 10 + np.sin(t * np.pi / 6) - frame.price + (frame.kind == "a") + random.normal(0, 0.1, ROWS)
    return frame.assign(y=frame.y.mask(t % 23 == 7))


def panel():
    parts = {f"s{i}": series(i, "D").assign(y=lambda d, i=i: d.y * 10**i) for i in range(3)}
    return pd.concat(parts, names=["id"]).reset_index().sort_values("time", kind="stable", ignore_index=True)


def tiny(family, task="Regressor", **params):
    model = getattr(skts, family + task)(max_epochs=2, epoch_size=64, lr=1e-2, random_state=0)
    sizes = {name: size for name, size in SIZES.items() if name in model.get_params()}
    return model.set_params(**sizes | params)


def forecaster(family="DLinear", *between, model=None, **window):
    return make_pipeline(skts.Windowizer(12, **window), *between, tiny(family, pred_len=AHEAD, **model or {}))


@dataclass
class Case:
    """An estimator, and the rows of which it learns the first two thirds."""

    estimator: object
    X: object
    y: object = None
    forecasts: bool = True

    def fit(self, estimator):
        rows = len(self.X) * TRAIN // ROWS
        return estimator.fit(self.X[:rows], None if self.y is None else self.y[:rows])

    def answers(self, estimator):
        if is_classifier(estimator):
            return {"proba": estimator.predict_proba(self.X)}
        if is_outlier_detector(estimator):
            return {"decision": estimator.decision_function(self.X)}
        if not is_regressor(estimator):
            return {"filled": estimator.transform(self.X).select_dtypes("number").to_numpy()}
        if not self.forecasts:
            return {"predict": estimator.predict(self.X)}
        last = AHEAD * len(self.X) // ROWS
        history, future = self.X[:-last], self.X[-last:]
        return {
            "predict": estimator.predict(self.X[len(self.X) * TRAIN // ROWS :]),
            "forecast": skts.forecast(estimator, history, AHEAD, future=future).to_numpy(),
            "quantiles": skts.forecast(estimator, history, AHEAD, future=future, quantiles=[0.2, 0.8]).to_numpy(),
            "backtest": skts.backtest(estimator, self.X, start=-24, steps=AHEAD).metrics()[["mae", "mase"]].to_numpy(),
        }


def _every_estimator(families):
    plain = series()[["y", "past"]]
    samples = np.random.default_rng(0).normal(size=(60, 12, 2))
    labels = np.where(samples[:, :, 0].mean(1) > 0, "up", "down")
    for family in families:
        yield f"{family}Regressor", Case(forecaster(family), plain)
        yield f"{family}Classifier", Case(tiny(family, "Classifier"), samples, labels)
        yield f"{family}Imputer", Case(tiny(family, "Imputer", seq_len=12), plain)
        yield f"{family}Detector", Case(make_pipeline(skts.Windowizer(12), tiny(family, "Detector")), plain)
    if "TimesNet" not in families:
        return
    ragged = [sample[: 6 + i % 7] for i, sample in enumerate(samples)]
    yield "ragged", Case(tiny("TimesNet", "Classifier"), ragged, labels)
    yield "samples", Case(tiny("PatchTST"), samples, samples[:, -3:].cumsum(1), forecasts=False)
    yield "samples_detector", Case(tiny("DLinear", "Detector"), samples)


def _pipelines():
    one, many, known = series(), panel(), ["price", "kind"]
    whole, zoned = one[["y"]].interpolate(), series(zone="Europe/Berlin")[["y"]]
    yield "past", Case(forecaster(), one[["y", "past"]], one.y)
    yield "known", Case(forecaster(known=known), one, one.y)
    yield "known_network", Case(forecaster("Informer", known=known), one, one.y)
    yield "panel", Case(forecaster("PatchTST", model={"clip": (0, None)}, id_col="id", known=known), many, many.y)
    yield (
        "series_scaler",
        Case(forecaster("DLinear", skts.SeriesScaler("robust"), id_col="id"), many[["id", "time", "y"]]),
    )
    yield "window_normalizer", Case(forecaster("TimeMixer", skts.WindowNormalizer("last")), whole)
    yield "zone", Case(forecaster("TimeMixer"), zoned)
    grid = {"windowizer__seq_len": [6, 12]}
    yield "search", Case(GridSearchCV(forecaster(), grid, cv=skts.TimeSplit(2), scoring=skts.scorer("mae")), whole)
    members = [("linear", forecaster()), ("patch", forecaster("PatchTST"))]
    yield "vote", Case(VotingRegressor(members, weights=[2, 1]), whole, whole.y)
    yield "target", Case(TransformedTargetRegressor(forecaster(), transformer=StandardScaler()), whole, whole.y)
    yield "ridge", Case(make_pipeline(skts.Windowizer(12), Ridge()), whole, whole.y)


def _new_in_format_2():
    from .registry import Research, ResearchTasks

    one, many, known = series(), panel(), ["price", "kind"]
    plain, usual = one[["y", "past"]], dict(_every_estimator(["TCN"]))

    def windowed(model, **window):
        return make_pipeline(skts.Windowizer(12, **window), model)

    yield from _every_estimator(["TiDE", "TCN"])
    yield "SeasonalNaiveRegressor", Case(windowed(skts.SeasonalNaiveRegressor(pred_len=AHEAD)), plain)
    chronos = skts.ChronosRegressor(pred_len=AHEAD, model="amazon/chronos-bolt-tiny", precision="float32")
    yield "ChronosRegressor", Case(windowed(chronos), plain)
    ensemble = skts.EnsembleRegressor(pred_len=AHEAD, random_state=0)
    yield "EnsembleRegressor", Case(windowed(ensemble, id_col="id", known=known), many, many.y)
    yield "AdapterRegressor", Case(forecaster("Adapter", model={"module": Research}), plain)
    yield "AdapterImputer", Case(tiny("Adapter", "Imputer", module=ResearchTasks, seq_len=12), plain)
    yield "AdapterDetector", Case(windowed(tiny("Adapter", "Detector", module=ResearchTasks)), plain)
    classifier = tiny("Adapter", "Classifier", module=ResearchTasks)
    yield "AdapterClassifier", replace(usual["TCNClassifier"], estimator=classifier)
    shop = many.drop(columns=["past", "kind"]).assign(store=many.id == "s0", stocked=many.price > 1.1)
    shop_model = forecaster("TiDE", id_col=["store", "id"], known=["price"], weight_col="stocked")
    yield "shop", Case(shop_model, shop)


def cases(file_format=1):
    return dict([*_every_estimator(FAMILIES), *_pipelines(), *(_new_in_format_2() if file_format > 1 else ())])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, case in cases(1 if skts.__version__.startswith("0.1") else 2).items():
        fitted = case.fit(case.estimator)
        skts.save(fitted, folder / f"{name}.skts")
        np.savez_compressed(folder / f"{name}.npz", **case.answers(fitted))
