"""The transformer that turns series into windows."""

from collections.abc import Hashable
from dataclasses import replace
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
from ..series.partitions import Partitions
from ..series.placement import hide_weightless, lay_out, place
from ..series.reading import read_again, read_input
from ..series.schema import Schema
from ..series.seasons import suitable_look_back
from ..series.span import Span
from ..series.stamps import ticks
from ..series.table import Table, as_pandas, is_dask_frame
from ..series.targets import Targets
from ..series.updating import with_rows
from ..series.warnings import ShortHistoryWarning, warn_of_rows_without_history
from ..series.windows import Windows
from .measuring import Measures, PartitionReader, find_targets, survey, unmeasured_windows
from .sampling import draw_sample, target_columns

__all__ = ["ShortHistoryWarning", "Windowizer"]


class Windowizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give each row the ``seq_len`` steps before it.

    Rows are time steps and columns are channels. The output is a lazy :class:`~skts.Windows` with one window
    per input row, in the caller's order. ``fit`` also takes a Dask frame of many series.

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
        return self._fit_partitions(X, y) if is_dask_frame(X) else self._fit_rows(X, y, {})

    def _fit_rows(self, X: Any, y: Any, labels: dict[Any, np.ndarray]) -> Windows:
        """Fit on rows that are in memory. ``labels`` are those of any known columns that have more than ``X`` shows."""
        table = read_input(self, X, reset=True)
        schema = Schema.learn(table, self.known, self.freq, self.time_features, self.fill_absent, self.weight_col)
        schema.known_categorical = [(name, labels.get(name, own)) for name, own in schema.known_categorical]
        layout, schema = learn_known_columns(lay_out(table, schema), schema, table)
        fill_absent_steps(layout, schema, table, as_history=False)
        windows = unmeasured_windows(layout.panel, table, layout.position, schema, Labels.of(table, X))
        windows.targets, values = find_targets(windows, y)
        schema.target_channels = list(windows.targets.channels or []) if windows.targets else []
        windows.panel.values = hide_weightless(windows.panel.values, windows.panel.weights, schema)

        self.schema_, self.labels_, self.targets_ = schema, windows.labels, windows.targets
        self.n_samples_seen_, self.remembers_all_ = len(table), True
        self.filled_ = self.fill_absent is not None and len(layout.absent) > 0
        self._remember_dates_of(y, table)
        if self.targets_ is not None:
            self._check_fill_units(self.targets_, y)
        return self._remember(windows, Measures.of(windows, values))

    def _fit_partitions(self, X: Any, y: Any) -> Windows:
        """Fit on a sample of a Dask frame's series, and then measure all of them."""
        columns, partitions = target_columns(X, y), Partitions.of(X, self.id_col)
        if self.fill_absent is not None:
            partitions = partitions.with_extent(self.time_col, self.id_col)
        sample = draw_sample(partitions, len(X.columns), self.time_col, self.id_col, self.known)
        y = None if columns is None else sample.frame[columns]
        windows = self._fit_rows(sample.frame, y, sample.labels)
        if len(windows) == partitions.rows:
            return replace(windows, y=y)
        if self.targets_ is None or self.targets_.channels is None:
            raise ValueError("With a Dask frame, the targets must be numeric columns that are not declared known.")
        read = PartitionReader(self.time_col, self.id_col, self.schema_, self.targets_)
        measures, windows.population = survey(partitions, read)
        self.n_samples_seen_, self.remembers_all_ = partitions.rows, False
        return self._remember(replace(windows, y=y), measures)

    def _remember(self, windows: Windows, measures: Measures) -> Windows:
        """Keep the series' measures and ends, and return the windows with their length and statistics."""
        panel, frequency, automatic = windows.panel, self.schema_.frequency, self.seq_len == "auto"
        lengths = (windows.population or panel).lengths
        self.seq_len_ = suitable_look_back(frequency, lengths) if automatic else int(self.seq_len)
        self.tail_, self.trained_span_ = panel.tail(self.seq_len_ if frequency else 0), Span.of(windows)
        self.means_ = measures.means
        if self.targets_ is not None:
            self.deviation_, self.naive_error_ = measures.deviation, measures.naive_error
        measured = panel.values, measures.means.first_columns(panel.values.shape[1])
        return replace(windows, seq_len=self.seq_len_, automatic=automatic, means=self.means_, measured=measured)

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

    def require_memory_of_all(self, remedy: str) -> None:
        """Refuse to go on from the remembered rows, unless those of every series were kept."""
        self._require_dates(remedy)
        if not self.remembers_all_:
            raise ValueError(f"After a fit on a large Dask frame, only a sample of the series is remembered. {remedy}.")

    def update(self, rows: Any) -> Self:
        """Take new or revised rows into the remembered history. Nothing is learned from them.

        The same rows may be passed again, and may hold new series. Rows that start later than the step after the
        remembered ones are refused.
        """
        self.require_memory_of_all("Pass the history to forecast")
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
