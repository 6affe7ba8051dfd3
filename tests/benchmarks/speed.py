"""Time beside Darts, neuralforecast and PyPOTS."""

from functools import partial

import numpy as np
from darts import TimeSeries
from darts.metrics import mse
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline

import skts

from . import data, peers
from .report import RATIO_HEADER, duration, race, ratio_row, seconds, verdict

SIZES = {
    "TimesNet": (96, 7, {"d_model": 16, "d_ff": 32, "e_layers": 2, "batch_size": 32, "top_k": 5, "num_kernels": 6}),
    "PatchTST": (
        336,
        2.5,
        {"d_model": 16, "n_heads": 4, "d_ff": 128, "e_layers": 3, "dropout": 0.3, "batch_size": 128},
    ),
    "TimeMixer": (96, 2, {"d_model": 16, "d_ff": 32, "e_layers": 2, "down_sampling_layers": 3, "batch_size": 128}),
    "Informer": (96, 2, {"d_model": 128, "n_heads": 8, "d_ff": 512, "factor": 3, "dropout": 0.05, "batch_size": 32}),
    "TiDE": (336, 2, {"d_model": 256, "batch_size": 32}),
}
PYPOTS = {
    "Imputer": ["DLinear", "Informer", "TimeMixer", "PatchTST", "TimesNet"],
    "Classifier": ["TimesNet", "PatchTST"],
}


def pipeline(family, seq_len, pred_len=96, win=None, **params):
    model = getattr(skts, f"{family}Regressor")(pred_len=pred_len, random_state=0, **params)
    return Pipeline([("win", skts.Windowizer(seq_len, **(win or {}))), ("m", model)])


def etth1():
    frame, train, test = data.split("ETTh1")
    return (frame - frame[:train].mean()) / frame[:train].std(ddof=0), train, test


def dlinear():
    def rows():
        frame, train, test = etth1()
        series, rows = peers.darts_series(frame), frame[:train]
        adam = pipeline("DLinear", 336, solver="adam", max_epochs=1, validation_fraction=0)
        epochs = race(lambda: adam.fit(rows), lambda: peers.darts_dlinear(336, 96, 1).fit(series[:train]))
        ours, theirs = pipeline("DLinear", 336), peers.darts_dlinear(336, 96, 10)
        whole = seconds(lambda: theirs.fit(series[:train]))

        def our_backtest():
            return skts.backtest(ours, frame, start=test, stride=1).metrics()["mse"]

        def their_backtest():
            return theirs.backtest(series, start=test, forecast_horizon=96, stride=1, retrain=False, metric=mse)

        fit = np.median([seconds(lambda: ours.fit(rows)) for _ in range(7)])
        work = f"`fit`: test MSE {our_backtest():.3f}; Darts, 10 epochs, {their_backtest():.3f}"
        yield ratio_row(work, fit, whole, 100, "Darts")
        yield ratio_row("One Adam epoch, batch 32", *epochs, 3, "Darts")
        grid = {"win__seq_len": [96, 192, 336, 512], "m__kernel_size": [13, 25, 49]}
        search = GridSearchCV(pipeline("DLinear", 96), grid, cv=TimeSeriesSplit(3))
        yield ratio_row(
            "Grid of 4 × 3 × 3 folds, against one fit", seconds(lambda: search.fit(rows)), whole, 1, "Darts"
        )
        yield ratio_row(
            "The same, `OT` from all channels", seconds(lambda: search.fit(rows, rows.OT)), whole, 1, "Darts"
        )
        times = race(lambda: skts.forecast(ours, frame), lambda: theirs.predict(96, series), 50)
        yield ratio_row("One `forecast`", *times, 5, "Darts")
        yield ratio_row("`backtest` of 2,785 origins with metrics", *race(our_backtest, their_backtest), 10, "Darts")

    return RATIO_HEADER, rows(), ["darts"]


