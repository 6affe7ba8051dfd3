"""Saving estimators, and opening them without running code from the file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from sklearn.exceptions import InconsistentVersionWarning

from .. import __version__
from ..limits import TooLargeError
from ..training.devices import resolve_device
from .archive import pack, require_room, unpack
from .atomic import write_atomically
from .format1 import to_format2
from .reading import read, untrusted_names
from .trust import MissingCodeError, Trust
from .writing import Writer

FORMAT = 2
MANIFEST = "skts.json"


def save(estimator: Any, path: str | PathLike[str]) -> None:
    """Write an estimator to a file that :func:`load` opens in this and every later release.

    The write is atomic: if it fails or is killed, an existing file stays whole. A Windowizer's file holds the
    last steps of each dated training series.

    Parameters
    ----------
    estimator : estimator
        An skts estimator, or a pipeline or search around one.
    path : path
        Where to write.
    """
    if not _is_estimator(estimator):
        raise TypeError(f"save takes an estimator and then a path, but it was given a {type(estimator).__name__}.")
    try:
        writer = Writer()
        members = writer.write(estimator)
        # Reading it back now is better than finding out later that the file does not open.
        names = dict(writer.names)
        names |= {name: name for name in untrusted_names(members, Trust(names))}
        read(members, Trust(names), device=None)
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(
            f"The estimator holds something that cannot be saved without code: {error}. Replace lambdas and "
            "local classes by importable ones, or set that parameter to None with set_params."
        ) from error
    manifest = json.dumps({"format": FORMAT, "skts": __version__}).encode()
    write_atomically(Path(path).resolve(), pack({MANIFEST: manifest} | members))


def load(path: str | PathLike[str], *, device: str = "cpu", trusted: Iterable[Any] = ()) -> Any:
    """Open a file that :func:`save` wrote, without running code from it.

    Parameters
    ----------
    path : path
        The file.
    device : str, default="cpu"
        Where its skts estimators are to run.
    trusted : list of types, functions or their full names, default=()
        What the file may use besides skts and the types that skops trusts, which leave out scikit-learn's trees.
        The error for any other lists their names.

    Returns
    -------
    estimator
    """
    resolve_device(device)
    trust = Trust(trusted)
    require_room(Path(path).stat().st_size)
    data = Path(path).read_bytes()
    with _reporting_damage(path):
        members = unpack(data)
        manifest = json.loads(members[MANIFEST])
        version = int(manifest["format"])
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, from skts {manifest.get('skts')}; this release reads up to {FORMAT}. "
            "Upgrade skts."
        )
    with _reporting_damage(path):
        members = to_format2(members, trust) if version == 1 else members
        foreign = untrusted_names(members, trust)
    if foreign:
        raise ValueError(f"{path} uses types from outside skts. If you trust them, pass trusted={foreign}.")
    # Tensors that are made in inference mode could never be trained further.
    with _reporting_damage(path), torch.inference_mode(False):
        estimator = read(members, trust, device)
        if not _is_estimator(estimator):
            raise ValueError(f"it holds a {type(estimator).__name__}, not an estimator")
    return estimator


def _is_estimator(value: Any) -> bool:
    return hasattr(type(value), "fit") or hasattr(type(value), "get_params")


@contextmanager
def _reporting_damage(path: str | PathLike[str]) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one error. Damage can show as an exception of any type."""
    not_damage = (TooLargeError, torch.OutOfMemoryError, MissingCodeError, InconsistentVersionWarning)
    try:
        yield
    except not_damage:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged or was not written by skts.save ({type(error).__name__}: {error}). Restore it from "
            "a backup; open a pickle with the library that wrote it."
        ) from error
