"""Generated data, downloads and file readers."""

from .ett import fetch_ett
from .generated import make_hourly
from .ts_format import load_ts

__all__ = ["fetch_ett", "load_ts", "make_hourly"]
