"""A trained model of either study, and the one form that every model's estimates take."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import nn

from ml.training import State, Unit

# A matrix for each target, one row a pair. The field study has "pointwise" and "md"; the photo study has
# "global" and the sectors. The first is the headline.
Estimates = dict[str, np.ndarray]


@dataclass
class Fitted:
    net: nn.Module
    architecture: dict[str, Any]  # all that is needed to build the network again
    runs: list[tuple[Unit, State]]
    choices: dict[str, Any] = field(default_factory=dict)  # what validation data decided


def headline_errors(predicted: Estimates, observed: Estimates) -> np.ndarray:
    """Each pair's mean absolute error on the headline target."""
    target = next(iter(observed))
    return np.abs(predicted[target] - observed[target]).mean(1, dtype=np.float64)
