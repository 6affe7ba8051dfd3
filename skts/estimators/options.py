"""Architecture parameters that several families have."""

from typing import Any

from ..parameters import COUNT, SHARE, one_of, parameter, parameters


@parameters
class Layered:
    """The sizes of a stack of layers."""

    d_model: int = parameter(16, "int", "Features of each step or patch.", COUNT)
    d_ff: int = parameter(32, "int", "Hidden features inside a layer.", COUNT)
    e_layers: int = parameter(2, "int", "Layers in the encoder.", COUNT)
    dropout: float = parameter(0.1, "float", "The share of activations dropped in training.", SHARE)


def kernel_size() -> Any:
    """The width of the moving average."""
    return parameter(25, "int", "The width of the moving average that gives the trend.", COUNT)


def embed() -> Any:
    """Whether calendar marks are embedded."""
    doc = "Embed the Windowizer's calendar marks; None ignores them."
    return parameter("timeF", '"timeF" or None', doc, one_of("timeF"), None)


def n_heads(default: int) -> Any:
    """The number of attention heads."""
    return parameter(default, "int", "Attention heads.", COUNT)


def activation() -> Any:
    """The activation of the feed-forward networks."""
    return parameter("gelu", '{"gelu", "relu"}', "The feed-forward activation.", one_of("gelu", "relu"))
