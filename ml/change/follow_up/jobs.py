"""How one follow-up network is trained, an epoch at a time."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from arcuate.ml.change.follow_up import models
from arcuate.ml.change.follow_up.augment import augmented
from arcuate.ml.change.follow_up.data import FollowUpData
from arcuate.ml.change.follow_up.tuned import TunedModel
from arcuate.ml.training.hardware import device, to_tensor
from arcuate.ml.training.loop import TrainingJob
from arcuate.ml.training.schedules import warm_up_share
from arcuate.ml.training.state import State


@dataclass(frozen=True)
class FollowUpJob(TrainingJob):
    """One of the tuned model's networks. Its weights are those of a `TunedModel` of one network."""

    width: int = 32
    steps_an_epoch: int = 50
    rate: float = 1e-2  # at its peak

    @property
    def threads(self) -> int:
        return 1

    def trainer(self, data: FollowUpData) -> "FollowUpTrainer":
        return FollowUpTrainer(self, data)


class FollowUpTrainer:
    """AdamW on the absolute error, in random batches from which tests are dropped."""

    BETAS = (0.9, 0.99)
    WEIGHT_DECAY = 0.2
    BATCH_EXAMPLES = 32
    SMOOTH_WITHIN_DB = 0.5  # smaller errors count by their square
    MD_LOSS_WEIGHT = 0.1

    def __init__(self, job: FollowUpJob, data: FollowUpData) -> None:
        self.job = job
        self.data = data
        self.net = TunedModel(nets=1, width=job.width, grid=data.train.grid).to(device())
        self.optimizer = torch.optim.AdamW(
            self.net.parameters(), betas=self.BETAS, weight_decay=self.WEIGHT_DECAY, fused=True
        )

    def _errors_db(self, estimated_db: torch.Tensor, measured_db: np.ndarray) -> torch.Tensor:
        measured = to_tensor(measured_db).float()
        return F.smooth_l1_loss(estimated_db, measured, reduction="none", beta=self.SMOOTH_WITHIN_DB)

    def _batch_loss(self) -> torch.Tensor:
        """Each point's error counts against the error expected there, so that noisy points do not drown the rest."""
        train = self.data.train
        rows = torch.randint(len(train), (self.BATCH_EXAMPLES,)).numpy()
        inputs = augmented(*map(to_tensor, train.inputs(rows).values()))
        estimate = self.net.nets[0](self.net.summariser(*inputs))
        # The floor stops points that never change, such as blind ones, from taking ever more weight.
        td_errors_db = self._errors_db(estimate.td_db, train.td_db[rows]) + self.SMOOTH_WITHIN_DB / 2
        laplace_loss = td_errors_db * torch.exp(-estimate.log_error_db) + estimate.log_error_db
        return laplace_loss.mean() + self.MD_LOSS_WEIGHT * self._errors_db(estimate.md_db, train.md_db[rows]).mean()

    def epoch(self, state: State) -> None:
        job = self.job
        for step in range(job.steps_an_epoch):
            progress = (state.epochs + (step + 1) / job.steps_an_epoch) / job.max_epochs
            self.optimizer.param_groups[0]["lr"] = job.rate * warm_up_share(progress)
            self.optimizer.zero_grad()
            self._batch_loss().backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        """The mean absolute error in dB over the points, before any rounding."""
        validation = self.data.validation
        return float(np.abs(models.predict(self.net, validation)["pointwise"] - validation.td_db).mean())
