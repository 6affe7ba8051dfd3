"""A job that takes in each day's rows and writes tomorrow's forecast, and trains a little once a week."""

from pathlib import Path

import pandas as pd
from sklearn.pipeline import make_pipeline

from skts import PatchTSTRegressor, Windowizer, datasets, forecast, load, save, update

MODEL = Path("nightly.skts")


def set_up(history):
    pipe = make_pipeline(Windowizer(96), PatchTSTRegressor(pred_len=24, max_epochs=3, random_state=0))
    save(pipe.fit(history), MODEL)


def every_night(new_rows):
    """Needs only the day's rows, and is safe to run twice."""
    pipe = update(load(MODEL), new_rows)
    save(pipe, MODEL)  # atomic: a crash here leaves yesterday's file whole
    ahead = forecast(pipe)
    ahead.to_csv(f"forecast-{ahead.index[0]:%Y-%m-%d}.csv")
    print(f"{ahead.index[0]:%Y-%m-%d}: peak load {ahead.load.max():.0f}")


def every_week(recent_rows):
    pipe = load(MODEL)
    pipe[-1].set_params(warm_start=True, max_epochs=1, lr=3e-4)
    save(pipe.fit(recent_rows), MODEL)


df = datasets.make_hourly(days=60)
set_up(df[: 24 * 57])
for day, rows in df[24 * 57 :].groupby(pd.Grouper(freq="D")):
    every_night(rows)
    if day.day_name() == "Wednesday":
        every_week(df[: rows.index[-1]][-24 * 21 :])