def fitted_pair(family, frame, steps, **changes):
    """Functions that fit ours and neuralforecast's for as many steps, and return them."""
    seq_len, _, sizes = SIZES.get(family, (336, None, {"batch_size": 32, "solver": "adam"}))
    in_epoch = min(steps, 50)  # an epoch cannot have more windows than the data
    sizes = sizes | changes | {"max_epochs": steps // in_epoch, "validation_fraction": 0, "train_on_latest": False}
    pipe = pipeline(family, seq_len, epoch_size=in_epoch * sizes["batch_size"], **sizes)
    long = peers.long_frame(frame)

    def ours():
        assert sum(pipe.fit(frame)["m"].history_[:, "train_batch_count"]) == steps
        return pipe

    def theirs():
        peer = peers.neuralforecast(family, seq_len, 96, frame.shape[1], steps, pipe["m"].get_params())
        peer.fit(long)
        return peer

    return ours, theirs


def step_times(family, frame, short, long, **changes):
    """Our step and the peer's, each as the difference between a long and a short fit."""
    pairs = [fitted_pair(family, frame, count, **changes) for count in (short, long)]
    for fit in pairs[0]:
        fit()  # to warm up
    times = np.array([[seconds(fit) for fit in pair] for pair in pairs])
    return (times[1] - times[0]) / (long - short)


def steps():
    def rows():
        frame, train, _ = etth1()
        for family, (_, target, _) in SIZES.items():
            times = step_times(family, frame[:train], 2, {"TimesNet": 12, "TiDE": 400}.get(family, 32))
            yield ratio_row(family, *times, target, "neuralforecast")

    return RATIO_HEADER, rows(), ["neuralforecast"]


def cuda():
    def rows():
        frame, train, _ = etth1()
        for family in ("DLinear", *SIZES):
            yield ratio_row(family, *step_times(family, frame[:train], 100, 600, device="cuda"), 2, "neuralforecast")

    return RATIO_HEADER, rows(), ["neuralforecast"], "cuda"


def inference():
    def rows():
        frame, train, test = etth1()
        frame = frame[: test + 95 + 256]
        long = peers.long_frame(frame)
        for family in SIZES:
            ours, theirs = (fit() for fit in fitted_pair(family, frame[:train], 3))
            times = race(partial(skts.forecast, ours, frame), partial(theirs.predict, long), 9)
            yield ratio_row(f"{family} `forecast`", *times, 3, "neuralforecast")
            times = (
                seconds(lambda ours=ours: skts.backtest(ours, frame, start=test, stride=1).metrics()),
                seconds(partial(theirs.cross_validation, long, n_windows=256, step_size=1, use_fitted=True)),
            )
            yield ratio_row(f"{family} `backtest`, 256 origins", *times, 2, "neuralforecast")

    return RATIO_HEADER, rows(), ["neuralforecast"]


def panel():
    def ours(frame):
        return skts.forecast(pipeline("DLinear", 96, 24, {"id_col": "unique_id"}).fit(frame), frame)

    def error(ahead, actual):
        return f"{200 * np.mean(np.abs(ahead - actual) / (np.abs(ahead) + np.abs(actual))):.2f}"

    def rows():
        whole = data.random_panel(10_000, 1024)
        past = whole.ds < whole.ds.iloc[1000]
        frame, actual, out = whole[past].reset_index(drop=True), whole.y[~past].to_numpy(), {}
        out["skts"] = ours(frame).y.to_numpy()
        own, tenth = race(partial(ours, frame), partial(ours, frame[:1_000_000]))

        def neuralforecast():
            peer = peers.NeuralForecast([peers.models.DLinear(24, 96, enable_checkpointing=False, **peers.QUIET)], "D")
            peer.fit(frame)
            out["neuralforecast"] = peer.predict().DLinear.to_numpy()

        def darts():
            series = TimeSeries.from_group_dataframe(frame.astype({"y": "float32"}), "unique_id", "ds", "y")
            model = peers.darts_dlinear(96, 24, 1, batch_size=1024).fit(series, max_samples_per_ts=100)
            out["Darts"] = np.concatenate([one.values()[:, 0] for one in model.predict(24, series)])

        for name, peer, how in (
            ("neuralforecast", neuralforecast, "its defaults"),
            ("Darts", darts, "one epoch on a ninth of the windows"),
        ):
            time = seconds(peer)
            work = f"10,000 series: sMAPE {error(out['skts'], actual)}; peer, {how}, {error(out[name], actual)}"
            yield ratio_row(work, own, time, 10, name)
        yield [
            "1,000 series",
            duration(tenth),
            "",
            f"ten times as many take {own / tenth:.1f}×",
            f"about 10×, {verdict(own / tenth < 13)}",
        ]

    return RATIO_HEADER, rows(), ["neuralforecast", "darts"]


def epoch_times(family, task, epochs, gappy, windows, labels):
    """The seconds of our fit and of PyPOTS's, with that many epochs."""
    model = getattr(skts, family + task)(max_epochs=epochs, validation_fraction=0, random_state=0)
    model.set_params(**SIZES.get(family, (0, 0, {}))[2] | {"batch_size": 32, "epoch_size": len(windows)})
    ours = partial(model.fit, gappy) if task == "Imputer" else partial(model.fit, windows, labels)
    theirs = partial(peers.fit_pypots, family, task, model.get_params(), windows, labels)
    return np.array([seconds(ours), seconds(theirs)] if family == "TimesNet" else race(ours, theirs, rounds=1))


def pypots():
    def rows():
        frame = etth1()[0][: 96 + 319]
        gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.125)
        windows = np.lib.stride_tricks.sliding_window_view(gappy.to_numpy(), 96, axis=0).transpose(0, 2, 1).copy()
        labels = np.arange(len(windows)) % 4
        for task, families in PYPOTS.items():
            for family in families:
                short, long = (epoch_times(family, task, epochs, gappy, windows, labels) for epochs in (1, 4))
                times = (long - short) / 3
                yield ratio_row(family + task, *times, 4 if family == "TimesNet" else 2, "PyPOTS")

    return RATIO_HEADER, rows(), ["pypots"]
