"""Forecasting a series that has no past, from the remembered series that are like it.

A series' attributes are its static known columns and, where several columns make the id, the parts of its id.
An additive model of the remembered levels says what each attribute is worth. The new series then borrows the last
windows of the series that share its most telling attributes, each rescaled for the attributes in which the two
differ. The model forecasts from each borrowed window. The median is the forecast, and their disagreement widens
the quantiles.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..series.ids import id_columns
from ..series.panel import cut, find_ids
from ..series.seasons import seasons
from ..series.windows import Windows
from .history import History
from .protocol import Forecast

DONORS = 15  # windows that a new series borrows
FEWEST_DONORS = 3  # series that must share an attribute for the others to be left out
BINS = 8  # into which a numeric attribute with many values is cut
ROUNDS = 4  # of fitting each attribute to what the others leave


def _codes(known: np.ndarray, new: np.ndarray, measured: bool) -> np.ndarray:
    """An attribute of the remembered series and then of the new ones, as codes from 0. Unknown is a code too."""
    values = np.concatenate([known, new])
    if measured and len(np.unique(seen := known[~np.isnan(known)])) > BINS:
        edges = np.quantile(seen, np.arange(1, BINS) / BINS)
        values = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
    return pd.factorize(values, use_na_sentinel=False)[0]


def _attributes(remembered: Windows, ids: np.ndarray, static: np.ndarray) -> list[np.ndarray]:
    """The codes of each attribute, for the remembered series and then the new ones."""
    schema, own = remembered.schema, remembered.static_values()[remembered.series]
    numeric = [place < len(schema.known) for place in schema.static_places]
    attributes = [_codes(known, new, measured) for known, new, measured in zip(own.T, static.T, numeric)]
    assert remembered.panel.ids is not None
    parts = id_columns(np.concatenate([remembered.panel.ids[remembered.series], ids]))
    return attributes + [pd.factorize(part)[0] for part in parts if len(parts) > 1]


def _effects(codes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """What each series' code adds to the mean level. Only the first ``len(levels)`` series have a level.

    A code's mean is shrunk by how much of the difference between codes is chance, so one that is rare or unseen
    adds little or nothing.
    """
    own, centred = codes[: len(levels)], levels - levels.mean()
    count = np.bincount(own, minlength=codes.max() + 1)
    means, groups = np.bincount(own, centred, len(count)) / count.clip(min=1), np.count_nonzero(count)
    if not 1 < groups < len(levels):
        return np.zeros(len(codes))
    within = ((centred - means[own]) ** 2).sum() / (len(levels) - groups)
    between = max((count @ means**2 - (groups - 1) * within) / len(levels), 0.0)
    return (means * count * between / np.maximum(count * between + within, 1e-300))[codes]


def _additive_effects(attributes: list[np.ndarray], levels: np.ndarray, series: int) -> np.ndarray:
    """``(attributes, series)``: the parts of an additive model of the levels."""
    effects = np.zeros((len(attributes), series))
    for _ in range(ROUNDS):
        for row, codes in enumerate(attributes):
            effects[row] = _effects(codes, levels - (effects.sum(0) - effects[row])[: len(levels)])
    return effects


def _groups(attributes: list[np.ndarray], known: np.ndarray, new: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of some remembered series and the new ones that are like them, by one attribute after another."""
    if not attributes or not len(new):
        return [(known, new)] if len(new) else []
    codes, *others = attributes
    common = np.bincount(codes[known], minlength=codes.max() + 1)[codes[new]] >= FEWEST_DONORS
    pairs = _groups(others, known, new[~common])
    donors = pd.Series(known).groupby(codes[known]).indices
    for code, rows in pd.Series(new[common]).groupby(codes[new[common]]).indices.items():
        pairs += _groups(others, known[donors[code]], new[common][rows])
    return pairs


