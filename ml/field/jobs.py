"""How one field network is trained, an epoch at a time."""

from dataclasses import dataclass, field

import numpy as np
import torch

from arcuate.ml.field import loss, models
from arcuate.ml.field.augment import jittered
from arcuate.ml.field.data import FieldData
from arcuate.ml.field.networks import FieldNet
from arcuate.ml.field.tuned import TunedNet, binned
from arcuate.ml.training.hardware import device, precision, to_tensors
from arcuate.ml.training.loop import TrainingJob
from arcuate.ml.training.schedules import warm_up_share
from arcuate.ml.training.state import State

MIN_BATCH_PAIRS = 32
MAX_BATCH_PAIRS = 256
WANTED_STEPS_AN_EPOCH = 32


def batch_size(pairs: int) -> int:
    """Smaller for a small registry, so that its epoch still takes some tens of steps."""
    return int(np.clip(pairs // WANTED_STEPS_AN_EPOCH, MIN_BATCH_PAIRS, MAX_BATCH_PAIRS))


def _on_device(values: np.ndarray) -> torch.Tensor:
    """As float32, and without a copy where the array allows."""
    return torch.from_numpy(np.require(values, np.float32, requirements="W")).to(device())


@dataclass(frozen=True)
class PaperJob(TrainingJob):
    """One of the paper's networks, on the paper's loss."""

    kind: str = "retinervenet"  # one of `networks.NETWORKS`
    alpha: float = 0.0  # see `loss.pair_costs`
    beta: float = 0.0  # see `loss.loss`
    rate: float = 1e-3
    halve_after: int | None = None  # the rate halves after this many epochs without a better validation loss
    is_fast: bool = False  # in bfloat16, where the hardware has it
    start: dict[str, np.ndarray] | None = field(default=None, repr=False)  # weights to go on from

    @property
    def is_small(self) -> bool:
        return True

    def trainer(self, data: FieldData) -> "PaperTrainer":
        return PaperTrainer(self, data)


class PaperTrainer:
    """Adam, over every training pair once an epoch."""

    MD_RATE_SHARE = 0.1  # the 52 weights that make MD are each about 0.02, so they take smaller steps

    def __init__(self, job: PaperJob, data: FieldData) -> None:
        self.job = job
        self.validation = data.validation
        self.rnfl_um = _on_device(data.train.rnfl_um)
        self.age_years = _on_device(data.train.age_years)
        self.td_db = _on_device(data.train.td_db)
        self.md_db = _on_device(data.train.md_db)

        self.net = FieldNet(job.kind, trains_md=job.beta > 0).to(device())
        if job.start:
            self.net.load_state_dict(to_tensors(job.start))
        else:
            self.net.scale_to(self.rnfl_um, self.td_db)
        layer_weights = [values for name, values in self.net.named_parameters() if name != "md_weights"]
        groups = [
            {"params": layer_weights, "rate_share": 1.0},
            {"params": [self.net.md_weights], "rate_share": self.MD_RATE_SHARE},
        ]
        self.optimizer = torch.optim.Adam(groups, fused=True)

        self.point_costs = _on_device(loss.point_costs())
        self.train_costs = self._pair_costs(data.train.md_db, data.train.md_db)
        self.validation_costs = self._pair_costs(data.validation.md_db, data.train.md_db)

    def _pair_costs(self, md_db: np.ndarray, train_md_db: np.ndarray) -> torch.Tensor:
        """Scaled by N, so that a mean over any rows estimates the equations' sum over the training set."""
        return _on_device(len(train_md_db) * loss.pair_costs(md_db, train_md_db, self.job.alpha))

    def _set_rate(self, state: State) -> None:
        rate = state.memo.get("rate", self.job.rate)
        if self.job.halve_after and state.stale_epochs and state.stale_epochs % self.job.halve_after == 0:
            rate /= 2
        state.memo["rate"] = rate
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["rate_share"]

    def epoch(self, state: State) -> None:
        self._set_rate(state)
        pairs = len(self.td_db)
        for rows in torch.randperm(pairs).to(device()).split(batch_size(pairs)):
            with precision(fast=self.job.is_fast):
                td_db, md_db = self.net(self.rnfl_um[rows], self.age_years[rows])
            total = loss.loss(
                td_error_db=td_db - self.td_db[rows],
                md_error_db=md_db - self.md_db[rows],
                pair_costs=self.train_costs[rows],
                point_costs=self.point_costs,
                beta=self.job.beta,
            )
            self.optimizer.zero_grad()
            (total / len(rows)).backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        pairs = self.validation
        predicted = models.predict(self.net, pairs.rnfl_um, pairs.age_years)
        total = loss.loss(
            td_error_db=_on_device(predicted["pointwise"] - pairs.td_db),
            md_error_db=_on_device(predicted["md"][:, 0] - pairs.md_db),
            pair_costs=self.validation_costs,
            point_costs=self.point_costs,
            beta=self.job.beta,
        )
        return float(total) / len(pairs.md_db)


@dataclass(frozen=True)
class TunedJob(TrainingJob):
    """Our own network, at one level of noise."""

    members: int = 4
    width: int = 128
    noise: float = 0.05  # see `augment.jittered`
    steps_an_epoch: int = 50

    @property
    def is_small(self) -> bool:
        return True

    def trainer(self, data: FieldData) -> "TunedTrainer":
        return TunedTrainer(self, data)


class TunedTrainer:
    """AdamW on absolute error, with each member drawing its own jittered batches."""

    RATE = 3e-3
    WEIGHT_DECAY = 0.05
    BATCH_PAIRS = 128
    MD_LOSS_WEIGHT = 0.05

    def __init__(self, job: TunedJob, data: FieldData) -> None:
        self.job = job
        self.validation = data.validation
        self.bins_um = binned(_on_device(data.train.rnfl_um))
        self.age_years = _on_device(data.train.age_years)
        self.targets_db = torch.cat([_on_device(data.train.td_db), _on_device(data.train.md_db)[:, None]], dim=1)
        self.net = TunedNet(members=job.members, width=job.width).to(device())
        self.net.scale_to(self.bins_um, self.age_years, self.targets_db)
        self.optimizer = torch.optim.AdamW(self.net.parameters(), weight_decay=self.WEIGHT_DECAY, fused=True)

    def epoch(self, state: State) -> None:
        job = self.job
        for step in range(job.steps_an_epoch):
            progress = (state.epochs + (step + 1) / job.steps_an_epoch) / job.max_epochs
            self.optimizer.param_groups[0]["lr"] = self.RATE * warm_up_share(progress)
            rows = torch.randint(len(self.bins_um), (job.members, self.BATCH_PAIRS), device=device())
            bins_um, age_years = jittered(self.bins_um[rows.ravel()], self.age_years[rows.ravel()], job.noise)
            estimates_db = self.net.by_member(bins_um.view(*rows.shape, -1), age_years.view(rows.shape))
            errors_db = (estimates_db - self.targets_db[rows]).abs()
            td_error_db = errors_db[..., :-1].mean()
            md_error_db = errors_db[..., -1].mean()
            self.optimizer.zero_grad()
            (td_error_db + self.MD_LOSS_WEIGHT * md_error_db).backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        pairs = self.validation
        predicted = models.predict(self.net, pairs.rnfl_um, pairs.age_years)
        return float(np.abs(predicted["pointwise"] - pairs.td_db).mean())
