"""How one photo network is trained, an epoch at a time."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from arcuate.ml.photo import models
from arcuate.ml.photo.augment import augmented
from arcuate.ml.photo.models import PhotoData, Photos
from arcuate.ml.photo.networks import PaperNet, PhotoNet
from arcuate.ml.training.hardware import device, precision
from arcuate.ml.training.loop import State, TrainingJob, tensor

RATE_SHARES = (1 / 9, 1 / 3, 1.0)  # the backbone's early layers, its later ones, and the head
RANGE_TEST_RATES = np.geomspace(1e-3, 1, 40)
RIDGE_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
MAX_PROBE_VIEWS = 3000  # bounds the memory; fine-tuning then sees every view


def restart_share(epochs: float) -> float:
    """Cosine annealing with warm restarts: cycles of 1, 2, 4... epochs."""
    length = 2 ** math.floor(math.log2(epochs + 1))
    return (1 + math.cos(math.pi * (epochs + 1 - length) / length)) / 2


def _scale_to(net: PhotoNet, targets_um: np.ndarray) -> Tensor:
    """Give the network the targets' scale, and return them on it."""
    targets = tensor(targets_um).float()
    net.mean_um.copy_(targets.mean(0))
    net.sd_um.copy_(targets.std(0, correction=0).clamp(min=1))
    return (targets - net.mean_um) / net.sd_um


def _shuffled(net: PhotoNet, photos: Photos, batch: int, flips: bool) -> Iterator[tuple[float, np.ndarray, Tensor]]:
    """An epoch's augmented batches, each with the share of the epoch that came before it."""
    seen = 0
    for rows, *inputs in models.batches(photos.views, photos.is_left, torch.randperm(len(photos.views)).numpy(), batch):
        yield seen / len(photos.views), rows, augmented(net.images(*inputs), flips)
        seen += len(rows)


