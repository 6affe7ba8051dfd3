"""Several id columns, weights, static columns, the remembered history, and windows without observations."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skts import ShortHistoryWarning, TimeSplit, Windowizer, load, save
from skts.series.panel import cut
from skts.series.warnings import warn_of_short_history

from .registry import small, waves

DAYS = pd.date_range("2024-01-01", periods=30, name="t")
IDS = ["store", "item"]


def shop(stores=(2, 1), items="ba", days=DAYS):
    frame = pd.MultiIndex.from_product([stores, list(items), days], names=[*IDS, "t"]).to_frame(index=False)
    return frame.assign(sold=np.arange(1.0, len(frame) + 1))


def lags(windows):
    """The windows as they are, with NaN for what is unobserved."""
    panel = windows.panel
    return cut(panel.values, panel.bounds, windows.series, windows.position - windows.seq_len, windows.seq_len)


def at_the_ends(windows):
    return windows.at(np.arange(windows.panel.n_series), windows.panel.bounds[1:])


@pytest.mark.parametrize(
    ("freq", "rows", "expected"), [("h", 2000, 336), ("MS", 200, 48), ("MS", 45, 24), (None, 9, 96)]
)
def test_the_default_window_is_a_few_seasons(freq, rows, expected):
    assert Windowizer().fit(waves(rows, freq) if freq else np.ones((rows, 1))).seq_len_ == expected


def test_several_ids_in_columns_or_levels_are_one_id():
    frame = shop().sample(frac=1, random_state=0)
    joined = frame.assign(key=frame.store.astype(str) + frame["item"]).drop(columns=IDS)
    expected = np.asarray(Windowizer(3, id_col="key").fit_transform(joined))
    forms = [(frame, IDS), (pl.from_pandas(frame), IDS), (frame.set_index(IDS), None), (frame.set_index("store"), IDS)]
    forms += [(frame.set_index(levels), None) for levels in ([*IDS, "t"], ["t", *IDS])]
    for X, id_col in forms:
        win = Windowizer(3, id_col=id_col)
        assert_array_equal(win.fit_transform(X), expected)
        ends = win.latest()
        index = ends.index(ends.series, ends.position)
        assert index.names == [*IDS, "t"]
        assert index.tolist() == [(store, item, pd.Timestamp("2024-01-31")) for store in (1, 2) for item in "ab"]
    assert len(next(TimeSplit(1, test_size=2).split(frame.set_index([*IDS, "t"])))[1]) == 8


def test_imputers_and_detectors_take_several_ids():
    frame = shop().assign(sold=lambda d: np.sin(d.sold))
    joined = frame.assign(key=frame.store.astype(str) + frame["item"]).drop(columns=IDS)
    results = []
    for X, id_col in [(frame, IDS), (joined, "key")]:
        gappy = X.assign(sold=X.sold.mask(X.index % 7 == 0))
        filled = small("DLinear", "Imputer", seq_len=8, id_col=id_col).fit_transform(gappy).sold
        detector = make_pipeline(Windowizer(8, id_col=id_col), small("DLinear", "Detector")).fit(X)
        results.append([filled, detector.score_samples(X)])
    assert np.isfinite(results[0]).all()
    assert_allclose(*results)


@pytest.mark.parametrize(("column", "dtype"), [("store", str), ("promo", str), ("promo", bool), ("tag", int)])
def test_ids_and_labels_of_another_type_are_named(column, dtype):
    frame = shop().assign(promo=lambda d: (d.index % 2).astype("category"), tag=pd.Categorical(["1", "2"] * 60))
    win = Windowizer(3, id_col=IDS, known="promo").fit(frame)
    with pytest.raises(ValueError, match=f"'{column}' holds .* in fit it held"):
        win.transform(frame.astype({column: dtype}))
    assert_array_equal(win.transform(frame.astype({"store": float, "promo": int})), win.transform(frame))


def test_weight_zero_hides_only_the_targets():
    frame = waves(12).assign(w=[1, 2, 0, 1] * 3)
    before = frame.copy()
    win = Windowizer(4, weight_col="w")
    windows = win.fit_transform(frame[:8], frame.a[:8])
    assert windows.schema.channels == ["a", "b"]
    assert_array_equal(np.isnan(windows.panel.values), np.column_stack([frame.w[:8] == 0, [False] * 8]))
    assert_allclose(windows.channel_scaling().loc[0, 0], frame.a[:8][frame.w > 0].mean())
    later = win.transform(frame[8:])
    assert_array_equal(later.panel.weights, frame.w[4:])
    assert_array_equal(np.isnan(later.panel.values[:, 0]), frame.w[4:] == 0)
    assert_array_equal(later[[0]].isolated(2).panel.weights, frame.w[4:10])
    pd.testing.assert_frame_equal(frame, before)
    for wrong in (-1, np.nan):
        with pytest.raises(ValueError, match="weight_col='w' holds"):
            win.transform(frame.assign(w=wrong))


def test_absent_steps_weigh_as_much_as_their_series():
    frame = shop().assign(w=lambda d: 10.0 * d.store).drop([3, 70])
    weights = Windowizer(3, id_col=IDS, weight_col="w", fill_absent=0).fit_transform(frame).panel.weights
    assert_array_equal(weights, np.repeat([10, 20], 60))


def test_static_columns_go_on_over_gaps_and_beyond_the_end():
    frame = shop().assign(size=lambda d: 10.0 * d.store, price=lambda d: d.sold % 3, event=np.nan).drop(100)
    frame.loc[5, "event"] = 1.0
    win = Windowizer(3, id_col=IDS, known=["size", "price", "event", "item"]).fit(frame)
    assert (win.schema_.static, win.schema_.changing_columns) == (["size", "item"], ["price", "event"])
    assert_array_equal(win.transform(frame).panel.known[:, 0], np.repeat([10, 20], 60))
    ahead = win.latest().isolated(2).panel.known.reshape(4, 5, 4)[:, -1]
    assert_array_equal(ahead[:, [0, 3]], [[10, 0], [10, 1], [20, 0], [20, 1]])
    assert np.isnan(ahead[:, 1]).all()
    assert_array_equal(np.asarray(win.latest())[:, [3, 6, 7]], [[10, 1, 0], [10, 0, 1], [20, 1, 0], [20, 0, 1]])


@given(st.integers(0, 999), st.lists(st.integers(11, 29), max_size=4), st.integers(0, 12), st.booleans())
def test_nightly_updates_give_the_windows_of_the_whole_history(seed, nights, overlap, filled):
    random = np.random.default_rng(seed)
    frame = shop(range(60)).assign(weekday=lambda d: d.t.dt.day_name())
    frame = frame[frame.t >= DAYS[random.integers(0, 20, 120) * (np.arange(120) > 5)].repeat(30)]  # items come later
    frame["sold"] = frame.sold.mask(random.random(len(frame)) < 0.7)
    frame = frame[(random.random(len(frame)) < 0.5) | (frame.store == 0)] if filled else frame
    win = Windowizer(4, id_col=IDS, known="weekday", fill_absent=0 if filled else None).fit(frame[frame.t < DAYS[10]])
    trained, done = pickle.dumps((win.trained_span_, win.means_)), 10
    for night in [*sorted(nights), 30]:
        rows = frame[frame.t.isin(DAYS[max(0, done - overlap - 1) : night])]
        win.update(rows).update(rows)
        done = night
    whole = at_the_ends(Windowizer(**win.get_params()).fit_transform(frame))
    assert_array_equal(win.latest().panel.ids, whole.panel.ids)
    assert_array_equal(lags(win.latest().with_last_level()), lags(whole.with_last_level()))
    assert_array_equal(win.latest().isolated(0).panel.known, whole.isolated(0).panel.known)
    assert pickle.dumps((win.trained_span_, win.means_)) == trained


@pytest.mark.parametrize("fill_absent", [None, 0])
def test_update_revises_values_and_refuses_holes(fill_absent):
    frame = shop([1])
    win = Windowizer(3, id_col=IDS, fill_absent=fill_absent).fit(frame[frame.t < DAYS[20]])
    win.update(frame.loc[[18]].assign(sold=-1.0))
    assert_array_equal(lags(win.latest())[..., 0], [[48, 49, 50], [18, -1, 20]])
    before = pickle.dumps(win)
    with pytest.raises(ValueError, match="hole.*2024-01-22.*next time.*2024-01-21"):
        win.update(frame[frame.t == DAYS[21]])
    with pytest.raises(ValueError, match="off the remembered grid"):
        win.update(frame.loc[[20]].assign(t=DAYS[20] + pd.Timedelta("5h")))
    with pytest.raises(ValueError, match="Duplicate"):
        win.update(frame.loc[[20, 20]])
    assert pickle.dumps(win) == before
    win.update(frame.loc[[20]])  # the other item has no row tonight
    assert_array_equal(lags(win.latest())[..., 0], [[48, 49, 50] if fill_absent is None else [49, 50, 0], [-1, 20, 21]])


def test_undated_rows_are_not_remembered():
    win = Windowizer(3).fit(np.ones((9, 1)))
    for call in (win.latest, lambda: win.update(np.ones((2, 1)))):
        with pytest.raises(ValueError, match="step numbers in time_col"):
            call()


def test_a_saved_windowizer_labels_results_as_the_user_does(tmp_path):
    frame = shop().assign(t=lambda d: d.t.dt.tz_localize("Asia/Tokyo").dt.as_unit("ms"))
    for X in (pl.from_pandas(frame), pl.from_pandas(shop()).with_columns(pl.col("t").cast(pl.Date))):
        save(Windowizer(3, id_col=IDS).fit(X), tmp_path / "win")
        ends = load(tmp_path / "win").latest()
        result = pd.DataFrame({"sold": 0.0}, ends.index(ends.series, ends.position))
        assert ends.labels.in_library(result).schema == X.schema


@given(st.integers(0, 999), st.integers(1, 6), st.floats(0.3, 0.95))
def test_only_a_channel_with_nothing_in_its_window_takes_its_last_level(seed, seq_len, missing):
    random = np.random.default_rng(seed)
    frame = shop().assign(other=lambda d: -d.sold, price=lambda d: d.sold % 7)
    frame[["sold", "other"]] = frame[["sold", "other"]].mask(random.random((120, 2)) < missing)
    late = frame.t >= DAYS[15]
    windows = Windowizer(seq_len, id_col=IDS, known="price").fit(frame[~late]).read(frame[late])[1]
    last = frame.groupby(IDS)[["sold", "other"]].transform(lambda column: column.ffill().shift())[late].to_numpy()
    raw, carried = lags(windows), windows.with_last_level(3)
    assert_array_equal(lags(carried), np.where(np.isnan(raw).all(1, keepdims=True), last[:, None], raw))
    assert_array_equal(lags(windows.isolated(3).with_last_level(3)), lags(carried))
    assert_array_equal(carried.isolated(3).panel.known, windows.isolated(3).panel.known)
    assert carried.index(carried.series, carried.position).equals(windows.index(windows.series, windows.position))


def test_the_lag_table_keeps_the_level_through_an_outage():
    frame = pd.DataFrame({"v": np.arange(30.0)}, DAYS)
    win = Windowizer(3)
    windows = win.fit_transform(frame)
    assert windows.with_last_level() is windows
    with pytest.warns(ShortHistoryWarning, match="0 of the 3 rows"):
        assert_array_equal(win.transform(frame.mask(frame > 24))[-1], 24)


def test_short_history_is_counted_in_values_and_named_by_series():
    frame = shop()
    win = Windowizer(8, id_col=IDS).fit(frame[frame.t < DAYS[20]])
    with warnings.catch_warnings(action="error"):
        warn_of_short_history(at_the_ends(win.read(frame[frame.t >= DAYS[20]])[1]))
    dead = frame.assign(sold=frame.sold.mask((frame.index < 30) & (frame.t > DAYS[22])))
    with pytest.warns(ShortHistoryWarning, match=r"series \(2, 'b'\) have hardly any history: 1 of the 8"):
        warn_of_short_history(at_the_ends(win.read(dead)[1]))
    with pytest.warns(ShortHistoryWarning, match="hole from 2024-01-21 .* to 2024-01-22"):
        warn_of_short_history(at_the_ends(win.read(frame[frame.t.isin(DAYS[22:26])])[1]))
