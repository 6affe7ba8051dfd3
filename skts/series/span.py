"""The record of which rows a model learned from."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .panel import Panel, extremes, find_ids
from .windows import Windows


@dataclass(frozen=True)
class Span:
    """How far into each series a model's training reached. A backtest refuses to start before that.

    Attributes
    ----------
    ids : ndarray of shape (series,) or None
        The series' ids, or None for a single series.
    until : ndarray of shape (series,)
        The first step after each series' training rows.
    held_out : ndarray of shape (series,)
        How many of the last training steps only validated, so that the weights were not fitted to them.
    """

    ids: np.ndarray | None
    until: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, windows: Windows) -> "Span":
        """The span of a model that learns from all of these windows."""
        panel, population = windows.panel, windows.population
        if population is not None:
            return cls(population.ids, population.stops, np.zeros_like(population.stops))
        until = panel.steps(np.arange(panel.n_series), windows.spans()[1])
        return cls(panel.ids, until, np.zeros_like(until))

    @classmethod
    def empty(cls) -> "Span":
        """The span of a model that learned from none of the user's rows."""
        return cls(np.empty(0, object), np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def latest(cls, spans: Iterable["Span"]) -> "Span":
        """The span of several models together. A step is held out only if none of them was fitted to it."""
        used = [span for span in spans if len(span.until)]
        if len(used) < 2:
            return used[0] if used else cls.empty()
        named = [span.ids for span in used if span.ids is not None]
        series, ids = pd.factorize(np.concatenate(named)) if named else (np.zeros(len(used), np.int64), None)
        count = int(series.max()) + 1
        until = extremes(np.concatenate([span.until for span in used]), series, count)[1]
        fitted = extremes(np.concatenate([span.until - span.held_out for span in used]), series, count)[1]
        return cls(ids, until, until - fitted)

    def union(self, later: "Span") -> "Span":
        """The span after a further fit, which may have trained on rows that were held out before."""
        if not len(self.until):
            return later
        match = find_ids(self.ids, later.ids, 1)
        old, until = match >= 0, self.until.copy()
        until[match[old]] = np.maximum(until[match[old]], later.until[old])
        until = np.append(until, later.until[~old])
        ids = None if self.ids is None or later.ids is None else np.append(self.ids, later.ids[~old])
        return Span(ids, until, np.zeros_like(until))

    def end_positions(self, panel: Panel, fitted_only: bool = False) -> np.ndarray:
        """For each series of a panel, the position at which training ended, or its start if it was not trained on.

        With ``fitted_only``, the steps that only validated do not count as training.
        """
        starts = panel.bounds[:-1]
        if not len(self.until):
            return starts
        match = find_ids(self.ids, panel.ids, panel.n_series)
        until = (self.until - fitted_only * self.held_out)[match]
        return starts + np.where(match < 0, 0, until - panel.first).clip(min=0)
