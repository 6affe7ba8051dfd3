"""Learning, on gaps that are made for the purpose, how much of each piece of evidence to use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...series.panel import Panel
from ...series.schema import Schema
from ...series.statistics import Scaling
from ..reconstruction import Restorer
from ..units import Units
from .calendar import Calendar
from .cycles import Cycles
from .evidence import CORRECTIONS, Evidence, gather
from .partners import Partners
from .windows import network_fill

SAMPLED_VALUES, FEWEST_SAMPLED_ROWS = 300_000, 1500
# Each trial is one pass over the sample: the length of its gaps, and the share of the channels that most of them hide.
TRIALS = [(1, 0.1), (1, 0.45), (3, 0.3), *((length, 0.1) for length in (8, 24, 24, 64, 64, 192, 192, 192, 512, 512))]
GAPS_IN_A_SERIES = 5  # a trial is left out unless the longest series could hold that many of its gaps
SHORTEST = 48  # rows in all, below which there is too little to learn a blend from
DEPTHS = [0.6, 1.1, 2.5, 6.0, 16.0, 48.0, 128.0]
EXPLAINED = [0.3, 0.85]
REACHES = [1, 24, 336]
PRIOR_PRECISION = 25.0  # before seeing the data, a weight is within about 0.2 of what is expected of it


def _sample(panel: Panel) -> Panel:
    """The latest rows of some of the series, or the whole panel if it is small."""
    budget = max(FEWEST_SAMPLED_ROWS, SAMPLED_VALUES // panel.values.shape[1])
    if len(panel.values) <= budget:
        return panel
    lengths = np.minimum(panel.lengths, max(FEWEST_SAMPLED_ROWS, budget // panel.n_series))
    order = np.random.default_rng(0).permutation(panel.n_series)
    series = np.sort(order[lengths[order].cumsum() <= budget])
    return panel.excerpts(series, panel.bounds[series + 1] - lengths[series], lengths[series])


def _trial_gaps(shape: tuple[int, ...], length: int, share: float, random: np.random.Generator) -> np.ndarray:
    """Gaps of about ``length`` steps: in a ``share`` of the channels, in many, or in all at once."""
    block = (np.arange(shape[0]) + random.integers(length)) // length
    shares = random.choice([share, 0.5, 1.0], (block[-1] + 1, 1), p=[0.8, 0.12, 0.08])
    return (random.random((len(shares), shape[1])) < shares)[block]


def _shrunk(products: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Ridge weights near ``prior``, from the products ``(..., n + 1, n + 1)`` of the corrections and the target."""
    system = products[..., :-1, :-1] + PRIOR_PRECISION * np.eye(CORRECTIONS)
    return np.linalg.solve(system, (products[..., :-1, -1] + PRIOR_PRECISION * prior)[..., None])[..., 0]


