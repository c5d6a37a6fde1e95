"""Grad-CAM: which parts of a view push the network towards "abnormal", a global thickness under the cut-off."""

import numpy as np
import torch
import torch.nn.functional as F

from arcuate.ml.photo.networks import GLOBAL_COLUMN, PaperNet
from arcuate.ml.training.hardware import device, to_tensor

MIN_PEAK = 1e-12  # so that an empty map stays empty


def heatmaps(net: PaperNet, views: np.ndarray, is_left: np.ndarray) -> np.ndarray | None:
    """One map a view, from 0 to 1; None for a backbone whose last layer is not a map.

    The class score is the cut-off less the estimate, so its gradient is that of the negated estimate.
    """
    net.to(device()).eval()
    with torch.no_grad():
        features = net.feature_map(net.images(to_tensor(views), to_tensor(is_left)))
    is_square_map = features.ndim == 4 and features.shape[2] == features.shape[3]
    if not is_square_map:
        return None
    global_scores = net.from_feature_map(features.requires_grad_())[:, GLOBAL_COLUMN]
    (gradient,) = torch.autograd.grad(-global_scores.sum(), features)
    channel_weights = gradient.mean((2, 3), keepdim=True)
    maps = (channel_weights * features.detach()).sum(1, keepdim=True).relu()
    maps = F.interpolate(maps, size=views.shape[1:3], mode="bilinear")[:, 0]
    peaks = maps.amax((1, 2), keepdim=True).clamp(min=MIN_PEAK)
    return (maps / peaks).cpu().numpy()
