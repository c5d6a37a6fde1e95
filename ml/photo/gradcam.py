"""Grad-CAM: which parts of a view push the network towards "abnormal", a global thickness under the cut-off."""

import numpy as np
import torch
import torch.nn.functional as F

from arcuate.ml.photo.networks import PaperNet
from arcuate.ml.training.hardware import device
from arcuate.ml.training.loop import tensor


def heatmaps(net: PaperNet, views: np.ndarray, is_left: np.ndarray) -> np.ndarray | None:
    """One map a view, from 0 to 1; None for a backbone whose last layer is not a map.

    The class score is the cut-off less the estimate, so its gradient is that of the negated estimate.
    """
    net.to(device()).eval()
    with torch.no_grad():
        features = net.feature_map(net.images(tensor(views), tensor(is_left)))
    if features.ndim != 4 or features.shape[2] != features.shape[3]:
        return None
    (gradient,) = torch.autograd.grad(-net.from_feature_map(features.requires_grad_())[:, 0].sum(), features)
    maps = (gradient.mean((2, 3), keepdim=True) * features.detach()).sum(1, keepdim=True).relu()
    maps = F.interpolate(maps, views.shape[1:3], mode="bilinear")[:, 0]
    return (maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-12)).cpu().numpy()
