"""A forecaster from outside the package, and scikit-learn's composites around forecasters."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler

from skts import TimeSplit, Windowizer, backtest, forecast, scorer
from skts.evaluation import result
from skts.extend import Forecast, Span, Targets, as_forecaster

from .registry import pipeline, small, waves

DATA = waves(500)[["a"]]
TRAIN, BAND = DATA[:400], [0.1, 0.9]


class Recent(RegressorMixin, BaseEstimator):
    """The mean of the last ``memory`` values at the same point of the season. It needs nothing but NumPy."""

    def __init__(self, pred_len=6, season=1, memory=1, spread=True, correlation=True):
        self.pred_len, self.season, self.memory = pred_len, season, memory
        self.spread, self.correlation = spread, correlation

    def fit(self, X, y=None):
        self.targets_, y = Targets.find(X, y)
        self.horizon_, self.trained_span_ = self.pred_len, Span.of(X)
        errors = self.targets_.ahead(X, self.pred_len, y) - self.predict_horizon(X).points
        errors = errors[~np.isnan(errors).any((1, 2))]
        self.deviation_, self.correlation_ = errors.std(0), np.atleast_2d(np.corrcoef(errors[..., 0].T))
        return self

    def predict_horizon(self, windows, quantiles=None):
        past = self.targets_.past(windows)[:, -self.season * self.memory :]
        cycle = past.reshape(len(past), self.memory, self.season, -1).mean(1)
        points = cycle[:, np.arange(self.pred_len) % self.season]
        if quantiles is None or not self.spread:
            return Forecast(points)
        bands = points[..., None] + self.deviation_[..., None] * norm.ppf(quantiles)
        return Forecast(points, bands, self.correlation_ if self.correlation else None)

    def predict(self, X):
        return np.nan_to_num(self.predict_horizon(X).points[:, 0, 0])


def recent(seq_len=24, win=None, **params):
    return make_pipeline(Windowizer(seq_len, **win or {}), Recent(**params))


def test_a_forecaster_from_outside_gets_everything_from_the_protocol():
    grid = {"recent__season": [1, 12]}
    search = GridSearchCV(recent(), grid, cv=TimeSplit(2), scoring=scorer("sql"), error_score="raise").fit(TRAIN)
    assert search.best_params_ == {"recent__season": 12}
    assert_allclose(forecast(search, DATA).a, DATA.a[-12:-6])
    assert_allclose(forecast(search, DATA, 24).a, np.tile(DATA.a[-12:], 2))
    assert_allclose(backtest(search, DATA, start=400, quantiles=BAND).metrics()["coverage"], 0.8, atol=0.1)


def test_without_a_spread_of_its_own_it_gets_conformal_quantiles():
    pipe = recent(season=12, spread=False).fit(TRAIN)
    assert_allclose(backtest(pipe, DATA, start=400, quantiles=BAND).metrics()["coverage"], 0.8, atol=0.1)
    with pytest.raises(ValueError, match="Pass the history"):
        forecast(pipe, quantiles=BAND)
    with pytest.raises(ValueError, match="learned its spread"):
        scorer("pinball")(pipe, DATA[400:])


def test_a_broken_protocol_is_named():
    pipe = recent().fit(TRAIN)
    pipe[-1].horizon_ = 5
    with pytest.raises(ValueError, match=r"points of shape \(1, 6, 1\)"):
        forecast(pipe, DATA)
    del pipe[-1].trained_span_
    with pytest.raises(ValueError, match="must set horizon_ and trained_span_"):
        forecast(pipe, DATA)


def test_any_regressor_behind_a_windowizer_becomes_a_forecaster():
    pipe = make_pipeline(Windowizer(24), Ridge()).fit(TRAIN, TRAIN.a)
    forecaster = as_forecaster(pipe[-1], pipe[0].targets_, pipe[0].trained_span_, steps=5)
    assert_allclose(forecaster.predict_horizon(pipe[0].latest()).points[0], forecast(pipe, TRAIN, 5))


def test_frozen_estimators_forecast_and_are_not_refitted():
    pipe = recent(season=12).fit(TRAIN, TRAIN.a)
    inside = make_pipeline(Windowizer(24), FrozenEstimator(pipe[-1])).fit(TRAIN, TRAIN.a)
    for frozen in (FrozenEstimator(pipe), inside):
        assert forecast(frozen, DATA, quantiles=BAND).equals(forecast(pipe, DATA, quantiles=BAND))
        with pytest.raises(ValueError, match="never refitted"):
            backtest(frozen, DATA, start=300, refit=5)


@pytest.mark.parametrize("around", [True, False])
def test_votes_and_stacks_forecast_their_longest_horizon(around):
    members = [("long", Recent(12, 12)), ("short", Recent(4, 12)), ("ridge", Ridge())]
    alone = np.hstack([forecast(make_pipeline(Windowizer(24), m).fit(TRAIN, TRAIN.a), DATA, 12) for _, m in members])
    members = [(name, make_pipeline(Windowizer(24), m) if around else m) for name, m in members]
    for model in (VotingRegressor(members), StackingRegressor(members, LinearRegression())):
        whole = (model if around else make_pipeline(Windowizer(24), model)).fit(TRAIN, TRAIN.a)
        expected = alone.mean(1) if isinstance(model, VotingRegressor) else model.final_estimator_.predict(alone)
        assert_allclose(forecast(whole, DATA).a, expected)


def test_a_vote_of_learned_quantiles_needs_one_window():
    members = [("a", recent(24, season=12)), ("b", recent(12, season=12, pred_len=3))]
    vote = VotingRegressor(members).fit(TRAIN, TRAIN.a)
    assert_allclose(forecast(vote, DATA[-24:], quantiles=BAND), forecast(vote, DATA, quantiles=BAND))


def test_a_composite_that_hides_a_horizon_is_refused_by_name():
    for model, y in [
        (MultiOutputRegressor(Recent()), TRAIN),
        (StackingRegressor([("a", Recent())], passthrough=True), TRAIN.a),
    ]:
        with pytest.raises(ValueError, match=type(model).__name__):
            forecast(make_pipeline(Windowizer(24), model).fit(TRAIN, y), DATA)


TRANSFORMS = {
    "log": {"func": np.log1p, "inverse_func": np.expm1},
    "decreasing": {"func": lambda y: -np.log1p(y), "inverse_func": lambda z: np.expm1(-z)},
    "yeo-johnson": {"transformer": PowerTransformer()},
    "table": {"transformer": QuantileTransformer(n_quantiles=50, output_distribution="normal")},
}
SOLD = pd.DataFrame(
    {"sold": np.random.default_rng(0).lognormal(3, 0.3, 400) * np.resize([1, 1, 1, 1, 1, 2, 2], 400)},
    pd.date_range("2024", periods=400),
)


def placed(placement, model, options):
    def transformed(regressor):
        return TransformedTargetRegressor(regressor, **options)

    behind = make_pipeline(Windowizer(28), transformed(model))
    if placement == "around":
        return transformed(make_pipeline(Windowizer(28), model))
    if placement == "vote":
        return VotingRegressor([("around", placed("around", model, options)), ("behind", behind)])
    return GridSearchCV(behind, {}, cv=TimeSplit(1), scoring=scorer("mae")) if placement == "search" else behind


@pytest.mark.parametrize("placement", ["around", "behind", "vote", "search"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transformed_target_keeps_its_name_its_past_and_its_quantiles(placement, transform):
    rows = SOLD.drop(SOLD.index[100])
    model = placed(placement, Recent(7, 7, 4), TRANSFORMS[transform]).fit(rows[:-100], rows.sold[:-100])
    outcome = backtest(model, rows, start=-100, steps=10, quantiles=[0.1, 0.6, 0.9])
    frame = outcome.to_frame()
    assert set(frame.target) == {"sold"} and (np.diff(frame.filter(like="q")) > 0).all()
    assert_allclose(frame.actual, rows.sold[-100:])
    assert_allclose(outcome.calibration().below, [0.1, 0.6, 0.9], atol=0.12)
    assert outcome.metrics(season=7)["mase"] < 1


def test_the_name_survives_a_scaler_in_front_too():
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), recent(28, season=7)), **TRANSFORMS["log"])
    assert_allclose(forecast(model.fit(SOLD, SOLD.sold), SOLD)["sold"], SOLD.sold[-7:-1], rtol=1e-5)


def test_a_decreasing_transform_turns_a_lower_bound_into_an_upper_one():
    model = small("DLinear", pred_len=7, clip=(-40, None))
    negated = TransformedTargetRegressor(
        make_pipeline(Windowizer(28), model), func=np.negative, inverse_func=np.negative
    )
    bands = forecast(negated.fit(SOLD, SOLD.sold), SOLD, quantiles=BAND).to_numpy()
    assert bands.max() == 40 and (bands[:, 0] < bands[:, 1]).all()


def test_a_transformed_y_that_is_no_column_is_not_judged_by_one():
    revenue = 2 * SOLD.sold
    model = placed("around", Recent(7, 7, 4), TRANSFORMS["log"]).fit(SOLD[:300], revenue[:300])
    assert forecast(model, SOLD).columns.tolist() == ["y"]
    assert_allclose(backtest(model, SOLD, revenue, start=-14).to_frame().actual, revenue[-14:])
    with pytest.raises(ValueError, match="Pass their values as y"):
        backtest(model, SOLD, start=-14)


def test_a_search_with_the_scorer_under_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(recent(), {"recent__season": [1, 12]}, cv=TimeSplit(2), scoring=scorer("mae"))
        assert search.fit(TRAIN).best_params_ == {"recent__season": 12}


@pytest.mark.parametrize("most_kept", [0, result.MOST_KEPT])
def test_a_result_is_a_value(most_kept, monkeypatch):
    monkeypatch.setattr(result, "MOST_KEPT", most_kept)
    values, pipe = DATA.to_numpy().copy(), pipeline()
    outcome = backtest(pipe.fit(values[:400]), values, start=400, quantiles=BAND)
    frame, metrics = outcome.to_frame(), outcome.metrics(season=12)
    values *= 3
    pipe.fit(values[::-1])
    for later in (outcome, pickle.loads(pickle.dumps(outcome))):
        assert later.to_frame().equals(frame) and later.metrics(season=12).equals(metrics)
