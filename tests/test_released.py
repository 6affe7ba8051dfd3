"""What a release saved opens, and answers as it did."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

import skts
from skts import load, save
from skts.io.upgrades import CLASSES, MODULES, TAGS, UPGRADES

from .released import cases

FOLDER = Path(__file__).parent / "saved"
CASES = {f"format{number}/{name}": case for number in (1, 2) for name, case in cases(number).items()}
TRUSTED = ["tests.registry.Research", "tests.registry.ResearchTasks"]
WITHOUT_WARM_START = ("search", "vote", "target", "ridge", "NaiveRegressor", "ChronosRegressor", "EnsembleRegressor")

every_file = pytest.mark.parametrize("name", CASES)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def public_estimators():
    public = [getattr(skts, name) for name in skts.__all__]
    return {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}


def released(name):
    return load(FOLDER / f"{name}.skts", trusted=TRUSTED if "Adapter" in name else ())


def assert_answers_as_released(name, estimator):
    answers = CASES[name].answers(estimator)
    with np.load(FOLDER / f"{name}.npz") as expected:
        assert set(answers) == set(expected)
        for kind, values in answers.items():
            assert_allclose(values, expected[kind], rtol=1e-4, atol=1e-4, err_msg=kind)


@every_file
def test_a_file_answers_as_it_did_and_again_after_saving(name, tmp_path):
    estimator = released(name)
    assert_answers_as_released(name, estimator)
    save(estimator, tmp_path / "again")
    assert_answers_as_released(name, load(tmp_path / "again", trusted=TRUSTED))


def test_the_newest_format_pins_every_public_estimator():
    pinned = "".join(repr(case.estimator) for name, case in CASES.items() if name.startswith("format2"))
    assert [cls for cls in public_estimators() if f"{cls.__name__}(" not in pinned] == []


@every_file
def test_a_file_has_todays_parameters_and_can_be_cloned_and_fitted(name):
    estimator, case = released(name), CASES[name]
    assert set(estimator.get_params()) == set(case.estimator.get_params())
    assert all(np.isfinite(values).all() for values in case.answers(case.fit(clone(estimator))).values())


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith(WITHOUT_WARM_START)])
def test_a_file_warm_starts(name):
    estimator = released(name)
    model = estimator[-1] if hasattr(estimator, "steps") else estimator
    epochs, weights = len(model.history_), {key: value.clone() for key, value in model.module_.state_dict().items()}
    model.set_params(warm_start=True, max_epochs=1, lr=1e-9)
    CASES[name].fit(estimator)
    assert len(model.history_) > epochs
    for key, value in model.module_.named_parameters():
        assert key not in weights or (value - weights[key]).abs().max() < 1e-4, key


def test_every_public_estimator_has_one_tag():
    estimators = public_estimators()
    assert len(estimators) > 20 and estimators - set(TAGS) == set()
    assert len(TAGS) == len(CLASSES) == sum(len(module.TAGS) for module in MODULES)


def test_a_file_that_lacks_a_parameter_does_not_take_todays_default(monkeypatch):
    def forget_a_parameter(state):
        return {name: value for name, value in state.items() if name != "lr"}

    monkeypatch.setattr("skts.io.upgrades.UPGRADES", [*UPGRADES, (skts.DLinearRegressor, forget_a_parameter)])
    with pytest.raises(ValueError, match=r"DLinearRegressor lacks \['lr'\]"):
        released("format1/past")
