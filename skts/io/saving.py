"""A file format that runs no code when it is opened: a skops archive with a manifest."""

import io
import json
import os
import pkgutil
import secrets
import zipfile
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import skops.io
from sklearn.base import BaseEstimator

from .. import __version__
from ..estimators.base import NeuralEstimator
from ..training.devices import resolve_device

FORMAT = 1
MANIFEST = "skts.json"

# The names under which saved files refer to fitted state. Moving or renaming one needs a migration in load.
STATE_TYPES = {
    "skts.evaluation.scoring.Scorer",
    "skts.evaluation.splitting.TimeSplit",
    "skts.series.clock.Clock",
    "skts.series.grid.Grid",
    "skts.series.schema.Schema",
    "skts.series.statistics.Scaling",
    "skts.series.targets.Targets",
    "skts.training.encoding.Encoding",
    "collections.OrderedDict",
    "datetime.date",
    "datetime.timedelta",
    "dateutil.relativedelta.relativedelta",
    "numpy.dtype",
    "pandas.DateOffset",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.utils._bunch.Bunch",
    "torch.device",
}
# What these modules define only computes: scorers, splitters, optimisers, frequencies and losses.
HARMLESS_MODULES = (
    "sklearn.metrics.",
    "sklearn.model_selection._split",
    "torch.optim.",
    "pandas._libs.tslibs.offsets",
    "torch.nn.modules.loss",
)


def _is_harmless(name: str) -> bool:
    if name in STATE_TYPES:
        return True
    module = name.rpartition(".")[0]
    own = module.startswith(("skts.estimators.", "skts.preprocessing."))
    if not (own or module.startswith(HARMLESS_MODULES)) or ".tests" in module:
        return False
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        return False
    defined_there = getattr(found, "__module__", None) == module
    return defined_there and (not own or (isinstance(found, type) and issubclass(found, BaseEstimator)))


def _estimators(value: Any) -> Iterator[BaseEstimator]:
    """Every estimator inside a value."""
    if isinstance(value, BaseEstimator):
        yield value
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _estimators(item)


def save(estimator: Any, path: str | PathLike[str]) -> None:
    """Write an estimator to a file that :func:`load` opens in this and every later release.

    The write is atomic: if it fails or is killed, an existing file stays whole. A Windowizer's file holds the
    last ``seq_len`` steps of each dated training series.

    Parameters
    ----------
    estimator : estimator
        An skts estimator, or a pipeline or search around one.
    path : path
        Where to write.
    """
    try:
        archive = io.BytesIO(skops.io.dumps(estimator))
        skops.io.loads(archive.getvalue(), trusted=skops.io.get_untrusted_types(data=archive.getvalue()))
    except Exception as error:
        raise ValueError(
            f"The estimator holds something that cannot be saved without code: {error}. Replace lambdas and "
            "local classes by importable ones, use text or numbers as ids and labels, or set that parameter to "
            "None with set_params."
        ) from error
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr(MANIFEST, json.dumps({"format": FORMAT, "skts": __version__}))
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as out:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            out.write(archive.getbuffer())
            out.flush()
            os.fsync(out.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | PathLike[str], *, device: str = "cpu", trusted: Iterable[Any] = ()) -> Any:
    """Open a file that :func:`save` wrote, without running code from it.

    Parameters
    ----------
    path : path
        The file.
    device : str, default="cpu"
        Where its networks are to run.
    trusted : list of types, functions or their full names, default=()
        What the file may use besides skts and the types that skops trusts, which leave out scikit-learn's trees.
        The error for any other lists their names.

    Returns
    -------
    estimator
    """
    resolve_device(device)
    data = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as file:
            manifest = json.loads(file.read(MANIFEST))
            if (broken := file.testzip()) is not None:
                raise zipfile.BadZipFile(f"{broken} fails its checksum")
        version = int(manifest["format"])
        names = skops.io.get_untrusted_types(data=data) if version <= FORMAT else []
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged or was not written by skts.save ({error}). Restore it from a backup; open a "
            "pickle with the library that wrote it."
        ) from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, from skts {manifest.get('skts')}; this release reads up to {FORMAT}. "
            "Upgrade skts."
        )
    allowed = {item if isinstance(item, str) else f"{item.__module__}.{item.__qualname__}" for item in trusted}
    if foreign := [name for name in names if name not in allowed and not _is_harmless(name)]:
        raise ValueError(f"{path} uses types from outside skts. If you trust them, pass trusted={foreign}.")
    estimator = skops.io.loads(data, trusted=names)
    for part in _estimators(estimator):
        if isinstance(part, NeuralEstimator):
            part.set_params(device=device)
    return estimator
