"""Putting filled columns back into the caller's kind of frame."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def with_columns(X: Any, columns: dict[Any, np.ndarray]) -> Any:
    """A copy of a frame or series, of any library, with some columns replaced."""
    if isinstance(X, pd.Series):
        return with_columns(X.to_frame(), columns).iloc[:, 0].rename(X.name)
    if isinstance(X, pd.DataFrame):
        out = X.copy()
        for name, column in columns.items():
            out[name] = pd.array(column, dtype=X[name].dtype) if X[name].dtype.kind == "f" else column
        return out
    native = nw.from_native(X, eager_only=True, allow_series=True)
    frame = native.to_frame() if isinstance(native, nw.Series) else native
    frame = frame.with_columns(nw.new_series(*pair, backend=frame.implementation) for pair in columns.items())
    return (frame[native.name] if isinstance(native, nw.Series) else frame).to_native()
