"""Turning any fitted regressor, alone or inside scikit-learn's composites, into a Forecaster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

from sklearn.base import BaseEstimator, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.utils.validation import check_is_fitted

from ..preprocessing.windowizer import Windowizer
from ..series.span import Span
from ..series.targets import Targets
from ..series.windows import Windows
from .composites import forecasters_in, is_forecaster, longest_horizon, read_steps, steps_of
from .history import History
from .protocol import Forecaster
from .recursion import Continued
from .wrappers import OneStep, Preprocessed, Rewindowed, Shortened, Stack, Transformed, Vote


@dataclass(frozen=True)
class Setting:
    """What an adapter knows of its surroundings.

    Attributes
    ----------
    steps : int
        The horizon that every forecaster must have.
    targets, span, filled
        What the Windowizer learned: the targets, the training rows, and whether ``fill_absent`` filled any step.
    transformers : tuple
        The target transformers between the Windowizer and here.
    windows : dict
        Outside the Windowizers, each one's windows by its ``id``; the first are those that the forecaster will be
        asked with. Behind a Windowizer this is empty.
    """

    steps: int
    targets: Targets
    span: Span
    filled: bool = False
    transformers: tuple[Any, ...] = ()
    windows: Mapping[int, Windows] = field(default_factory=dict)


def as_forecaster(regressor: Any, targets: Targets, span: Span, steps: int | None = None) -> Forecaster:
    """Any regressor that was fitted on ``Windows``, as a :class:`Forecaster`.

    Parameters
    ----------
    regressor : fitted estimator
        A forecaster or a one-step regressor, or a pipeline, search, vote, stack, target transformer or frozen
        estimator of such.
    targets : Targets
        What ``Targets.find`` gave for the windows and the ``y`` that it was fitted on.
    span : Span
        The training rows, ``Span.of(windows)``, for the models that keep no record of them.
    steps : int, default=None
        The horizon of the result, to which each model is cut or continued. By default the longest among them.
    """
    return _open(steps_of(regressor), Setting(read_steps(regressor, steps), targets, span))


def open_estimator(estimator: Any, histories: Sequence[History], windows: Sequence[Windows], steps: int) -> Forecaster:
    """An estimator that holds its Windowizers, as a forecaster of the first history's windows.

    ``windows`` has an entry for each history, with one window for each series and all at the same times.
    """
    own = {id(history.route.windowizer): part for history, part in zip(histories, windows)}
    main = histories[0].route
    return _open(steps_of(estimator), Setting(steps, main.targets, main.windowizer.trained_span_, windows=own))


def _open(steps: list[Any], setting: Setting) -> Forecaster:
    """The forecaster for the steps of a pipeline."""
    if setting.windows:  # steps in front of a Windowizer were applied when its history was read
        for place, step in enumerate(steps):
            if isinstance(step, Windowizer):
                return _behind_windowizer(step, steps[place + 1 :], setting)
        return _adapt(steps[-1], setting)
    *before, last = steps
    if not any(True for _ in forecasters_in(last)):
        return _one_step(steps, setting)
    return Preprocessed(_adapt(last, setting), before) if before else _adapt(last, setting)


def _behind_windowizer(windowizer: Windowizer, steps: list[Any], outside: Setting) -> Forecaster:
    if not steps:
        raise ValueError("Forecasting needs a pipeline that ends in a regressor, such as DLinearRegressor.")
    assert windowizer.targets_ is not None
    inner = _open(steps, Setting(outside.steps, windowizer.targets_, windowizer.trained_span_, windowizer.filled_))
    own, asked = outside.windows[id(windowizer)], next(iter(outside.windows.values()))
    return inner if own is asked else Rewindowed(inner, own, asked)


def _with_horizon(forecaster: Forecaster, setting: Setting) -> Forecaster:
    """A forecaster, cut or continued to the steps that are wanted."""
    if forecaster.horizon_ < setting.steps:
        return Continued(forecaster, setting.steps, setting.targets, setting.transformers)
    return Shortened(forecaster, setting.steps) if forecaster.horizon_ > setting.steps else forecaster


def _one_step(steps: list[Any], setting: Setting) -> Forecaster:
    """The forecaster for steps that end in a regressor which predicts one row at a time."""
    last = steps[-1]
    if isinstance(last, BaseEstimator):
        check_is_fitted(last)
    if hasattr(last, "predict_horizon") and len(steps) == 1:
        raise ValueError(f"{type(last).__name__} has predict_horizon. Its fit must set horizon_ and trained_span_ too.")
    if not is_regressor(last):
        raise ValueError("Forecasting needs a pipeline that ends in a regressor, such as DLinearRegressor.")
    if setting.filled:
        raise ValueError(
            "Another library's regressor learns only from rows that exist, so it never saw the steps that "
            "fill_absent stands for. Add those rows to the data, or use an skts regressor."
        )
    return _with_horizon(OneStep(steps, setting.span), setting)


@singledispatch
def _adapt(estimator: Any, setting: Setting) -> Forecaster:
    """The forecaster for the last step of a pipeline."""
    if is_forecaster(estimator):
        return _with_horizon(estimator, setting)
    if setting.windows or longest_horizon(estimator) > 1:
        raise ValueError(
            f"skts cannot forecast several steps through this {type(estimator).__name__}. Combine models with "
            "VotingRegressor, or StackingRegressor without passthrough, or give the class a predict_horizon method."
        )
    return _one_step([estimator], setting)


@_adapt.register
def _adapt_target_transformer(estimator: TransformedTargetRegressor, setting: Setting) -> Forecaster:
    inside = replace(setting, transformers=(*setting.transformers, estimator.transformer_))
    return Transformed(_open(steps_of(estimator.regressor_), inside), estimator.transformer_)


@_adapt.register
def _adapt_vote(estimator: VotingRegressor, setting: Setting) -> Forecaster:
    weights = estimator.weights
    if weights is not None:
        weights = [weight for weight, (_, member) in zip(weights, estimator.estimators) if member != "drop"]
    return Vote([_open(steps_of(member), setting) for member in estimator.estimators_], weights)


@_adapt.register
def _adapt_stack(estimator: StackingRegressor, setting: Setting) -> Forecaster:
    if estimator.passthrough:  # the final regressor would need the lags of later steps, which nobody has yet
        return _adapt.dispatch(object)(estimator, setting)
    members = [_open(steps_of(member), setting) for member in estimator.estimators_]
    return Stack(members, estimator.final_estimator_, setting.span)
