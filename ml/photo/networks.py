"""The photo networks. Each takes 256 × 256 views as bytes and whether the eye is left, and gives µm."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arcuate.ml.photo import backbones

HEAD_WIDTH = 256
GRID, RING_EDGES = 4, (0.25, 0.5, 0.75)


def resized(images: Tensor, size_px: int) -> Tensor:
    if images.shape[-1] == size_px:
        return images
    if images.shape[-1] % size_px == 0:
        return F.avg_pool2d(images, images.shape[-1] // size_px)
    return F.interpolate(images, (size_px, size_px), mode="bilinear")


class PhotoNet(nn.Module):
    mean_um: Tensor
    sd_um: Tensor

    def __init__(self, outputs: int, image_px: int) -> None:
        super().__init__()
        self.image_px = image_px
        self.register_buffer("mean_um", torch.zeros(outputs))
        self.register_buffer("sd_um", torch.ones(outputs))

    def images(self, views: Tensor, is_left: Tensor) -> Tensor:
        """Bytes to 0-1, at the size that the network sees."""
        return resized(views.permute(0, 3, 1, 2).float() / 255, self.image_px)

    def scores(self, images: Tensor) -> Tensor:
        """The estimates in standard deviations of the training data."""
        raise NotImplementedError

    def forward(self, views: Tensor, is_left: Tensor) -> Tensor:
        return self.scores(self.images(views, is_left)).float() * self.sd_um + self.mean_um


class PaperNet(PhotoNet):
    """An ImageNet backbone under two new layers."""

    colour_mean: Tensor
    colour_sd: Tensor

    def __init__(self, backbone: str, outputs: int, image_px: int) -> None:
        super().__init__(outputs, image_px)
        self.backbone: Any = backbones.create(backbone, image_px, num_classes=0)
        self.input_px = backbones.input_px(backbone, image_px)
        config = backbones.config(backbone)
        self.register_buffer("colour_mean", torch.tensor(config.mean).view(3, 1, 1))
        self.register_buffer("colour_sd", torch.tensor(config.std).view(3, 1, 1))
        width = self.backbone.head_hidden_size
        self.head = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, HEAD_WIDTH), nn.ReLU(), nn.Linear(HEAD_WIDTH, outputs)
        )

    def feature_map(self, images: Tensor) -> Tensor:
        images = (resized(images, self.input_px) - self.colour_mean) / self.colour_sd
        return self.backbone.forward_features(images.contiguous(memory_format=torch.channels_last))

    def from_feature_map(self, features: Tensor) -> Tensor:
        pooled = self.backbone.forward_head(features)
        with torch.autocast(pooled.device.type, enabled=False):
            return self.head(pooled.float())

    def scores(self, images: Tensor) -> Tensor:
        return self.from_feature_map(self.feature_map(images))


class SideBySide(nn.Module):
    """The paper's separate networks as one model: each gives some of the targets."""

    def __init__(self, nets: list[PaperNet]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, views: Tensor, is_left: Tensor) -> Tensor:
        return torch.cat([net(views, is_left) for net in self.nets], 1)


def _regions(side: int) -> Tensor:
    """How much each place of a feature map counts in each of 16 squares and 4 rings about the centre."""
    fine = 16 * side
    along = (torch.arange(fine) + 0.5) / fine
    square = (along * GRID).long()
    radius = torch.hypot(2 * along[:, None] - 1, 2 * along - 1)
    squares = F.one_hot(square[:, None] * GRID + square)
    rings = F.one_hot(torch.bucketize(radius, torch.tensor(RING_EDGES)))
    shares = F.avg_pool2d(torch.cat([squares, rings], -1).permute(2, 0, 1).float(), 16).flatten(1)
    return shares / shares.sum(1, keepdim=True)


class RegionFeatures(nn.Module):
    """A backbone's middle layers, averaged by region. Its top layers know what is in a picture, not how wide."""

    def __init__(
        self, backbone: str, image_px: int, layers: list[int], pretrained: bool = False, folder: Path | None = None
    ) -> None:
        super().__init__()
        self.backbone: Any = backbones.create(
            backbone, image_px, pretrained, folder, features_only=True, out_indices=layers
        )
        self.input_px = backbones.input_px(backbone, image_px)
        self.channels: list[int] = self.backbone.feature_info.channels()
        with torch.no_grad():
            for place, found in enumerate(self.eval()._maps(torch.zeros(1, 3, image_px, image_px))):
                self.register_buffer(f"regions_{place}", _regions(found.shape[-1]), persistent=False)

    def _maps(self, images: Tensor) -> list[Tensor]:
        maps = self.backbone(resized(images, self.input_px).contiguous(memory_format=torch.channels_last))
        return [m if m.shape[1] == c else m.permute(0, 3, 1, 2) for m, c in zip(maps, self.channels, strict=True)]

    def forward(self, images: Tensor) -> Tensor:
        maps = self._maps(images)
        with torch.autocast(images.device.type, enabled=False):
            pooled = [
                self.get_buffer(f"regions_{place}") @ m.flatten(2).transpose(1, 2).float()
                for place, m in enumerate(maps)
            ]
        return torch.cat([values.flatten(1) for values in pooled], 1)

    def weights(self) -> Tensor:
        """Each feature's share of the kernel: every layer counts the same, and its rings as much as its squares."""
        rings = len(RING_EDGES) + 1
        by_region = torch.cat([torch.full((GRID**2,), 0.5 / GRID**2), torch.full((rings,), 0.5 / rings)])
        return torch.cat([by_region.repeat_interleave(width) / width for width in self.channels]) / len(self.channels)


class TunedNet(PhotoNet):
    """Every eye as a right eye, under standard light, through a linear head on region features."""

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, extractors: list[RegionFeatures], outputs: int, image_px: int) -> None:
        super().__init__(outputs, image_px)
        self.extractors = nn.ModuleList(extractors)
        self.kernel_weights = torch.cat([extractor.weights() for extractor in extractors]) / len(extractors)
        self.register_buffer("feature_mean", torch.zeros(len(self.kernel_weights)))
        self.register_buffer("feature_scale", torch.ones(len(self.kernel_weights)))
        self.head = nn.Linear(len(self.kernel_weights), outputs)

    def images(self, views: Tensor, is_left: Tensor) -> Tensor:
        images = super().images(views, is_left)
        return torch.where(is_left[:, None, None, None], images.flip(3), images)

    def features(self, images: Tensor) -> Tensor:
        centred = images - images.mean((2, 3), keepdim=True)
        standard = centred / (centred.square().mean((2, 3), keepdim=True).sqrt() + 1e-3)
        return torch.cat([extractor(standard) for extractor in self.extractors], 1)

    def scores(self, images: Tensor) -> Tensor:
        features = self.features(images)
        with torch.autocast(images.device.type, enabled=False):
            return self.head((features - self.feature_mean) * self.feature_scale)
