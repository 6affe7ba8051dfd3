"""The transformer that turns series into windows."""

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
from ..series.absence import fill_absent_steps, learn_known_columns
from ..series.labels import Labels
from ..series.panel import Panel
from ..series.placement import hide_weightless, lay_out, place
from ..series.reading import read_again, read_input
from ..series.schema import Schema
from ..series.seasons import suitable_look_back
from ..series.span import Span
from ..series.stamps import ticks
from ..series.statistics import Scaling, mean_change, moments
from ..series.table import Table, as_pandas
from ..series.targets import Targets
from ..series.updating import with_rows
from ..series.warnings import ShortHistoryWarning, warn_of_rows_without_history
from ..series.windows import Windows

__all__ = ["ShortHistoryWarning", "Windowizer"]


def _find_targets(windows: Windows, y: Any) -> tuple[Targets | None, np.ndarray | None]:
    """The targets and their values, or None for class labels and for a ``y`` that the model will refuse itself."""
    targets, values = None, None
    with suppress(ValueError, TypeError):
        targets, values = Targets.find(windows, y)
    if targets is not None and values is not None:
        targets.refuse_known(windows, values)
    return targets, values


def _with_known_means(windows: Windows) -> Scaling:
    """The statistics of the channels, followed by those of the numeric known columns."""
    panel, channels, count = windows.panel, windows.channel_scaling(), len(windows.schema.known)
    if not count:
        return channels
    known = Scaling.standard(panel.known[:, :count], panel.bounds, panel.ids)
    return Scaling(panel.ids, np.hstack([channels.loc, known.loc]), np.hstack([channels.scale, known.scale]))


class Windowizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give each row the ``seq_len`` steps before it.

    Rows are time steps and columns are channels. The output is a lazy :class:`~skts.Windows` with one window
    per input row, in the caller's order.

    Parameters
    ----------
    seq_len : int or "auto", default="auto"
        Steps in a window. By default a few of the seasons that the frequency implies, as far as the series are
        long enough for them, and 96 for input without dates.
    time_col : column label, default=None
        The column of times or step numbers. By default a datetime or period index, or the frame's one datetime
        column. Without any, rows are taken to be in time order.
    id_col : column label or list of them, default=None
        The columns that tell series apart in a long frame. A MultiIndex of ids and a time does the same.
    known : column label or list of them, default=None
        Columns known in advance: numeric, boolean or categorical. Models see them over the horizon too. One that
        never changes within a series is static, and need not be in ``future``. An id column may be named here.
    weight_col : column label, default=None
        How much each row counts as a target, in training and in metrics. At weight 0, as in a stock-out, the
        row's targets are unobserved. Models do not see this column.
    freq : str, pandas offset or int, default=None
        The step between rows. Inferred by default.
    time_features : "auto", bool or list of str, default="auto"
        The calendar marks that models get: those that suit the frequency, none (False), or some of "second",
        "minute", "hour", "day_of_week", "day", "day_of_year", "week" and "month".
    fill_absent : float, default=None
        The value of steps that have no row, from each series' first row to the table's last time. By default
        they are unobserved. A known column whose value at such steps cannot be recovered is left out, with a
        warning, since it would show the model which rows exist.

    Attributes
    ----------
    seq_len_ : int
        Steps in a window.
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
        "seq_len": [COUNT, one_of("auto")],
        "time_col": [str, int, None],
        "id_col": [str, int, list, tuple, None],
        "weight_col": [str, int, None],
        "known": [str, int, "array-like", None],
        "freq": [str, COUNT, pd.offsets.BaseOffset, None],
        "time_features": [one_of("auto"), "boolean", list, tuple, None],
        "fill_absent": [Interval(Real, None, None, closed="neither"), None],
    }

    def __init__(
        self,
        seq_len: int | str = "auto",
        *,
        time_col: Hashable = None,
        id_col: Any = None,
        known: Any = None,
        weight_col: Hashable = None,
        freq: Any = None,
        time_features: Any = "auto",
        fill_absent: float | None = None,
    ) -> None:
        self.seq_len = seq_len
        self.time_col = time_col
        self.id_col = id_col
        self.known = known
        self.weight_col = weight_col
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
        schema = Schema.learn(table, self.known, self.freq, self.time_features, self.fill_absent, self.weight_col)
        layout, schema = learn_known_columns(lay_out(table, schema), schema, table)
        fill_absent_steps(layout, schema, table, as_history=False)
        panel, labels = layout.panel, Labels.of(table, X)
        seq_len = suitable_look_back(schema.frequency, panel.lengths) if self.seq_len == "auto" else int(self.seq_len)
        unscaled = Scaling.identity(panel.values.shape[1] + len(schema.known))
        windows = Windows(panel, table.series, layout.position, seq_len, schema, unscaled, labels=labels)
        windows.automatic = self.seq_len == "auto"
        windows.targets, values = _find_targets(windows, y)
        schema.target_channels = list(windows.targets.channels or []) if windows.targets else []
        panel.values = hide_weightless(panel.values, panel.weights, schema)
        windows.measured = panel.values, windows.channel_scaling()
        windows.means = _with_known_means(windows)

        self.schema_, self.labels_, self.means_, self.targets_ = schema, labels, windows.means, windows.targets
        self.seq_len_, self.n_samples_seen_ = seq_len, len(table)
        self.tail_, self.trained_span_ = panel.tail(seq_len if schema.frequency else 0), Span.of(windows)
        self.filled_ = self.fill_absent is not None and len(layout.absent) > 0
        self._remember_dates_of(y, table)
        if self.targets_ is not None:
            self._check_fill_units(self.targets_, y)
            self._remember_scales(self.targets_, windows, values)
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

    def _check_fill_units(self, targets: Targets, y: Any) -> None:
        """Refuse ``fill_absent`` behind a scaler, where it would stand for another value than the user meant."""
        linear = targets.channels is not None and targets.curves is None
        if not (self.filled_ and linear and isinstance(as_pandas(y), pd.DataFrame)):
            return
        fill = np.full(len(targets.names), self.fill_absent, np.float64)
        if not np.allclose(targets.from_channel_units(fill), fill, atol=1e-6 * np.abs(targets.slope).min()):
            raise ValueError(
                f"X is in other units than y, so fill_absent={self.fill_absent} is another value there. Remove "
                "the scaler before the Windowizer: skts models scale their input."
            )

    def _remember_scales(self, targets: Targets, windows: Windows, y: np.ndarray | None) -> None:
        """Keep each series' deviation and naive error, by which metrics are scaled whichever regressor follows."""
        actual, bounds = targets.on_panel(windows, y), windows.panel.bounds
        if targets.channels is None or targets.curves is not None:
            self.deviation_ = moments(actual, bounds)[1]
        else:
            self.deviation_ = self.means_.scale[:-1, targets.channels] * np.abs(targets.slope)
        self.naive_error_ = mean_change(actual, bounds)

    @property
    def freq_(self) -> Any:
        """The frequency."""
        return self.schema_.frequency and self.schema_.frequency.offset

    def read(self, X: Any, as_history: bool = False) -> tuple[Table, Windows]:
        """The table of ``X`` and its windows, with no warning about short history.

        ``as_history`` says that only what comes after ``X`` will be forecast, so that no row lies in a horizon.
        """
        check_is_fitted(self)
        table = read_again(self, X, self.schema_)
        panel, position = place(table, self.schema_, self.tail_, self.seq_len_, as_history)
        return table, self._windows(panel, table.series, position, Labels.of(table, X))

    def _windows(self, panel: Panel, series: np.ndarray, position: np.ndarray, labels: Labels) -> Windows:
        automatic = self.seq_len == "auto"
        return Windows(
            panel, series, position, self.seq_len_, self.schema_, self.means_, labels=labels, automatic=automatic
        )

    def transform(self, X: Any) -> Windows:
        """The windows of ``X``, which reach back into the remembered rows where dates prove that they should."""
        windows = self.read(X)[1]
        warn_of_rows_without_history(windows)
        return windows

    def _require_dates(self, remedy: str) -> None:
        check_is_fitted(self)
        if self.schema_.frequency is None:
            raise ValueError(
                "The Windowizer saw no times, so it remembers no rows: it could not tell where new ones belong. "
                f"{remedy}, or fit with dates or with step numbers in time_col."
            )

    def update(self, rows: Any) -> Self:
        """Take new or revised rows into the remembered history. Nothing is learned from them.

        The same rows may be passed again, and may hold new series. Rows that start later than the step after the
        remembered ones are refused.
        """
        self._require_dates("Pass the history to forecast")
        self.tail_ = with_rows(self.tail_, read_again(self, rows, self.schema_), self.schema_, self.seq_len_)
        return self

    def latest(self) -> Windows:
        """One window for each remembered series: that of the step after its last."""
        self._require_dates("Pass the history")
        return self._windows(self.tail_, np.arange(self.tail_.n_series), self.tail_.bounds[1:], self.labels_)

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
