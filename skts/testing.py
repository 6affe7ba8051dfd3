"""Help with running scikit-learn's checks on skts estimators."""

from typing import Any

from .estimators.chronos import ChronosRegressor
from .estimators.naive import SeasonalNaiveRegressor
from .preprocessing.windowizer import Windowizer


def expected_failed_checks(estimator: Any) -> dict[str, str]:
    """The checks that an estimator must fail, with the reason, for ``check_estimator``.

    Only the Windowizer has any, and the two regressors that learn nothing from ``y``.
    """
    if isinstance(estimator, Windowizer):
        checks = ("check_methods_subset_invariance", "check_methods_sample_order_invariance")
        return dict.fromkeys(checks, "A window is made of neighbouring rows.")
    if isinstance(estimator, SeasonalNaiveRegressor | ChronosRegressor):
        return {"check_regressors_train": "It continues each window, and learns nothing from y."}
    return {}