def _in_units_of_error(products: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each channel's products over its mean squared error under ``weights``, so that all channels count alike."""
    contrast = np.append(weights, -1)
    return products / (products @ contrast @ contrast / counts.clip(min=1e-9) + 1e-6)[:, None, None]


def _solve(products: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights ``(channels, depths, shares explained, corrections)``.

    The shallowest gaps are expected to need the network alone, deeper ones what the last depth needed, and each
    channel what all channels need.
    """
    weights = np.zeros((*counts.shape, CORRECTIONS))
    for share in range(counts.shape[2]):
        common = np.eye(CORRECTIONS)[0]
        for depth in range(counts.shape[1]):
            sums = products[:, depth, share], counts[:, depth, share]
            common = _shrunk(_in_units_of_error(*sums, common).sum(0), common)
            weights[:, depth, share] = _shrunk(_in_units_of_error(*sums, common), common)
    return weights


@dataclass
class Blend:
    """Adds what the calendar, the other channels and the ends of a gap tell to the network's estimate.

    Attributes
    ----------
    weights : ndarray of shape (channels, depths, shares explained, corrections)
        The share of each correction in :class:`~.evidence.Evidence`.
    depths, explained : list of float
        The borders between the kinds of gap that have weights of their own.
    reaches : list of int
        As in :func:`~.evidence.gather`.
    """

    calendar: Calendar
    cycles: Cycles
    partners: Partners
    weights: np.ndarray
    depths: list[float]
    explained: list[float]
    reaches: list[int]

    @classmethod
    def learn(cls, network: Restorer, panel: Panel, seed: int) -> "Blend | None":
        """From the training data, or None if there is too little of it."""
        if len(panel.values) < SHORTEST:
            return None
        panel, schema = _sample(panel), network.encoding.schema
        units = Units.of(panel, network.encoding.scaling)
        values = units.standardise(panel.values)
        calendar = Calendar.learn(values, panel, schema)
        values -= calendar.usual(values, panel, schema)
        cycles = Cycles.learn(values, panel, schema.frequency)
        partners = Partners.learn(values - cycles.usual(values, panel), panel.bounds)
        blend = cls(calendar, cycles, partners, np.empty(0), DEPTHS, EXPLAINED, REACHES)
        return replace(blend, weights=_solve(*blend._trial_sums(network, panel, units, seed)))

    def _trial_sums(self, network: Restorer, panel: Panel, units: Units, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """By channel and kind of gap: the summed products of the corrections and the error, and their count."""
        counts = np.zeros((panel.values.shape[1], len(self.depths) + 1, len(self.explained) + 1))
        products, random = np.zeros((*counts.shape, CORRECTIONS + 1, CORRECTIONS + 1)), np.random.default_rng(seed)
        for length, share in TRIALS:
            if GAPS_IN_A_SERIES * (length - 1) >= panel.lengths.max():
                break
            hidden = _trial_gaps(panel.values.shape, length, share, random) & ~np.isnan(panel.values)
            gappy = replace(panel, values=np.where(hidden, np.nan, panel.values))
            seasonal = self._seasonal(gappy, units, network.encoding.schema)
            actual = seasonal.standardise(panel.values)
            for evidence in self._evidence(gappy, network_fill(network, gappy, hidden.any(1)), hidden, seasonal):
                error = actual[evidence.rows, evidence.channel] - evidence.estimate
                self._count(evidence, error, products[evidence.channel], counts[evidence.channel])
        return products, counts

    def _kind(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        return np.searchsorted(self.depths, evidence.depth), np.searchsorted(self.explained, evidence.explained)

    def _count(self, evidence: Evidence, error: np.ndarray, products: np.ndarray, counts: np.ndarray) -> None:
        """Add to a channel's sums. The errors deep in one gap repeat each other, so each counts for less.

        Gaps at the end of a series are left out: they are few, and their large errors would decide the weights.
        """
        terms, kind = np.column_stack([evidence.corrections, error]), self._kind(evidence)
        members = np.arange(counts.size)[:, None] == np.ravel_multi_index(kind, counts.shape)
        members = members * evidence.enclosed * evidence.depth.clip(min=1) ** -0.75
        counts += members.sum(1).reshape(counts.shape)
        products += (members @ (terms[:, :, None] * terms[:, None]).reshape(len(terms), -1)).reshape(products.shape)

    def _seasonal(self, panel: Panel, units: Units, schema: Schema) -> Units:
        """The units in which the calendar's and the neighbouring cycles' patterns are 0."""
        values = units.standardise(panel.values)
        usual = self.calendar.usual(values, panel, schema)
        usual += self.cycles.usual(values - usual, panel)
        return Units(units.loc + usual * units.scale, np.broadcast_to(units.scale, usual.shape))

    def _evidence(self, panel: Panel, filled: np.ndarray, wanted: np.ndarray, units: Units) -> Iterator[Evidence]:
        values, network = units.standardise(panel.values), units.standardise(filled)
        return gather(values, panel.bounds, network, wanted & (units.scale > 0), self.partners, self.reaches)

    def improve(self, network: Restorer, panel: Panel, filled: np.ndarray, wanted: np.ndarray) -> None:
        """Change the ``wanted`` entries of the network's estimate ``filled``. A constant keeps its value."""
        scaling = network.encoding.scaling.extended(Scaling.standard(panel.values, panel.bounds, panel.ids))
        units = self._seasonal(panel, Units.of(panel, scaling), network.encoding.schema)
        for evidence in self._evidence(panel, filled, wanted, units):
            weights = self.weights[evidence.channel][self._kind(evidence)]
            weights[np.isinf(evidence.depth)] = 0  # neither the network nor the ends know of a channel that is absent
            at = evidence.rows, evidence.channel
            filled[at] = units.loc[at] + units.scale[at] * (
                evidence.estimate + np.vecdot(evidence.corrections, weights)
            )
