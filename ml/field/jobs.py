"""How one field network is trained, an epoch at a time."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch

from arcuate.ml.field import loss, models, tuned
from arcuate.ml.field.models import FieldData
from arcuate.ml.field.networks import FieldNet
from arcuate.ml.training.hardware import device, precision
from arcuate.ml.training.loop import State, TrainingJob, tensor

MAX_BATCH, MIN_BATCH = 256, 32


def batch_size(pairs: int) -> int:
    """Smaller for a small registry, so that its epoch still takes some tens of steps."""
    return int(np.clip(pairs // 32, MIN_BATCH, MAX_BATCH))


def _on_device(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.require(values, np.float32, "W")).to(device())


@dataclass(frozen=True)
class PaperJob(TrainingJob):
    kind: str = "retinervenet"
    alpha: float = 0.0
    beta: float = 0.0
    rate: float = 1e-3
    halve_after: int | None = None  # stale epochs
    is_fast: bool = False
    start: dict[str, np.ndarray] | None = field(default=None, repr=False)

    @property
    def is_small(self) -> bool:
        return True

    def trainer(self, data: FieldData) -> "PaperTrainer":
        return PaperTrainer(self, data)


class PaperTrainer:
    def __init__(self, job: PaperJob, data: FieldData) -> None:
        self.job, self.validation = job, data.validation
        train = data.train
        self.rnfl_um, self.age_years, self.td_db, self.md_db = map(_on_device, vars(train).values())
        self.net = FieldNet(job.kind, trains_md=job.beta > 0).to(device())
        if job.start:
            self.net.load_state_dict({name: tensor(values) for name, values in job.start.items()})
        else:
            self.net.scale_to(self.rnfl_um, self.td_db)
        weights = [values for name, values in self.net.named_parameters() if name != "md_weights"]
        # The MD mask's 52 weights are each about 0.02, so they take smaller steps.
        groups = [{"params": weights, "share": 1.0}, {"params": [self.net.md_weights], "share": 0.1}]
        self.optimizer = torch.optim.Adam(groups, fused=True)
        self.point_costs = _on_device(loss.point_costs())
        # Scaled by N, so that a mean over any rows estimates the equations' sum over the training set.
        self.train_costs, self.validation_costs = (
            _on_device(len(train.md_db) * loss.pair_costs(pairs.md_db, train.md_db, job.alpha))
            for pairs in (train, data.validation)
        )

    def epoch(self, state: State) -> None:
        job = self.job
        is_stuck = job.halve_after and state.stale_epochs and state.stale_epochs % job.halve_after == 0
        state.memo["rate"] = state.memo.get("rate", job.rate) / (2 if is_stuck else 1)
        for group in self.optimizer.param_groups:
            group["lr"] = state.memo["rate"] * group["share"]
        for rows in torch.randperm(len(self.td_db)).to(device()).split(batch_size(len(self.td_db))):
            with precision(job.is_fast):
                td_db, md_db = self.net(self.rnfl_um[rows], self.age_years[rows])
            errors = td_db - self.td_db[rows], md_db - self.md_db[rows]
            self.optimizer.zero_grad()
            (loss.loss(*errors, self.train_costs[rows], self.point_costs, job.beta) / len(rows)).backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        pairs = self.validation
        predicted = models.predict(self.net, pairs.rnfl_um, pairs.age_years)
        errors = (_on_device(predicted["pointwise"] - pairs.td_db), _on_device(predicted["md"][:, 0] - pairs.md_db))
        return float(loss.loss(*errors, self.validation_costs, self.point_costs, self.job.beta)) / len(pairs.md_db)


@dataclass(frozen=True)
class TunedJob(TrainingJob):
    members: int = 4
    width: int = 128
    noise: float = 0.05
    steps_an_epoch: int = 50

    @property
    def is_small(self) -> bool:
        return True

    def trainer(self, data: FieldData) -> "TunedTrainer":
        return TunedTrainer(self, data)


class TunedTrainer:
    RATE, WEIGHT_DECAY, BATCH, MD_SHARE = 3e-3, 0.05, 128, 0.05

    def __init__(self, job: TunedJob, data: FieldData) -> None:
        self.job, self.validation = job, data.validation
        rnfl_um, self.age_years, td_db, md_db = map(_on_device, vars(data.train).values())
        self.bins_um, self.targets_db = tuned.binned(rnfl_um), torch.cat([td_db, md_db[:, None]], 1)
        self.net = tuned.TunedNet(job.members, job.width).to(device())
        self.net.scale_to(self.bins_um, self.age_years, self.targets_db)
        self.optimizer = torch.optim.AdamW(self.net.parameters(), weight_decay=self.WEIGHT_DECAY, fused=True)

    def epoch(self, state: State) -> None:
        job = self.job
        for step in range(job.steps_an_epoch):
            done = (state.epochs + (step + 1) / job.steps_an_epoch) / job.max_epochs
            self.optimizer.param_groups[0]["lr"] = self.RATE * min(done / 0.1, (1 + math.cos(math.pi * done)) / 2)
            rows = torch.randint(len(self.bins_um), (job.members, self.BATCH), device=device())
            bins_um, age_years = tuned.jittered(self.bins_um[rows.ravel()], self.age_years[rows.ravel()], job.noise)
            errors = (
                self.net.each(bins_um.view(*rows.shape, -1), age_years.view(rows.shape)) - self.targets_db[rows]
            ).abs()
            self.optimizer.zero_grad()
            (errors[..., :-1].mean() + self.MD_SHARE * errors[..., -1].mean()).backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        pairs = self.validation
        return float(np.abs(models.predict(self.net, pairs.rnfl_um, pairs.age_years)["pointwise"] - pairs.td_db).mean())
