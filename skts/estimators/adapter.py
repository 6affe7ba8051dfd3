"""The estimators for research models."""

import difflib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from .._sklearn import Options
from ..nn import adapter
from ..nn.configs import usual_defaults
from ..nn.heads import Head
from ..nn.heads.classify import ResearchClassifier
from ..parameters import parameter, parameters
from ..series.windows import Windows
from .base import NeuralEstimator
from .classifier import NeuralClassifier
from .detector import NeuralDetector
from .imputer import NeuralImputer
from .regressor import NeuralRegressor

READ_BY_ADAPTER = {"label_len", "embed", "features"}

if TYPE_CHECKING:
    _Mixin = NeuralEstimator
else:  # as a real base class, its defaults would override those of each task
    _Mixin = object


@parameters
class _Adapter(_Mixin):
    module: Any = parameter(None, "class", "The research model. Required.", callable)
    config: dict[str, Any] | None = parameter(
        None,
        "dict or None",
        "Attributes of ``configs``, over the usual defaults. Sizes come from the data.",
        dict,
        None,
    )
    normalize: bool = False

    def _setting(self, name: str, default: Any) -> Any:
        return (self.config or {}).get(name, default)

    def _target(self) -> int | None:
        """The one channel that the module forecasts, if it does not return all."""
        return None

    def _wants_whole_marks(self) -> bool:
        return self._uses_marks() == "all" and self._setting("embed", "timeF") != "timeF"

    def _learn_encoding(self, windows: Windows, windowed: bool) -> None:
        super()._learn_encoding(windows, windowed)
        encoding = self.encoding_
        if encoding.marks and self._wants_whole_marks() and not self.__sklearn_is_fitted__():
            marks = [name for name in adapter.WHOLE_MARKS if name != "minute" or name in encoding.marks]
            cycles = [marks.index(name) for name in (encoding.marks[i] for i in encoding.cycles) if name in marks]
            self.encoding_ = replace(encoding, marks=marks, cycles=cycles)

    def _prepare(self, seed: int, windows: Windows, steps: tuple[int, int], effects: int, **head: Any) -> Head:
        if not self.__sklearn_is_fitted__():
            self.convention_ = adapter.Convention(
                defaults=usual_defaults(*map(int, steps)), whole_marks=self._wants_whole_marks(), target=self._target()
            )
        return super()._prepare(seed, windows, steps, effects, **head)

    @contextmanager
    def _fitting(self) -> Iterator[int]:
        with super()._fitting() as seed:
            yield seed
        self._warn_of_unread_settings()

    def _warn_of_unread_settings(self) -> None:
        """Some settings are read only in ``forward``, so this waits until training is over."""
        backbone = cast(adapter.Adapter, self.module_.backbone)
        unread = backbone.configs.never_read()
        for name in sorted(unread.intersection(self.config or ()) - READ_BY_ADAPTER):
            similar = difflib.get_close_matches(name, set(backbone.settings) - unread, 1)
            remedy = f"Did you mean {similar[0]!r}?" if similar else "Check its spelling, or remove it."
            warnings.warn(f"The module never read config[{name!r}], so it has no effect. {remedy}", stacklevel=5)


@parameters
class AdapterRegressor(_Adapter, NeuralRegressor):
    """Forecast with any torch class in the calling convention of the Time-Series-Library.

    The class is built as ``module(configs)`` and called as ``forward(x_enc, x_mark_enc, x_dec, x_mark_dec)``.
    """

    loss: Any = "mse"
    mixup: float = 0.0

    _backbone = adapter.ForecastAdapter

    def _uses_marks(self) -> str | None:
        return "all"

    def _target(self) -> int | None:
        if self._setting("features", "M") != "MS":
            return None
        if len(self.targets_.names) > 1:
            raise ValueError(
                f"With features='MS' the module forecasts one channel, but the targets are {self.targets_.names}. "
                "Pass that one column as y, or use features='M'."
            )
        channels = self.targets_.channels
        return len(self.encoding_.schema.channels) - 1 if channels is None else int(channels[0])


@parameters
class AdapterClassifier(_Adapter, NeuralClassifier):
    """Classify series with the "classification" branch of a class of the Time-Series-Library.

    The class is built as ``module(configs)`` and called as ``forward(x, valid_steps, None, None)``. It returns
    ``configs.num_class`` logits.
    """

    pooling: bool = parameter(False, "False", "The module has a head of its own.", Options(bool, {False}))
    lr: Any = 1e-3

    _backbone = adapter.ClassificationAdapter
    _head = ResearchClassifier  # type: ignore[assignment]

    def _head_settings(self, windows: Windows) -> dict[str, Any]:
        return {"classes": len(self.classes_)}


@parameters
class AdapterImputer(_Adapter, NeuralImputer):
    """Fill gaps with the "imputation" branch of a class of the Time-Series-Library.

    The class is built as ``module(configs)`` and called as ``forward(x, marks, None, None, mask)``, with ``mask`` 1
    where ``x`` is observed. It returns the window.
    """

    _backbone = adapter.ImputationAdapter

    def _uses_marks(self) -> str | None:
        return "all"


@parameters
class AdapterDetector(_Adapter, NeuralDetector):
    """Detect anomalies with the "anomaly_detection" branch of a class of the Time-Series-Library.

    The class is built as ``module(configs)`` and called as ``forward(x, None, None, None)``. It returns the window.
    """

    _backbone = adapter.DetectionAdapter
