"""A trained model of either study."""

from dataclasses import dataclass, field
from typing import Any

from torch import nn

from arcuate.ml.training.loop import State, TrainingJob


@dataclass
class Fitted:
    net: nn.Module
    architecture: dict[str, Any]  # all that is needed to build the network again
    runs: list[tuple[TrainingJob, State]]
    choices: dict[str, Any] = field(default_factory=dict)  # what validation data decided
