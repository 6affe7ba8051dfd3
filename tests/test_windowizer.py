import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skts import SeriesScaler, ShortHistoryWarning, TooLargeError, Windowizer, WindowNormalizer, Windows, forecast
from skts.nn.normalization import InstanceNorm
from skts.series.calendar import calendar_marks

from .registry import panel, pipeline, small, waves


def ramp(rows=10, start="2020-01-01"):
    return pd.DataFrame({"a": np.arange(rows, dtype=float)}, pd.date_range(start, periods=rows))


def test_lag_table_is_oldest_first_and_padded_with_the_windows_mean():
    frame = ramp(5).assign(b=lambda d: 10 * d.a, promo=[0, 1, 0, 1, 1], kind=list("xyxyx"))
    win = Windowizer(3, known=["promo", "kind"])
    table = np.asarray(win.fit_transform(frame))
    assert_array_equal(table[4], [1, 10, 2, 20, 3, 30, 1, 1, 0])
    assert_array_equal(table[2], [0.5, 5, 0, 0, 1, 10, 0, 1, 0])
    assert np.isfinite(table).all()
    names = "a_lag3 b_lag3 a_lag2 b_lag2 a_lag1 b_lag1 promo kind=x kind=y"
    assert win.get_feature_names_out().tolist() == names.split()


@pytest.mark.parametrize(("first", "expected"), [(10, [7, 8, 9]), (9, [7.5, 7, 8])])
def test_history_is_used_where_dates_prove_it(first, expected):
    win = Windowizer(3).fit(ramp(10))
    before = pickle.dumps(win)
    assert_array_equal(win.transform(ramp(20)[first:])[0], expected)
    assert pickle.dumps(win) == before


def test_history_is_not_guessed_for_undated_or_earlier_rows():
    assert Windowizer(3).fit(ramp().to_numpy()).transform(ramp().to_numpy() + 10)[1].tolist() == [10] * 3
    assert Windowizer(3).fit(ramp()).transform(ramp(start="2019-01-01") + 10)[1].tolist() == [10] * 3


def test_hardly_any_history_warns_and_names_the_rows():
    with pytest.warns(ShortHistoryWarning, match="hole from 2020-01-11 .* to 2020-12-31"):
        Windowizer(3).fit(ramp()).transform(ramp(start="2021-01-01"))
    with pytest.warns(ShortHistoryWarning):
        Windowizer(5).fit(ramp().to_numpy()).transform(np.ones((4, 1)))


def test_an_integer_index_means_nothing():
    frame = ramp().set_axis(np.arange(10)[::-1] * 7)
    win = Windowizer(2)
    assert win.fit_transform(frame)[5].tolist() == [3, 4] and win.freq_ is None


def test_memory_does_not_grow_with_the_window():
    frame = waves(3000)
    sizes = [len(pickle.dumps(Windowizer(seq_len).fit_transform(frame))) for seq_len in (2, 2000)]
    assert sizes[1] - sizes[0] < 10


def test_set_output_leaves_windows():
    with sklearn.config_context(transform_output="pandas"):
        steps = make_pipeline(Windowizer(4), SeriesScaler(), WindowNormalizer()).set_output(transform="pandas")
        assert isinstance(steps.fit_transform(waves()), Windows)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=5), st.integers(1, 8), st.randoms(), st.booleans())