def _choose_donors(attributes: list[np.ndarray], levels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For ``count`` new series, their ``DONORS`` donors and by how much the level should exceed each donor's."""
    known, new = np.arange(len(levels)), len(levels) + np.arange(count)
    effects = _additive_effects(attributes, levels, len(known) + count)
    expected = effects.sum(0)
    telling = [attributes[row] for row in np.argsort(-effects[:, known].var(1), kind="stable")]
    donors = np.empty((count, DONORS), np.int64)
    for alike, rows in _groups(telling, np.argsort(levels - expected[known], kind="stable"), new):
        # Evenly from the lowest to the highest, so that the donors differ as the whole group does.
        donors[rows - len(known)] = alike[((np.arange(DONORS) + 0.5) * len(alike) / DONORS).astype(np.int64)]
    return donors, expected[new, None] - expected[donors]


def _usable(remembered: Windows, channels: list[int]) -> tuple[Windows, np.ndarray]:
    """The remembered windows that observe something and are not long past, and the level of each."""
    panel, length = remembered.panel, remembered.seq_len
    past = cut(panel.values, panel.bounds, remembered.series, remembered.position - length, length)[..., channels]
    count, end = (~np.isnan(past)).sum((1, 2)), panel.steps(remembered.series, remembered.position)
    rows = np.flatnonzero((count > 0) & (end > np.median(end) - length))
    levels = np.nansum(past[rows], (1, 2)) / count[rows]
    return remembered.at(remembered.series[rows], remembered.position[rows]), levels


def _same_season(donors: Windows, start: np.ndarray) -> np.ndarray:
    """The latest position in each donor that lies at the same point of the season as the step ``start``."""
    season = max([1] + [cycle for cycle in seasons(donors.schema.frequency) if 2 * cycle <= donors.seq_len])
    return donors.position - (donors.panel.steps(donors.series, donors.position) - start) % season


def _level_channels(history: History) -> list[int]:
    """The channels that show a series' level: the targets, or all if those are not among them."""
    return history.targets.channels or list(range(len(history.windows.schema.numeric)))


def _borrow(remembered: Windows, channels: list[int], new: Windows) -> tuple[np.ndarray, np.ndarray] | None:
    """The channels and known columns of ``DONORS`` windows for each new series, or None if there is no donor."""
    usable, levels = _usable(remembered, channels)
    if not len(usable) or new.panel.ids is None:
        return None
    multiply = bool(np.quantile(levels, 0.01) >= 0 and levels.max() > 0)  # sales differ by factors, not by amounts
    if multiply:
        levels = np.log(levels.clip(min=0) + 0.01 * np.median(levels[levels > 0]))
    static = new.static_values()[new.series]
    chosen, excess = _choose_donors(_attributes(usable, new.panel.ids[new.series], static), levels, len(new))
    donors, panel = usable.at(usable.series[chosen.ravel()], usable.position[chosen.ravel()]), usable.panel
    first = _same_season(donors, new.panel.steps(new.series, new.position).repeat(DONORS)) - usable.seq_len
    values = cut(panel.values, panel.bounds, donors.series, first, usable.seq_len)
    own, excess = values[..., channels], excess.reshape(-1, 1, 1)
    values[..., channels] = own * np.exp(excess) if multiply else own + excess
    known = cut(panel.known, panel.bounds, donors.series, first, usable.seq_len)
    known[..., usable.schema.static_places] = static.repeat(DONORS, 0)[:, None]
    return values, known


def never_observed(history: History, windows: Windows) -> np.ndarray:
    """Which windows are of a series that has rows, but no observed value in them or in memory. It is new too."""
    panel, channels = windows.panel, _level_channels(history)
    if panel.ids is None or windows.schema.frequency is None:
        return np.zeros(len(windows), bool)
    blank = np.isnan(panel.last_observed(windows.series, windows.position)[0][:, channels]).all(1)
    if blank.any():
        tail = history.route.windowizer.latest().panel
        match = find_ids(tail.ids, panel.ids[windows.series[blank]], 0)
        remembered = tail.last_observed(np.arange(tail.n_series), tail.bounds[1:])[0][:, channels]
        blank[blank] = (match < 0) | np.isnan(remembered[match]).all(1)
    return blank


def with_donors(history: History, windows: Windows, new: np.ndarray, steps: int) -> Windows:
    """One window for each series, except that each ``new`` one has ``DONORS`` borrowed ones in a row."""
    if not new.any():
        return windows
    counts, length = np.where(new, DONORS, 1), windows.seq_len
    repeated = windows.at(windows.series.repeat(counts), windows.position.repeat(counts)).isolated(steps)
    if windows.schema.frequency is None:  # then nothing is remembered, and the model has only its typical level
        return repeated
    newcomers = windows.at(windows.series[new], windows.position[new])
    borrowed = _borrow(history.route.windowizer.latest(), _level_channels(history), newcomers)
    for whole, part in zip((repeated.panel.values, repeated.panel.known), borrowed or ()):
        whole.reshape(len(repeated), length + steps, whole.shape[1])[new.repeat(counts), :length] = part
    return repeated


def pool_donors(forecast: Forecast, new: np.ndarray, levels: Sequence[float] | None) -> Forecast:
    """One forecast for each series, where each that is ``new`` had ``DONORS`` in a row."""
    if not new.any():
        return forecast
    borrowed = new.repeat(np.where(new, DONORS, 1))
    each = forecast.points[borrowed].reshape(-1, DONORS, *forecast.points.shape[1:])
    points = np.empty((len(new), *each.shape[2:]))
    points[~new], points[new] = forecast.points[~borrowed], np.median(each, 1)
    if forecast.quantiles is None or levels is None:
        return Forecast(points)
    bands, centre = forecast.quantiles[borrowed].reshape(*each.shape, -1), points[new][..., None]
    within = np.median(bands, 1) - centre
    between = np.moveaxis(np.quantile(each, levels, axis=1, method="weibull"), 0, -1) - centre
    # Independent spreads add in squares. The signs keep a skewed band on its side of the point forecast.
    square = within * np.abs(within) + np.sign(ndtri(levels)) * between**2
    quantiles = np.empty((*points.shape, len(levels)))
    quantiles[~new] = forecast.quantiles[~borrowed]
    quantiles[new] = (centre + np.sign(square) * np.sqrt(np.abs(square))).clip(bands.min(1), bands.max(1))
    return Forecast(points, quantiles)
