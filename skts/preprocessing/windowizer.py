"""The transformer that turns series into windows."""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._sklearn import Interval, check_feature_names_in
from ..parameters import COUNT, one_of
from ..series.panel import find_ids
from ..series.placement import place
from ..series.reading import read_again, read_input
from ..series.schema import Schema
from ..series.stamps import ticks
from ..series.statistics import Scaling, mean_change, moments
from ..series.table import Table, as_pandas
from ..series.targets import Targets
from ..series.windows import Windows


class ShortHistoryWarning(UserWarning):
    """Predictions are being made from hardly any history."""


class Windowizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give each row the ``seq_len`` steps before it.

    Rows are time steps and columns are channels. The output is a lazy :class:`~skts.Windows` with one window
    per input row, in the caller's order.

    Parameters
    ----------
    seq_len : int, default=96
        Steps in a window.
    time_col : column label, default=None
        The column of times or step numbers. By default a datetime or period index, or the frame's one datetime
        column. Without any, rows are taken to be in time order.
    id_col : column label, default=None
        The column that tells series apart in a long frame. An (id, time) MultiIndex does the same.
    known : column label or list of them, default=None
        Columns known in advance: numeric, boolean or categorical. Models see them over the horizon too.
    freq : str, pandas offset or int, default=None
        The step between rows. Inferred by default.
    time_features : "auto", bool or list of str, default="auto"
        The calendar marks that models get: those that suit the frequency, none (False), or some of "second",
        "minute", "hour", "day_of_week", "day", "day_of_year", "week" and "month".
    fill_absent : float, default=None
        The value of steps that have no row, from each series' first row to the table's last time. By default
        they are unobserved. Known covariates keep their previous value at such steps.

    Attributes
    ----------
    freq_ : pandas offset, int or None
        The frequency; None for undated input.
    n_features_in_ : int
        Columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all were strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skts import Windowizer
    >>> np.asarray(Windowizer(seq_len=2).fit_transform(np.array([[1.0], [2.0], [3.0], [4.0]])))[2:]
    array([[1., 2.],
           [2., 3.]])
    """

    _parameter_constraints = {
        "seq_len": [COUNT],
        "time_col": [str, int, None],
        "id_col": [str, int, None],
        "known": [str, int, "array-like", None],
        "freq": [str, COUNT, pd.offsets.BaseOffset, None],
        "time_features": [one_of("auto"), "boolean", list, tuple, None],
        "fill_absent": [Interval(Real, None, None, closed="neither"), None],
    }

    def __init__(
        self,
        seq_len: int = 96,
        *,
        time_col: Hashable = None,
        id_col: Hashable = None,
        known: Any = None,
        freq: Any = None,
        time_features: Any = "auto",
        fill_absent: float | None = None,
    ) -> None:
        self.seq_len = seq_len
        self.time_col = time_col
        self.id_col = id_col
        self.known = known
        self.freq = freq
        self.time_features = time_features
        self.fill_absent = fill_absent

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns and the frequency, and remember the last ``seq_len`` steps of each series."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Windows:
        """:meth:`fit`, and return the windows of ``X``."""
        self._validate_params()
        table = read_input(self, X, reset=True)
        schema = Schema.learn(table, self.known, self.freq, self.time_features, self.fill_absent)
        panel, position = place(table, schema)
        own = Scaling.standard(panel.values, panel.bounds, panel.ids)
        known = Scaling.standard(panel.known[:, : len(schema.known)], panel.bounds, panel.ids) if schema.known else None
        self.means_ = own
        if known is not None:
            self.means_ = Scaling(panel.ids, np.hstack([own.loc, known.loc]), np.hstack([own.scale, known.scale]))
        self.schema_, self.seq_len_, self.n_samples_seen_ = schema, int(self.seq_len), len(table)
        self.tail_ = panel.tail(self.seq_len_ if schema.frequency else 0)
        windows = Windows(panel, table.series, position, self.seq_len_, schema, self.means_)
        self.filled_ = self.fill_absent is not None and len(panel.values) > len(table)
        self._remember_dates_of(y, table)
        self._remember_targets(windows, y)
        return windows

    def _remember_dates_of(self, y: Any, table: Table) -> None:
        """A step in front may have dropped the dates of ``X``, but those of ``y`` still tell the order and the end."""
        index, self.y_end_ = getattr(y, "index", None), None
        if table.times is None and table.ids is None and isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            if not index.is_monotonic_increasing:
                raise ValueError(
                    "X has no dates, and those of y show that the rows are not in time order. Sort them, or keep "
                    "the dates of X with pipeline.set_output(transform='pandas')."
                )
            self.y_end_ = int(ticks(index[-1:])[0])

    def _remember_targets(self, windows: Windows, y: Any) -> None:
        """Keep what ``forecast`` and ``backtest`` need, whichever regressor follows."""
        self.targets_: Targets | None = None
        with suppress(ValueError, TypeError):  # class labels, or a y that the model will refuse in its own words
            self.targets_, values = Targets.find(windows, y)
        if self.targets_ is None:
            return
        if values is not None:
            self.targets_.refuse_known(windows, values)
        if self.filled_ and self.targets_.channels is not None and isinstance(as_pandas(y), pd.DataFrame):
            fill = np.full(len(self.targets_.names), self.fill_absent, np.float64)
            if not np.allclose(
                self.targets_.from_channel_units(fill), fill, atol=1e-6 * np.abs(self.targets_.slope).min()
            ):
                raise ValueError(
                    f"X is in other units than y, so fill_absent={self.fill_absent} is another value there. Remove "
                    "the scaler before the Windowizer: skts models scale their input."
                )
        actual, bounds = self.targets_.on_panel(windows, values), windows.panel.bounds
        channels = self.targets_.channels
        self.deviation_ = (
            moments(actual, bounds)[1]
            if channels is None
            else self.means_.scale[:-1, channels] * np.abs(self.targets_.slope)
        )
        self.naive_error_ = mean_change(actual, bounds)

    @property
    def freq_(self) -> Any:
        """The frequency."""
        return self.schema_.frequency and self.schema_.frequency.offset

    def _windows(self, X: Any) -> tuple[Table, Windows]:
        check_is_fitted(self)
        table = read_again(self, X, self.schema_)
        panel, position = place(table, self.schema_, self.tail_, self.seq_len_)
        return table, Windows(panel, table.series, position, self.seq_len_, self.schema_, self.means_)

    def transform(self, X: Any) -> Windows:
        """The windows of ``X``, which reach back into the training data where dates prove that they should."""
        table, windows = self._windows(X)
        first, end = windows.spans()
        panel, tail = windows.panel, self.tail_
        if self.schema_.frequency is None:
            short = end - first < self.seq_len_
        else:
            match = find_ids(tail.ids, panel.ids, panel.n_series)
            gap = panel.steps(np.arange(panel.n_series), first) - (tail.first + tail.lengths)[match]
            short = ((match >= 0) & (4 * gap > 3 * self.seq_len_)) | (4 * (end - panel.bounds[:-1]) < self.seq_len_)
        if 2 * short.sum() > len(short):
            row = int(np.flatnonzero(windows.position == first[short.argmax()])[0])
            warnings.warn(
                f"The first predictions have hardly any history. Pass the {self.seq_len_} rows before "
                f"{table.describe(row)} as well, and discard the predictions for them.",
                ShortHistoryWarning,
                stacklevel=2,
            )
        return windows

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns of the lag table: ``<channel>_lag<k>`` from the oldest step on, then the known ones."""
        check_is_fitted(self)
        given, schema = check_feature_names_in(self, input_features), self.schema_

        def name(column: Any) -> str:
            return str(column if schema.named and isinstance(column, str) else renamed.get(column, column))

        renamed = dict(enumerate(given)) if not schema.named or input_features is not None else {}
        names = [f"{name(channel)}_lag{lag}" for lag in range(self.seq_len_, 0, -1) for channel in schema.channels]
        names += [name(column) for column in schema.known]
        names += [f"{name(column)}={label}" for column, labels in schema.known_categorical for label in labels]
        return np.array(names, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accepted and ignored: the output is always ``Windows``."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
