"""Writing format 2: a value becomes plain JSON and arrays."""

import copyreg
import dataclasses
import itertools
import json
import math
import pkgutil
from contextlib import suppress
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .archive import Members, array_to_bytes
from .trust import name_of, skops_io, untrusted_by_skops
from .upgrades import TAGS
from .upgrades.state import Saved
from .values import kind_of

DOCUMENT = "model.json"
PICKLE_PROTOCOL = 4  # only to ask an object how it is rebuilt


class Foreign(dict[str, Any]):
    """The attributes of an object from outside skts that has not been built yet, and the name of its class."""

    def __init__(self, name: str, attributes: dict[str, Any]) -> None:
        super().__init__(attributes)
        self.name = name


@dataclass(frozen=True)
class Unbuilt:
    """Any other value that has not been built yet: the name of its kind, and its parts."""

    kind: str
    parts: list[Any]


class Writer:
    """Takes a value apart.

    JSON's own numbers, text and lists stand for themselves. Every other value is written as ``{kind: parts}``.
    Objects are numbered and go into one table, each after those that it holds. So an object that is held twice
    stays one object.
    """

    def __init__(self) -> None:
        self.members: Members = {}
        self.names: dict[str, Any] = {}
        self.objects: dict[str, dict[str, Any]] = {}
        self._numbers = itertools.count()
        self._written: dict[int, tuple[Any, Any]] = {}  # it holds on to each value, so that no id is used again

    def write(self, model: Any) -> Members:
        """The members of the archive that holds the model."""
        root = self.encode(model)
        document = {"names": sorted(self.names), "objects": self.objects, "model": root}
        return self.members | {DOCUMENT: json.dumps(document, allow_nan=False).encode()}

    def encode(self, value: Any) -> Any:
        """The JSON that stands for a value."""
        cls = type(value)
        if value is None or cls in (str, int, bool) or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [self.encode(item) for item in value]
        if cls is dict and all(type(key) is str for key in value):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if id(value) not in self._written:
            self._written[id(value)] = (value, self._encode_new(value))
        return self._written[id(value)][1]

    def _encode_new(self, value: Any) -> Any:
        if type(value) in (np.ndarray, np.memmap) and value.dtype != object:
            return {"array": self._member("npy", array_to_bytes(value))}
        if isinstance(value, Unbuilt):
            return self._encode_unbuilt(value)
        if isinstance(value, Saved):
            return self._object(value, {"tag": value.tag}, dict(value))
        if isinstance(value, Foreign):
            self.names[value.name] = value.name
            return self._object(value, {"class": value.name}, dict(value))
        cls: type = type(value)
        if kind := kind_of(cls):
            return {kind.name: self.encode(list(kind.split(value)))}
        if isinstance(value, MethodType):
            return {"method": [self.encode(value.__self__), self._method_name(type(value.__self__), value.__name__)]}
        if isinstance(value, type | FunctionType | BuiltinFunctionType) or _is_importable(value):
            return {"tag": TAGS[value]} if value in TAGS else {"name": self._name(value)}
        return self._encode_object(value)

    def _encode_unbuilt(self, value: Unbuilt) -> Any:
        if value.kind == "skops":
            return {"skops": self._member("skops", value.parts[0])}
        if value.kind in ("name", "method"):
            self.names[value.parts[-1]] = value.parts[-1]
        return {value.kind: value.parts[0] if value.kind in ("name", "tag") else self.encode(value.parts)}

    def _encode_object(self, value: Any) -> Any:
        cls = type(value)
        if cls in TAGS:
            return self._object(value, {"tag": TAGS[cls]}, _own_state(value))
        if cls.__module__.startswith("skts."):
            raise TypeError(f"{name_of(cls)} has no tag in skts.io.upgrades")
        if _is_named_tuple(value):
            return self._object(value, {"class": self._name(cls)}, value._asdict())
        if _is_plain(value):
            return self._object(value, {"class": self._name(cls)}, value.__getstate__())
        data = skops_io().dumps(value)
        if any(name.startswith("skts.") for name in untrusted_by_skops(data)):
            raise TypeError(f"an skts object is inside a {cls.__name__}, where a list or a dict would do")
        return {"skops": self._member("skops", data)}

    def _object(self, value: Any, identity: dict[str, str], state: Any) -> dict[str, str]:
        number = str(next(self._numbers))
        self._written[id(value)] = (value, {"object": number})  # now, as its state may refer back to it
        self.objects[number] = identity | {"state": self.encode(state)}
        return {"object": number}

    def _member(self, suffix: str, data: bytes) -> str:
        name = f"{len(self.members)}.{suffix}"
        self.members[name] = data
        return name

    def _name(self, named: Any) -> str:
        name = name_of(named)
        if not _is_importable(named):
            raise TypeError(f"{name} cannot be imported")
        self.names[name] = named
        return name

    def _method_name(self, cls: type, method: str) -> str:
        name = f"{name_of(cls)}.{method}"
        self.names[name] = name
        return name


def _own_state(value: Any) -> Any:
    """An skts object's attributes. A dataclass has only its fields written, and none of its cached values."""
    if _is_named_tuple(value):
        return value._asdict()
    if dataclasses.is_dataclass(value) and not isinstance(value, BaseEstimator):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.__getstate__()


def _is_importable(value: Any) -> bool:
    """Whether a value is a class or function that its name leads to, which that of a lambda does not."""
    with suppress(ImportError, AttributeError, ValueError):
        return callable(value) and pkgutil.resolve_name(name_of(value)) is value
    return False


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_asdict")


def _is_plain(value: Any) -> bool:
    """Whether an object is nothing but its attributes. Compiled ones, such as trees, are left to skops."""
    reduced = value.__reduce_ex__(PICKLE_PROTOCOL)
    is_new = reduced[0] is vars(copyreg)["__newobj__"] and reduced[1] == (type(value),)
    return is_new and all(items is None for items in reduced[3:])
