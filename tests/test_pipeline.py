"""Every family under stock scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skts import DLinearRegressor, ExternalTargetWarning, TimeSplit, Windowizer, backtest, forecast, scorer

from .registry import FAMILIES, every_family, panel, pipeline, small, waves

DATA = waves(500)
TRAIN, TEST = DATA[:400], DATA[400:]


@pytest.mark.parametrize("X", [DATA, DATA.to_numpy(), DATA.a], ids=["frame", "array", "series"])
def test_no_arguments(X):
    pipe = Pipeline([("win", Windowizer()), ("m", DLinearRegressor())])
    table = np.asarray(X).reshape(500, -1)
    for y in (None, table[:, 0], table[:, :1]):
        assert pipe.fit(X, y).predict(X).shape == (table if y is None else y).shape
        assert pipe.score(X, y) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": TimeSeriesSplit(3), "scoring": "neg_mean_absolute_error", "n_jobs": 2},
        {"cv": TimeSplit(), "scoring": scorer("mase")},
    ],
)
def test_grid_search(options, tmp_path):
    pipe = pipeline().set_params(memory=str(tmp_path))
    grid = {"win__seq_len": [2, 24], "m__kernel_size": [4, 25]}
    search = GridSearchCV(pipe, grid, error_score="raise", **options).fit(TRAIN, TRAIN.a)
    assert search.best_params_["win__seq_len"] == 24
    assert np.abs(search.predict(TEST) - TEST.a).mean() < 0.07
    assert forecast(search, DATA).columns.tolist() == ["a"]


@every_family
def test_any_window_length_in_a_grid_without_y(family):
    grid = {"win__seq_len": [1, 2, 3, 7, 25, 50]}
    pipe = pipeline(family).set_params(m=type(small(family))(pred_len=6, max_epochs=1, epoch_size=8))
    search = GridSearchCV(pipe, grid, cv=TimeSplit(1), error_score="raise").fit(DATA[:130])
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@every_family
def test_each_family_learns(family, device):
    pipe = pipeline(family, device=device, max_epochs=12, epoch_size=None, lr=1e-2).fit(TRAIN)
    assert pipe.score(TEST) > 0.8


def test_predict_is_a_rolling_forecast():
    pipe = pipeline().fit(TRAIN)
    expected = pd.concat([forecast(pipe, DATA[:origin]) for origin in range(400, 500, 6)])[:100]
    assert_allclose(pipe.predict(TEST), expected, rtol=1e-6)


@pytest.fixture(scope="module", params=FAMILIES)
def fitted_panel(request):
    frame = panel().assign(price=lambda d: np.arange(len(d)) % 5, other=lambda d: d.y.shift(2))
    frame = frame.mask((np.random.default_rng(0).random(frame.shape) < 0.1) & (frame.columns == "y"))
    train = frame[(frame.time < "2022-06-01") & (frame.id != "s1")]
    pipe = pipeline(request.param, win={"id_col": "id", "known": "price"}, lr=1e-2).fit(train, train.y)
    return pipe, frame, pipe.predict(frame)


@given(day=st.integers(0, 149), value=st.sampled_from([np.nan, -1e4, 3.0]))
@pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning")
def test_a_row_and_later_rows_never_change_its_prediction(fitted_panel, day, value):
    pipe, frame, expected = fitted_panel
    when, changed = frame.time.min() + pd.Timedelta(days=day), frame.copy()
    changed.loc[frame.time >= when, ["y", "other"]] = value
    changed.loc[frame.time > when, "price"] = value
    assert_allclose(pipe.predict(changed)[frame.time <= when], expected[frame.time <= when], rtol=1e-4)


def test_targets_are_recognised_up_to_scale_and_offset():
    twins = TRAIN.assign(copy=TRAIN.a)
    assert pipeline().fit(twins, twins["copy"])["m"].target_channels_ == ["copy"]
    assert pipeline().fit(TRAIN, 5 - 2 * TRAIN[["b", "a"]].to_numpy())["m"].target_channels_ == ["b", "a"]
    with pytest.raises(ValueError, match="declared known"):
        pipeline(win={"known": "b"}).fit(TRAIN, TRAIN.b)


def test_a_scaler_in_front_keeps_units_and_dates():
    pipe = make_pipeline(StandardScaler(), pipeline()).fit(TRAIN, TRAIN)
    expected = forecast(pipeline().fit(TRAIN), TRAIN)
    pd.testing.assert_frame_equal(forecast(pipe, TRAIN), expected, atol=1e-4)
    assert backtest(pipe, DATA, start=DATA.index[400]).metrics()["mae"] < 0.06
    with pytest.raises(ValueError, match="set_output"):
        forecast(pipe, TRAIN[::-1])
    with pytest.raises(ValueError, match="Fit the pipeline with y"):
        forecast(pipe.fit(TRAIN), TRAIN)


def test_values_filled_in_front_are_not_targets():
    gappy = DATA.copy()
    gappy.iloc[::7, 0] = np.nan
    pipe = make_pipeline(SimpleImputer(strategy="constant", fill_value=14), pipeline(seq_len=48)).fit(
        gappy[:400], gappy.a[:400]
    )
    assert backtest(pipe, gappy, start=400).to_frame().forecast.max() < 11.6
    assert backtest(pipe, gappy, start=400).metrics()["mae"] < 0.2


@every_family
def test_a_target_outside_x(family):
    y = (DATA.a * 3 + DATA.b).rename("sum")
    with pytest.warns(ExternalTargetWarning, match="own past"):
        pipe = pipeline(family, max_epochs=8, epoch_size=None, lr=1e-2).fit(TRAIN, y[:400])
    assert pipe["m"].target_channels_ is None and pipe.score(TEST, y[400:]) > 0.9
    assert backtest(pipe, DATA, y, start=400).metrics()["mae"] < 0.6
    with pytest.raises(ValueError, match="Pass their values as y"):
        backtest(pipe, DATA, start=400)


@every_family
def test_a_forgotten_or_undone_windowizer_is_an_error(family):
    for model, X, y in [
        (small(family), DATA, DATA.a),
        (small(family), DATA.to_numpy(), None),
        (small(family, pred_len=6), DATA.to_numpy(), DATA.a),
        (make_pipeline(Windowizer(8), StandardScaler(), small(family, pred_len=6)), DATA, DATA.a),
    ]:
        with pytest.raises(ValueError, match="Windowizer"):
            model.fit(X, y)


def test_rows_left_out_of_the_windows_are_not_learned_from():
    changed = DATA.copy()
    changed.iloc[400:] = 1e6
    fits = [small("DLinear", pred_len=6).fit(Windowizer(24).fit_transform(frame)[:400]) for frame in (DATA, changed)]
    assert_array_equal(*(model.seasonal_coef_ for model in fits))
    inner = make_pipeline(
        Windowizer(24), GridSearchCV(small("DLinear", pred_len=6), {"kernel_size": [3, 5]}, cv=TimeSeriesSplit(2))
    )
    assert forecast(inner.fit(TRAIN), TRAIN).shape == (6, 2)


def composites():
    def logged(model):
        return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)

    yield "ridge", make_pipeline(Windowizer(24), StandardScaler(), Ridge())
    yield "scaled target", TransformedTargetRegressor(pipeline(), transformer=StandardScaler())
    yield (
        "inner scaled",
        make_pipeline(
            Windowizer(24), TransformedTargetRegressor(small("DLinear", pred_len=6), transformer=StandardScaler())
        ),
    )
    yield "logged ridge", make_pipeline(Windowizer(24), logged(Ridge()))
    yield (
        "vote",
        VotingRegressor(
            [("short", pipeline(seq_len=12)), ("off", "drop"), ("long", pipeline(seq_len=48))], weights=[1, 5, 2]
        ),
    )
    yield (
        "inner vote",
        make_pipeline(Windowizer(24), VotingRegressor([("d", small("DLinear", pred_len=6)), ("r", Ridge())])),
    )


@pytest.mark.parametrize("model", [pytest.param(model, id=name) for name, model in composites()])
def test_composites_forecast_and_backtest(model):
    model.fit(TRAIN[["a"]], TRAIN.a)
    ahead = forecast(model, TRAIN[["a"]], 14)
    assert ahead.index.equals(TEST.index[:14]) and (ahead.a - TEST.a[:14]).abs().mean() < 0.08
    assert_allclose(ahead.a.iloc[0], model.predict(TEST[["a"]])[0], rtol=1e-6)
    result = backtest(model, DATA[["a"]], start=400, steps=14, quantiles=[0.1, 0.9])
    assert_allclose(result.to_frame().forecast[:14], ahead.a, rtol=1e-6)
    assert_allclose(result.to_frame().actual, TEST.a[:98])
    assert 0.5 < result.metrics()["coverage"] < 0.98 and result.metrics()["mase"] < 0.3
