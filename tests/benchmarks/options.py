"""What each option or oddity costs, over the same call without it."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.pipeline import make_pipeline

import skts

from . import data
from .report import duration, race, verdict

LEVELS = [0.1, 0.5, 0.9]
MOST = 3


def fitting(X, y=None, seq_len=96, pred_len=24, **win):
    return partial(make_pipeline(skts.Windowizer(seq_len, **win), skts.DLinearRegressor(pred_len=pred_len)).fit, X, y)


def with_gaps(frame, column, rows):
    frame = frame.copy()
    frame.loc[frame.index[rows], column] = np.nan
    return frame


def table_cases():
    """For each option its name, the call with it and the plain call."""
    ett = data.split("ETTh1")[0]
    plain, wide = fitting(ett), np.random.default_rng(0).normal(size=(3000, 1000))
    named, polars = pd.DataFrame(wide).add_prefix("c"), pl.from_pandas(ett.reset_index())
    yield "`fit(X, X)`, an array of 1,000 channels", fitting(wide, wide), fitting(wide)
    yield "`fit(X, X)`, a frame of 1,000 channels", fitting(named, named), fitting(named)
    yield "`fit`, one NaN, `pred_len=720`", *(fitting(X, None, 336, 720) for X in (with_gaps(ett, "OT", [5000]), ett))
    yield "`fit`, 1% of a column missing", fitting(with_gaps(ett, "OT", slice(None, None, 100))), plain
    yield "`fit`, polars", fitting(polars), plain
    yield "`fit`, dates as text", fitting(ett.set_axis(ett.index.astype(str))), plain
    yield "`fit`, a time zone", fitting(ett.tz_localize("UTC").tz_convert("Europe/Paris")), plain
    shift = pd.Categorical(ett.index.hour // 8)
    yield "`fit`, a past category", fitting(ett.assign(shift=shift)), plain
    pipe = fitting(ett[:-2000])()
    ahead, replay = partial(skts.forecast, pipe, ett), partial(skts.backtest, pipe, ett, start=-2000, stride=1)
    yield "`forecast`, quantiles", partial(ahead, quantiles=LEVELS), ahead
    yield "`forecast`, quantiles of running totals", partial(ahead, quantiles=LEVELS, cumulative=True), ahead
    yield "`forecast` of four horizons, quantiles", partial(ahead, steps=96, quantiles=LEVELS), partial(ahead, steps=96)
    yield "`forecast`, polars", partial(skts.forecast, fitting(polars)(), polars), ahead
    yield "`backtest`, quantiles", lambda: replay(quantiles=LEVELS).metrics(), lambda: replay().metrics()
    yield "`backtest`, `gap`", lambda: replay(gap=6).metrics(), lambda: replay().metrics()


def panel_cases():
    long = data.random_panel(3000, 300)
    fit = partial(fitting, seq_len=56, pred_len=14, id_col="unique_id")
    plain, polars = fit(long), pl.from_pandas(long)
    two = long.assign(store=long.unique_id // 100)
    yield "Panel `fit`, polars", fit(polars), plain
    yield "Panel `fit`, two id columns", fit(two, id_col=["store", "unique_id"]), plain
    yield "Panel `fit`, ids as text", fit(long.astype({"unique_id": str})), plain
    yield "Panel `fit`, rows shuffled", fit(long.sample(frac=1, random_state=0)), plain
    yield "Panel `fit`, `fill_absent`", fit(long.sample(frac=0.8, random_state=0).sort_index(), fill_absent=0), plain
    stocked = long.assign(stocked=np.random.default_rng(0).random(len(long)) > 0.02)
    yield "Panel `fit`, stock-outs in `weight_col`", fit(stocked, weight_col="stocked"), plain
    pipe = plain()
    ahead = partial(skts.forecast, pipe, long)
    future = ahead().reset_index().drop(columns="y")
    yield "Panel `forecast`, quantiles", partial(ahead, quantiles=LEVELS), ahead
    yield "Panel `forecast`, `future`", partial(ahead, future=future), ahead
    yield "Panel `forecast`, polars", partial(skts.forecast, pipe, polars), ahead


def options():
    def rows():
        for cases in (table_cases, panel_cases):
            for name, *calls in cases():
                costly, plain = race(*calls, rounds=3)
                ratio = costly / plain
                yield [name, duration(costly), duration(plain), f"{ratio:.1f}×, {verdict(ratio <= MOST)}"]

    return ["Call", "With the option", "Without", f"At most {MOST}×"], rows()
