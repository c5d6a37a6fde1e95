"""The photo paper's augmentation, on whole batches."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_ROTATION_DEG = 10
# The largest changes, as shares.
MAX_BRIGHTNESS = 0.1
MAX_CONTRAST = 0.1
MAX_COLOUR_BALANCE = 0.05


def augmented(images: Tensor, flips: bool) -> Tensor:
    """Lighting, contrast, rotation and horizontal flips. Never vertical ones: top and bottom are different targets."""
    return _relit(_turned(images, flips))


def _uniform(images: Tensor, limit: float, shape: tuple[int, ...] = ()) -> Tensor:
    """For each image, random values between -limit and limit."""
    return ((2 * torch.rand(len(images), *shape) - 1) * limit).to(images.device)


def _turned(images: Tensor, flips: bool) -> Tensor:
    angle = _uniform(images, math.radians(MAX_ROTATION_DEG))
    mirror = torch.where(_uniform(images, 1) < 0, -1.0, 1.0) if flips else torch.ones_like(angle)
    no_shift = torch.zeros_like(angle)
    x_row = torch.stack([mirror * angle.cos(), -angle.sin(), no_shift], dim=1)
    y_row = torch.stack([mirror * angle.sin(), angle.cos(), no_shift], dim=1)
    places = F.affine_grid(torch.stack([x_row, y_row], dim=1), list(images.shape), align_corners=False)
    return F.grid_sample(images, places, padding_mode="reflection", align_corners=False)


def _relit(images: Tensor) -> Tensor:
    """In place, to spare a copy of the batch."""
    brightness = _uniform(images, MAX_BRIGHTNESS, shape=(1, 1, 1))
    colour_balance = _uniform(images, MAX_COLOUR_BALANCE, shape=(3, 1, 1))
    light = 1 + brightness + colour_balance
    contrast = 1 + _uniform(images, MAX_CONTRAST, shape=(1, 1, 1))
    mean = images.mean((1, 2, 3), keepdim=True)
    return images.mul_(contrast * light).add_(mean * (1 - contrast) * light).clamp_(0, 1)
