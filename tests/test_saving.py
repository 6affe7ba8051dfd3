import datetime
import os
import pickle
import re
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from skorch.callbacks import LRScheduler

import skts
from skts import SeriesScaler, TimeSplit, Windowizer, WindowNormalizer, forecast, load, save, scorer

from .registry import TASKS, Research, every_family, panel, pipeline, small, waves

SAVED = Path(__file__).parent / "saved"


def case(family, task, **params):
    """A fitted estimator, its input and the name of the method that gives its numbers."""
    X = panel().assign(price=lambda d: d.index % 3, kind=lambda d: np.where(d.index % 2, "a", "b"))
    X = X.assign(y=X.y.mask(X.index % 17 == 0), time=X.time.dt.tz_localize("Europe/Paris"))
    win = Windowizer(12, id_col="id", known=["price", "kind"])
    if task == "Imputer":
        X = X[["id", "time", "y"]]
        return small(family, task, seq_len=12, id_col="id", **params).fit(X), X, "transform"
    if task == "Regressor":
        return (
            make_pipeline(win, SeriesScaler("robust"), small(family, pred_len=3, clip=(0, None), **params)).fit(X, X.y),
            X,
            "predict",
        )
    method = "predict_proba" if task == "Classifier" else "decision_function"
    return make_pipeline(win, WindowNormalizer("mean"), small(family, task, **params)).fit(X, X.kind), X, method


def numbers(estimator, X, method):
    out = getattr(estimator, method)(X)
    return out.y.to_numpy() if isinstance(out, pd.DataFrame) else out


@every_family
@pytest.mark.parametrize("task", TASKS)
def test_round_trips(family, task, tmp_path):
    estimator, X, method = case(family, task)
    save(estimator, tmp_path / "model.skts")
    joblib.dump(estimator, tmp_path / "model.joblib")
    for copy in (
        load(tmp_path / "model.skts"),
        joblib.load(tmp_path / "model.joblib"),
        pickle.loads(pickle.dumps(estimator)),
    ):
        assert_array_equal(numbers(copy, X, method), numbers(estimator, X, method))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(SAVED.glob("*.skts")), ids=lambda path: path.stem)
def test_files_of_released_formats_open(path):
    _, family, task = path.stem.split("-")
    _, X, method = case(family, task)
    assert_allclose(numbers(load(path), X, method), np.load(path.with_suffix(".npy")), rtol=1e-4, atol=1e-4)


def test_every_task_has_a_released_file():
    assert {path.stem.split("-")[2] for path in SAVED.glob("v1-*.skts")} == set(TASKS)


def estimators():
    grid = {"win__seq_len": np.array([8, 12]), "m__kernel_size": [3]}
    yield GridSearchCV(pipeline(), grid, cv=TimeSplit(2), scoring=scorer("mae"))
    yield GridSearchCV(pipeline(), grid, cv=TimeSeriesSplit(2), scoring="neg_mean_absolute_error")
    yield make_pipeline(StandardScaler(), Windowizer(8), Ridge())
    yield pipeline(
        "Informer", win={"freq": pd.offsets.Minute(60)}, loss=torch.nn.HuberLoss(delta=2), optimizer=torch.optim.SGD
    )
    yield pipeline(win={"freq": "h"}, device=torch.device("cpu"), random_state=np.random.RandomState(0))
    yield pipeline("PatchTST", optimizer=partial(torch.optim.AdamW, betas=(0.8, 0.9)))
    yield GridSearchCV(pipeline(), {"m": [small("DLinear", pred_len=6), Ridge()]}, cv=TimeSplit(2))
    yield make_pipeline(FunctionTransformer(np.arcsinh), Windowizer(8), Ridge())


@pytest.mark.parametrize("estimator", list(estimators()))
def test_searches_and_unusual_parameters(estimator, tmp_path):
    save(estimator.fit(waves(), waves()), tmp_path / "model")
    copy = load(tmp_path / "model")
    pd.testing.assert_frame_equal(forecast(copy, waves()), forecast(estimator, waves()), check_exact=True)
    # The parameters came through as well: fitted to other rows, the copy learns just what the original learns.
    other = waves(seed=1)
    assert_array_equal(copy.fit(other, other).predict(other), estimator.fit(other, other).predict(other))


def test_foreign_types_must_be_named(tmp_path):
    model = skts.AdapterRegressor(module=Research, max_epochs=1, callbacks=[LRScheduler("StepLR", step_size=1)])
    pipe = pipeline().set_params(m=model).fit(waves())
    save(pipe, tmp_path / "model")
    with pytest.raises(ValueError, match=r"trusted=\[.*LRScheduler.*tests.registry.Research"):
        load(tmp_path / "model")
    assert_array_equal(
        load(tmp_path / "model", trusted=[Research, LRScheduler]).predict(waves()), pipe.predict(waves())
    )
    for function in (os.getcwd, skts.save):
        save(FunctionTransformer(function), tmp_path / "model")
        with pytest.raises(ValueError, match="If you trust them"):
            load(tmp_path / "model")


