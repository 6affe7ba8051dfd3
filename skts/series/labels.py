"""How the user labels rows, so that results can be labelled in the same way."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd

from .frequency import zone_name
from .table import Table, library_of, to_library


@cache
def _no_times(unit: str, zone: str | None) -> pd.DatetimeIndex:
    return pd.DatetimeIndex([], dtype=pd.DatetimeTZDtype(unit, zone) if zone else f"M8[{unit}]")


@dataclass
class Labels:
    """The names and types of a table's ids and times.

    Attributes
    ----------
    id_names, time_name
        The names of the columns or index levels.
    library, dates
        The library of the input, such as "pandas", "polars" or "numpy", and its columns of the type Date.
    unit, zone
        The resolution and the time zone of time stamps.
    """

    id_names: list[Hashable] = field(default_factory=list)
    time_name: Hashable = None
    library: str = "numpy"
    dates: list[str] = field(default_factory=list)
    unit: str = "us"
    zone: str | None = None

    @classmethod
    def of(cls, table: Table, X: Any) -> "Labels":
        """The labels of a table that was read from ``X``."""
        labels = cls(table.id_names, table.time_name, *library_of(X))
        if isinstance(table.times, pd.DatetimeIndex):
            labels.unit, labels.zone = table.times.unit, zone_name(table.times)
        return labels

    def no_times(self) -> pd.DatetimeIndex:
        """An empty index with the user's resolution and zone."""
        return _no_times(self.unit, self.zone)

    def in_library(self, frame: pd.DataFrame) -> Any:
        """A result in the user's library."""
        return to_library(frame, self.library, self.dates)
