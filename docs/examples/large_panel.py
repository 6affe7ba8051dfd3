"""Fit, backtest and forecast a Parquet panel that no process holds whole.

    python docs/examples/large_panel.py [folder of Parquet files] [scheduler address]

The files need the columns item, day and sold. Without a folder it writes a small panel to ./sales, and without an
address it starts two workers on this machine. The forecasts go to ./forecasts.
"""

import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from sklearn.pipeline import make_pipeline

from skts import DLinearRegressor, Windowizer, backtest, forecast


def write_sales(folder, files=4, items=250):
    """Daily sales with a weekly pattern. Each file holds whole series, which saves a shuffle."""
    Path(folder).mkdir(exist_ok=True)
    days, random = pd.date_range("2024-01-01", periods=140), np.random.default_rng(0)
    for file in range(files):
        index = pd.MultiIndex.from_product([range(file * items, (file + 1) * items), days], names=["item", "day"])
        usual = random.lognormal(3, 1, (items, 1)) * np.where(days.day_of_week < 5, 1, 2)
        sales = pd.DataFrame({"sold": random.poisson(usual).ravel()}, index).reset_index()
        sales.to_parquet(Path(folder) / f"{file}.parquet", index=False)
    return folder


def work(folder):
    sales = dd.read_parquet(folder, columns=["item", "day", "sold"])
    start = sales.day.max().compute() - pd.Timedelta(days=13)
    pipe = make_pipeline(Windowizer(id_col="item", time_col="day"), DLinearRegressor(pred_len=14))
    pipe.fit(sales[sales.day < start])
    print(backtest(pipe, sales, start=start).metrics(season=7).round(3).to_string())
    forecast(pipe.fit(sales), sales, quantiles=[0.1, 0.5, 0.9]).to_parquet("forecasts")


if __name__ == "__main__":
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(*sys.argv[2:3], **({} if sys.argv[2:] else local)):
        work(sys.argv[1] if sys.argv[1:] else write_sales("sales"))
