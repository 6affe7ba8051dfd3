"""A shop's job: promotions, totals and new items on orange_juice, and a night's work on 100,000 series."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import skts

from ..registry import FAMILIES
from . import data
from .report import duration, race, seconds, verdict

WEEKS, ROUNDS, BAND = 8, 2, [0.1, 0.9]
IDS, KNOWN = ["store", "brand"], ["price", "deal", "feat"]


def orange_juice(develop=False):
    """For each of the field suite's test windows, the history and the rows to forecast. ``develop`` cuts those off."""
    frame = pd.read_parquet(data.ROOT.parent / "field" / "orange_juice.parquet")
    frame[IDS] = frame.pop("id").str.split("_", expand=True)
    frame = frame.sort_values([*IDS, "time"], ignore_index=True)
    left = frame.groupby(IDS).cumcount(ascending=False) - develop * ROUNDS * WEEKS
    return [(frame[left >= cut], frame[left.between(cut - WEEKS, cut - 1)]) for cut in WEEKS * np.arange(ROUNDS, 0, -1)]


def fitted(family, train):
    model = getattr(skts, family + "Regressor")(pred_len=WEEKS, random_state=0)
    return make_pipeline(skts.Windowizer(id_col=IDS, time_col="time", known=KNOWN), model).fit(train)


def coverage_rows(family, rounds):
    pipe, weekly, totals = fitted(family, rounds[0][0]), [], []
    for history, ahead in rounds:
        options = {"future": ahead.drop(columns="y"), "quantiles": BAND}
        inside = ahead.y.between(*skts.forecast(pipe, history, **options).to_numpy().T)
        weekly += inside[(ahead.feat > 0) & ahead.y.notna()].tolist()
        total = pd.Series(ahead.y.to_numpy().reshape(-1, WEEKS).sum(1))
        bands = skts.forecast(pipe, history, cumulative=True, **options).to_numpy()[WEEKS - 1 :: WEEKS]
        totals += total.between(*bands.T)[total.notna()].tolist()
    share = np.mean(weekly)
    yield [f"{family}: advertised weeks in the 80% band", f"{share:.0%}", "", f"at least 72%, {verdict(share >= 0.72)}"]
    share = np.mean(totals)
    target = f"72% to 88%, {verdict(0.72 <= share <= 0.88)}"
    yield [f"{family}: 8-week totals in the 80% band", f"{share:.0%}", "", target]


def cold_start_row(family, rounds):
    """A tenth of the items are withheld from training and from every history."""
    items = rounds[0][0].set_index(IDS).index.unique()
    withheld = items[np.random.default_rng(0).permutation(len(items))[: len(items) // 10]]

    def is_new(frame):
        return frame.set_index(IDS).index.isin(withheld)

    pipe, parts = fitted(family, rounds[0][0][~is_new(rounds[0][0])]), []
    for history, ahead in rounds:
        history, ahead = history[~is_new(history)], ahead[is_new(ahead)]
        ours = skts.forecast(skts.update(pipe, history), future=ahead.drop(columns="y")).y.to_numpy()
        parts.append(ahead.assign(ours=ours, mean=ahead.brand.map(history.groupby("brand").y.mean())).dropna())
    rows = pd.concat(parts)
    ours, mean = ((rows[name] - rows.y).abs().sum() / rows.y.sum() for name in ("ours", "mean"))
    return [
        f"{family}: WAPE of new items",
        f"{ours:.3f}",
        f"the brand's mean {mean:.3f}",
        f"less, {verdict(ours < mean)}",
    ]


def nightly_rows(series=100_000):
    frame = data.random_panel(series, 60)
    today = frame.ds == frame.ds.max()
    window, day = frame[frame.ds > frame.ds.max() - pd.Timedelta(days=28)], frame[today]
    model = skts.DLinearRegressor(pred_len=7, random_state=0)
    pipe = make_pipeline(skts.Windowizer(28, id_col="unique_id"), model).fit(frame[~today])
    night, point = race(
        lambda: skts.forecast(skts.update(pipe, day), quantiles=[0.1, 0.5, 0.9]), lambda: skts.forecast(pipe, window), 3
    )
    label = f"{series:,} series: `update` with a day, then three quantiles"
    beside = f"a point forecast from the last windows {duration(point)}"
    yield [label, duration(night), beside, f"at most twice, {verdict(night <= 2 * point)}"]
    remembered = min(seconds(lambda: skts.forecast(pipe)) for _ in range(3))
    beside = f"a point forecast from memory {duration(remembered)}"
    yield ["The same", duration(night), beside, f"at most twice, {verdict(night <= 2 * remembered)}"]
    with tempfile.TemporaryDirectory() as folder:
        saving = seconds(lambda: skts.save(pipe, Path(folder) / "shop.skts"))
    yield [f"{series:,} series: `save`", duration(saving), "", f"at most 2 s, {verdict(saving <= 2)}"]


def retail():
    def rows():
        rounds = orange_juice()
        for family in sorted({"DLinear", "TiDE"} & set(FAMILIES)):
            yield from coverage_rows(family, rounds)
            yield cold_start_row(family, rounds)
        yield from nightly_rows()

    return ["Work", "skts", "Beside", "Target"], rows()
