"""Neither one odd value nor a useless covariate decides a forecast, and the latest rows count."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import skts
from skts import ShortHistoryWarning, Windowizer, backtest, forecast

from .registry import panel

MODELS = [("DLinear", {}), ("TiDE", {}), ("TiDE", {"loss": "mse"})]
every_loss = pytest.mark.parametrize(("family", "params"), MODELS)


def noise(rows=1200, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def wave(rows=1200, freq="h", period=24):
    values = 100 + 10 * np.sin(2 * np.pi * np.arange(rows) / period) + noise(rows)
    return pd.DataFrame({"v": values}, pd.date_range("2024-01-01", periods=rows, freq=freq))


def pipe(family="TiDE", seq_len=48, pred_len=12, known=None, **params):
    model = getattr(skts, family + "Regressor")(pred_len=pred_len, random_state=0, **params)
    return make_pipeline(Windowizer(seq_len, known=known), model)


def error(fitted, frame, start=1000):
    return backtest(fitted, frame, start=start).metrics()["mae"]


@every_loss
def test_a_sentinel_in_training_or_in_the_window_changes_little(family, params):
    clean, odd = wave(), wave()
    odd.iloc[[500, 1195]] = -9999
    fitted = pipe(family, **params).fit(odd[:1000])
    assert error(fitted, clean) < 1.0  # the noise alone gives 0.8
    ahead, expected = (forecast(fitted, frame, quantiles=[0.1, 0.9]) for frame in (odd, clean))
    assert_allclose(ahead, expected, atol=1)


@pytest.mark.parametrize("family", ["DLinear", "TiDE"])
def test_announced_spikes_are_not_flattened(family):
    frame = wave().assign(promoted=noise(seed=1) > 1.9)
    frame["v"] += 300 * frame.promoted
    predicted = pipe(family, known="promoted").fit(frame[:1000]).predict(frame[1000:])
    assert predicted[frame.promoted[1000:]].mean() == pytest.approx(400, rel=0.1)


@pytest.mark.parametrize("known", [None, "price"])
@pytest.mark.parametrize("family", ["DLinear", "TiDE"])
def test_a_price_that_was_constant_up_to_cents_may_move(family, known):
    frame = wave()
    frame["price"] = (frame.v * np.where(np.arange(1200) < 1000, 1.99, 2.09)).round(2) / frame.v
    assert error(pipe(family, known=known).fit(frame[:1000], frame.v[:1000]), frame) < 1.5


@pytest.mark.parametrize("known", [None, list("abcd")])
@pytest.mark.parametrize("family", ["DLinear", "TiDE"])
def test_useless_covariates_do_not_hurt(family, known):
    plain = wave()
    frame = plain.assign(**{name: noise(seed=seed + 1).cumsum() for seed, name in enumerate("abcd")})
    without = error(pipe(family).fit(plain[:1000]), plain)
    assert error(pipe(family, known=known).fit(frame[:1000], frame.v[:1000]), frame) < 1.08 * without


@pytest.mark.parametrize("family", ["DLinear", "TiDE"])
def test_an_outage_keeps_the_last_level_and_a_wide_band(family):
    frame = pd.DataFrame({"v": np.linspace(100, 500, 400) + 5 * noise(400)}, pd.date_range("2024", periods=400))
    frame.iloc[-30:] = np.nan
    fitted = pipe(family, 28, 7).fit(frame)
    with pytest.warns(ShortHistoryWarning):
        low, middle, high = forecast(fitted, frame, quantiles=[0.1, 0.5, 0.9]).iloc[0]
    assert middle == pytest.approx(480, abs=30) and high - low > 12


def test_the_latest_rows_are_learned():
    """A covariate starts to matter only in the rows that validate."""
    frame = wave().assign(open=noise(seed=1) > 0)
    frame["v"] += 10 * frame.open * (np.arange(1200) >= 700)
    errors = [
        error(pipe(known="open", validation_fraction=0.25, train_on_latest=latest).fit(frame[:1000]), frame)
        for latest in (True, False)
    ]
    assert errors[0] < 0.95 * errors[1]


def test_a_season_that_the_dates_do_not_imply_is_found():
    assert pipe(max_epochs=1).fit(wave(period=10))[-1].periods_in_data_ == [10, 24]
    assert pipe(max_epochs=1).fit(noise()[:, None])[-1].periods_in_data_ == []


def test_a_warm_start_keeps_an_automatic_look_back():
    fitted = pipe(seq_len="auto", max_epochs=1, warm_start=True).fit(wave())
    fitted.fit(wave()[-400:])
    assert fitted[0].seq_len_ < fitted[-1].seq_len_ == 336 and np.isfinite(forecast(fitted, wave()).v).all()


def test_the_score_is_r2_within_each_series():
    frame = panel()
    fitted = pipe("DLinear", 14, 3).set_params(windowizer__id_col="id").fit(frame)
    rows = frame.assign(predicted=fitted.predict(frame)[:, 0], weight=frame.index % 3)
    expected = [r2_score(own.y, own.predicted, sample_weight=own.weight) for _, own in rows.groupby("id")]
    assert fitted.score(frame, sample_weight=rows.weight) == pytest.approx(np.mean(expected))


def test_a_search_scores_under_metadata_routing():
    search = GridSearchCV(pipe("DLinear"), {"windowizer__seq_len": [2, 48]}, cv=TimeSeriesSplit(2), error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(wave(), wave().v).best_params_ == {"windowizer__seq_len": 48}