def _step(optimizer: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    optimizer.zero_grad()
    loss.backward()
    for group in optimizer.param_groups:
        group["lr"] = rate * group["share"]
    torch.nn.utils.clip_grad_norm_([values for group in optimizer.param_groups for values in group["params"]], 5.0)
    optimizer.step()


@dataclass(frozen=True)
class PaperJob(TrainingJob):
    backbone: str = ""
    columns: tuple[int, ...] = ()
    image_px: int = 256
    batch: int = 64
    frozen_epochs: int = 1
    is_fast: bool = False

    def trainer(self, data: PhotoData) -> "PaperTrainer":
        return PaperTrainer(self, data)


class PaperTrainer:
    def __init__(self, job: PaperJob, data: PhotoData) -> None:
        self.job, self.data = job, data
        self.net = PaperNet(job.backbone, len(job.columns), job.image_px)
        self.net.backbone.load_state_dict({name: tensor(v) for name, v in data.pretrained[job.model].items()})
        self.net.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.targets = _scale_to(self.net, data.train.targets_um[:, job.columns])
        body = list(self.net.backbone.parameters())
        parts = body[: len(body) // 2], body[len(body) // 2 :], list(self.net.head.parameters())
        groups = [{"params": part, "share": share} for part, share in zip(parts, RATE_SHARES, strict=True)]
        self.optimizer = torch.optim.SGD(groups, lr=0, momentum=0.9, weight_decay=1e-4)

    def _range_test(self) -> float:
        """Raise the head's rate step by step, and take a tenth of the one at which the loss was lowest."""
        found = []
        with torch.no_grad(), precision(self.job.is_fast):
            for _, rows, images in _shuffled(self.net, self.data.train, self.job.batch, flips=True):
                found.append((self.net.backbone.forward_head(self.net.feature_map(images)).float(), self.targets[rows]))
                if len(found) == len(RANGE_TEST_RATES):
                    break
        features, targets = map(torch.cat, zip(*found, strict=True))
        head = copy.deepcopy(self.net.head)
        optimizer = torch.optim.SGD([{"params": head.parameters(), "share": 1.0}], lr=0, momentum=0.9)
        losses = []
        for rate in RANGE_TEST_RATES:
            rows = torch.randint(len(features), (self.job.batch,)).numpy()
            _step(optimizer, F.mse_loss(head(features[rows]), targets[rows]), float(rate))
            losses.append(F.mse_loss(head(features), targets).nan_to_num(math.inf).item())
        return float(np.clip(RANGE_TEST_RATES[np.argmin(losses)] / 10, 3e-3, 3e-2))

    def epoch(self, state: State) -> None:
        job = self.job
        if "rate" not in state.memo:
            state.memo["rate"] = self._range_test()
        is_frozen = state.epochs < job.frozen_epochs
        self.net.backbone.requires_grad_(not is_frozen)
        for done, rows, images in _shuffled(self.net, self.data.train, job.batch, flips=True):
            with precision(job.is_fast):
                loss = F.mse_loss(self.net.scores(images), self.targets[rows])
            epochs = done if is_frozen else state.epochs - job.frozen_epochs + done
            _step(self.optimizer, loss, state.memo["rate"] * restart_share(epochs))

    def validation_loss(self) -> float:
        photos = self.data.validation
        errors = (
            models.predict(self.net, photos.views, photos.is_left, self.job.is_fast)
            - photos.targets_um[:, self.job.columns]
        )
        return float(np.mean((errors / self.net.sd_um.cpu().numpy()) ** 2))


@dataclass(frozen=True)
class TunedJob(TrainingJob):
    architecture: dict[str, Any] = field(default_factory=dict)

    def trainer(self, data: PhotoData) -> "TunedTrainer":
        return TunedTrainer(self, data)


class TunedTrainer:
    """The first epoch fits a ridge probe, and the rest fine-tune from it. Validation error keeps the better."""

    RATE, BATCH = 2e-5, 16

    def __init__(self, job: TunedJob, data: PhotoData) -> None:
        self.job, self.data = job, data
        self.net = models.tuned_net(job.architecture)
        self.net.extractors.load_state_dict({name: tensor(v) for name, v in data.pretrained[job.model].items()})
        self.net.to(device())
        self.targets = _scale_to(self.net, data.train.targets_um)
        groups = [
            {"params": self.net.extractors.parameters(), "share": 1.0},
            {"params": self.net.head.parameters(), "share": 10.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        self._probe_loss: float | None = None

    def _features(self, photos: Photos) -> tuple[np.ndarray, Tensor]:
        chosen = torch.randperm(len(photos.views))[:MAX_PROBE_VIEWS].sort().values.numpy()
        features = torch.empty(len(chosen), len(self.net.feature_mean), device=device())
        with precision(True):
            for rows, *inputs in models.batches(photos.views, photos.is_left, chosen):
                features[np.searchsorted(chosen, rows)] = self.net.features(self.net.images(*inputs))
        return chosen, features

    @torch.no_grad()
    def _probe(self) -> None:
        net, validation = self.net, self.data.validation
        (rows, train), (held_rows, held) = self._features(self.data.train), self._features(validation)
        spread = train.std(0, correction=0)
        net.feature_mean.copy_(train.mean(0))
        net.feature_scale.copy_(net.kernel_weights.to(device()).sqrt() / (spread + 0.01 * spread.mean() + 1e-8))
        train, held = (values.sub_(net.feature_mean).mul_(net.feature_scale) for values in (train, held))
        net.head.bias.copy_(self.targets[rows].mean(0))
        targets, observed = self.targets[rows] - net.head.bias, tensor(validation.targets_um[held_rows])
        kernel, best = (train @ train.T).double(), math.inf
        for penalty in RIDGE_PENALTIES:
            ridged = kernel + penalty * torch.eye(len(kernel), device=device())
            weights = train.T @ torch.linalg.solve(ridged, targets.double()).float()
            errors = ((held @ weights + net.head.bias) * net.sd_um + net.mean_um - observed).abs()
            if (error := float((errors / net.sd_um).mean())) < best:
                best, self._probe_loss = error, float(errors[:, 0].mean())
                net.head.weight.copy_(weights.T)
        if len(held_rows) < len(validation.views):
            self._probe_loss = None

    def epoch(self, state: State) -> None:
        self.net.eval()  # the head was fitted to these features, so normalisation layers keep their statistics
        self._probe_loss = None
        if not state.epochs:
            return self._probe()
        for done, rows, images in _shuffled(self.net, self.data.train, self.BATCH, flips=False):
            with precision(True):
                errors = (self.net.scores(images) - self.targets[rows]).abs()
            done = (state.epochs - 1 + done) / (self.job.max_epochs - 1)
            rate = self.RATE * min(0.01 + done / 0.1, (1 + math.cos(math.pi * done)) / 2)
            _step(self.optimizer, errors.mean() + errors[:, 0].mean(), rate)

    def validation_loss(self) -> float:
        if self._probe_loss is not None:
            return self._probe_loss
        photos = self.data.validation
        return float(
            np.abs(models.predict(self.net, photos.views, photos.is_left, True) - photos.targets_um)[:, 0].mean()
        )
