"""The tuned photo network's features: a backbone's middle layers, averaged over regions of the picture.

The regions are a grid of squares and a few rings about the centre, where the optic disc is.
"""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arcuate.ml.photo import backbones

SQUARES_A_SIDE = 4
SQUARES = SQUARES_A_SIDE**2
RING_EDGES = (0.25, 0.5, 0.75)  # as shares of the way from the centre to the side
RINGS = len(RING_EDGES) + 1
SAMPLES_A_PLACE = 16  # along each side, to share a place out between the regions that cross it


def _region_shares(side: int) -> Tensor:
    """How much each place of a side × side feature map counts in each region; one row a region, summing to 1."""
    samples = SAMPLES_A_PLACE * side
    position = (torch.arange(samples) + 0.5) / samples
    square = (position * SQUARES_A_SIDE).long()
    in_square = F.one_hot(square[:, None] * SQUARES_A_SIDE + square)
    radius = torch.hypot(2 * position[:, None] - 1, 2 * position - 1)
    in_ring = F.one_hot(torch.bucketize(radius, torch.tensor(RING_EDGES)))
    in_region = torch.cat([in_square, in_ring], dim=-1).permute(2, 0, 1).float()
    shares = F.avg_pool2d(in_region, SAMPLES_A_PLACE).flatten(1)
    return shares / shares.sum(1, keepdim=True)


class RegionFeatures(nn.Module):
    """A backbone's middle layers, averaged by region. Its top layers know what is in a picture, not how wide."""

    def __init__(
        self, backbone: str, *, image_px: int, layers: list[int], pretrained: bool = False, folder: Path | None = None
    ) -> None:
        super().__init__()
        self.backbone: Any = backbones.create(
            backbone, image_px, pretrained=pretrained, folder=folder, features_only=True, out_indices=layers
        )
        self.input_px = backbones.input_px(backbone, image_px)
        self.channels: list[int] = self.backbone.feature_info.channels()
        self.eval()  # or the blank image, which only shows each map's size, would enter the normalisation statistics
        with torch.no_grad():
            for layer, feature_map in enumerate(self.feature_maps(torch.zeros(1, 3, image_px, image_px))):
                self.register_buffer(f"regions_{layer}", _region_shares(feature_map.shape[-1]), persistent=False)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Each layer's map with its channels first, which is not how every backbone gives them."""
        images = backbones.resized(images, self.input_px).contiguous(memory_format=torch.channels_last)
        return [
            feature_map if feature_map.shape[1] == channels else feature_map.permute(0, 3, 1, 2)
            for feature_map, channels in zip(self.backbone(images), self.channels, strict=True)
        ]

    def by_region(self, feature_maps: list[Tensor]) -> Tensor:
        features = []
        with torch.autocast(feature_maps[0].device.type, enabled=False):
            for layer, feature_map in enumerate(feature_maps):
                by_place = feature_map.flatten(2).transpose(1, 2).float()
                by_region = self.get_buffer(f"regions_{layer}") @ by_place
                features.append(by_region.flatten(1))
        return torch.cat(features, dim=1)

    def kernel_weights(self) -> Tensor:
        """Each feature's share of the kernel: every layer counts the same, and its rings as much as its squares."""
        by_region = torch.cat([torch.full((SQUARES,), 0.5 / SQUARES), torch.full((RINGS,), 0.5 / RINGS)])
        by_layer = [by_region.repeat_interleave(channels) / channels for channels in self.channels]
        return torch.cat(by_layer) / len(by_layer)
