"""Grad-CAM: which parts of a view push the network towards "abnormal", a global thickness under the cut-off."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arcuate.ml.photo.networks import GLOBAL_COLUMN, PaperNet, SideBySide, TunedNet
from arcuate.ml.training.hardware import device, to_tensor

MIN_PEAK = 1e-12  # so that an empty map stays empty


def heatmaps(net: nn.Module, views: np.ndarray, is_left: np.ndarray) -> np.ndarray | None:
    """One map a view, from 0 to 1; None for a network that has no maps to look into.

    The class score is the cut-off less the estimate, so its gradient is that of the negated estimate.
    """
    net = net.nets[GLOBAL_COLUMN] if isinstance(net, SideBySide) else net
    if not isinstance(net, PaperNet | TunedNet):
        return None
    net.to(device()).eval()
    images = net.images(to_tensor(views), to_tensor(is_left))
    layers = _of_paper_net(net, images) if isinstance(net, PaperNet) else _of_tuned_net(net, images, to_tensor(is_left))
    if not layers:
        return None
    resized = [F.interpolate(layer, size=views.shape[1:3], mode="bilinear")[:, 0] for layer in layers]
    maps = torch.stack(resized).sum(0).relu()
    return (maps / maps.amax((1, 2), keepdim=True).clamp(min=MIN_PEAK)).cpu().numpy()


def _of_paper_net(net: PaperNet, images: Tensor) -> list[Tensor]:
    with torch.no_grad():
        features = net.feature_map(images)
    is_square_map = features.ndim == 4 and features.shape[2] == features.shape[3]
    if not is_square_map:
        return []
    global_scores = net.from_feature_map(features.requires_grad_())[:, GLOBAL_COLUMN]
    (gradient,) = torch.autograd.grad(-global_scores.sum(), features)
    channel_weights = gradient.mean((2, 3), keepdim=True)
    return [(channel_weights * features.detach()).sum(1, keepdim=True).relu()]


def _of_tuned_net(net: TunedNet, images: Tensor, is_left: Tensor) -> list[Tensor]:
    """This network weighs a channel differently in each region, so each place keeps its own gradient."""
    with torch.no_grad():
        feature_maps = net.feature_maps(images)
    layers = [layer.requires_grad_() for own in feature_maps for layer in own]
    global_scores = net.from_features(net.by_region(feature_maps))[:, GLOBAL_COLUMN]
    found = []
    for layer, gradient in zip(layers, torch.autograd.grad(-global_scores.sum(), layers), strict=True):
        unusual = layer.detach() - layer.detach().mean((2, 3), keepdim=True)
        places = layer.shape[2] * layer.shape[3]  # so that a fine layer counts as much as a coarse one
        push = places * (gradient * unusual).sum(1, keepdim=True)
        found.append(torch.where(is_left[:, None, None, None], push.flip(3), push))  # it saw left eyes mirrored
    return found
