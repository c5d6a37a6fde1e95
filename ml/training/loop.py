"""The one training loop. It runs in legs of a few epochs, and all that it knows between legs is a string of bytes.

So a leg can run in this process, another, or on a cluster; and a checkpoint is those bytes in a file.
"""

import copy
import threading
import time
from dataclasses import dataclass
from typing import Any, Protocol

import torch
import xxhash
from torch import nn

from arcuate.ml.training.errors import TrainingError
from arcuate.ml.training.parallel import cores
from arcuate.ml.training.state import State, Weights

_ONE_LEG_AT_A_TIME = threading.Lock()  # torch's random state and thread count belong to the whole process
_BEFORE_FIRST_EPOCH = -1


class Trainer(Protocol):
    """A job's network, optimizer and data in memory. It is built anew for each leg."""

    @property
    def net(self) -> nn.Module: ...

    @property
    def optimizer(self) -> torch.optim.Optimizer: ...

    def epoch(self, state: State) -> None:
        """Train for one epoch. Anything else that the next epoch needs goes in `state.memo`."""

    def validation_loss(self) -> float:
        """The loss that decides which epoch's weights are kept, and when to stop."""


@dataclass(frozen=True)
class TrainingJob:
    """The settings of one network to train. It holds no patient data, and is cheap to send to a worker."""

    model: str
    variant: str  # tells apart one model's networks that have different settings; may be empty
    run: int  # tells apart repeats from different random starts
    seed: int
    max_epochs: int
    patience: int  # how many epochs without a better validation loss end the training

    @property
    def name(self) -> str:
        """Such as "linear-1". It names the checkpoint, and is part of the random seed."""
        return "-".join(filter(None, (self.model, self.variant, str(self.run))))

    @property
    def threads(self) -> int:
        """A small network has one: it is faster a core, and its weights do not depend on the number of cores."""
        return cores()

    def trainer(self, data: Any) -> Trainer:
        """Build the untrained network and its optimizer, over the study's data."""
        raise NotImplementedError


def advance(job: TrainingJob, data: Any, saved: bytes | None, seconds: float) -> bytes:
    """Run one leg, from the checkpoint `saved` or from the start, and give the next checkpoint.

    It trains for whole epochs until `seconds` have passed or the job is done. Where it pauses changes no weight.
    """
    state = State() if saved is None else State.loads(saved)
    with _ONE_LEG_AT_A_TIME:
        threads_before = torch.get_num_threads()
        torch.set_num_threads(job.threads)
        torch.backends.cudnn.deterministic = True
        try:
            _train_leg(job, data, state, seconds)
        finally:
            torch.set_num_threads(threads_before)
    return state.dumps()


def _train_leg(job: TrainingJob, data: Any, state: State, seconds: float) -> None:
    started = time.monotonic()
    _reseed(job, epoch=_BEFORE_FIRST_EPOCH)
    trainer = job.trainer(data)
    if state.epochs:
        trainer.net.load_state_dict(state.weights)
        trainer.optimizer.load_state_dict(state.optimizer)

    while True:
        _train_epoch(job, trainer, state)
        if state.is_done or time.monotonic() - started >= seconds:
            break

    if state.is_done and not state.best:
        raise TrainingError(f"{job.name} never reached a finite loss. Check the data's units.")
    state.weights = {} if state.is_done else trainer.net.state_dict()
    state.optimizer = {} if state.is_done else trainer.optimizer.state_dict()
    state.seconds += time.monotonic() - started


def _train_epoch(job: TrainingJob, trainer: Trainer, state: State) -> None:
    _reseed(job, epoch=state.epochs)
    trainer.net.train()
    trainer.epoch(state)
    trainer.net.eval()
    with torch.no_grad():
        loss = trainer.validation_loss()

    state.epochs += 1
    if loss < state.best_loss:
        state.best_loss = loss
        state.best = copy.deepcopy(trainer.net.state_dict())
        state.stale_epochs = 0
    else:
        state.stale_epochs += 1
    state.is_done = state.epochs >= job.max_epochs or state.stale_epochs >= job.patience


def _reseed(job: TrainingJob, epoch: int) -> None:
    """Each epoch has a seed of its own, so a checkpoint need not hold the random state."""
    torch.manual_seed(xxhash.xxh32_intdigest(f"{job.seed}/{job.name}/{epoch}".encode()))


def weights_of(net: nn.Module) -> Weights:
    """The network's weights as contiguous CPU tensors, which is how safetensors wants them."""
    return {name: values.detach().cpu().contiguous() for name, values in net.state_dict().items()}
