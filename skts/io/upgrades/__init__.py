"""Which skts classes a file may hold, and how their state in format 1 becomes today's.

Each module has two tables.

``TAGS`` gives each class the tag under which files store it. A class may move or be renamed, but a tag that has been
released never changes.

``UPGRADES`` gives a class a pure function from its attributes in format 1 to today's. An object passes through the
functions of all its base classes, the most general first, so users' subclasses are upgraded too. The skts objects
among its attributes are :class:`~.state.Saved` dicts that have been upgraded already. An unfitted estimator has only
its parameters. A parameter that format 1 lacks must get the value that gives the old behaviour.
"""

from . import classification, ensemble, evaluation, networks, reconstruction, series
from .state import State, Upgrade

MODULES = (series, evaluation, networks, classification, reconstruction, ensemble)
CLASSES: dict[str, type] = {tag: cls for module in MODULES for tag, cls in module.TAGS.items()}
TAGS: dict[type, str] = {cls: tag for tag, cls in CLASSES.items()}
UPGRADES: list[tuple[type, Upgrade]] = [entry for module in MODULES for entry in module.UPGRADES.items()]


def upgrade(cls: type, state: State) -> State:
    """Today's attributes of an object of this class, from those in format 1."""
    for base in reversed(cls.__mro__):
        for owner, function in UPGRADES:
            if owner is base:
                state = function(state)
    return state
