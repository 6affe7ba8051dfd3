"""Real work, beside baselines computed in the same run."""

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skts

from ..registry import FAMILIES
from . import data
from .report import each, verdict

# Each epoch of TimesNet costs as much as several of any other family's.
BRIEF = {family: {"epoch_size": 4096, "max_epochs": 3 if family == "TimesNet" else 8} for family in FAMILIES}


def model(family, task, **params):
    return getattr(skts, family + task)(random_state=0, **params)


def smape(actual, predicted):
    return float(np.mean(200 * np.abs(actual - predicted) / (np.abs(actual) + np.abs(predicted))))


M4 = {
    "DLinear": {},
    "PatchTST": {"patch_len": 24, "stride": 24, "d_model": 32, "dropout": 0.0, "batch_size": 128, "lr": 3e-3},
}


def m4_backtest(family, log=True, **options):
    train, whole = (frame.assign(y=np.log(frame.y) if log else frame.y) for frame in data.m4_hourly())
    pipe = make_pipeline(
        skts.Windowizer(504, id_col="id", time_col="t"), model(family, "Regressor", pred_len=48, **M4[family])
    )
    return skts.backtest(pipe.fit(train), whole, start=-48, **options)


def m4():
    def rows():
        last = data.m4_hourly()[1].groupby("id").tail(72).y.to_numpy().reshape(-1, 72)
        yield ["Seasonal naive", f"{smape(last[:, 24:], np.tile(last[:, :24], 2)):.2f}", ""]
        yield ["DLinear on raw values", f"{m4_backtest('DLinear', log=False).metrics()['smape']:.2f}", ""]
        for family in M4:
            frame = m4_backtest(family).to_frame()
            error = smape(np.exp(frame.actual), np.exp(frame.forecast))
            yield [f"{family} on logarithms", f"{error:.2f}", f"at most 11.5, {verdict(error <= 11.5)}"]

    return ["Model", "sMAPE", "Target"], rows()


VIC_TEST = 180 * 48


def vic_backtest(family, known=True, **options):
    frame = data.vic_electricity()
    frame = frame if known else frame[["Demand"]]
    win = skts.Windowizer(
        336 if family in ("DLinear", "PatchTST") else 96, known=["Temperature", "Holiday"] if known else None
    )
    pipe = make_pipeline(win, model(family, "Regressor", pred_len=48, **{} if family == "DLinear" else BRIEF[family]))
    return skts.backtest(pipe.fit(frame[:-VIC_TEST]), frame, start=-VIC_TEST, **options)


def covariates():
    def errors(family):
        return [vic_backtest(family, known).metrics()["mae"] for known in (False, True)]

    def rows():
        frame = data.vic_electricity()
        y, when = frame.Demand, frame.index
        features = pd.concat({str(lag): y.shift(lag) for lag in (48, 49, 50, 96, 144, 336, 672)}, axis=1)
        features = features.assign(time=when.hour + when.minute / 60, weekday=when.day_of_week, day=when.day_of_year)
        features = features.join(frame[["Temperature", "Holiday"]])
        trees = HistGradientBoostingRegressor(max_iter=500, random_state=0).fit(features[:-VIC_TEST], y[:-VIC_TEST])
        trees = (trees.predict(features[-VIC_TEST:]) - y[-VIC_TEST:]).abs().mean()
        yield ["Last week", f"{y.diff(336)[-VIC_TEST:].abs().mean():.1f}", "", ""]
        yield ["Boosted trees on lags, calendar and temperature", "", f"{trees:.1f}", ""]
        best = np.inf
        for family, (without, given) in zip(FAMILIES, each(errors, FAMILIES)):
            best, cut = min(best, given), 1 - given / without
            yield [family, f"{without:.1f}", f"{given:.1f}", f"cut by {cut:.0%}; 15% {verdict(cut >= 0.15)}"]
        yield ["The best", "", f"{best:.1f}", f"under 109.5 and the trees, {verdict(best < min(109.5, trees))}"]

    return ["Model", "MAE without", "MAE with covariates", "Target"], rows()


def intervals():
    def etth1(**options):
        frame, train, test = data.split("ETTh1")
        pipe = make_pipeline(skts.Windowizer(336), skts.DLinearRegressor(pred_len=96)).fit(frame[:train])
        return skts.backtest(pipe, frame, start=test, stride=24, **options)

    def rows():
        levels = {"quantiles": [0.025, 0.1, 0.9, 0.975]}
        for name, result in [
            ("M4 Hourly", m4_backtest("DLinear", **levels)),
            ("vic_electricity", vic_backtest("DLinear", **levels)),
            ("ETTh1", etth1(**levels)),
        ]:
            frame = result.to_frame()
            shares = [100 * frame.actual.between(frame[f"q{q}"], frame[f"q{1 - q}"]).mean() for q in (0.1, 0.025)]
            met = max(abs(shares[0] - 80), abs(shares[1] - 95)) <= 5
            yield [name, *(f"{share:.1f}%" for share in shares), f"within 5 points, {verdict(met)}"]

    return ["Data", "80% interval", "95% interval", "Target"], rows()


