"""How one field network is trained, an epoch at a time."""

from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F

from arcuate.ml.field import folds, loss, models
from arcuate.ml.field.augment import jittered, spliced
from arcuate.ml.field.data import FieldData, Pairs
from arcuate.ml.field.mixture import Mixture
from arcuate.ml.field.networks import FieldNet
from arcuate.ml.field.tuned import StageNet, binned
from arcuate.ml.geometry.grid import STAGE_BOUNDS_DB, STAGES, Grid
from arcuate.ml.training.hardware import device, precision, to_tensors
from arcuate.ml.training.loop import TrainingJob
from arcuate.ml.training.parallel import cores
from arcuate.ml.training.schedules import warm_up_share
from arcuate.ml.training.state import State

MIN_BATCH_PAIRS = 32
MAX_BATCH_PAIRS = 256
WANTED_STEPS_AN_EPOCH = 32
MAX_USEFUL_THREADS = 4  # a batch is too small to share among more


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
    is_alone: bool = False  # no other network is trained beside it, so it may use their cores

    @property
    def threads(self) -> int:
        return min(cores(), MAX_USEFUL_THREADS) if self.is_alone else 1

    def network(self, grid: Grid) -> FieldNet:
        return FieldNet(self.kind, grid, trains_md=self.beta > 0)

    def trainer(self, data: FieldData) -> "PaperTrainer":
        return PaperTrainer(self, data)


class PaperTrainer:
    """Adam, over every training pair once an epoch."""

    MD_RATE_SHARE = 0.1  # the weights that make MD are each about 0.02, so they take smaller steps

    def __init__(self, job: PaperJob, data: FieldData) -> None:
        self.job = job
        self.validation = data.validation
        self.rnfl_um = _on_device(data.train.rnfl_um)
        self.age_years = _on_device(data.train.age_years)
        self.td_db = _on_device(data.train.td_db)
        self.md_db = _on_device(data.train.md_db)

        self.net = job.network(data.grid).to(device())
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

        self.point_costs = _on_device(loss.point_costs(data.grid))
        self.train_costs = self._pair_costs(data.train.md_db, data.train.md_db)
        self.validation_costs = self._pair_costs(data.validation.md_db, data.train.md_db)

    def _pair_costs(self, md_db: np.ndarray, train_md_db: np.ndarray) -> torch.Tensor:
        """Scaled by N, so that a mean over any rows estimates the equations' sum over the training set."""
        return _on_device(len(train_md_db) * loss.pair_costs(md_db, train_md_db, self.job.alpha))

    def summed_loss(
        self, td_error_db: torch.Tensor, md_error_db: torch.Tensor, pair_costs: torch.Tensor
    ) -> torch.Tensor:
        return loss.loss(td_error_db, md_error_db, pair_costs, point_costs=self.point_costs, beta=self.job.beta)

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
            total = self.summed_loss(
                td_error_db=td_db - self.td_db[rows],
                md_error_db=md_db - self.md_db[rows],
                pair_costs=self.train_costs[rows],
            )
            self.optimizer.zero_grad()
            (total / len(rows)).backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        pairs = self.validation
        predicted = models.predict(self.net, pairs.rnfl_um, pairs.age_years)
        total = self.summed_loss(
            td_error_db=_on_device(predicted["pointwise"] - pairs.td_db),
            md_error_db=_on_device(predicted["md"][:, 0] - pairs.md_db),
            pair_costs=self.validation_costs,
        )
        return float(total) / len(pairs.md_db)


@dataclass(frozen=True)
class TunedJob(TrainingJob):
    """Our own network, at one level of noise."""

    channels: int = 8
    width: int = 128
    noise: float = 0.05  # see `augment.jittered`
    steps_an_epoch: int = 50
    fold: int | None = None  # the one that it leaves out; without one, it leaves out the validation pairs

    @property
    def threads(self) -> int:
        return 1

    def trainer(self, data: FieldData) -> "TunedTrainer":
        return TunedTrainer(self, data if self.fold is None else folds.holding_out(data, self.fold))


class TunedTrainer:
    """AdamW on the likelihood of each field and its stage, in random batches that are spliced, jittered and turned."""

    RATE = 3e-3
    WEIGHT_DECAY = 0.3
    BATCH_PAIRS = 128
    SPLICED_SHARE = 0.5
    STAGE_LOSS_WEIGHT = 1 / 6

    def __init__(self, job: TunedJob, data: FieldData) -> None:
        self.job = job
        self.grid = data.grid
        self.train = self._tensors(data.train)
        self.validation = self._tensors(data.validation)
        self.net = StageNet(data.grid, channels=job.channels, width=job.width).to(device())
        bins_um, age_years, _ = self.train
        self.net.scale_to(bins_um, age_years)
        self.optimizer = torch.optim.AdamW(self.net.parameters(), weight_decay=self.WEIGHT_DECAY, fused=True)

    @staticmethod
    def _tensors(pairs: Pairs) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The binned scans, the ages, and the points followed by MD."""
        targets_db = np.column_stack([pairs.td_db, pairs.md_db])
        return binned(_on_device(pairs.rnfl_um)), _on_device(pairs.age_years), _on_device(targets_db)

    def _loss(self, stage_odds: torch.Tensor, outputs: torch.Tensor, targets_db: torch.Tensor) -> torch.Tensor:
        """Each field is scored by the mixtures of its own stage."""
        stages = (targets_db[:, -1:] <= targets_db.new_tensor(STAGE_BOUNDS_DB)).sum(1)
        is_own_stage = F.one_hot(stages, len(STAGES))[..., None, None]
        mixtures = Mixture((outputs * is_own_stage).sum(1))
        return self.STAGE_LOSS_WEIGHT * F.cross_entropy(stage_odds, stages) - mixtures.log_density(targets_db).mean()

    def _batch_loss(self) -> torch.Tensor:
        rows = torch.randint(len(self.train[0]), (self.BATCH_PAIRS,), device=device())
        bins_um, age_years, targets_db = (values[rows] for values in self.train)
        is_spliced = torch.rand_like(age_years) < self.SPLICED_SHARE
        is_upside_down = torch.rand_like(age_years) < 0.5
        bins_um, targets_db = spliced(bins_um, targets_db, is_spliced, self.grid)
        bins_um, age_years = jittered(bins_um, age_years, self.job.noise)
        targets_db = torch.where(is_upside_down[:, None], self.net.turned_over(targets_db), targets_db)
        stage_odds, outputs = self.net(bins_um, age_years, is_upside_down, is_spliced)
        return self._loss(stage_odds, outputs, targets_db)

    def epoch(self, state: State) -> None:
        job = self.job
        for step in range(job.steps_an_epoch):
            progress = (state.epochs + (step + 1) / job.steps_an_epoch) / job.max_epochs
            self.optimizer.param_groups[0]["lr"] = self.RATE * warm_up_share(progress)
            self.optimizer.zero_grad()
            self._batch_loss().backward()
            self.optimizer.step()

    def validation_loss(self) -> float:
        bins_um, age_years, targets_db = self.validation
        return float(self._loss(*self.net.both_ways_up(bins_um, age_years), targets_db))
