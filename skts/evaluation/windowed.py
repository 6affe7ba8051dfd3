"""The part of a pipeline that holds a Windowizer, applied to one table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..preprocessing.windowizer import Windowizer
from ..series.panel import find_ids
from ..series.windows import Windows
from .future import prepare_future, with_future
from .parts import (
    Forecasts,
    Network,
    OneStep,
    Part,
    behind_windowizer,
    continued,
    open_composite,
    steps_of,
    transform_with,
)


@dataclass
class Request:
    """Forecasts of ``steps`` from ``offset`` steps after the first row of each ``series``.

    If ``final``, these are the ends of the series, and ``future`` holds what is known beyond.
    """

    series: np.ndarray
    offset: np.ndarray
    steps: int
    final: bool = False
    future: Any = None


class Windowed(Part):
    """A Windowizer with the steps before and after it, and the windows that it makes of ``X``."""

    def __init__(self, before: list[Any], windowizer: Windowizer, after: list[Any], X: Any) -> None:
        self.before, self.windowizer, self.inner = before, windowizer, behind_windowizer(after)
        self.horizon, self.X = self.inner.horizon, X
        self.table, self.windows = windowizer._windows(transform_with(before, X))
        assert windowizer.targets_ is not None
        self.targets = windowizer.targets_
        if before and not self.targets.given:
            raise ValueError(
                f"{type(before[0]).__name__} comes before the Windowizer, so the original units are known only "
                "through y. Fit the pipeline with y, as in fit(X, X)."
            )
        if windowizer.filled_ and any(isinstance(part, OneStep) for part in self.inner.walk()):
            raise ValueError(
                "Another library's regressor learns only from rows that exist, so it never saw the steps that "
                "fill_absent stands for. Add those rows to the data, or use an skts regressor."
            )
        self.first, self.end = self.windows.spans()

    def children(self) -> list[Part]:
        return [self.inner]

    def outward(self, values: np.ndarray) -> np.ndarray:
        return values

    def origins(self, request: Request) -> Windows:
        """The windows to forecast from."""
        windows = self.windows.at(request.series, self.first[request.series] + request.offset)
        if not request.final:
            return windows
        future = request.future
        if future is not None and self.before:
            future = prepare_future(future, self.X, self.before, self.windowizer)
        return with_future(windows, future, request.steps, self.windowizer)

    def forecaster(self, where: Request) -> Forecasts:
        windows, channels = self.origins(where), self.targets.channels or []
        if where.steps <= self.horizon:
            direct = self.inner.forecaster(windows)
            return lambda rows: direct(rows)[:, : where.steps]
        if others := [name for i, name in enumerate(windows.schema.channels) if i not in channels]:
            raise ValueError(
                f"steps={where.steps} is beyond the model's horizon of {self.horizon}, and its inputs {others[:10]} "
                "are not forecast, so it cannot continue. Raise pred_len, forecast every column, or drop those."
            )
        order = [channels.index(i) for i in range(len(windows.schema.channels))]
        return continued(self.inner, windows, where.steps, lambda y: self.targets.to_channel_units(y)[..., order])

    def trained(self, fitted_only: bool = False) -> np.ndarray:
        """For each series, the offset at which training ended: 0 if it is new, and -1 if no dates tell.

        With ``fitted_only``, rows that only validated do not count.
        """
        panel, tail = self.windows.panel, self.windowizer.tail_
        if self.windows.schema.frequency is None:
            return np.full(panel.n_series, -1)
        models = [part for part in self.inner.walk() if isinstance(part, Network | OneStep)]
        networks = [part.model for part in models if isinstance(part, Network)]
        spans = [(s.ids, s.until - fitted_only * s.held_out) for s in (model.trained_span_ for model in networks)]
        if len(networks) < len(models):
            spans.append((tail.ids, tail.first + tail.lengths))
        start, offsets = panel.steps(np.arange(panel.n_series), self.first), []
        for ids, ends in spans:
            match = find_ids(ids, panel.ids, panel.n_series)
            offsets.append(np.where(match < 0, 0, ends[match] - start))
        return np.max(offsets, 0).clip(min=0)


def open_estimator(estimator: Any, X: Any, before: list[Any]) -> Part:
    """The parts of a fitted estimator. ``before`` are the steps that ``X`` has yet to pass."""
    steps = steps_of(estimator)
    for i, step in enumerate(steps):
        if isinstance(step, Windowizer):
            return Windowed(before + steps[:i], step, steps[i + 1 :], X)
    part = open_composite(steps[-1], lambda member: open_estimator(member, X, before + steps[:-1]))
    if part is None:
        raise ValueError(
            f"{type(estimator).__name__} holds no Windowizer. Pass a fitted "
            'Pipeline([("win", Windowizer()), ("m", regressor)]), or a search over one.'
        )
    return part
