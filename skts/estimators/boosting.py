"""Boosted trees that correct exponential smoothing, from each window's lags and covariates."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..forecasting.features import Covariates, Table, build_table
from ..forecasting.trees import Trees
from ..parameters import parameter, parameters
from ..series.calendar import calendar_marks
from ..series.targets import Targets
from ..series.windows import Windows
from ..training.split import Stretch
from ..training.training_set import TrainingSet
from .inputs import WINDOWIZER_ADVICE
from .univariate import UnivariateRegressor

MOST_WINDOWS, MOST_VALUES = 16_000, 3_000_000  # in the windows that train
MOST_ROWS = 64_000  # of the table that trains
MOST_COMPARED = 8  # known columns that are compared with their own past
FEWEST_TREES, MOST_TREES = 30, 200
RATE = 0.1
TRIAL_SHARE = 0.4  # of the rows and the trees, in the fit that only shows how large the errors are
LARGEST_TARGET = 30.0  # in units of a window's noise
ABSENT = -1e9  # stands for NaN, below every real feature


@parameters
class BoostedTreesRegressor(UnivariateRegressor):
    """Gradient-boosted trees that correct exponential smoothing. They are good at promotions and calendar effects.

    One model serves all steps, targets and series. It reads the target's own window, the known columns and the
    calendar, and no past covariates.
    """

    random_state: Any = parameter(None, "int, RandomState or None", "The seed.", "random_state")

    _reads_known = True

    def read_windows(self, X: Any) -> Windows:
        """The windows of ``X``. Ready-made ones have trained no trees."""
        windows = super().read_windows(X)
        if not self.windowed_:
            raise ValueError(f"BoostedTreesRegressor works only behind a Windowizer. {WINDOWIZER_ADVICE}")
        return windows

    def _covariates(self, windows: Windows, count: int) -> Covariates:
        """The known columns and the calendar, repeated for each of ``count`` targets."""
        schema, length = self.schema_, windows.seq_len
        known = self._known(windows, -length, length + self.horizon_)
        compared = [place for place, name in enumerate(schema.known) if name not in schema.static][:MOST_COMPARED]
        others = [np.delete(known[:, length:], compared, 2)]
        if schema.frequency is not None and (names := self.encoding_.marks):
            step = windows.panel.steps(windows.series, windows.position)[:, None] + np.arange(self.horizon_)
            phase = windows.panel.phase[windows.series].repeat(self.horizon_)
            others.append(calendar_marks(schema.frequency, step.ravel(), phase, names).reshape(*step.shape, -1))
        return Covariates(known[..., compared].repeat(count, 0), np.concatenate(others, 2).repeat(count, 0))

    def _table(self, windows: Windows, past: np.ndarray, steps: np.ndarray) -> Table:
        known = self._covariates(windows, len(past) // len(windows))
        table = build_table(past, known, self.periods_in_data_, steps, self.sparse_, self.usual_noise_)
        np.copyto(table.features, ABSENT, where=np.isnan(table.features))
        return table

    def _sample(self, data: TrainingSet, stretch: Stretch, most: int, random: np.random.RandomState) -> Windows:
        """At most so many windows of a stretch, recent ones more likely."""
        windows = data.at(stretch, 4 * most)
        age, length = stretch.until[windows.series] - windows.position, stretch.counts[windows.series]
        chance = 0.5 ** (age / np.maximum(length / 3, 8 * self.horizon_))
        rows = np.sort(np.argsort(random.exponential(size=len(windows)) / chance)[:most])
        return windows.at(windows.series[rows], windows.position[rows])

    def _examples(
        self, data: TrainingSet, targets: Targets, stretch: Stretch, share: float, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features, and what to predict from them, at some steps after some windows."""
        count, length = len(targets.names), data.windows.seq_len
        most = max(int(share * min(MOST_WINDOWS, MOST_VALUES / length) / count), 64)
        windows = self._sample(data, stretch, most, random)
        past, actual = self._past(windows, targets), self._actual(data, targets, windows, stretch)
        each = int(np.clip(share * MOST_ROWS / len(past), 1, self.horizon_))
        steps = (random.rand(*actual.shape) + np.isnan(actual)).argsort(1)[:, :each]
        table = self._table(windows, past, steps)
        wanted = table.encode(np.take_along_axis(actual, steps, 1)).clip(-LARGEST_TARGET, LARGEST_TARGET)
        drawn = (~np.isnan(wanted)).astype(np.int64)
        if (weights := windows.panel.weights) is not None and data.weighted:
            weights = drawn * weights.take(windows.position.repeat(count)[:, None] + steps, mode="clip")
            drawn = random.multinomial(drawn.sum(), weights.ravel() / weights.sum())
        rows = np.arange(wanted.size).repeat(drawn.ravel())
        return table.features.reshape(wanted.size, -1)[rows], wanted.ravel()[rows]

    def _learn(self, data: TrainingSet, targets: Targets, stretch: Stretch) -> None:
        typical = np.abs(targets.slope) * self.encoding_.scaling.typical_scale().ravel()[targets.channels]
        self.sparse_, self.usual_noise_ = data.sparse, np.where(typical > 0, typical, 1e-6)
        trial = stretch is data.split.train and data.split.valid.counts.any()
        random = check_random_state(self.random_state)
        features, wanted = self._examples(data, targets, stretch, TRIAL_SHARE if trial else 1.0, random)
        count = int(np.clip((0.5 if trial else 0.8) * len(wanted) ** 0.5, FEWEST_TREES, MOST_TREES))
        self.trees_ = Trees.grow(features, wanted, count, RATE, random.randint(2**31 - 1))

    def _points(self, windows: Windows, past: np.ndarray, steps: np.ndarray) -> np.ndarray:
        table = self._table(windows, past, np.broadcast_to(steps, (len(past), len(steps))))
        return table.decode(self.trees_.predict(table.features.reshape(table.base.size, -1)).reshape(table.base.shape))
