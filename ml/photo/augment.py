"""The photo paper's augmentation, on whole batches."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_ROTATION_DEG = 10
MAX_BRIGHTNESS, MAX_CONTRAST, MAX_BALANCE = 0.1, 0.1, 0.05


def augmented(images: Tensor, flips: bool) -> Tensor:
    """Lighting, contrast, rotation and horizontal flips. Never vertical ones: superior must stay superior."""

    def spread(limit: float, *shape: int) -> Tensor:
        return ((2 * torch.rand(len(images), *shape) - 1) * limit).to(images.device)

    angle = spread(math.radians(MAX_ROTATION_DEG))
    mirror = torch.where(spread(1) < 0, -1.0, 1.0) if flips else torch.ones_like(angle)
    zero = torch.zeros_like(angle)
    turn = torch.stack([mirror * angle.cos(), -angle.sin(), zero, mirror * angle.sin(), angle.cos(), zero], 1)
    places = F.affine_grid(turn.view(-1, 2, 3), list(images.shape), align_corners=False)
    images = F.grid_sample(images, places, padding_mode="reflection", align_corners=False)
    light = 1 + spread(MAX_BRIGHTNESS, 1, 1, 1) + spread(MAX_BALANCE, 3, 1, 1)
    contrast = 1 + spread(MAX_CONTRAST, 1, 1, 1)
    mean = images.mean((1, 2, 3), keepdim=True)
    return images.mul_(contrast * light).add_(mean * (1 - contrast) * light).clamp_(0, 1)