@every_family
def test_only_the_tail_of_the_training_data_is_kept(family, tmp_path):
    sizes = []
    for rows in (500, 5000):
        save(pipeline(family).fit(waves(rows)), tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 3000
    assert_array_equal(load(tmp_path / "model")["win"].tail_.values, waves(5000)[-24:])


def test_a_model_from_another_device_loads_here(tmp_path):
    pipe = pipeline("PatchTST").fit(waves())
    expected = pipe.predict(waves())
    pipe["m"].device = "cuda:99"
    save(pipe, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(waves()), expected)
    assert_array_equal(pickle.loads(pickle.dumps(pipe)).set_params(m__device="cpu").predict(waves()), expected)


class Subclass(skts.DLinearRegressor):
    """A user's subclass."""


class Holder(BaseEstimator):
    """An estimator from outside, which holds anything."""

    def __init__(self, value=None, device="theirs"):
        self.value, self.device = value, device


def test_subclasses_and_skts_estimators_inside_outside_ones(tmp_path):
    pipe = pipeline().set_params(m=Subclass(pred_len=3)).fit(waves())
    pipe["m"].device = "cuda:99"
    save(Holder({"pipe": pipe, "again": pipe, "unfitted": skts.DLinearRegressor(device="cuda:99")}), tmp_path / "model")
    with pytest.raises(ValueError, match=r"trusted=\['tests.test_saving.Holder', 'tests.test_saving.Subclass'\]"):
        load(tmp_path / "model")
    copy = load(tmp_path / "model", trusted=[Subclass, "tests.test_saving.Holder"])
    assert type(copy.value["pipe"]["m"]) is Subclass and copy.value["pipe"] is copy.value["again"]
    assert (copy.device, copy.value["pipe"]["m"].device, copy.value["unfitted"].device) == ("theirs", "cpu", "cpu")
    assert_array_equal(copy.value["pipe"].predict(waves()), pipe.set_params(m__device="cpu").predict(waves()))


def test_trusted_code_that_is_missing_is_not_called_damage(tmp_path, monkeypatch):
    save(Holder(), tmp_path / "model")
    monkeypatch.delitem(globals(), "Holder")
    with pytest.raises(ImportError, match="needs tests.test_saving.Holder"):
        load(tmp_path / "model", trusted=["tests.test_saving.Holder"])


def test_a_file_holds_no_module_path_of_skts_or_pandas(tmp_path):
    members = [("a", pipeline(win={"freq": pd.offsets.Hour()})), ("b", pipeline("PatchTST"))]
    search = GridSearchCV(VotingRegressor(members), {"a__m__kernel_size": [3]}, cv=TimeSplit(2), scoring=scorer("mae"))
    save(search.fit(waves(), waves().a), tmp_path / "model")
    assert not re.search(rb"skts\.(?!json)|pandas\.", (tmp_path / "model").read_bytes())


@pytest.mark.parametrize(
    "model", [RandomForestRegressor(2, max_depth=2), HistGradientBoostingRegressor(max_iter=2), KNeighborsRegressor()]
)
def test_compiled_models_go_through_skops(model, tmp_path):
    pipe = make_pipeline(Windowizer(4), model).fit(waves(), waves().a)
    save(pipe, tmp_path / "model")
    with pytest.raises(ValueError, match="If you trust them") as refusal:
        load(tmp_path / "model")
    copy = load(tmp_path / "model", trusted=re.findall("'(.+?)'", str(refusal.value)))
    assert_array_equal(copy.predict(waves()), pipe.predict(waves()))


def test_requests_for_metadata_are_kept(tmp_path):
    with config_context(enable_metadata_routing=True):
        save(Ridge().set_fit_request(sample_weight="weight"), tmp_path / "model")
        assert load(tmp_path / "model").get_metadata_routing().fit.requests == {"sample_weight": "weight"}


@pytest.mark.parametrize(
    "ids",
    [
        pd.date_range("2020-01-01", periods=3),
        pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    ],
)
def test_ids_of_other_types(ids, tmp_path):
    X = panel().assign(id=lambda d: d.id.map(dict(zip(["s0", "s1", "s2"], ids)).get))
    pipe = pipeline(win={"id_col": "id", "time_col": "time"}).fit(X)
    save(pipe, tmp_path / "model")
    pd.testing.assert_frame_equal(forecast(load(tmp_path / "model"), X), forecast(pipe, X), check_exact=True)


def test_a_loss_with_class_weights(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(40, 12, 2)), np.arange(40) % 2
    model = small("DLinear", "Classifier", loss=torch.nn.CrossEntropyLoss(weight=torch.tensor([1.0, 5.0]))).fit(X, y)
    save(model, tmp_path / "model")
    copy = load(tmp_path / "model")
    assert copy.loss.weight.tolist() == [1, 5]
    assert_array_equal(copy.fit(X, y).predict_proba(X), model.predict_proba(X))


def test_a_model_loaded_in_inference_mode_forecasts_and_trains_on(tmp_path):
    pipe = pipeline("PatchTST").fit(waves())
    save(pipe, tmp_path / "model")
    with torch.inference_mode():
        copy = load(tmp_path / "model")
        assert_array_equal(copy.predict(waves()), pipe.predict(waves()))
    assert len(copy.set_params(m__warm_start=True).fit(waves())["m"].history_) > len(pipe["m"].history_)


def test_a_plain_pipeline_does_not_wait_for_skops_to_be_imported(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    monkeypatch.setattr("skts.io.trust._skops_trusts", None)
    save(pipeline().fit(waves()), tmp_path / "model")
    assert load(tmp_path / "model")["m"].horizon_ == 6


def test_only_estimators_are_saved(tmp_path):
    with pytest.raises(TypeError, match="an estimator and then a path"):
        save(str(tmp_path / "model"), Windowizer(5))
