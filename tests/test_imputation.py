"""What an imputer uses besides its network: other channels, the calendar, signs, and no odd values."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.pipeline import make_pipeline

from skts.estimators.gaps.anchors import Anchors
from skts.estimators.gaps.partners import GROUP, Partners

from .registry import every_family, panel, small, waves


def imputer(**params):
    return small("DLinear", "Imputer", **{"seq_len": 24} | params)


def walks(rows, channels, seed=0):
    values = lfilter([1], [1, -0.98], np.random.default_rng(seed).normal(size=(rows, channels)), axis=0)
    return values / values.std(0)


def twins(rows, pairs=1):
    first = walks(rows, pairs)
    return np.hstack([first, 5 - 3 * (first + np.random.default_rng(1).normal(0, 0.02, first.shape))])


def without(values, rows, columns=slice(None)):
    gappy = values.copy()
    (gappy.iloc if isinstance(gappy, pd.DataFrame) else gappy)[rows, columns] = np.nan
    return gappy


def solar(days=30):
    hours = pd.date_range("2024-01-01", periods=24 * days, freq="h")
    peak = np.random.default_rng(0).uniform(20, 100, days).repeat(24)
    return pd.DataFrame({"pv": np.maximum(0, np.sin((hours.hour - 6) * np.pi / 12)) * peak}, hours)


@every_family
def test_a_twin_channel_fills_a_gap_of_any_length(family):
    whole = twins(700)
    model = small(family, "Imputer", seq_len=24).fit(without(whole, slice(300, 450), 0))
    for gap in (slice(100, 101), slice(100, 110), slice(300, 450), slice(500, None), slice(None)):
        assert np.mean((model.transform(without(whole, gap, 0)) - whole)[gap, 0] ** 2) < 0.005, gap


def test_twins_find_each_other_among_many_channels():
    whole = twins(400, pairs=40)
    gappy = without(whole, slice(150, 250), slice(0, 40, 3))
    assert np.mean((imputer().fit_transform(gappy) - whole)[np.isnan(gappy)] ** 2) < 0.02
    groups = Partners.learn(whole - whole.mean(0), np.array([0, 400])).groups
    assert max(map(len, groups)) <= GROUP and sorted(np.concatenate(groups)) == list(range(80))


def test_a_twin_that_has_parted_is_not_followed():
    whole = twins(1400)
    whole[700:, 1] = 5 - 3 * walks(700, 1, seed=5)[:, 0]
    gappy = without(whole[700:], slice(5, None, 10), 0)
    errors = [
        np.mean((filled - whole[700:]) ** 2)
        for filled in (imputer().fit(whole[:700]).transform(gappy), pd.DataFrame(gappy).interpolate().to_numpy())
    ]
    assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize(("freq", "length"), [("h", 200), ("D", 50), (None, 50)])
def test_a_pattern_goes_on_through_a_gap_longer_than_the_window(freq, length):
    whole = waves(900, freq)[["a"]] if freq else waves(900)[["a"]].reset_index(drop=True)
    gap = slice(400, 400 + length)
    assert (imputer().fit_transform(without(whole, gap)) - whole)[gap].pow(2).mean().item() < 0.03


def test_what_was_never_negative_is_not_filled_below_zero():
    gappy = without(solar().mask(np.random.default_rng(1).random((720, 1)) < 0.1), slice(300, 324))
    model = imputer().fit(gappy)
    assert model.transform(gappy).pv.min() == 0
    assert model.transform(gappy - 1).pv.min() < -1  # these rows are negative themselves
    assert model.set_params(clip=None).transform(gappy).pv.min() < 0
    filled = model.set_params(clip=(1, 30)).transform(gappy)
    assert filled.pv[gappy.pv.isna()].agg(["min", "max"]).tolist() == [1, 30] and filled.pv.max() > 90
    with pytest.raises(ValueError, match="low <= high"):
        imputer(clip=(2, 1)).fit(gappy)


def test_each_series_has_its_own_sign_and_its_own_fill():
    gappy = without(solar(), slice(300, 324)).rename_axis("time").reset_index()
    both = pd.concat([gappy.assign(site=1, part="a"), gappy.assign(site=1, part="b", pv=gappy.pv - 20)])
    model = imputer(id_col=["site", "part"]).fit(both)
    filled = model.transform(both)
    assert filled.pv[:720].min() == 0 and filled.pv[720:][300:324].min() < -10
    assert_allclose(model.transform(both[720:]).pv, filled.pv[720:], atol=1e-4)


@pytest.mark.parametrize("sentinel", [-9999, 1e30])
@pytest.mark.parametrize("column", ["a", "constant"])
def test_one_sentinel_spoils_no_fill(sentinel, column):
    whole = waves(600).assign(constant=5.0)
    gappy = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.1)
    gappy.loc[gappy.index[299:302], column] = np.nan, sentinel, np.nan
    model = imputer().fit(gappy)
    filled = model.transform(gappy)
    assert filled[column].iloc[300] == sentinel and (filled - whole).abs()[gappy.isna()].max().max() < 1.2
    assert model.score(gappy) > -0.1


def test_a_channel_that_was_constant_up_to_rounding_may_move():
    whole = waves(600).assign(price=np.where(np.arange(600) % 3, 0.3, 0.1 + 0.2))
    whole.iloc[450:, 2] = 0.5
    gappy = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.1)
    assert (imputer().fit(gappy[:400]).transform(gappy) - whole).abs().mean().max() < 0.03


def test_a_series_that_fit_did_not_see_is_filled_in_its_own_units():
    whole = panel((120, 90, 150))
    gappy = whole.assign(y=whole.y.mask(whole.index % 40 >= 35))
    filled = imputer(id_col="id").fit(gappy[gappy.id != "s1"]).transform(gappy)
    assert (filled.y / whole.y).between(0.9, 1.1).all()


def test_score_under_metadata_routing():
    frame = waves(200)
    pipe = make_pipeline(imputer()).fit(frame)
    with sklearn.config_context(enable_metadata_routing=True):
        assert pipe.score(frame) == pytest.approx(pipe[-1].score(frame, sample_weight=np.full(200, 3.0)))


@given(seed=st.integers(0, 99))
def test_the_nearest_anchors_interpolate_within_each_series(seed):
    random = np.random.default_rng(seed)
    values = pd.Series(random.normal(size=30)).mask(random.random(30) < 0.6)
    expected = values.groupby(np.arange(30) >= 12).transform(lambda part: part.interpolate(limit_direction="both"))
    rows = np.flatnonzero(values.isna())
    anchors = Anchors(values.notna().to_numpy(), rows, np.array([0, 12, 30]))
    assert_allclose(anchors.lines(values.to_numpy()[:, None], [1])[0][:, 0], expected.fillna(0)[rows], atol=1e-9)
