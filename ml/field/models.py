"""Field models by name, their data, and their estimates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from arcuate.ml.field.networks import FieldNet, RoutedEnsemble
from arcuate.ml.field.tuned import Average, TunedNet
from arcuate.ml.training.hardware import device
from arcuate.ml.training.loop import tensor

BATCH = 1024


@dataclass
class Pairs:
    rnfl_um: np.ndarray
    age_years: np.ndarray
    td_db: np.ndarray
    md_db: np.ndarray


@dataclass
class FieldData:
    train: Pairs
    validation: Pairs
    train_patients: int


def build(architecture: dict[str, Any]) -> nn.Module:
    match architecture:
        case {"kind": "retinervenet_ensemble", "router": router, "experts": experts}:
            return RoutedEnsemble(router, experts)
        case {"kind": "tuned", "nets": nets, "members": members, "width": width}:
            return Average([TunedNet(members, width) for _ in range(nets)])
    return FieldNet(architecture["kind"])


@torch.no_grad()
def predict(net: nn.Module, rnfl_um: np.ndarray, age_years: np.ndarray) -> dict[str, np.ndarray]:
    net.to(device()).eval()
    batches = [
        net(tensor(rnfl_um[start : start + BATCH]).float(), tensor(age_years[start : start + BATCH]).float())
        for start in range(0, len(rnfl_um), BATCH)
    ]
    td_db, md_db = (torch.cat(parts).cpu().numpy() for parts in zip(*batches, strict=True))
    return {"pointwise": td_db, "md": md_db[:, None]}
