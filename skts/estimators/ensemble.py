"""An ensemble of forecasters, weighed on the latest rows."""

import time
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state

from ..forecasting.chunks import progress_bar
from ..forecasting.pretrained import library
from ..forecasting.protocol import Forecast
from ..forecasting.weighing import LEVELS, choose_weights
from ..parameters import POSITIVE, parameter, parameters
from ..series.seasons import suitable_look_back
from ..series.span import Span
from ..series.targets import Targets
from ..series.windows import Windows
from ..training.devices import resolve_device
from .chronos import ChronosRegressor
from .fitting import guarded_fit
from .forecaster import SeriesRegressor
from .members import Lesson, Member, OutOfTimeError, Question, as_samples, suitable_members
from .naive import SeasonalNaiveRegressor
from .trials import Attempt, Validation, attempt, attempts

BASELINE, WHOLE = "SeasonalNaive", "Ensemble"  # the leaderboard's other rows
MOST_ORIGINS, MOST_PRETRAINED_ORIGINS = 1024, 256  # that validate
TRIAL_TIME = 0.45  # of time_limit
TRIAL_WEIGHT = 1 / 3  # of a default member's weight stays with its trial fit, which has another seed


def _with_spread(forecast: Forecast, baseline: Forecast | None) -> np.ndarray | None:
    """A member's quantiles. One that has none borrows the baseline's spread."""
    if forecast.quantiles is not None or baseline is None or baseline.quantiles is None:
        return forecast.quantiles
    return baseline.quantiles + (forecast.points - baseline.points)[..., None]


def _mean(values: list[Any], weights: Sequence[float]) -> np.ndarray | None:
    """The weighted mean of those values that are not None."""
    pairs = [(value, weight) for value, weight in zip(values, weights) if value is not None]
    total = sum(weight for _, weight in pairs)
    return np.asarray(sum(weight / total * value for value, weight in pairs)) if pairs else None


