"""A running average of the weights."""

import torch
from torch import nn

AVERAGED_SHARE = 5  # the average reaches back about one fifth of the steps taken


class WeightAverage:
    """Averages a module's trainable weights, and swaps the average into the module itself.

    ``torch.optim.swa_utils.AveragedModel`` keeps the average in a second module. Here callbacks, checkpoints and
    recorded CUDA graphs all refer to one module's tensors, so the average has to be put into those.
    """

    def __init__(self, module: nn.Module) -> None:
        self.weights = [weight.detach() for weight in module.parameters() if weight.requires_grad]
        self.averages = [weight.clone() for weight in self.weights]
        self.latest = [weight.clone() for weight in self.weights]

    def update(self, steps: int) -> None:
        """Take in the weights after that many steps."""
        torch._foreach_lerp_(self.averages, self.weights, AVERAGED_SHARE / (steps + AVERAGED_SHARE - 1))

    def use_average(self) -> None:
        """Put the average into the module, and set the latest weights aside."""
        torch._foreach_copy_(self.latest, self.weights)
        torch._foreach_copy_(self.weights, self.averages)

    def use_latest(self) -> None:
        """Put the latest weights back, to go on training."""
        torch._foreach_copy_(self.weights, self.latest)
