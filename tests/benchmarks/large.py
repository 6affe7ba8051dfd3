"""A Parquet panel that is larger than the memory of the Dask cluster that forecasts it."""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import psutil
from distributed import Client
from sklearn.pipeline import make_pipeline

import skts

from . import data
from .report import duration, verdict

SERIES, STEPS, IN_A_FILE, HORIZON = 1_000_000, 256, 5000, 14
WORKERS, WORKER_BYTES, ROW_BYTES = 2, 1.5e9, 24


def write_file(number, folder):
    frame = data.random_panel(IN_A_FILE, STEPS, seed=number)
    frame["unique_id"] += number * IN_A_FILE
    frame.to_parquet(folder / f"{number:04}.parquet", index=False, use_dictionary=["unique_id", "ds"])


def work(files, output):
    """The seconds of fitting, of writing a forecast and of a backtest, and the backtest's MASE."""
    panel = dd.read_parquet(files)
    start = panel.head(STEPS).ds.iloc[-HORIZON]
    pipe = make_pipeline(skts.Windowizer(56, id_col="unique_id"), skts.DLinearRegressor(pred_len=HORIZON))
    began = time.perf_counter()
    pipe.fit(panel[panel.ds < start])
    fitted = time.perf_counter()
    skts.forecast(pipe, panel).to_parquet(output, overwrite=True)
    written = time.perf_counter()
    error = skts.backtest(pipe, panel, start=start).metrics()["mase"]
    return fitted - began, written - fitted, time.perf_counter() - written, error


def dask():
    def rows():
        options = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
        with tempfile.TemporaryDirectory() as name, Client(host="127.0.0.1", dashboard_address=None, **options) as pool:
            folder, totals = Path(name), []
            pool.gather(pool.map(write_file, range(SERIES // IN_A_FILE), folder=folder))
            files = sorted(map(str, folder.glob("*.parquet")))
            work(files[:4], folder / "forecasts")  # to warm up
            for series in (SERIES // 5, SERIES):
                *times, error = work(files[: series // IN_A_FILE], folder / "forecasts")
                totals.append(sum(times))
                size, growth = series * STEPS * ROW_BYTES, totals[-1] / totals[0]
                held = psutil.Process().memory_info().rss
                target = (
                    f"{growth:.1f}× the time for 5× the series, {verdict(growth < 6.5)}" if series == SERIES else ""
                )
                cells = [f"{size / 1e9:.1f} GB", *map(duration, times), f"{error:.2f}", f"{held / 1e9:.1f} GB"]
                yield [f"{series:,}", *cells, target]

    header = ["Series", "In memory", "`fit`", "`forecast`", "`backtest`", "MASE", "The client, afterwards", "Linear"]
    return header, rows(), ["dask"]
