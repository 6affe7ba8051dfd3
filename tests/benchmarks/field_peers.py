"""Other forecasters on the field suite.

Each takes a task and returns the points ``(windows, series, horizon)`` and the quantiles, which add an axis of LEVELS.
Series are in the order of their sorted ids. AutoGluon pins versions that conflict with ours, so it runs in an
environment of its own, whose Python the variable SKTS_AUTOGLUON_PYTHON names. That Python runs this file as a script.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

LEVELS = np.round(np.arange(1, 10) / 10, 1)
CHRONOS = "amazon/chronos-2"
CHRONOS_STEPS = 2048  # its look-back, here and in skts
SMOOTHED_STEPS = 2500  # the most that statsforecast is given of a series


def _stacked(rounds, horizon):
    """Each round's quantiles as one array, with the median as the point forecast."""
    quantiles = np.stack([np.reshape(one, (-1, horizon, len(LEVELS))) for one in rounds]).astype(np.float64)
    return quantiles[..., len(LEVELS) // 2], quantiles


def _without_gaps(history):
    return history.assign(y=history.groupby("id").y.ffill().groupby(history.id).bfill())


def seasonal_naive(task):
    """The last season again, with normal quantiles that widen with each further season."""
    seasons, phase = np.divmod(np.arange(task.horizon), task.season)

    def forecast(y):
        deviation = np.sqrt(np.mean((y[task.season :] - y[: -task.season]) ** 2) * (seasons + 1))
        return y[-task.season :][phase, None] + deviation[:, None] * norm.ppf(LEVELS)

    histories = (_without_gaps(history).groupby("id").y for history, _ in task.rounds())
    return _stacked(([forecast(y.to_numpy()) for _, y in history] for history in histories), task.horizon)


def statsforecast(task):
    """The mean of ETS and Theta, or MSTL for steps below a day, fitted anew in each round."""
    from statsforecast.models import MSTL, AutoETS, AutoTheta

    if task.frame.groupby("id").time.diff().median() < pd.Timedelta(days=1):
        models = [MSTL([task.season, 7 * task.season])]
    else:
        models = [AutoETS(task.season), AutoTheta(task.season)]
    widths = [20, 40, 60, 80]
    columns = [*(f"lo-{width}" for width in widths[::-1]), "mean", *(f"hi-{width}" for width in widths)]

    def forecast(y):
        each = [model.forecast(y[-SMOOTHED_STEPS:], task.horizon, level=widths) for model in models]
        # The band of ETS with multiplicative errors explodes on some promoted items. Theta then stands alone.
        each = [one for one in each if one["hi-80"].max() <= 10 * np.abs(y).max()] or each
        return np.sort(np.mean([[one[name] for name in columns] for one in each], 0).T, -1)

    histories = (_without_gaps(history).groupby("id").y for history, _ in task.rounds())
    return _stacked(([forecast(y.to_numpy(np.float64)) for _, y in history] for history in histories), task.horizon)


def chronos(task):
    """Chronos-2 in float32 through its own library, with the known covariates."""
    import torch
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(CHRONOS, dtype=torch.float32)

    def forecast(history, ahead):
        history = history.groupby("id").tail(CHRONOS_STEPS)
        inputs = [
            {
                "target": past.y.to_numpy(np.float32),
                "past_covariates": {name: past[name].to_numpy(np.float32) for name in task.known},
                "future_covariates": {name: future[name].to_numpy(np.float32) for name in task.known},
            }
            for (_, past), (_, future) in zip(history.groupby("id"), ahead.groupby("id"))
        ]
        return torch.cat(pipeline.predict_quantiles(inputs, task.horizon, LEVELS.tolist())[0]).numpy()

    return _stacked((forecast(*pair) for pair in task.rounds()), task.horizon)


def autogluon(task, time_limit=None):
    """AutoGluon-TimeSeries' ensemble, with a limit of 2 to 6 minutes that follows the size of the task."""
    time_limit = time_limit or int(np.clip(len(task.frame) / 400, 120, 360))
    with tempfile.TemporaryDirectory() as folder:
        for number, (history, ahead) in enumerate(task.rounds()):
            history.to_parquet(f"{folder}/history-{number}.parquet")
            ahead.drop(columns="y").to_parquet(f"{folder}/ahead-{number}.parquet")
        arguments = [folder, task.freq, task.horizon, task.season, task.windows, time_limit, *task.known]
        # -I keeps this folder and PYTHONPATH, whose modules are ours, out of the other environment.
        subprocess.run([os.environ["SKTS_AUTOGLUON_PYTHON"], "-I", __file__, *map(str, arguments)], check=True)
        return _stacked(np.load(f"{folder}/quantiles.npy"), task.horizon)


def _run_autogluon(folder, freq, horizon, season, windows, time_limit, *known):
    """In AutoGluon's environment: fit on the first history in the folder, and forecast from each."""
    from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

    def read(name):
        frame = pd.read_parquet(Path(folder) / f"{name}.parquet").astype({"time": "datetime64[ns]"})
        return TimeSeriesDataFrame.from_data_frame(frame, id_column="id", timestamp_column="time")

    members = ["SeasonalNaive", "ETS", "Theta", "RecursiveTabular", "DirectTabular", "TemporalFusionTransformer"]
    predictor = TimeSeriesPredictor(
        target="y",
        known_covariates_names=list(known),
        prediction_length=int(horizon),
        freq=freq,
        eval_metric="SQL",
        eval_metric_seasonal_period=int(season),
        quantile_levels=LEVELS.tolist(),
        path=f"{folder}/predictor",
        verbosity=1,
    )
    hyperparameters = {name: {} for name in members} | {"Chronos2": {"model_path": CHRONOS}}
    predictor.fit(read("history-0"), hyperparameters=hyperparameters, time_limit=int(time_limit), random_seed=0)
    print("AutoGluon fitted", predictor.model_names(), flush=True)
    rounds = [
        predictor.predict(read(f"history-{number}"), read(f"ahead-{number}") if known else None)
        for number in range(int(windows))
    ]
    np.save(f"{folder}/quantiles.npy", [one.sort_index()[list(map(str, LEVELS))].to_numpy() for one in rounds])


if __name__ == "__main__":
    _run_autogluon(*sys.argv[1:])
