"""Our own field network: a few perceptrons that see the whole circle and the age, trained on absolute error."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arcuate.ml.geometry import circle, grid

BINS = 96
AGE_FEATURES = 2  # the age, and whether it is unknown
MIDDLE_LAYERS = 2
LOG_OFFSET_UM = 10
MIN_LOG_SD = 0.05
# Typical spreads, which keep the network's own inputs and outputs near 1.
AGE_SCALE_YEARS = 15
OUTPUT_SCALE_DB = 5


def binned(rnfl_um: Tensor) -> Tensor:
    """Each scan's 768 thicknesses as the means of 96 stretches."""
    return rnfl_um.reshape(-1, BINS, circle.POINTS // BINS).mean(-1)


def _log_thickness(bins_um: Tensor) -> Tensor:
    """The logarithm widens the thin end, where a few µm separate a full field from an empty one."""
    return (bins_um.clamp(min=0) + LOG_OFFSET_UM).log()


class StackedLinear(nn.Module):
    """One linear layer of every member, in one product."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 * torch.rand(members, inputs, outputs) - 1) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class TunedNet(nn.Module):
    """Thicknesses in µm and an age, which may be NaN, to total and mean deviation in dB: the members' mean."""

    mean: Tensor
    sd: Tensor
    mean_age_years: Tensor
    median_db: Tensor

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.members = members
        self.width = width
        outputs = len(grid.POINTS) + 1  # the last is MD
        self.first = StackedLinear(members, inputs=BINS + AGE_FEATURES, outputs=width)
        self.last = StackedLinear(members, inputs=width, outputs=outputs)
        self.middle = nn.ModuleList(StackedLinear(members, inputs=width, outputs=width) for _ in range(MIDDLE_LAYERS))
        self.register_buffer("mean", torch.ones(BINS))
        self.register_buffer("sd", torch.ones(BINS))
        self.register_buffer("mean_age_years", torch.ones(1))
        self.register_buffer("median_db", torch.ones(outputs))

    def scale_to(self, bins_um: Tensor, age_years: Tensor, targets_db: Tensor) -> None:
        """Take the centre and spread of the training data."""
        features = _log_thickness(bins_um)
        self.mean.copy_(features.mean(0))
        self.sd.copy_(features.std(0, correction=0).clamp(min=MIN_LOG_SD))
        self.mean_age_years.copy_(age_years.mean())
        self.median_db.copy_(targets_db.median(0).values)

    def by_member(self, bins_um: Tensor, age_years: Tensor) -> Tensor:
        """Every member's estimates, each from its own scans: the first axis of inputs and output is the member."""
        thickness = (_log_thickness(bins_um) - self.mean) / self.sd
        is_age_unknown = age_years.isnan()
        age = torch.where(is_age_unknown, 0.0, (age_years - self.mean_age_years) / AGE_SCALE_YEARS)
        age_features = torch.stack([age, is_age_unknown.float()], dim=-1)
        hidden = F.silu(self.first(torch.cat([thickness, age_features], dim=-1)))
        for layer in self.middle:
            hidden = hidden + F.silu(layer(hidden))
        return OUTPUT_SCALE_DB * self.last(hidden).float() + self.median_db

    def forward(self, rnfl_um: Tensor, age_years: Tensor) -> tuple[Tensor, Tensor]:
        bins_um = binned(rnfl_um).expand(self.members, -1, -1)
        estimates_db = self.by_member(bins_um, age_years.expand(self.members, -1)).mean(0)
        return estimates_db[:, :-1], estimates_db[:, -1]


class Average(nn.Module):
    """The mean of several tuned networks' estimates."""

    def __init__(self, nets: list[TunedNet]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, rnfl_um: Tensor, age_years: Tensor) -> tuple[Tensor, Tensor]:
        td_db, md_db = zip(*(net(rnfl_um, age_years) for net in self.nets), strict=True)
        return torch.stack(td_db).mean(0), torch.stack(md_db).mean(0)
