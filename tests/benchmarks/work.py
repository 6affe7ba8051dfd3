"""Real work, beside baselines computed in the same run."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

import skts

from . import data
from .report import each, verdict

FAMILIES = ["DLinear", "TiDE", "PatchTST"]


def model(family, task, **params):
    return getattr(skts, family + task)(random_state=0, **params)


def smape(actual, predicted):
    return float(np.mean(200 * np.abs(actual - predicted) / (np.abs(actual) + np.abs(predicted))))


def m4_backtest(family, **options):
    train, whole = data.m4_hourly()
    pipe = make_pipeline(skts.Windowizer(504, id_col="id", time_col="t"), model(family, "Regressor", pred_len=48))
    return skts.backtest(pipe.fit(train), whole, start=-48, **options)


def m4():
    def rows():
        last = data.m4_hourly()[1].groupby("id").tail(72).y.to_numpy().reshape(-1, 72)
        yield ["Seasonal naive", f"{smape(last[:, 24:], np.tile(last[:, :24], 2)):.2f}", ""]
        for family in ("DLinear", "TiDE"):
            error = m4_backtest(family).metrics()["smape"]
            yield [family, f"{error:.2f}", f"at most 11.5, {verdict(error <= 11.5)}"]

    return ["Model", "sMAPE", "Target"], rows()


VIC_TEST = 180 * 48


def vic_backtest(family, known=True, **options):
    frame = data.vic_electricity()
    frame = frame if known else frame[["Demand"]]
    win = skts.Windowizer(336, known=["Temperature", "Holiday"] if known else None)
    pipe = make_pipeline(win, model(family, "Regressor", pred_len=48))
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
            pipe = make_pipeline(skts.Windowizer(), model(family, "Regressor", pred_len=season))
            yield skts.backtest(pipe.fit(frame[:-test], frame[target][:-test]), frame, start=-test).metrics()["mae"]

    def rows():
        yield ["Seasonal naive", *(f"{value:.1f}" for value in naive)]
        for family, values in zip(FAMILIES, each(lambda family: list(errors(family)), FAMILIES)):
            yield [family, *(f"{value:.1f}, {verdict(value < bar)}" for value, bar in zip(values, naive))]

    return ["Model", "pollution MAE", "airline MAE"], rows()
