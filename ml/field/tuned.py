"""Our own field network: a few perceptrons that see the whole circle and the age, trained on absolute error."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arcuate.ml.geometry import circle, grid

BINS = 96
FLOOR_UM = 10
ROTATION_SD_BINS = 0.6  # a little over 2°, the tilt of a head
AGE_SD_YEARS = 3
AGE_DROPOUT = 0.1  # so that it can score a scan whose age is unknown


def _stretched(bins_um: Tensor) -> Tensor:
    """The logarithm widens the thin end, where a few µm separate a full field from an empty one."""
    return (bins_um.clamp(min=0) + FLOOR_UM).log()


def binned(rnfl_um: Tensor) -> Tensor:
    return rnfl_um.reshape(-1, BINS, circle.POINTS // BINS).mean(-1)


def jittered(bins_um: Tensor, age_years: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """Scans as they might have been: turned a little, thicker or thinner overall, and in patches."""

    def normal(*shape: int) -> Tensor:
        return torch.randn(*shape, device=bins_um.device)

    count = len(bins_um)
    position = torch.arange(BINS, device=bins_um.device) + ROTATION_SD_BINS * normal(count, 1)
    before, after = (bins_um.gather(1, (position.floor().long() + step) % BINS) for step in (0, 1))
    knots = normal(count, 1, 8)
    patches = F.interpolate(torch.cat([knots, knots[..., :1]], -1), BINS, mode="linear", align_corners=True)[:, 0]
    gain = 1 + noise * (patches + 0.3 * normal(count, 1) + 0.3 * normal(count, BINS))
    age_years = age_years + AGE_SD_YEARS * normal(count)
    hidden = torch.rand_like(age_years) < AGE_DROPOUT
    return torch.lerp(before, after, position - position.floor()) * gain, age_years.masked_fill(hidden, math.nan)


class Stacked(nn.Module):
    """One linear layer of every member, in one product."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 * torch.rand(members, inputs, outputs) - 1) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class TunedNet(nn.Module):
    mean: Tensor
    sd: Tensor
    mean_age_years: Tensor
    median_db: Tensor

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.members = members
        outputs = len(grid.POINTS) + 1  # the last is MD
        self.first, self.last = Stacked(members, BINS + 2, width), Stacked(members, width, outputs)
        self.middle = nn.ModuleList(Stacked(members, width, width) for _ in range(2))
        for name, size in (("mean", BINS), ("sd", BINS), ("mean_age_years", 1), ("median_db", outputs)):
            self.register_buffer(name, torch.ones(size))

    def scale_to(self, bins_um: Tensor, age_years: Tensor, targets_db: Tensor) -> None:
        features = _stretched(bins_um)
        self.mean.copy_(features.mean(0))
        self.sd.copy_(features.std(0, correction=0).clamp(min=0.05))
        self.mean_age_years.copy_(age_years.mean())
        self.median_db.copy_(targets_db.median(0).values)

    def each(self, bins_um: Tensor, age_years: Tensor) -> Tensor:
        """Every member's estimates, each from its own rows of scans."""
        unknown = age_years.isnan()
        age = torch.stack([torch.where(unknown, 0.0, (age_years - self.mean_age_years) / 15), unknown.float()], -1)
        hidden = F.silu(self.first(torch.cat([(_stretched(bins_um) - self.mean) / self.sd, age], -1)))
        for layer in self.middle:
            hidden = hidden + F.silu(layer(hidden))
        return 5 * self.last(hidden).float() + self.median_db

    def forward(self, rnfl_um: Tensor, age_years: Tensor) -> tuple[Tensor, Tensor]:
        estimates = self.each(binned(rnfl_um).expand(self.members, -1, -1), age_years.expand(self.members, -1)).mean(0)
        return estimates[:, :-1], estimates[:, -1]


class Average(nn.Module):
    def __init__(self, nets: list[TunedNet]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, rnfl_um: Tensor, age_years: Tensor) -> tuple[Tensor, Tensor]:
        td_db, md_db = zip(*(net(rnfl_um, age_years) for net in self.nets), strict=True)
        return torch.stack(td_db).mean(0), torch.stack(md_db).mean(0)
