"""The public data, under ``SKTS_DATA``, and the papers' splits."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(os.environ.get("SKTS_DATA", Path(__file__).parents[3] / "shared" / "data"))


def split(name):
    """A data set up to its last test row, and the rows at which training and validation end."""
    if name == "ILI":
        frame = pd.read_csv(ROOT / "ili/national_illness.csv", index_col=0, parse_dates=True)
        return frame, int(0.7 * len(frame)), len(frame) - int(0.2 * len(frame))
    per_hour, suffix = (4, ".csv.gz") if name.startswith("ETTm") else (1, ".csv")
    frame = pd.read_csv(ROOT / f"ett/{name}{suffix}", index_col=0, parse_dates=True)
    return frame[: 14400 * per_hour], 8640 * per_hour, 11520 * per_hour


def m4_hourly():
    """The training rows, and those with the 48 test steps, as long frames."""
    train, test = (pd.read_csv(ROOT / f"m4/Hourly-{part}.csv", index_col=0) for part in ("train", "test"))
    series = {name: np.append(row.dropna(), test.loc[name]) for name, row in train.iterrows()}
    whole = pd.concat([pd.DataFrame({"id": name, "t": np.arange(len(y)), "y": y}) for name, y in series.items()])
    whole = whole.reset_index(drop=True)
    return whole[whole.groupby("id").cumcount(ascending=False) >= 48], whole


def vic_electricity():
    frame = pd.read_csv(ROOT / "covariates/vic_electricity.csv", index_col="Time", parse_dates=True)
    return frame.tz_convert("Australia/Melbourne").drop(columns="Date")


def smd(machine):
    """Training rows, test rows and test labels."""
    train, test = (
        np.loadtxt(ROOT / f"smd/{part}/machine-{machine}.txt.gz", delimiter=",") for part in ("train", "test")
    )
    return train, test, np.loadtxt(ROOT / f"smd/test_label/machine-{machine}.txt")


def random_panel(series, steps, seed=0):
    """Daily series with a weekly pattern, of very different sizes."""
    random = np.random.default_rng(seed)
    wave = np.sin(2 * np.pi * np.arange(steps) / 7 + random.uniform(0, 7, (series, 1)))
    y = random.lognormal(3, 1, (series, 1)) * (5 + wave + 0.3 * random.standard_normal((series, steps)))
    days = np.tile(pd.date_range("2020-01-01", periods=steps), series)
    return pd.DataFrame({"unique_id": np.arange(series).repeat(steps), "ds": days, "y": y.ravel()})
