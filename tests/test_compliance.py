"""scikit-learn's own checks, on estimators constructed with no arguments."""

import inspect
import re

import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags

import skts
from skts.testing import expected_failed_checks

from .registry import ESTIMATORS, QUICK, Research, small

TRANSFORMERS = [skts.Windowizer, skts.SeriesScaler, skts.WindowNormalizer]
FORECASTERS = [skts.SeasonalNaiveRegressor, skts.EnsembleRegressor]
EVERYTHING = [cls() for cls in TRANSFORMERS + ESTIMATORS + FORECASTERS] + [
    skts.AdapterRegressor(module=Research),
    skts.ChronosRegressor(model="amazon/chronos-bolt-tiny"),  # the default is fourteen times as large to download
]

every_estimator = pytest.mark.parametrize("estimator", EVERYTHING, ids=lambda e: type(e).__name__)
pytestmark = [
    pytest.mark.filterwarnings("ignore::skts.ShortHistoryWarning"),  # the checks' tables have few rows
    pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names"),
]


# The quick run checks every task of the quick families, and one task of each other family.
ALSO_QUICK = {
    skts.InformerImputer,
    skts.PatchTSTImputer,
    skts.TCNImputer,
    skts.TimeMixerImputer,
    skts.TimesNetClassifier,
}
SLOW = {cls for cls in ESTIMATORS if not cls.__name__.startswith(QUICK)} - ALSO_QUICK


def marked(estimator):
    return pytest.param(
        estimator, id=type(estimator).__name__, marks=pytest.mark.slow if type(estimator) in SLOW else ()
    )


@pytest.mark.parametrize("estimator", [marked(estimator) for estimator in EVERYTHING])
def test_check_estimator(estimator, device):
    if "device" in estimator.get_params():
        estimator = clone(estimator).set_params(device=device)
    expected = expected_failed_checks(estimator)
    results = checks.check_estimator(estimator, expected_failed_checks=expected)
    assert len(results) > 40
    assert {r["check_name"]: r["status"] for r in results if r["status"] != "passed"} == dict.fromkeys(
        expected, "xfail"
    )
    assert not expected or isinstance(estimator, skts.Windowizer | skts.SeasonalNaiveRegressor | skts.ChronosRegressor)


@every_estimator
def test_no_tag_dodges_a_check(estimator):
    tags = get_tags(estimator)
    assert not (tags.non_deterministic or tags.no_validation or tags._skip_test)
    assert tags.input_tags.two_d_array and tags.input_tags.allow_nan
    assert not any(getattr(task, "poor_score", False) for task in (tags.regressor_tags, tags.classifier_tags))


@every_estimator
def test_further_checks(estimator):
    name = type(estimator).__name__
    checks.check_param_validation(name, estimator)
    if match := re.fullmatch(
        "(?!Adapter|SeasonalNaive|Ensemble|Chronos)(.+)(Regressor|Classifier|Imputer|Detector)", name
    ):
        estimator = small(*match.groups())
    checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        checks.check_transformer_get_feature_names_out(name, estimator)
        checks.check_transformer_get_feature_names_out_pandas(name, estimator)
        checks.check_get_feature_names_out_error(name, estimator)
    if hasattr(estimator, "transform") and name != "Windowizer":
        checks.check_set_output_transform(name, estimator)
        checks.check_set_output_transform_pandas(name, estimator)
        checks.check_global_output_transform_pandas(name, estimator)
        checks.check_set_output_transform_polars(name, estimator)


DOCUMENTED = [getattr(skts, name) for name in skts.__all__ if not re.search("Warning|Error|Result|Windows$", name)]


@pytest.mark.parametrize("public", [item for item in DOCUMENTED if callable(item)], ids=lambda item: item.__name__)
def test_docstring_lists_the_parameters(public):
    section = re.search(r"Parameters\n-+\n(.*?)(\n\n\w+\n-+\n|\Z)", inspect.getdoc(public), re.S).group(1)
    listed = [name for line in re.findall(r"^(\w[\w, ]*) : ", section, re.M) for name in line.split(", ")]
    assert sorted(listed) == sorted(inspect.signature(public).parameters)
