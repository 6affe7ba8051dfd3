"""Export to ONNX, with the scaling inside the graph."""

import os
from os import PathLike
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..estimators.classifier import NeuralClassifier
from ..estimators.regressor import NeuralRegressor
from ..forecasting.chunks import read_levels
from ..forecasting.composites import steps_of, transform_with
from ..forecasting.future import final_windows
from ..forecasting.history import History
from ..preprocessing.normalizers import SeriesScaler, WindowNormalizer
from ..preprocessing.windowizer import Windowizer
from ..series.panel import cut, find_ids
from ..series.windows import Windows
from ..training.builder import window_marks
from .onnx_graphs import ClassifierGraph, ForecastGraph, Graph

Model = NeuralRegressor | NeuralClassifier


def _exportable(estimator: Any) -> tuple[list[Any], Model]:
    *before, model = steps_of(estimator)
    for step in before:
        if not isinstance(step, Windowizer | SeriesScaler | WindowNormalizer) or not isinstance(before[0], Windowizer):
            raise ValueError(f"{type(step).__name__} cannot be exported there. Remove it: the model scales its input.")
    if not isinstance(model, NeuralRegressor | NeuralClassifier):
        raise ValueError(f"{type(model).__name__} cannot be exported: only neural regressors and classifiers can.")
    check_is_fitted(model)
    if model.architecture_.get("decomp_method") == "dft":
        raise ValueError("decomp_method='dft' cannot be exported. Use 'moving_avg'.")
    return before, model


def _ahead(model: Model) -> int:
    return model.horizon_ if isinstance(model, NeuralRegressor) else 1


def _graph(model: Model, quantiles: Any) -> Graph:
    if quantiles is not None and getattr(model, "spread_", None) is None:
        raise ValueError(
            f"This {type(model).__name__} has learned no quantiles. Only a regressor behind a Windowizer does; fit "
            "it again if skts 0.1 saved it."
        )
    if isinstance(model, NeuralClassifier):
        return ClassifierGraph(model)
    if model.targets_.curves is not None:
        raise ValueError("y is a curve of a column, such as its logarithm, which cannot be exported. Put y in X.")
    return ForecastGraph(model, None if quantiles is None else np.array(read_levels(quantiles)))


def _example(model: Model) -> dict[str, Tensor]:
    encoding, layout = model.encoding_, model.layout_
    span = layout.seq_len + _ahead(model)
    example = {"x": torch.zeros(3, layout.seq_len, layout.channels, dtype=torch.float64)}
    if encoding.scaling.ids is not None:
        example["series"] = torch.zeros(3, dtype=torch.int64)
    if encoding.marks:
        example["marks"] = torch.zeros(3, span, len(encoding.marks))
    if encoding.schema.known_columns:
        example["known"] = torch.zeros(3, span, len(encoding.schema.known_columns), dtype=torch.float64)
    if getattr(model, "padded_", False):
        example["length"] = torch.ones(3, dtype=torch.int64)
    return example


def to_onnx(estimator: Any, path: str | PathLike[str], *, quantiles: Any = None) -> None:
    """Export a regressor or classifier as one ONNX file, with a free batch size.

    The graph takes raw windows, as :func:`onnx_inputs` makes them, and gives ``(batch, pred_len, targets)`` in
    the user's units (the shape of ``y`` without a Windowizer), or class probabilities. Needs the ``onnx`` extra.

    Parameters
    ----------
    estimator : fitted estimator
        An skts regressor or classifier, alone or behind a Windowizer and skts normalisers; or a search over one.
    path : path
        Where to write.
    quantiles : list of float, default=None
        Levels for a second output, ``(batch, pred_len, targets, levels)``, in rising order.
    """
    model = _exportable(estimator)[1]
    example, batch = _example(model), torch.export.Dim("batch")
    try:
        with torch.no_grad():
            program = torch.onnx.export(
                _graph(model, quantiles).eval(),
                kwargs=example,
                input_names=list(example),
                output_names=["output"] if quantiles is None else ["output", "quantiles"],
                dynamic_shapes={name: {0: batch if name == "x" else torch.export.Dim.DYNAMIC} for name in example},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ValueError(f"{type(model).__name__} uses an operation that cannot be exported; see above.") from error
    assert program is not None
    program.save(os.fspath(path), external_data=False)


def _windows(estimator: Any, before: list[Any], model: Model, X: Any, future: Any) -> Windows:
    """The window at the end of each series for a forecasting pipeline, and otherwise one for each row."""
    if isinstance(model, NeuralRegressor) and before:
        windows, new = final_windows(History.of(estimator, X, as_history=True)[0], model.horizon_, future)
        if new.any():
            raise ValueError("future has series with no past, and so with no window. Forecast those with forecast.")
        return model.read_windows(windows)
    windows = model.read_windows(transform_with(before, X))
    if not model.windowed_ and windows.panel.lengths.max() > windows.seq_len:
        raise ValueError(f"The graph takes samples of at most {windows.seq_len} steps. Crop the longer ones.")
    return windows


def _values(windows: Windows, carry: bool) -> np.ndarray:
    """The raw windows. With ``carry``, one with nothing observed starts with the last value that was."""
    panel = windows.panel
    values = cut(panel.values, panel.bounds, windows.series, windows.position - windows.seq_len, windows.seq_len)
    if carry and (empty := np.isnan(values).all(1)).any():
        values[:, 0] = np.where(empty, panel.last_observed(windows.series, windows.position)[0], values[:, 0])
    return values


def onnx_inputs(estimator: Any, X: Any, *, future: Any = None) -> dict[str, np.ndarray]:
    """The inputs of the graph that :func:`to_onnx` writes.

    Parameters
    ----------
    estimator : fitted estimator
        The exported estimator.
    X : frame, array or list of arrays
        For a forecasting pipeline, a history: each series gives the window at its end. Otherwise what
        ``predict`` takes: each row gives a window.
    future : frame, default=None
        As for :func:`~skts.forecast`.

    Returns
    -------
    dict of ndarray
        The feed of an onnxruntime session.
    """
    before, model = _exportable(estimator)
    windows = _windows(estimator, before, model, X, future)
    panel, encoding, first = windows.panel, model.encoding_, windows.position - windows.seq_len
    span = windows.seq_len + _ahead(model)
    inputs = {"x": _values(windows, carry=isinstance(model, NeuralRegressor))}
    if encoding.scaling.ids is not None:
        inputs["series"] = find_ids(encoding.scaling.ids, panel.ids, 0)[windows.series] % len(encoding.scaling.loc)
    if encoding.marks:
        table, rows = window_marks(windows, encoding.marks, first, span)
        inputs["marks"] = table[rows[:, None] + np.arange(span)]
    if encoding.schema.known_columns:
        inputs["known"] = cut(encoding.known_values(windows), panel.bounds, windows.series, first, span)
    if getattr(model, "padded_", False):
        inputs["length"] = panel.lengths
    return {name: np.ascontiguousarray(value) for name, value in inputs.items()}
