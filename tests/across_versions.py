"""Files saved with some versions of pandas and scikit-learn open with others, and answer the same.

Run ``python -m tests.across_versions save FOLDER`` with the first versions, and ``check FOLDER`` with the second.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sklearn.exceptions import InconsistentVersionWarning

import skts

from .released import cases

NAMES = ["DLinearClassifier", "DLinearImputer", "known", "panel", "zone", "search", "vote", "target", "ridge"]


def save(folder, name, case):
    fitted = case.fit(case.estimator)
    skts.save(fitted, folder / f"{name}.skts")
    np.savez(folder / f"{name}.npz", **case.answers(fitted))


def check(folder, name, case):
    with np.load(folder / f"{name}.npz") as expected:
        for kind, values in case.answers(skts.load(folder / f"{name}.skts")).items():
            assert_allclose(values, expected[kind], rtol=1e-4, atol=1e-4, err_msg=f"{name}: {kind}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", InconsistentVersionWarning)
    action, folder, known = {"save": save, "check": check}[sys.argv[1]], Path(sys.argv[2]), cases()
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        action(folder, name, known[name])
