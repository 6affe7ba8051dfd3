"""The parameters of training, which every neural estimator has."""

from numbers import Integral
from typing import Any

import torch

from .._sklearn import Options
from ..parameters import COUNT, NON_NEGATIVE, POSITIVE, SHARE, one_of, parameter, parameters


@parameters
class TrainingOptions:
    """How a network is trained. A task may declare ``max_epochs``, ``lr`` and ``batch_size`` again, to allow "auto"."""

    device: Any = parameter(
        "cpu",
        "str",
        '"cpu", "cuda", "cuda:1", "mps" or "auto". Changing it on a fitted model keeps the weights.',
        str,
        torch.device,
    )
    max_epochs: Any = parameter(30, "int", "The most epochs to train for.", COUNT)
    lr: Any = parameter(2e-3, "float", "The learning rate.", POSITIVE)
    batch_size: Any = parameter(32, "int", "Windows in a step; -1 for all.", COUNT, Options(Integral, {-1}))
    epoch_size: int | None = parameter(
        16384,
        "int or None",
        "The most windows in an epoch, drawn anew each time; a quarter as many validate. None for all.",
        COUNT,
        None,
    )
    optimizer: Any = parameter(torch.optim.AdamW, "class", "A torch optimiser, or a partial of one.", callable)
    weight_decay: float = parameter(0.0, "float", "Passed to the optimiser.", NON_NEGATIVE)
    loss: Any = parameter(
        "mse",
        '{"mse", "mae", "huber"} or torch loss',
        'The loss, on standardised values. "mse" aims at the mean and "mae" at the median.',
        one_of("mse", "mae", "huber"),
        callable,
    )
    validation_fraction: float = parameter(
        0.1,
        "float",
        "The latest share of each series (for classifiers, of each class) that decides when to stop. 0 turns "
        "early stopping off.",
        SHARE,
    )
    patience: Any = parameter(
        "auto",
        'int, "auto" or None',
        'Epochs without a lower validation loss before stopping at the best weights. "auto" is 3, and up to 10 '
        "where epochs are only a few steps long.",
        COUNT,
        one_of("auto"),
        None,
    )
    callbacks: Any = parameter(None, "list or None", "skorch callbacks. Each fit uses copies.", list, tuple, None)
    warm_start: bool = parameter(
        False, "bool", "Continue from the fitted weights, standardisation and category codes.", "boolean"
    )
    normalize: bool = parameter(
        True, "bool", "Normalise each window by its own statistics, and undo that on the output.", "boolean"
    )
    compile: bool = parameter(False, "bool", "Train through ``torch.compile``.", "boolean")
    precision: str = parameter(
        "float32", '{"float32", "bf16"}', '"bf16" trains under autocast.', one_of("float32", "bf16")
    )
    distributed: bool = parameter(
        False, "bool", "Share each batch among the processes that ``torchrun`` started.", "boolean"
    )
    random_state: Any = parameter(
        None, "int, RandomState or None", "The seed. Global random states are neither used nor changed.", "random_state"
    )
    verbose: int = parameter(0, "int", "Show a progress bar with the loss and the time left.", "verbose")
