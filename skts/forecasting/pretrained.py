"""Opening a model of the chronos-forecasting library, and asking it for quantiles."""

import importlib
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import ndtri

from .smoothing import observed_mean

DECILES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
BATCH = 64  # targets and covariates
OFFLINE_ADVICE = "Check the name and the connection, or pass model= the folder of a copy that was downloaded earlier."


class Context(NamedTuple):
    """What a model reads, each as ``(windows, columns, steps)``. ``known`` runs on through the horizon."""

    targets: np.ndarray
    past: np.ndarray
    known: np.ndarray


def library() -> ModuleType:
    """chronos, which is imported only when it is needed."""
    try:
        return importlib.import_module("chronos")
    except ImportError as error:
        raise ImportError(
            "Chronos needs the chronos-forecasting library: pip install '.[pretrained]' in a clone of skts."
        ) from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def exact_revision(model: str, revision: str | None) -> str | None:
    """The commit that a revision on the hub stands for now. A folder has none."""
    library()
    if Path(model).is_dir() or model.startswith("s3://"):
        return None
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except (OSError, ValueError) as error:
        raise OSError(f"model={model!r} is no folder, and could not be downloaded. {OFFLINE_ADVICE}") from error


@lru_cache(maxsize=2)
def open_pipeline(model: str, revision: str | None, device: torch.device, dtype: torch.dtype) -> Any:
    """The library's pipeline, which all estimators with these settings share."""
    options = {} if revision is None else {"revision": revision}
    try:
        pipeline = library().BaseChronosPipeline.from_pretrained(model, dtype=dtype, **options)
    except OSError as error:
        raise OSError(f"model={model!r} could not be opened at revision {revision}. {OFFLINE_ADVICE}") from error
    pipeline.inner_model.to(device)
    return pipeline


def takes_covariates(pipeline: Any) -> bool:
    """Whether the model reads several columns together, as all do from Chronos-2 on."""
    return not isinstance(pipeline, library().ChronosPipeline | library().ChronosBoltPipeline)


def _standardised(values: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns standardised by their first ``steps``, and the level and the deviation that did it."""
    loc = observed_mean(values[..., :steps])
    scale = np.sqrt(observed_mean((values[..., :steps] - loc) ** 2))
    return (values - loc) / np.where(scale > 1e-12 * np.abs(loc), scale, 1), loc, scale


def _jointly(pipeline: Any, context: Context, starts: np.ndarray, horizon: int, levels: list[float]) -> np.ndarray:
    steps = context.targets.shape[2]
    inputs = [
        {
            "target": targets[:, start:],
            "past_covariates": {f"past {i}": column[start:] for i, column in enumerate(past)}
            | {f"known {i}": column[start:steps] for i, column in enumerate(known)},
            "future_covariates": {f"known {i}": column[steps:] for i, column in enumerate(known)},
        }
        for targets, past, known, start in zip(*context, starts)
    ]
    # Cross-learning would let the other series in a batch change a forecast.
    quantiles = pipeline.predict_quantiles(inputs, horizon, levels, batch_size=BATCH, cross_learning=False)[0]
    return torch.stack(quantiles).double().cpu().numpy()


def _singly(pipeline: Any, context: Context, starts: np.ndarray, horizon: int, levels: list[float]) -> np.ndarray:
    rows, starts = context.targets.reshape(-1, context.targets.shape[2]), starts.repeat(context.targets.shape[1])
    parts = []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # the first generation of models draws its forecasts at random
        for first in range(0, len(rows), BATCH):
            batch = torch.from_numpy(rows[first : first + BATCH, starts[first] :])
            parts.append(pipeline.predict_quantiles(batch, horizon, levels)[0])
    return torch.cat(parts).double().cpu().numpy().reshape(*context.targets.shape[:2], horizon, -1)


def own_quantiles(pipeline: Any, context: Context, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The levels that the model was trained on, and its quantiles ``(windows, targets, horizon, levels)``."""
    levels, steps = list(getattr(pipeline, "quantiles", DECILES)), context.targets.shape[2]
    loc, scale = np.zeros((2, 1, 1, 1))
    scale += 1
    if isinstance(pipeline, library().Chronos2Pipeline | library().ChronosBoltPipeline):
        # These standardise too, but in few digits, which a level far above the variation would use up.
        targets, loc, scale = _standardised(context.targets, steps)
        context = Context(targets, _standardised(context.past, steps)[0], _standardised(context.known, steps)[0])
    starts = (~np.isnan(context.targets).all(1)).argmax(1)
    order = np.argsort(starts, kind="stable")  # series of like length share a batch, which then needs little padding
    context = Context(*(part[order].astype(np.float32) for part in context))
    ask = _jointly if takes_covariates(pipeline) else _singly
    quantiles = ask(pipeline, context, starts[order], horizon, levels)[np.argsort(order)]
    return np.array(levels), loc[..., None] + scale[..., None] * np.sort(quantiles, -1)


def at_levels(own: np.ndarray, quantiles: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles at other levels: interpolated, and beyond the model's own continued as a normal tail would be."""
    mixture = np.stack([np.interp(levels, own, unit) for unit in np.eye(len(own))])
    for edge, inner, beyond in ((0, 1, levels < own[0]), (-1, -2, levels > own[-1])):
        reach = (ndtri(levels[beyond]) - ndtri(own[edge])) / (ndtri(own[edge]) - ndtri(own[inner]))
        mixture[edge, beyond] += reach
        mixture[inner, beyond] -= reach
    return np.maximum.accumulate(quantiles @ mixture, -1)
