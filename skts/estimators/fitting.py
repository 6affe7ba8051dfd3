"""What every ``fit`` does about an earlier one."""

from collections.abc import Iterator
from contextlib import contextmanager

from sklearn.base import BaseEstimator


@contextmanager
def guarded_fit(estimator: BaseEstimator, warm_start: bool = False) -> Iterator[None]:
    """Check the parameters, and forget any earlier fit unless this is a warm start.

    A fit that fails inside the block leaves no model, and a warm start that fails leaves the old one.
    """
    if not warm_start:
        for name in [name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")]:
            delattr(estimator, name)
    estimator._validate_params()
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise
