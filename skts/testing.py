"""Help with running scikit-learn's checks on skts estimators."""

from typing import Any

from .preprocessing.windowizer import Windowizer


def expected_failed_checks(estimator: Any) -> dict[str, str]:
    """The checks that an estimator must fail, with the reason, for ``check_estimator``.

    Only the Windowizer has any.
    """
    checks = ("check_methods_subset_invariance", "check_methods_sample_order_invariance")
    return dict.fromkeys(checks, "A window is made of neighbouring rows.") if isinstance(estimator, Windowizer) else {}
