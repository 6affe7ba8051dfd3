"""What an upgrade takes and gives."""

from collections.abc import Callable
from typing import Any

type State = dict[str, Any]
type Upgrade = Callable[[State], State]


class Saved(dict[str, Any]):
    """The attributes of an skts object that has not been built yet, and the tag of its class."""

    def __init__(self, tag: str, attributes: State) -> None:
        super().__init__(attributes)
        self.tag = tag


def renamed(state: State, **new_names: str) -> State:
    """A copy of the state in which each ``old="new"`` attribute, if it is there, has its new name."""
    return {new_names.get(name, name): value for name, value in state.items()}


def without(state: State, *names: str) -> State:
    """A copy of the state that lacks these attributes."""
    return {name: value for name, value in state.items() if name not in names}