def test_no_window_crosses_series_in_any_order_or_library(lengths, seq_len, random, polars):
    rows = [(f"s{i}", t, 100.0 * i + t) for i, n in enumerate(lengths) for t in range(n)]
    random.shuffle(rows)
    frame = pd.DataFrame(rows, columns=["id", "t", "y"])
    win = Windowizer(seq_len, id_col="id", time_col="t", freq=1)
    table = np.asarray(win.fit_transform(pl.from_pandas(frame) if polars else frame))
    assert (table // 100 == frame[["y"]].to_numpy() // 100).all()
    assert_array_equal(table[frame.t > 0, -1], frame.y[frame.t > 0] - 1)


FREQUENCIES = [
    "ms",
    "s",
    "min",
    "15min",
    "h",
    "6h",
    "D",
    "3D",
    "B",
    "W-WED",
    "MS",
    "ME",
    "QS",
    "QE",
    "YS",
    "YE",
    "BME",
    "SMS",
]


@pytest.mark.parametrize("freq", FREQUENCIES)
def test_frequency_is_inferred_despite_gaps_and_continued(freq):
    whole = waves(66, freq, start="1965-03-01")
    gappy = whole[:60].drop(whole.index[[3, 4, 20, 41]])
    pipe = pipeline(seq_len=8).fit(gappy)
    assert whole.index[10] + pipe["win"].freq_ == whole.index[11]
    assert forecast(pipe, gappy).index.tolist() == whole.index[60:].tolist()


@pytest.mark.parametrize(
    ("freq", "count"),
    [("s", 6), ("ms", 6), ("min", 5), ("h", 4), ("D", 3), ("B", 3), ("W", 2), ("MS", 1), ("QE", 1), ("YS", 0)],
)
def test_marks_of_each_frequency(freq, count):
    assert len(Windowizer().fit(waves(20, freq)).schema_.marks) == count


def test_marks_are_scaled_local_time():
    frame = waves(5, start="2020-12-31 23:00", tz="Australia/Melbourne")
    schema = Windowizer().fit(frame).schema_
    marks = calendar_marks(schema.frequency, *schema.frequency.locate(frame.index), schema.marks)
    assert_allclose(marks[:2], [[0.5, 0, 0.5, 0.5], [-0.5, 1 / 6, -0.5, -0.5]], atol=1e-7)


def test_absent_steps_take_fill_absent_to_the_tables_end():
    sales = pd.DataFrame({"id": list("aaabbbb"), "t": [0, 1, 3, 0, 1, 2, 6], "y": [1.0, 2, 4, 5, 6, 7, 8]})
    windows = Windowizer(3, id_col="id", time_col="t", fill_absent=0).fit_transform(sales)
    assert windows[2].tolist() == [1, 2, 0]
    assert windows.panel.values[:7, 0].tolist() == [1, 2, 0, 4, 0, 0, 0]


def test_requests_too_large_are_refused_with_size_and_limit():
    with pytest.raises(TooLargeError, match=r"needs 800.0 GB, over the limit of \d"):
        np.asarray(Windowizer(100_000).fit_transform(np.zeros((100_000, 10))))
    frame = waves(100, "s")
    frame.index = frame.index[:-1].append(pd.DatetimeIndex(["2121-03-01"]))
    with pytest.raises(TooLargeError, match="2121-03-01.*GB.*limit.*mistyped"):
        Windowizer().fit(frame)


@pytest.mark.parametrize(
    ("method", "expected"), [("standard", [-0.7071, 0]), ("robust", [0, 2 / 3]), ("minmax", [0, 1 / 3])]
)
def test_series_scaler_on_arrays(method, expected):
    X = np.array([[0.0], [0.0], [3.0], [np.nan], [1.0]])
    scaler = SeriesScaler(method).fit(X[:4])
    scaled = scaler.transform(X)
    assert_allclose(scaled[[0, 4], 0], expected, atol=1e-4)
    assert_allclose(scaler.inverse_transform(scaled), X)


def test_series_scaler_is_per_series_and_pooled_for_new_ones():
    frame = panel()
    scaling = SeriesScaler().fit(Windowizer(id_col="id").fit_transform(frame)).scaling_
    loc, _ = scaling.of(np.array(["s1", "new"], object), 2)
    assert_allclose(loc[:, 0], [frame.y[frame.id == "s1"].mean(), frame.y.mean()])


@pytest.mark.parametrize(
    "step",
    [SeriesScaler(m) for m in ("standard", "robust", "minmax")]
    + [WindowNormalizer(m) for m in ("standard", "mean", "last")],
    ids=repr,
)
def test_an_skts_model_undoes_a_normaliser_and_no_other_may(step):
    frame = waves(500) * 1000
    pipe = make_pipeline(Windowizer(24), step, small("DLinear", pred_len=6)).fit(frame[:400])
    assert np.abs(pipe.predict(frame[400:]) - frame[400:].to_numpy()).mean() < 60
    with pytest.raises(ValueError, match="only an skts model can undo"):
        make_pipeline(Windowizer(24), step, Ridge()).fit(frame, frame.a)


def test_window_normalizer_is_the_networks_instance_normalisation():
    x = np.random.default_rng(0).normal(size=(4, 12, 3))
    assert_allclose(WindowNormalizer().fit_transform(x), InstanceNorm("standard")(torch.tensor(x))[0])
    explicit = make_pipeline(Windowizer(24), WindowNormalizer(), small("PatchTST", pred_len=6, normalize=False))
    assert explicit.fit(waves())[-1].layout_.normalization == "standard"
    assert_allclose(explicit.predict(waves() + 100)[24:], explicit.predict(waves())[24:] + 100, atol=1e-3)
