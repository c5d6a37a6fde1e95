"""The distribution of one deviation: a mixture of two logistic distributions, "near normal" and "in a defect"."""

import torch
import torch.nn.functional as F
from torch import Tensor

OUTPUTS = 5  # of a network, for one mixture: the odds of the two parts, their centres and their scales
NORMAL_START_DB = -2.0
DEFECT_START_DB = -15.0
MIN_SCALE_DB = 0.4


class Mixture:
    """Mixtures from a network's outputs, which lie on the last axis but one."""

    def __init__(self, outputs: Tensor) -> None:
        odds, normal_centre, defect_centre, normal_scale, defect_scale = outputs.unbind(-2)
        # The two parts lie on the first axis. The factors let outputs near 1 reach all that a field shows.
        self.log_shares = -F.softplus(torch.stack([-odds, odds]))
        self.centres_db = torch.stack([NORMAL_START_DB + 3 * normal_centre, DEFECT_START_DB + 8 * defect_centre])
        self.scales_db = MIN_SCALE_DB + F.softplus(torch.stack([0.5 + normal_scale, 3 + 2 * defect_scale]))

    def log_density(self, values_db: Tensor) -> Tensor:
        distance = (values_db - self.centres_db) / self.scales_db
        normal, defect = self.log_shares - distance - 2 * F.softplus(-distance) - self.scales_db.log()
        return torch.logaddexp(normal, defect)

    def share_below(self, levels_db: Tensor) -> Tensor:
        """The chance of a value under each level. The levels make a new last axis."""
        below = torch.sigmoid((levels_db - self.centres_db[..., None]) / self.scales_db[..., None])
        return (self.log_shares.exp()[..., None] * below).sum(0)

    def mean_db(self) -> Tensor:
        return (self.log_shares.exp() * self.centres_db).sum(0)


def median_db(share_below: Tensor, levels_db: Tensor) -> Tensor:
    """Where the share reaches a half, on straight lines between the levels. It never lies outside them."""
    before, after = share_below[..., :-1], share_below[..., 1:]
    passed = ((0.5 - before) / (after - before).clamp(min=1e-6)).clamp(0, 1)  # how much of each step
    return levels_db[0] + (passed * (levels_db[1:] - levels_db[:-1])).sum(-1)
