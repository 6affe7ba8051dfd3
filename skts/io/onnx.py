"""Export to ONNX, with the scaling inside the graph."""

import copy
import os
import warnings
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..estimators.classifier import NeuralClassifier
from ..estimators.inputs import read_samples
from ..estimators.regressor import NeuralRegressor
from ..forecasting.composites import steps_of
from ..forecasting.future import final_windows
from ..forecasting.history import History
from ..nn.normalization import own_statistics
from ..nn.timesnet import TimesBlock
from ..preprocessing.normalizers import SeriesScaler, WindowNormalizer
from ..preprocessing.windowizer import Windowizer
from ..series.panel import cut, find_ids
from ..series.windows import Windows, sample_windows
from ..training.builder import window_marks

Model = NeuralRegressor | NeuralClassifier


def _exportable(estimator: Any) -> tuple[list[Any], Model]:
    *before, model = steps_of(estimator)
    for step in before:
        if not isinstance(step, Windowizer | SeriesScaler | WindowNormalizer) or not isinstance(before[0], Windowizer):
            raise ValueError(f"{type(step).__name__} cannot be exported there. Remove it: the model scales its input.")
    if not isinstance(model, NeuralRegressor | NeuralClassifier):
        raise ValueError(f"{type(model).__name__} cannot be exported: only skts regressors and classifiers can.")
    model._fitted()
    if model.blueprint_["architecture"].get("decomp_method") == "dft":
        raise ValueError("decomp_method='dft' cannot be exported. Use 'moving_avg'.")
    return before, model


def _ahead(model: Model) -> int:
    return model.horizon_ if isinstance(model, NeuralRegressor) else 1


class _Graph(nn.Module):
    """Raw windows in; forecasts in the user's units, or probabilities, out."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.head = copy.deepcopy(model.module_).cpu().eval().requires_grad_(False)
        for block in self.head.modules():
            if isinstance(block, TimesBlock):
                block.frequencies()  # settled now, they are constants of the graph
        self.model, encoding = [model], model.encoding_
        constants = {"loc": encoding.scaling.loc, "scale": encoding.scaling.scale}
        constants["fallback"] = encoding.scaling.typical_scale()
        constants["known_loc"], constants["known_scale"] = encoding.known_statistics()
        if isinstance(model, NeuralRegressor):
            constants |= {"slope": model.targets_.slope, "offset": model.targets_.offset}
            if model.output_scaling_ is not None:
                constants["out_loc"], constants["out_scale"] = (model.output_scaling_.loc, model._output_scales())
            constants["low"], constants["high"] = model._clipped(np.array([[-np.inf], [np.inf]]))
        self.constants = {name: torch.tensor(value) for name, value in constants.items()}

    def forward(
        self,
        x: Tensor,
        series: Tensor | None = None,
        marks: Tensor | None = None,
        known: Tensor | None = None,
        length: Tensor | None = None,
    ) -> Tensor:
        model, fixed = self.model[0], self.constants

        def rows(name: str) -> Tensor:
            return fixed[name][:1, None] if series is None else fixed[name][series][:, None]

        loc, scale = rows("loc"), rows("scale")
        if model.windowed_:
            loc, scale = own_statistics(x, loc, scale, fixed["fallback"])
        z = ((x - loc) / torch.where(scale > 0, scale, 1.0)).float()
        inputs = {"x": z, "observed": ~z.isnan(), "marks": marks}
        if known is not None:
            inputs["known"] = ((known - fixed["known_loc"]) / fixed["known_scale"]).float()
        if length is not None:
            inputs["valid"] = torch.arange(x.shape[1]) < length[:, None]
        out = self.head(**inputs).double()
        if isinstance(model, NeuralClassifier):
            return out.softmax(1)
        if (channels := model.targets_.channels) is None:
            loc, scale = rows("out_loc"), rows("out_scale")
        else:
            loc, scale = loc[..., channels], scale[..., channels]
        out = (out * scale + loc) * fixed["slope"] + fixed["offset"]
        out = torch.minimum(torch.maximum(out, fixed["low"]), fixed["high"])
        return out if model.windowed_ else out.reshape(-1, *model.y_shape_)


def _example(model: Model) -> dict[str, Tensor]:
    encoding, layout = model.encoding_, model.blueprint_["layout"]
    span = layout["seq_len"] + _ahead(model)
    example = {"x": torch.zeros(3, layout["seq_len"], layout["channels"], dtype=torch.float64)}
    if encoding.scaling.ids is not None:
        example["series"] = torch.zeros(3, dtype=torch.int64)
    if encoding.marks:
        example["marks"] = torch.zeros(3, span, len(encoding.marks))
    if encoding.schema.known_columns:
        example["known"] = torch.zeros(3, span, len(encoding.schema.known_columns), dtype=torch.float64)
    if getattr(model, "padded_", False):
        example["length"] = torch.ones(3, dtype=torch.int64)
    return example


def to_onnx(estimator: Any, path: str | PathLike[str]) -> None:
    """Export a regressor or classifier as one ONNX file, with a free batch size.

    The graph takes raw windows, as :func:`onnx_inputs` makes them, and gives ``(batch, pred_len, targets)`` in
    the user's units (the shape of ``y`` without a Windowizer), or class probabilities. Needs the ``onnx`` extra.

    Parameters
    ----------
    estimator : fitted estimator
        An skts regressor or classifier, alone or behind a Windowizer and skts normalisers; or a search over one.
    path : path
        Where to write.
    """
    model = _exportable(estimator)[1]
    example, batch = _example(model), torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.onnx.export(
                _Graph(model).eval(),
                kwargs=example,
                input_names=list(example),
                output_names=["output"],
                dynamic_shapes={name: {0: batch} for name in example},
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise ValueError(f"{type(model).__name__} uses an operation that cannot be exported; see above.") from error
    assert program is not None
    program.save(os.fspath(path), external_data=False)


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
    windows: Windows
    if isinstance(model, NeuralClassifier):
        windows = model._read(before[0].transform(X) if before else X, reset=False)
        if not model.windowed_ and windows.panel.lengths.max() > windows.seq_len:
            raise ValueError(f"The graph takes samples of at most {windows.seq_len} steps. Crop the longer ones.")
    elif before:
        windows, new = final_windows(History.of(estimator, X, as_history=True)[0], model.horizon_, future)
        if new.any():
            raise ValueError("future has series with no past, and so with no window. Forecast those with forecast.")
    else:
        samples = read_samples(model, X, reset=False)
        windows = sample_windows(samples, samples.shape[1])
    panel, encoding, first = windows.panel, model.encoding_, windows.position - windows.seq_len
    span = windows.seq_len + _ahead(model)
    inputs = {"x": cut(panel.values, panel.bounds, windows.series, first, windows.seq_len)}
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
