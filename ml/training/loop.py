"""The one training loop. It runs in legs, and all that it knows between legs is a string of bytes.

So a leg can run in this process, another, or on a cluster; and a checkpoint is those bytes in a file.
"""

import copy
import io
import math
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
import xxhash
from torch import nn

from arcuate.ml.training.errors import TrainingError
from arcuate.ml.training.hardware import device
from arcuate.ml.training.parallel import cores

Weights = dict[str, torch.Tensor]
_ONE_LEG_AT_A_TIME = threading.Lock()  # torch's random state and thread count belong to the whole process


@dataclass
class State:
    epochs: int = 0
    stale_epochs: int = 0  # since the validation loss last fell
    best_loss: float = math.inf
    seconds: float = 0.0
    is_done: bool = False
    best: Weights = field(default_factory=dict)
    weights: Weights = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    memo: dict[str, float] = field(default_factory=dict)  # what a trainer must remember, such as its rate

    def dumps(self) -> bytes:
        buffer = io.BytesIO()
        torch.save(vars(self), buffer)
        return buffer.getvalue()

    @classmethod
    def loads(cls, saved: bytes) -> "State":
        return cls(**torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True))


class Trainer(Protocol):
    @property
    def net(self) -> nn.Module: ...
    @property
    def optimizer(self) -> torch.optim.Optimizer: ...
    def epoch(self, state: State) -> None: ...
    def validation_loss(self) -> float: ...


@dataclass(frozen=True)
class TrainingJob:
    """One network to train."""

    model: str
    variant: str
    run: int
    seed: int
    max_epochs: int
    patience: int

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.model, self.variant, str(self.run))))

    @property
    def is_small(self) -> bool:
        """A small network trains on one thread, so that its weights do not depend on the number of cores."""
        return False

    def trainer(self, data: Any) -> Trainer:
        raise NotImplementedError


def _reseed(job: TrainingJob, epoch: int) -> None:
    torch.manual_seed(xxhash.xxh32_intdigest(f"{job.seed}/{job.name}/{epoch}".encode()))


def advance(job: TrainingJob, data: Any, saved: bytes | None, seconds: float) -> bytes:
    """Train for whole epochs until `seconds` have passed or the job is done. Where it pauses changes nothing."""
    with _ONE_LEG_AT_A_TIME:
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if job.is_small else cores())
        torch.backends.cudnn.deterministic = True
        try:
            return _advance(job, data, State.loads(saved) if saved else State(), seconds).dumps()
        finally:
            torch.set_num_threads(threads)


def _advance(job: TrainingJob, data: Any, state: State, seconds: float) -> State:
    started = time.monotonic()
    _reseed(job, -1)
    trainer = job.trainer(data)
    if state.epochs:
        trainer.net.load_state_dict(state.weights)
        trainer.optimizer.load_state_dict(state.optimizer)
    while True:
        _reseed(job, state.epochs)
        trainer.net.train()
        trainer.epoch(state)
        trainer.net.eval()
        with torch.no_grad():
            loss = trainer.validation_loss()
        state.epochs += 1
        state.stale_epochs += 1
        if loss < state.best_loss:
            state.best_loss, state.stale_epochs, state.best = loss, 0, copy.deepcopy(trainer.net.state_dict())
        state.is_done = state.epochs >= job.max_epochs or state.stale_epochs >= job.patience
        if state.is_done or time.monotonic() - started >= seconds:
            break
    if state.is_done and not state.best:
        raise TrainingError(f"{job.name} never reached a finite loss. Check the data's units.")
    state.weights, state.optimizer = (
        ({}, {}) if state.is_done else (trainer.net.state_dict(), trainer.optimizer.state_dict())
    )
    state.seconds += time.monotonic() - started
    return state


def tensor(values: Any) -> torch.Tensor:
    return torch.tensor(values, device=device())


def weights_of(net: nn.Module) -> Weights:
    return {name: values.detach().cpu().contiguous() for name, values in net.state_dict().items()}
