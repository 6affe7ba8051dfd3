"""Reading an estimator's input, with scikit-learn's record of its features."""

from typing import Any

import pandas as pd
from sklearn.utils.validation import validate_data

from .schema import Schema
from .spelling import Spelling
from .table import Table, as_pandas, read_table


def read_input(estimator: Any, X: Any, reset: bool, spelling: Spelling | None = None) -> Table:
    """Read ``X`` by an estimator's ``time_col`` and ``id_col``, and record or check its feature names."""
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        table = read_table(X, estimator.time_col, estimator.id_col, spelling)
        validate_data(estimator, table.data, reset=reset, skip_check_array=True)
        return table
    if reset or X.columns.tolist() != list(getattr(estimator, "feature_names_in_", ())):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return read_table(X, estimator.time_col, estimator.id_col, spelling)


def read_again(estimator: Any, X: Any, schema: Schema) -> Table:
    """Read ``X`` after ``fit``. Between arrays and frames, columns match by position."""
    table = read_input(estimator, X, reset=False, spelling=schema.spelling)
    if schema.named != isinstance(table.data, pd.DataFrame):
        names = list(getattr(estimator, "feature_names_in_", range(estimator.n_features_in_)))
        frame = pd.DataFrame(table.data).set_axis(names, axis=1)
        table = read_table(frame, estimator.time_col, estimator.id_col, schema.spelling)
    schema.check(table)
    return table
