"""The regressor for research models."""

from typing import Any

from ..nn.adapter import Adapter
from ..parameters import parameter, parameters
from .regressor import NeuralRegressor


@parameters
class AdapterRegressor(NeuralRegressor):
    """Forecast with any torch class in the calling convention of the Time-Series-Library.

    The class is built as ``module(configs)`` and called as ``forward(x_enc, x_mark_enc, x_dec, x_mark_dec)``.
    """

    module: Any = parameter(None, "class", "The research model. Required.", callable)
    config: dict[str, Any] | None = parameter(
        None,
        "dict or None",
        "Attributes of ``configs``, over the usual defaults. Sizes come from the data.",
        dict,
        None,
    )
    loss: Any = "mse"
    mixup: float = 0.0
    normalize: bool = False

    _backbone = Adapter

    def _uses_marks(self) -> str | None:
        return "all"
