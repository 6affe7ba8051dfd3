import json
import os
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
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


@pytest.mark.parametrize("estimator", list(estimators()))
def test_searches_and_unusual_parameters(estimator, tmp_path):
    save(estimator.fit(waves(), waves()), tmp_path / "model")
    copy = load(tmp_path / "model")
    pd.testing.assert_frame_equal(forecast(copy, waves()), forecast(estimator, waves()), check_exact=True)
    assert copy.fit(waves(), waves()).score(waves(), waves()) > -9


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


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    save(Windowizer(5), path)
    with pytest.raises(ValueError, match="cannot be saved"):
        save(FunctionTransformer(lambda x: x), path)

    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        save(Windowizer(6), path)
    assert load(path).seq_len == 5 and list(tmp_path.iterdir()) == [path]


def test_damaged_foreign_and_newer_files(tmp_path):
    path = tmp_path / "model"
    save(pipeline().fit(waves()), path)
    whole = path.read_bytes()
    for data in (whole[: len(whole) // 2], b"", pickle.dumps(1), whole[:200] + b"xxxx" + whole[204:]):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="damaged or was not written by skts.save"):
            load(path)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("skts.json", json.dumps({"format": 3, "skts": "9.0"}))
    with pytest.raises(ValueError, match="format 3, from skts 9.0.*Upgrade"):
        load(path)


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
