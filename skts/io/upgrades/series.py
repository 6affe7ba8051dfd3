"""Tags and upgrades of the Windowizer, the normalisers and the descriptions of series."""

import numpy as np

from ...preprocessing.normalizers import SeriesScaler, WindowNormalizer
from ...preprocessing.windowizer import Windowizer
from ...series.frequency import Frequency
from ...series.ids import kind_of
from ...series.labels import Labels
from ...series.panel import Panel
from ...series.recovery import Recovery
from ...series.schema import Schema
from ...series.spelling import ISO, Spelling
from .state import Saved, State, Upgrade, renamed, without


def frequency(state: State) -> State:
    """Format 1 also holds a cached value. There were no opening hours and no jitter."""
    return without(state, "seconds") | {"slots": (), "jitter": 0}


def panel(state: State) -> State:
    """Rows had no weights, and nothing was kept of what came before a panel."""
    return state | {"weights": None, "earlier": None, "holes": None}


def schema(state: State) -> State:
    """Two fields have new names. No known column was static or recovered, and text with UTC offsets was UTC."""
    state = renamed(state, clock="frequency", panel="has_ids")
    in_utc = state["frequency"] is not None and state["frequency"]["zone"] == "UTC"
    spelling = Saved("Spelling", {"order": ISO, "local": False}) if in_utc else None
    lists: State = {"static": [], "ignored": [], "target_channels": [], "id_kinds": []}
    return state | lists | {"recoveries": None, "weight": None, "spelling": spelling}


def _labels(state: State) -> Saved:
    """The labels of a Windowizer's training table, as far as its parameters and feature names tell them."""
    columns, grid = state["schema_"], state["schema_"]["frequency"] or {"unit": "us", "zone": None}
    categories = [name for name, _ in columns["categorical"] + columns["known_categorical"]]
    taken = [*columns["numeric"], *columns["known"], *categories, state["id_col"]]
    others = [name for name in state.get("feature_names_in_", []) if name not in taken]
    labels = {
        "id_names": [state["id_col"]] if columns["has_ids"] else [],
        "time_name": others[0] if others else state["time_col"],
        "library": "pandas" if columns["named"] else "numpy",
    }
    return Saved("Labels", labels | {"dates": [], "unit": grid["unit"], "zone": grid["zone"]})


def windowizer(state: State) -> State:
    """The remembered rows were always the end of the training rows."""
    state = state | {"weight_col": None}
    if "tail_" not in state:
        return state
    tail = state["tail_"]
    until = tail["first"] + np.diff(tail["bounds"])
    span = Saved("Span", {"ids": tail["ids"], "until": until, "held_out": np.zeros_like(until)})
    id_kinds = [] if tail["ids"] is None else [kind_of(tail["ids"])]
    columns = Saved("Schema", state["schema_"] | {"id_kinds": id_kinds})
    return state | {"trained_span_": span, "labels_": _labels(state), "schema_": columns, "remembers_all_": True}


TAGS: dict[str, type] = {
    "Frequency": Frequency,
    "Labels": Labels,
    "Panel": Panel,
    "Recovery": Recovery,
    "Schema": Schema,
    "SeriesScaler": SeriesScaler,
    "Spelling": Spelling,
    "Windowizer": Windowizer,
    "WindowNormalizer": WindowNormalizer,
}
UPGRADES: dict[type, Upgrade] = {Frequency: frequency, Panel: panel, Schema: schema, Windowizer: windowizer}
