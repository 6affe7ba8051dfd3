"""The time of every public call, and memory on large input."""

import subprocess
import sys
import tempfile
import textwrap
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.pipeline import make_pipeline

import skts

from ..registry import FAMILIES
from . import data
from .report import duration, seconds, verdict

BRIEF = {"max_epochs": 1, "epoch_size": 64, "random_state": 0}


def timed(estimator, X, calls):
    """The time of each call, the second time round if the first was quick."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        works = [*calls, partial(skts.save, estimator, path), partial(skts.load, path)]
        return [
            "" if work is None else duration(first if (first := seconds(work)) > 0.3 else seconds(work))
            for work in works
        ]


def regressor(family, X, test, **win):
    pipe = make_pipeline(skts.Windowizer(96, **win), getattr(skts, f"{family}Regressor")(pred_len=12, **BRIEF))
    works = [partial(pipe.fit, X[0]), partial(pipe.predict, X[1]), partial(skts.forecast, pipe, X[2])]
    return timed(pipe, X, [*works, lambda: skts.backtest(pipe, X[2], start=-test).metrics()])


def calls():
    def rows():
        yield [
            "`import skts`",
            "",
            duration(seconds(partial(subprocess.run, [sys.executable, "-c", "import skts"], check=True))),
            *[""] * 5,
        ]
        code = "from skts import DLinearRegressor, Windowizer"
        yield [
            "import of an estimator",
            "",
            duration(seconds(partial(subprocess.run, [sys.executable, "-c", code], check=True))),
            *[""] * 5,
        ]
        small = pd.read_csv(data.ROOT / "small/airline-passengers.csv", index_col=0, parse_dates=True)
        wide = pd.DataFrame(
            np.random.default_rng(0).normal(size=(5000, 300)), data.split("ETTh1")[0].index[:5000]
        ).add_prefix("c")
        tables = {"144 rows": (small, 24), "ETTm1": (data.split("ETTm1")[0], 960), "5,000 × 300": (wide, 96)}
        forms = {
            "pandas": lambda d: d,
            "array": pd.DataFrame.to_numpy,
            "polars": lambda d: pl.from_pandas(d.reset_index()),
        }
        long = data.random_panel(1000, 1000)
        late = long.ds >= long.ds.iloc[988]
        for family in FAMILIES:
            for form in forms if family == "DLinear" else ["pandas"]:
                for name, (table, test) in tables.items():
                    parts = [forms[form](part) for part in (table[:-test], table[-test:], table)]
                    yield [f"{family}Regressor", f"{name}, {form}", *regressor(family, parts, test)]
                if form != "array":
                    parts = [
                        pl.from_pandas(part) if form == "polars" else part for part in (long[~late], long[late], long)
                    ]
                    yield [
                        f"{family}Regressor",
                        f"1,000 × 1,000 panel, {form}",
                        *regressor(family, parts, 12, id_col="unique_id"),
                    ]
        for name, table in (("144 rows", small), ("ETTm1, 5,000 rows", tables["ETTm1"][0][:5000])):
            gappy, labels = (table.mask(np.random.default_rng(0).random(table.shape) < 0.1), np.arange(len(table)) % 2)
            for family in FAMILIES:
                imputer = getattr(skts, f"{family}Imputer")(**BRIEF)
                works = [partial(imputer.fit, gappy), partial(imputer.transform, gappy), None, None]
                yield [f"{family}Imputer", name, *timed(imputer, gappy, works)]
                for task in ("Classifier", "Detector"):
                    pipe = make_pipeline(skts.Windowizer(48), getattr(skts, family + task)(**BRIEF))
                    works = [partial(pipe.fit, table, labels), partial(pipe.predict, table), None, None]
                    yield [family + task, name, *timed(pipe, table, works)]

    return [
        "Estimator",
        "Input",
        "`fit`",
        "`predict` or `transform`",
        "`forecast`",
        "`backtest`",
        "`save`",
        "`load`",
    ], rows()


PROGRAM = """
    import resource, sys, time
    import numpy as np, pandas as pd, psutil
    from sklearn.pipeline import make_pipeline
    from skts import DLinearRegressor, Windowizer, backtest

    rows, channels, steps, test = map(int, sys.argv[1:])
    values = np.empty((rows, channels))
    np.random.default_rng(0).standard_normal(out=values)
    frame = pd.DataFrame(values, pd.date_range("2000", periods=rows, freq="15min"), copy=False)
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    pipe = make_pipeline(Windowizer(steps), DLinearRegressor(pred_len=steps)).fit(frame[:-test])
    pipe.predict(frame)
    backtest(pipe, frame, start=-test, stride=steps // 24).metrics()
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before)
"""


def memory():
    def run(*sizes):
        # Through a shell that forks, or the child would inherit this process's peak memory.
        command = ["sh", "-c", '"$0" "$@"; true', sys.executable, "-c", textwrap.dedent(PROGRAM), *map(str, sizes)]
        return [float(word) for word in subprocess.check_output(command, text=True).split()]

    def rows():
        time, peak = run(17_544, 862, 720, 3508)
        yield [
            "862 channels × 17,544 rows, 720 → 720",
            duration(time),
            f"{peak / 1e6:.0f} MB",
            f"under 1 GB, {verdict(peak < 1e9)}",
        ]
        one, ten = (run(69_680 * times, 7, 96, 11_520 * times) for times in (1, 10))
        yield ["7 channels × 69,680 rows (ETTm1's size), 96 → 96", duration(one[0]), f"{one[1] / 1e6:.0f} MB", ""]
        linear = all(large < 12 * small for small, large in zip(one, ten))
        yield ["Ten times the rows", duration(ten[0]), f"{ten[1] / 1e6:.0f} MB", f"at most linear, {verdict(linear)}"]

    return ["Input", "Time", "Peak above the loaded data", "Target"], rows()
