"""The parts of a detector's score, its threshold, and its labels."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skts import TimeSplit, Windowizer, channel_scores

from .registry import every_family, small, waves

pytestmark = pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")  # pieces and folds start without history

STEPS = np.arange(2000)
SINE = np.sin(2 * np.pi * STEPS / 24)
NOISE = np.random.default_rng(0).normal(0, 0.1, 2000)


def pipeline(family="DLinear", seq_len=48, win=None, **params):
    params = {"max_epochs": 4, "epoch_size": 512, "lr": 1e-2} | params
    return make_pipeline(Windowizer(seq_len, **win or {}), small(family, "Detector", **params))


def flagged(values, **params):
    return pipeline(**params).fit(values[:1000, None]).predict(values[:, None]) == -1


def between(start, stop):
    return (start <= STEPS) & (stop > STEPS)


@every_family
def test_a_stuck_sensor_and_a_change_of_shape_are_flagged_until_soon_after_they_end(family):
    values = np.where(between(1200, 1300), 0.3, SINE + NOISE)
    values = np.where(between(1500, 1600), np.sin(2 * np.pi * STEPS / 48) + NOISE, values)
    flags = flagged(values, family=family, max_epochs=1)
    assert flags[1200:1300].mean() > 0.9 and flags[1500:1600].mean() > 0.8
    assert flags[1000:1200].mean() < 0.03 and flags[1320:1500].mean() < 0.06


def test_a_stuck_sensor_is_found_in_noise_and_blamed():
    X = np.random.default_rng(0).normal(size=(1500, 6))
    X[1200:1300, 4] = 0
    pipe = pipeline().fit(X[:1000])
    assert (pipe.predict(X)[1220:1300] == -1).all()
    assert np.asarray(channel_scores(pipe, X))[1220:1300].mean(0).argmin() == 4


def test_training_is_what_lets_the_errors_find_a_missing_cycle():
    abnormal = between(1500, 1524)
    X = (np.where(abnormal, 0, SINE) + NOISE)[:, None]
    errors_only = {"score_weights": {"shape": 0, "quiet": 0, "level": 0, "range": 0}}
    trained, untrained = (pipeline(lr=lr, **errors_only).fit(X[:1000]).score(X, abnormal) for lr in (1e-2, 1e-30))
    assert trained > 0.3 and untrained < 0.1


@pytest.mark.parametrize("slope", [0.0005, -0.002, 0.05])
def test_a_trend_that_training_showed_is_normal_and_a_spike_on_it_is_not(slope):
    values = SINE + NOISE + slope * STEPS
    values[1900] += 3 + 50 * abs(slope)
    pipe = pipeline().fit(values[:1000, None])
    flags = pipe.predict(values[1000:, None]) == -1
    assert flags[:900].mean() < 0.03 and flags[900] and pipe[-1].steadiness_.item() < 0.1


def test_a_lasting_shift_stays_abnormal_unless_the_level_is_turned_off():
    values = SINE + NOISE + 3 * (STEPS >= 1200)
    assert flagged(values)[1200:].all()
    flags = flagged(values, score_weights={"level": 0, "range": 0})
    assert flags[1200] and flags[1249:].mean() < 0.03


def test_a_level_that_came_back_after_a_year_follows_the_seasons():
    seasons = pd.DataFrame({"y": np.cos(STEPS[:380] * 2 * np.pi / 365) + NOISE[:380]}, waves(380, "D").index)
    dated, undated = (pipeline(max_epochs=1).fit(X)[-1].steadiness_.item() for X in (seasons, seasons.to_numpy()))
    assert dated > 0.9 and undated < 0.1


def test_each_series_of_a_panel_has_its_own_noise_and_drift():
    series = {"calm": SINE + NOISE, "noisy": SINE + 6 * NOISE[::-1], "rising": SINE + NOISE + STEPS / 300}
    frame = pd.concat([pd.DataFrame({"id": name, "t": STEPS, "y": y}) for name, y in series.items()])
    pipe = pipeline(win={"id_col": "id", "time_col": "t"}).fit(frame[frame.t < 1000])
    test = frame[frame.t >= 1000].reset_index(drop=True)
    test.loc[900, "y"] += 1.5  # usual for the noisy series, but this is the calm one
    flags = pipe.predict(test) == -1
    assert flags[900] and flags.reshape(3, -1)[:, :900].mean(1).max() < 0.04


def test_the_threshold_follows_the_rows_that_the_network_did_not_learn_from():
    values = SINE + NOISE * np.where(STEPS < 800, 1, 2)
    held, seen = (flagged(values, contamination=0.05, validation_fraction=share)[1000:].mean() for share in (0.2, 0))
    assert held < 0.06 and seen > held + 0.03


def test_a_gap_is_no_anomaly():
    values = SINE + NOISE
    values[np.r_[1100, 1200:1203, 1300:1312, 1500:1600]] = np.nan
    assert flagged(values)[1000:].mean() < 0.02


@pytest.mark.parametrize(("row", "odd"), [(500, -9999), (950, -9999), (950, 1e30), (950, 5)])
def test_one_odd_value_in_training_does_not_blunt_the_detector(row, odd):
    values = SINE + NOISE
    values[[row, 1300, 1800]] = odd, values[1300] + 1.5, odd
    flags = flagged(values)
    assert flags[1300] and flags[1800] and flags[1050:1300].mean() < 0.03 and flags[1850:].mean() < 0.03


def test_a_constant_with_rounding_and_a_sentinel_is_quiet_until_it_moves():
    frame = waves(900).assign(price=np.where(np.arange(900) % 3, 0.3, 0.1 + 0.2))
    frame.iloc[100, 2], frame.iloc[800:, 2] = -9999, 0.35
    scores = channel_scores(pipe := pipeline().fit(frame[:600]), frame[600:])
    assert scores.price[:200].min() > -1 and (pipe.predict(frame[600:])[200:] == -1).all()


@pytest.fixture(scope="module")
def stream():
    """A panel with a known column and gaps, in which one series is new, and a pipeline fitted on its start."""
    frame = pd.concat([waves(400, seed=seed).assign(id=seed) for seed in (0, 1)]).rename_axis("time").reset_index()
    frame["a"] = frame.a.mask(frame.index % 97 == 0)
    return pipeline("TimesNet", 24, {"id_col": "id", "known": "b"}, max_epochs=1).fit(frame[:250]), frame


@given(row=st.integers(300, 399), series=st.integers(0, 1))
def test_a_score_rests_on_the_row_and_the_window_before_it(stream, row, series):
    pipe, frame = stream
    own = frame[frame.id == series][270:]
    alone = pipe.score_samples(own[row - 294 : row - 269])[-1]
    assert_allclose(alone, pipe.score_samples(own[::-1])[::-1][row - 270], rtol=1e-3, atol=1e-3)


def test_a_ready_made_window_of_another_shape_is_flagged():
    random = np.random.default_rng(0)
    X = np.sin(np.arange(30) / 3 + random.uniform(0, 7, (400, 1))) + random.normal(0, 0.05, (400, 30))
    X[-2], X[-1] = 0.1, np.sin(np.arange(30) / 1.5)
    model = small("DLinear", "Detector").fit(X[:300])
    assert (model.predict(X[:300]) == -1).sum() == 3
    assert (model.predict(X[300:-2]) == -1).mean() < 0.05 and (model.predict(X[-2:]) == -1).all()


def test_no_training_stretch_is_kept_without_the_shape_part():
    assert not pipeline(score_weights={"shape": 0}).fit(waves())[-1].profile_.stretches.gauge.memories


@pytest.mark.parametrize("weights", [{"size": 1}, {"spike": -1}, {"spike": "a"}, {"level": np.nan}])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="'spike', 'stretch'"):
        pipeline(score_weights=weights).fit(waves())


def test_score_reads_every_usual_kind_of_label():
    frame, abnormal = waves(), np.arange(300) % 50 == 49
    pipe = pipeline(max_epochs=1).fit(frame)
    frame.loc[abnormal, "a"] += 0.3
    expected = average_precision_score(abnormal, -pipe.score_samples(frame))
    for y in (abnormal, 1 * abnormal, 3.0 * abnormal, 1 - 2 * abnormal, pd.Series(abnormal, dtype="boolean")):
        assert pipe.score(frame, y) == expected
    for y in (None, -1 * abnormal, 1 + abnormal, np.where(abnormal, "bad", "good"), np.where(abnormal, np.nan, 0)):
        with pytest.raises(ValueError, match="Mark anomalies"):
            pipe.score(frame, y)
    with pytest.warns(UndefinedMetricWarning):
        assert pipe.score(frame, np.ones(300)) == 0


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_with_labels_needs_no_scoring_function(routing):
    frame, stuck = waves(600), np.arange(600) >= 560
    frame.loc[stuck, "a"] = 10
    levels_only = {"spike": 0, "stretch": 0, "shape": 0, "quiet": 0}
    grid = {"dlineardetector__score_weights": [levels_only, None]}
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline(max_epochs=1), grid, cv=TimeSplit(1), refit=False).fit(frame, 1 - 2 * stuck)
    assert search.best_index_ == 1 and search.best_score_ > 0.9
