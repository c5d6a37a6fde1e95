"""How far one network's training has got, and its form as a checkpoint: a checksum, then the state."""

import io
import math
from dataclasses import dataclass, field
from typing import Any

import torch
import xxhash

from arcuate.ml.training.errors import DamagedCheckpointError

CHECKSUM_BYTES = 16

Weights = dict[str, torch.Tensor]


@dataclass
class State:
    """All that is needed to go on training a network, or to use it once it is done."""

    epochs: int = 0
    stale_epochs: int = 0  # since the validation loss last fell
    best_loss: float = math.inf
    seconds: float = 0.0
    is_done: bool = False
    best: Weights = field(default_factory=dict)  # the weights that gave `best_loss`
    weights: Weights = field(default_factory=dict)  # the latest; dropped once done, as is `optimizer`
    optimizer: dict[str, Any] = field(default_factory=dict)
    memo: dict[str, float] = field(default_factory=dict)  # what a trainer must remember, such as its rate

    @property
    def best_epoch(self) -> int:
        """The epoch that gave `best_loss`, counted from 1."""
        return self.epochs - self.stale_epochs

    def dumps(self) -> bytes:
        """The state as a checkpoint."""
        buffer = io.BytesIO()
        torch.save(vars(self), buffer)
        content = buffer.getvalue()
        # torch.load would take a flipped bit in a weight without complaint.
        return xxhash.xxh3_128_digest(content) + content

    @classmethod
    def loads(cls, saved: bytes) -> "State":
        """The state in a checkpoint. Raises DamagedCheckpointError unless the bytes are just as `dumps` gave them."""
        content = saved[CHECKSUM_BYTES:]
        if saved[:CHECKSUM_BYTES] != xxhash.xxh3_128_digest(content):
            raise DamagedCheckpointError("A checkpoint is damaged. Run again, and its network is trained afresh.")
        return cls(**torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))