def small():
    raw = pd.read_csv(data.ROOT / "missing/pollution.csv")
    pollution = (
        raw.set_index(pd.to_datetime(raw[["year", "month", "day", "hour"]])).iloc[:, 5:].astype({"cbwd": "category"})
    )
    airline = pd.read_csv(data.ROOT / "small/airline-passengers.csv", index_col=0, parse_dates=True)
    cases = [(pollution, "pm2.5", 24, 8760), (airline, "Passengers", 12, 24)]
    naive = [frame[target].diff(season)[-test:].abs().mean() for frame, target, season, test in cases]

    def errors(family):
        for frame, target, season, test in cases:
            brief = BRIEF[family] if len(frame) > 1000 else {}
            pipe = make_pipeline(skts.Windowizer(), model(family, "Regressor", pred_len=season, **brief))
            yield skts.backtest(pipe.fit(frame[:-test], frame[target][:-test]), frame, start=-test).metrics()["mae"]

    def rows():
        yield ["Seasonal naive", *(f"{value:.1f}" for value in naive)]
        for family, values in zip(FAMILIES, each(lambda family: list(errors(family)), FAMILIES)):
            yield [family, *(f"{value:.1f}, {verdict(value < bar)}" for value, bar in zip(values, naive))]

    return ["Model", "pollution MAE", "airline MAE"], rows()


def imputation():
    frame, train, test = data.split("ETTh1")
    frame = (frame - frame[:train].mean()) / frame[:train].std(ddof=0)
    actual, random = frame[test:], np.random.default_rng(0)
    masks = [random.random(actual.shape) < share for share in (0.125, 0.25, 0.5)]
    masks.append(np.broadcast_to((np.arange(len(actual))[:, None] + 90) % 149 < 24, actual.shape))

    def errors(fill):
        return np.array([(fill(actual.mask(mask)) - actual).pow(2).to_numpy()[mask].mean() for mask in masks])

    def fitted(family):
        return errors(model(family, "Imputer", **BRIEF[family]).fit(frame[:train]).transform)

    def rows():
        line, paper = errors(lambda gappy: gappy.interpolate(limit_direction="both")), [0.057, 0.069, 0.102]
        yield ["Linear interpolation", *(f"{value:.3f}" for value in line), ""]
        yield ["TimesNet paper", *paper, "", ""]
        for family, values in zip(FAMILIES, each(fitted, FAMILIES)):
            beats = f"beats interpolation: {verdict((values < line).all())}; the paper: "
            beats += "yes" if (values[:3] < paper).all() else "no"
            yield [family, *(f"{value:.3f}" for value in values), beats]

    return ["Model", "12.5%", "25%", "50%", "Whole days", "Target"], rows()


CLASSIFIER = {
    "TimesNet": {"num_kernels": 2, "top_k": 2, "d_model": 64, "e_layers": 1, "dropout": 0.4}
    | {"validation_fraction": 0, "weight_decay": 0.5}
}


def classification():
    (X, y), test = (skts.datasets.load_ts(data.ROOT / f"uea/JapaneseVowels_{part}.ts") for part in ("TRAIN", "TEST"))

    def accuracies(family):
        chosen = {"lengths": "stretch", "loss": torch.nn.CrossEntropyLoss(label_smoothing=0.1)} | CLASSIFIER.get(
            family, {}
        )
        runs = [model(family, "Classifier", **chosen).set_params(random_state=seed) for seed in range(3)]
        return [100 * run.fit(X, y).score(*test) for run in (model(family, "Classifier"), *runs)]

    def rows():
        for family, (default, *seeds) in zip(FAMILIES, each(accuracies, FAMILIES)):
            goal, spread = 97 if family == "TimesNet" else 93, f"{min(seeds):.1f} to {max(seeds):.1f}"
            yield [
                family,
                f"{default:.1f}",
                f"{np.mean(seeds):.1f} ({spread})",
                f"{goal}, {verdict(np.mean(seeds) >= goal)}",
            ]

    return ["Model", "Defaults", "Chosen settings, three seeds", "Target"], rows()


def detection():
    machines = [data.smd(machine) for machine in ("1-6", "2-1")]

    def precision(score):
        return np.array([average_precision_score(labels, score(train, test)) for train, test, labels in machines])

    def z_score(train, test):
        return (StandardScaler().fit(train).transform(test) ** 2).mean(1)

    def pca(train, test):
        scaler = StandardScaler().fit(train)
        axes, z = PCA(0.9).fit(scaler.transform(train)), scaler.transform(test)
        return ((z - axes.inverse_transform(axes.transform(z))) ** 2).mean(1)

    def detector(family):
        pipe = make_pipeline(skts.Windowizer(24), model(family, "Detector", epoch_size=2048, max_epochs=4))
        return precision(lambda train, test: -pipe.fit(train).score_samples(test))

    def rows():
        bars = []
        for name, baseline in (("PCA, 90% of variance", pca), ("Mean squared z-score", z_score)):
            bars.append(precision(baseline))
            yield [name, *(f"{value:.3f}" for value in bars[-1]), "", ""]
        for family, values in zip(FAMILIES, each(detector, FAMILIES)):
            yield [
                family,
                *(f"{value:.3f}" for value in values),
                *(verdict((values > bar).all()) for bar in (np.max(bars, 0), [0.891, 0.208])),
            ]

    return ["Model", "machine-1-6", "machine-2-1", "Beats both baselines", "Beats 0.891 and 0.208"], rows()
