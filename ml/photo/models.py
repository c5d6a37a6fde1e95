"""Photo models by name, their data, and their estimates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from arcuate.ml.photo.networks import PaperNet, RegionFeatures, SideBySide, TunedNet
from arcuate.ml.training.hardware import device, precision
from arcuate.ml.training.loop import tensor

BATCH = 16


class Views(Protocol):
    """An array of 256 × 256 × 3 bytes, or anything that reads such rows from disk."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass
class Photos:
    views: Views
    is_left: np.ndarray  # one a view, as are the targets
    targets_um: np.ndarray


@dataclass
class PhotoData:
    train: Photos
    validation: Photos
    pretrained: dict[str, dict[str, np.ndarray]]  # by model, so that no worker needs the hub


def tuned_net(architecture: dict[str, Any], **source: Any) -> TunedNet:
    size_px = architecture["image_px"]
    extractors = [RegionFeatures(name, size_px, layers, **source) for name, layers in architecture["layers"]]
    return TunedNet(extractors, len(architecture["targets"]), size_px)


def build(architecture: dict[str, Any]) -> nn.Module:
    if architecture["kind"] == "tuned":
        return tuned_net(architecture)
    return SideBySide(
        [PaperNet(architecture["backbone"], count, architecture["image_px"]) for count in architecture["outputs"]]
    )


def batches(
    views: Views, is_left: np.ndarray, rows: np.ndarray, size: int = BATCH
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """Batches of nearly equal size, as batch normalisation cannot take a last one of a single view."""
    for some in np.array_split(rows, -(-len(rows) // size)):
        yield some, tensor(views[some]), tensor(is_left[some])


@torch.no_grad()
def predict(net: nn.Module, views: Views, is_left: np.ndarray, is_fast: bool = False) -> np.ndarray:
    """One row a view, one column a target."""
    net.to(device()).eval()
    # Filled in place: small results kept between large batches would stop the allocator reusing their memory.
    estimates = np.empty(0, np.float32)
    with precision(is_fast):
        for rows, *inputs in batches(views, is_left, np.arange(len(views))):
            values = net(*inputs).cpu().numpy()
            if not estimates.size:
                estimates = np.empty((len(views), values.shape[1]), np.float32)
            estimates[rows] = values
    return estimates
