"""Classification, imputation and anomaly detection, for every family."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skts import TimeSplit, Windowizer, channel_scores, forecast

from .registry import FAMILIES, every_family, panel, pipeline, small, waves

TRAINED = {"max_epochs": 8, "epoch_size": 512, "lr": 1e-2}


def samples(count, seed=0, longest=20):
    random = np.random.default_rng(seed)
    labels = random.choice(["up", "down"], count)
    slopes = np.where(labels == "up", 1, -1)
    lengths = random.integers(8, longest + 1, count)
    return [s * np.linspace(-1, 1, n)[:, None] + random.normal(0, 0.2, (n, 2)) for s, n in zip(slopes, lengths)], labels


@every_family
def test_classifier_with_unequal_lengths(family, device):
    model = small(family, "Classifier", device=device, **TRAINED).fit(*samples(120))
    X, y = samples(40, seed=1)
    assert model.score(X, y) > 0.9
    mixed = model.predict_proba([*X[:5], np.zeros((57, 2)), np.ones((1, 2))])
    assert_allclose(mixed[:5], [model.predict_proba([x])[0] for x in X[:5]], atol=1e-6)
    assert_allclose(mixed.sum(1), 1)


@every_family
def test_classifier_behind_a_windowizer_uses_earlier_and_known_values_only(family):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(900, 2)), waves(900).index, ["x", "known"])
    pipe = make_pipeline(Windowizer(4, known="known"), small(family, "Classifier", **TRAINED))
    for y, low, high in [(frame.x.shift() + frame.known > 0, 0.85, 1), (frame.x > 0, 0.35, 0.65)]:
        assert low < pipe.fit(frame[:700], y[:700]).score(frame[700:], y[700:]) <= high


@every_family
def test_tasks_in_a_grid_search(family):
    frame, grid = waves(), {"lr": [1e-3, 1e-2]}
    labels = np.where(np.arange(300) % 20 == 0, -1, 1)

    def precision(estimator, X, y):
        return average_precision_score(y == -1, -estimator.decision_function(X))

    detector = make_pipeline(Windowizer(), small(family, "Detector"))
    searches = [
        GridSearchCV(make_pipeline(small(family, "Classifier")), {}, cv=2).fit(*samples(30)),
        GridSearchCV(small(family, "Imputer", seq_len=24), grid, cv=TimeSplit(1)).fit(frame),
        GridSearchCV(detector, {"windowizer__seq_len": [4, 9]}, cv=TimeSplit(1), scoring=precision).fit(frame, labels),
    ]
    assert all(np.isfinite(search.cv_results_["mean_test_score"]).all() for search in searches)
    assert forecast(make_pipeline(searches[1].best_estimator_, pipeline()).fit(frame, frame), frame).shape == (6, 2)


@pytest.fixture(scope="module", params=FAMILIES)
def imputer(request):
    frame = waves(600).mask(np.random.default_rng(0).random((600, 2)) < 0.1)
    return small(request.param, "Imputer", seq_len=48, **TRAINED | {"max_epochs": 12}).fit(frame)


def test_imputer_beats_interpolation(imputer):
    whole = waves(300, seed=1)
    hidden = np.random.default_rng(1).random(whole.shape) < 0.25
    hidden[100:112] = True
    gappy = whole.mask(hidden)
    errors = [
        (filled - whole).pow(2).to_numpy()[hidden].mean()
        for filled in (imputer.transform(gappy), gappy.interpolate(limit_direction="both"))
    ]
    assert errors[0] < 0.9 * errors[1]


@given(start=st.integers(0, 199), length=st.integers(1, 200), seed=st.integers(0, 9))
def test_imputer_fills_any_gap_and_keeps_the_rest_bit_for_bit(imputer, start, length, seed):
    frame = waves(200)
    frame.iloc[start : start + length, seed % 2] = np.nan
    frame = frame.sample(frac=0.9, random_state=seed)
    before = frame.copy()
    filled = imputer.transform(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame, check_exact=True)
    assert ((filled - [10, -3]).abs() < 7).all().all()


def test_a_gap_longer_than_the_window_follows_the_level():
    whole = pd.DataFrame({"a": np.arange(600.0)}, waves(600).index)
    gappy = whole.mask((whole > 350) & (whole < 550))
    assert (small("DLinear", "Imputer", seq_len=24).fit(gappy).transform(gappy) - whole).abs().max().item() < 3


@every_family
def test_imputer_on_panels_in_any_library(family):
    whole = panel((120, 10, 150))
    gappy = whole.assign(y=whole.y.mask(whole.index % 10 == 0))
    model = small(family, "Imputer", seq_len=24, id_col="id").fit(gappy)
    filled = model.transform(gappy)
    assert filled.drop(columns="y").equals(whole.drop(columns="y")) and (filled.y / whole.y).between(0.7, 1.4).all()
    assert_array_equal(model.transform(pl.from_pandas(gappy))["y"], filled.y)


def test_imputer_keeps_types():
    frame = waves(100).assign(n=pd.array([1, None] * 50), whole=np.arange(100)).astype({"a": "float32"})
    frame.iloc[5, 0] = np.nan
    filled = small("DLinear", "Imputer").fit_transform(frame)
    assert filled.notna().all().all() and filled.dtypes.tolist() == ["float32", float, float, int]
    assert isinstance(small("DLinear", "Imputer").fit_transform(frame.a), pd.Series)


@pytest.fixture(scope="module", params=FAMILIES)
def detector(request):
    return make_pipeline(Windowizer(24), small(request.param, "Detector", **TRAINED)).fit(waves(1200)[:800])


def test_detector_finds_a_spike_a_shift_and_a_value_out_of_place(detector):
    test = waves(1200)[800:].copy()
    assert (detector.predict(test) == -1).mean() < 0.04
    test.iloc[50, 0] += 3
    test.iloc[200:320, 1] += 7
    test.iloc[103, 0] = 20 - test.iloc[103, 0]  # a usual value, at the wrong point of the cycle
    flags, blame = detector.predict(test), channel_scores(detector, test)
    assert flags[50] == flags[103] == -1 and (flags[200:320] == -1).mean() > 0.9
    assert blame.index.equals(test.index) and blame.idxmin(axis=1).iloc[[50, 103, 300]].tolist() == ["a", "a", "b"]
    assert_allclose(blame.mean(axis=1), detector.score_samples(test))


@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")  # about the history rows, which are discarded
@given(cut=st.integers(1, 99))
def test_a_stream_in_pieces_scores_as_the_whole(detector, cut):
    stream = waves(900)
    stream.iloc[830:835] = np.nan
    whole = detector.score_samples(stream[800:])
    pieces = detector.score_samples(stream[800 : 800 + cut]), detector.score_samples(stream[776 + cut :])[24:]
    assert_allclose(np.concatenate(pieces), whole, atol=1e-3)
    assert not whole[30:35].any()


def test_the_threshold_flags_no_more_than_its_share_of_the_training_rows(detector):
    assert (detector.predict(waves(1200)[:800]) == -1).sum() <= 8
    with pytest.raises(ValueError, match="Windowizer"):
        small("DLinear", "Detector").fit(waves())


def test_a_channel_that_never_moved_counts_when_it_does():
    frame = waves(500).assign(errors=0.0)
    pipe = make_pipeline(Windowizer(24), small("DLinear", "Detector")).fit(frame[:400])
    assert (pipe.predict(frame[400:].assign(errors=1.0)) == -1).all()
