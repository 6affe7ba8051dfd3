"""Declaring a parameter once: its default, its constraints and its documentation."""

import inspect
import textwrap
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, dataclass_transform

from ._sklearn import Interval, StrOptions

ATTRIBUTES = "\n\nAttributes\n----------\n"

COUNT = Interval(Integral, 1, None, closed="left")
COUNT_OR_ZERO = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="left")


def one_of(*options: str) -> StrOptions:
    """The constraint that a parameter is one of these words."""
    return StrOptions(set(options))


def parameter(default: Any, kind: str, doc: str, *constraints: Any) -> Any:
    """A field of a class decorated by :func:`parameters`.

    Parameters
    ----------
    default : object
        The default value.
    kind, doc : str
        The type and the description, for the docstring.
    *constraints
        What is allowed, in the notation of scikit-learn's ``_parameter_constraints``.
    """
    return field(default=default, metadata={"kind": kind, "doc": doc, "constraints": list(constraints)})


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters[T](cls: type[T]) -> type[T]:
    """Give a class a keyword-only constructor, constraints and a Parameters section from its fields.

    Fields and the Attributes section are inherited. A subclass changes a default by assigning a plain value.
    """
    doc = inspect.cleandoc(cls.__doc__ or "")
    made: Any = dataclass(kw_only=True, repr=False, eq=False)(cls)
    declared = {
        name: entry.metadata
        for base in reversed(cls.__mro__)
        for name, entry in vars(base).get("__dataclass_fields__", {}).items()
        if entry.metadata
    }
    made._parameter_constraints = {name: entry["constraints"] for name, entry in declared.items()}
    lines = ["Parameters", "----------"]
    for entry in reversed(fields(made)):
        if entry.name in declared:
            shown = getattr(entry.default, "__name__", repr(entry.default))
            text = textwrap.fill(declared[entry.name]["doc"], 96, initial_indent="    ", subsequent_indent="    ")
            lines[2:2] = [f"{entry.name} : {declared[entry.name]['kind']}, default={shown}", text]
    text, _, examples = doc.partition("\n\nExamples\n")
    summary, _, own = text.partition(ATTRIBUTES)
    inherited = next((vars(base)["_attributes"] for base in cls.__mro__ if vars(base).get("_attributes")), "")
    made._attributes = "\n".join(filter(None, [own, inherited]))
    sections = ((ATTRIBUTES, made._attributes), ("\n\nExamples\n", examples))
    made.__doc__ = summary + "\n\n" + "\n".join(lines) + "".join(head + body for head, body in sections if body)
    return made
