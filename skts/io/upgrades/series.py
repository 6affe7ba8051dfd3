"""Tags and upgrades of the Windowizer, the normalisers and the descriptions of series."""

from ...preprocessing.normalizers import SeriesScaler, WindowNormalizer
from ...preprocessing.windowizer import Windowizer
from ...series.frequency import Frequency
from ...series.panel import Panel
from ...series.schema import Schema
from .state import State, Upgrade, renamed, without


def frequency(state: State) -> State:
    """Format 1 also holds a cached value."""
    return without(state, "seconds")


def panel(state: State) -> State:
    """Rows had no weights."""
    return state | {"weights": None}


def schema(state: State) -> State:
    """Two fields have new names."""
    return renamed(state, clock="frequency", panel="has_ids")


TAGS: dict[str, type] = {
    "Frequency": Frequency,
    "Panel": Panel,
    "Schema": Schema,
    "SeriesScaler": SeriesScaler,
    "Windowizer": Windowizer,
    "WindowNormalizer": WindowNormalizer,
}
UPGRADES: dict[type, Upgrade] = {Frequency: frequency, Panel: panel, Schema: schema}