def _mean_quantiles(quantiles: list[Any], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean, but 0 where most of the weight says exactly 0: a band just above it would miss every 0."""
    zero = sum(weight * (one == 0) for one, weight in zip(quantiles, weights)) > 0.5
    return np.maximum.accumulate(np.where(zero, 0.0, np.asarray(_mean(quantiles, weights))), -1)


@parameters
class EnsembleRegressor(SeriesRegressor, BaseEstimator):
    """Fit several forecasters, weigh them on origins that they have not seen, and average their quantiles.

    Each member is fitted twice: without the latest rows, which give the weights, and then on all rows. The weights
    are drawn towards equal where the latest rows are few. A member that fails is left out, with a warning.

    Attributes
    ----------
    weights_ : dict
        Each member's weight, by name. They sum to 1.
    leaderboard_ : DataFrame
        For each member, the seasonal naive and the ensemble, best first: the scaled quantile loss on the validation
        origins (``error``), the ``seconds`` spent in ``fit``, the ``weight`` and the ``look_back``. The ensemble's own
        error is a little too low, since those origins chose its weights.
    named_estimators_ : dict
        The fitted members that have a weight, by name.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skts import EnsembleRegressor, Windowizer, datasets, forecast
    >>> df = datasets.make_hourly(days=14)
    >>> pipe = make_pipeline(Windowizer(48), EnsembleRegressor(pred_len=24)).fit(df)
    >>> forecast(pipe, df).shape
    (24, 3)
    """

    estimators: Any = parameter(
        None,
        "list of (name, regressor) or None",
        "The members, without Windowizers. One that leaves ``pred_len`` or ``random_state`` None gets the ensemble's. "
        "None takes smoothing, DLinear, boosted trees and TiDE, with look-backs that suit the data.",
        list,
        tuple,
        None,
    )
    pretrained: bool = parameter(
        False, "bool", "Add a :class:`ChronosRegressor`. Nothing is downloaded without this.", "boolean"
    )
    time_limit: float | None = parameter(
        None,
        "float or None",
        "Seconds for ``fit``. Networks stop early, and members for which no time is left are not fitted. Other kinds "
        "of member are not interrupted, so the last one may run over.",
        POSITIVE,
        None,
    )
    n_jobs: int | None = parameter(None, "int or None", "Members fitted at once, through joblib.", Integral, None)
    device: Any = parameter("cpu", "str", "Where the members that the ensemble chooses run.", str, torch.device)
    random_state: Any = parameter(None, "int, RandomState or None", "The seed.", "random_state")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Try the members, weigh them, and fit those that have a weight on all rows.

        Parameters
        ----------
        X : Windows, or array of shape (n, seq_len) or (n, seq_len, channels)
            The output of a :class:`~skts.Windowizer`, or ready-made windows.
        y : array-like, default=None
            With ``Windows``, the target series, row-aligned and not shifted; by default every numeric channel.
            Otherwise the values to predict.
        """
        with guarded_fit(self):
            start, limit = time.time(), self.time_limit or np.inf
            resolve_device(self.device)
            windows, targets, values = self._learn_targets(X, y)
            if self.windowed_:
                lesson = Lesson(windows, y if windows.y is None else windows.y, targets, self.horizon_)
            else:
                assert values is not None
                ahead = values.reshape(len(windows), -1, values.shape[1])[:, windows.seq_len :]
                lesson = Lesson(as_samples(windows), ahead.reshape(-1, *self.y_shape_), targets, self.horizon_)
            members = self._members(windows, targets)
            most = MOST_PRETRAINED_ORIGINS if self.pretrained else MOST_ORIGINS
            validation = Validation.of(lesson, windows, values, most)
            self._fit_members(members, lesson, validation, start + TRIAL_TIME * limit, start + limit)
            self.trained_span_ = Span.of(windows) if self.windowed_ else Span.empty()
            self.leaderboard_.loc[WHOLE, "seconds"] = time.time() - start
        return self

    def _members(self, windows: Windows, targets: Targets) -> list[Member]:
        if self.estimators is None:
            members = suitable_members(windows, self.windowed_, targets, self.clip, self.device)
        else:
            members = [Member(name, estimator, windows.seq_len) for name, estimator in self._named().items()]
        if self.pretrained:
            library()
            members.append(Member("Chronos", ChronosRegressor(clip=self.clip, device=self.device), windows.seq_len))
        names = [member.name for member in members]
        given = len(names) if self.estimators is None else len(self.estimators) + self.pretrained
        if not names or len({*names, WHOLE}) != given + 1 or not all(hasattr(one.estimator, "fit") for one in members):
            raise ValueError(
                f"estimators must be a list of (name, regressor) pairs with different names, none of them {WHOLE!r}, "
                "such as [('linear', DLinearRegressor()), ('tide', TiDERegressor())]."
            )
        return members

    def _fit_members(
        self, members: list[Member], lesson: Lesson, validation: Validation | None, half_time: float, deadline: float
    ) -> None:
        """Try, weigh and refit. Without validation origins, each member is fitted once and all weigh alike."""
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=(2, len(members)))
        first, question = (lesson, None) if validation is None else (validation.lesson, validation.question)
        with progress_bar(len(members) * (1 if validation is None else 2), "Fitting members") as bar:
            baseline = self._baseline(first, question)
            until = deadline if validation is None else half_time
            trials = self._run(attempts(members, first, question, seeds[0], until, self.n_jobs), bar)
            trials = self._survivors(trials, baseline)
            self._weigh(trials, baseline, validation)
            trials = [trial for trial in trials if self.weights_[trial.member.name] > 0]
            self.members_ = [(trial.member, self.weights_[trial.member.name]) for trial in trials]
            if validation is not None:
                bar.total = bar.n + len(trials)
                # The heaviest go first, in case time runs out.
                chosen = sorted((member for member, _ in self.members_), key=lambda one: -self.weights_[one.name])
                self._adopt(self._run(attempts(chosen, lesson, None, seeds[1], deadline, self.n_jobs), bar))

    @staticmethod
    def _run(running: Any, bar: Any) -> list[Attempt]:
        done = []
        for one in running:
            done.append(one)
            bar.update()
        return done

    def _baseline(self, lesson: Lesson, question: Question | None) -> Attempt | None:
        """The seasonal naive's trial, if the data allow one."""
        self.baseline_: Member | None = None
        if not self.windowed_ or lesson.targets.channels is None:
            return None
        windows = lesson.X
        steps = min(windows.seq_len, suitable_look_back(windows.schema.frequency, windows.panel.lengths))
        trial = attempt(Member(BASELINE, SeasonalNaiveRegressor(clip=self.clip), steps), lesson, question, 0, np.inf, 1)
        if trial.error is not None:
            return None
        self.baseline_ = trial.member
        return trial

    def _survivors(self, trials: list[Attempt], baseline: Attempt | None) -> list[Attempt]:
        """The trials that succeeded. If time ran out before any did, the baseline stands in."""
        good, errors = [one for one in trials if one.error is None], [one.error for one in trials if one.error]
        failures = [error for error in errors if not isinstance(error, OutOfTimeError)]
        if not good and (failures or baseline is None):
            raise failures[0] if failures else ValueError("No member was fitted within time_limit. Raise it.")
        for trial in trials:
            if trial.error is not None:
                self._warn(trial, "is left out")
        return good or [one for one in [baseline] if one]

    def _warn(self, failed: Attempt, outcome: str) -> None:
        late = isinstance(failed.error, OutOfTimeError)
        cause = f"time_limit={self.time_limit} left no time for it." if late else repr(failed.error)
        warnings.warn(f"The member {failed.member.name!r} {outcome}: {cause}", FitFailedWarning, stacklevel=2)

    def _weigh(self, trials: list[Attempt], baseline: Attempt | None, validation: Validation | None) -> None:
        """Set the weights and the leaderboard."""
        names = [trial.member.name for trial in trials]
        listed = trials + ([] if baseline is None or BASELINE in names else [baseline])
        weights, errors = np.full(len(trials), 1 / len(trials)), [np.nan] * (len(listed) + 1)
        if validation is not None:
            outcomes = validation.outcomes(1 if baseline is None else baseline.member.estimator.season_)
            quantiles = _comparable(listed, baseline)[:, validation.counts > 0]
            weights = choose_weights(outcomes, quantiles[: len(trials)])
            errors = [outcomes.loss(one) for one in (*quantiles, np.tensordot(weights, quantiles[: len(trials)], 1))]
        self.weights_: dict[str, float] = dict(zip(names, weights.tolist()))
        rows = {
            one.member.name: (one.seconds, self.weights_.get(one.member.name, 0.0), one.member.look_back)
            for one in listed
        }
        rows[WHOLE] = (0.0, 1.0, max(trial.member.look_back for trial in trials))
        board = pd.DataFrame(
            list(rows.values()), pd.Index(list(rows), name="member"), ["seconds", "weight", "look_back"]
        )
        board.insert(0, "error", errors)
        self.leaderboard_ = board.sort_values("error", kind="stable")

    def _adopt(self, refits: list[Attempt]) -> None:
        """Put the members that have learned all rows in the place of their trial fits, or beside them."""
        trials, self.members_ = {member.name: member for member, _ in self.members_}, []
        for refit in refits:
            name = refit.member.name
            trial, weight = trials[name], self.weights_[name]
            self.leaderboard_.loc[name, "seconds"] += refit.seconds
            if refit.error is not None:
                self._warn(refit, "has not learned the latest rows")
                self.members_.append((trial, weight))
            elif self.estimators is None and "random_state" in trial.estimator.get_params() and _draws(trial):
                self.members_ += [(trial, TRIAL_WEIGHT * weight), (refit.member, (1 - TRIAL_WEIGHT) * weight)]
            else:
                self.members_.append((refit.member, weight))

    @property
    def named_estimators_(self) -> dict[str, Any]:
        """The fitted members that have a weight, by name."""
        return {member.name: member.estimator for member, _ in self.members_}

    def _forecast(self, windows: Windows, targets: Targets, levels: np.ndarray | None) -> Forecast:
        question = Question(
            windows, self.windowed_, targets, self.horizon_, None if levels is None else levels.tolist()
        )
        each, weights = [question.ask(member) for member, _ in self.members_], [weight for _, weight in self.members_]
        points = np.asarray(_mean([one.points for one in each], weights))
        if levels is None:
            return Forecast(points)
        borrows = self.baseline_ is not None and any(one.quantiles is None for one in each)
        baseline = question.ask(self.baseline_) if borrows and self.baseline_ else None
        quantiles = [_with_spread(one, baseline) for one in each]
        if any(one is None for one in quantiles):
            return Forecast(points)
        return Forecast(points, _mean_quantiles(quantiles, weights), _mean([one.correlation for one in each], weights))

    # Parameters

    def _named(self) -> dict[str, Any]:
        """The members that were given, by name. ``fit`` refuses any other entry."""
        entries = self.estimators if isinstance(self.estimators, list | tuple) else []
        pairs = (entry for entry in entries if isinstance(entry, list | tuple) and len(entry) == 2)
        return {name: estimator for name, estimator in pairs if isinstance(name, str)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with ``deep`` those of the given members, as ``name__parameter``."""
        params = super().get_params(deep)
        for name, estimator in self._named().items() if deep else ():
            own = estimator.get_params() if hasattr(estimator, "get_params") else {}
            params = {name: estimator} | params | {f"{name}__{key}": value for key, value in own.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, or replace a member by its name. A new ``device`` moves the fitted members."""
        self.estimators = params.pop("estimators", self.estimators)
        if replaced := {name: params.pop(name) for name in self._named() if name in params and name not in vars(self)}:
            self.estimators = list((self._named() | replaced).items())
        for member, _ in getattr(self, "members_", []) if "device" in params else ():
            if "device" in member.estimator.get_params():
                member.estimator.set_params(device=params["device"])
        return super().set_params(**params)


def _draws(member: Member) -> bool:
    """Whether a fit depends on its seed, so that two fits are better than one."""
    return getattr(member.estimator, "solver_", None) != "exact"


def _comparable(trials: list[Attempt], baseline: Attempt | None) -> np.ndarray:
    """Each trial's quantiles at LEVELS. Unless all have some, the points stand for them: the absolute error."""
    forecasts = [trial.forecast for trial in trials if trial.forecast is not None]
    quantiles = [_with_spread(forecast, baseline.forecast if baseline else None) for forecast in forecasts]
    if any(one is None for one in quantiles):
        return np.stack([forecast.points for forecast in forecasts])[..., None].repeat(len(LEVELS), -1)
    return np.array(quantiles)
