"""The networks: plain torch modules that know nothing of data frames or training."""

from .backbone import Backbone, Layout

__all__ = ["Backbone", "Layout"]
