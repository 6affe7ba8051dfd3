"""Reading format 2: plain JSON and arrays become the value that :mod:`.writing` took apart."""

import dataclasses
import inspect
import json
from typing import Any, NoReturn

from sklearn.base import BaseEstimator

from .archive import Members, array_from_bytes, require_room
from .trust import Trust
from .upgrades import CLASSES, TAGS
from .values import KINDS_BY_NAME
from .writing import DOCUMENT


def untrusted_names(members: Members, trust: Trust) -> list[str]:
    """The names in a file that the user has yet to vouch for."""
    names = {name for name in json.loads(members[DOCUMENT])["names"] if not trust.allows(name)}
    for member, data in members.items():
        if member.endswith(".skops"):
            names |= trust.refused_in_skops(data)
    return sorted(names)


def read(members: Members, trust: Trust, device: str | None) -> Any:
    """The value in a file, with its skts estimators on ``device`` if one is given.

    An object that restores itself might be led to call a function among its attributes. So a file that names
    functions is first read with stand-ins for them, which raise an error when they are called.
    """
    rehearsal = Reader(members, trust, device, stand_ins=True)
    model = rehearsal.read()
    return Reader(members, trust, device, stand_ins=False).read() if rehearsal.used_stand_ins else model


class Reader:
    """Builds the objects of a file in the order of their table."""

    def __init__(self, members: Members, trust: Trust, device: str | None, stand_ins: bool) -> None:
        self.members, self.trust, self.device, self.stand_ins = members, trust, device, stand_ins
        self.used_stand_ins = False
        self._objects: dict[str, Any] = {}
        self._size = 0
        self._loaded: dict[str, Any] = {}

    def read(self) -> Any:
        """The value in the file."""
        document = json.loads(self.members[DOCUMENT])
        classes = {number: self._class(entry) for number, entry in document["objects"].items()}
        # Every object exists before any gets its attributes, since objects may refer to each other.
        self._objects = {number: cls.__new__(cls) for number, cls in classes.items() if not issubclass(cls, tuple)}
        for number, entry in document["objects"].items():
            self._restore(number, classes[number], self.decode(entry["state"]))
        return self.decode(document["model"])

    def decode(self, node: Any) -> Any:
        """The value that a piece of JSON stands for."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        [(kind, content)] = node.items()
        match kind:
            case "dict":
                return {key: self.decode(item) for key, item in content.items()}
            case "object":
                return self._objects[content]
            case "array" | "skops":
                return self._member(kind, content)
            case "tag":
                return CLASSES[content]
            case "name":
                return self._named(content)
            case "method":
                return self._method(*content)
        return KINDS_BY_NAME[kind].join(*self.decode(content))

    def _member(self, kind: str, name: str) -> Any:
        self._size += len(self.members[name])  # each use of a member may make a copy of it
        require_room(self._size)
        if name not in self._loaded:
            load = array_from_bytes if kind == "array" else self.trust.load_skops
            self._loaded[name] = load(self.members[name])
        return self._loaded[name]

    def _named(self, name: str) -> Any:
        named = self.trust.resolve(name)
        if isinstance(named, type) or name in self.trust.vouched or not self.stand_ins:
            return named
        self.used_stand_ins = True

        def stand_in(*args: Any, **kwargs: Any) -> NoReturn:
            raise ValueError(f"opening it would call {name}")

        return stand_in

    def _method(self, owner: Any, name: str) -> Any:
        if name not in self.trust.vouched:
            raise ValueError(f"{name} is not trusted")
        return getattr(self.decode(owner), name.rpartition(".")[2])

    def _class(self, entry: dict[str, Any]) -> Any:
        cls = CLASSES[entry["tag"]] if "tag" in entry else self.trust.resolve(entry["class"])
        if not isinstance(cls, type):
            raise ValueError(f"{entry['class']} is not a class")
        return cls

    def _restore(self, number: str, cls: Any, state: Any) -> None:
        if cls in TAGS:
            _check_complete(cls, state)
        if issubclass(cls, tuple):
            self._objects[number] = cls._make(state[name] for name in cls._fields)
            return
        _set_state(self._objects[number], state)
        if self.device is not None and _has_skts_device(cls):
            cls.set_params(self._objects[number], device=self.device)


def _check_complete(cls: Any, state: dict[str, Any]) -> None:
    """Refuse a state that lacks a parameter, which would otherwise take today's default in silence."""
    is_record = not issubclass(cls, BaseEstimator) and dataclasses.is_dataclass(cls)
    names = {field.name for field in dataclasses.fields(cls)} if is_record else set(inspect.signature(cls).parameters)
    if missing := names - set(state):
        raise ValueError(f"{TAGS[cls]} lacks {sorted(missing)}")
    if is_record and (unknown := set(state) - names):
        raise ValueError(f"{TAGS[cls]} has no {sorted(unknown)}")


def _set_state(built: Any, state: Any) -> None:
    """Give a new object its attributes, as pickle does: without running its ``__init__``."""
    if state is not None and hasattr(built, "__setstate__"):
        built.__setstate__(state)
        return
    for attributes in state if isinstance(state, tuple) else [state]:  # a class with slots has two dicts
        for name, value in (attributes or {}).items():
            object.__setattr__(built, name, value)


def _has_skts_device(cls: type) -> bool:
    """Whether a class is an skts estimator, or a user's subclass of one, with a ``device`` parameter."""
    from_skts = any(base.__module__.startswith("skts.") for base in cls.__mro__)
    return from_skts and issubclass(cls, BaseEstimator) and "device" in inspect.signature(cls).parameters
