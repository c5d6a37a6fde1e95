"""The probe: the tuned network's head fitted by ridge regression, while its backbones stay as they are."""

import math

import numpy as np
import torch
from torch import Tensor

from arcuate.ml.photo import models
from arcuate.ml.photo.data import PhotoData, Photos
from arcuate.ml.photo.networks import GLOBAL_COLUMN, TunedNet
from arcuate.ml.training.hardware import device, precision, to_tensor

RIDGE_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
MAX_VIEWS = 3000  # bounds the memory; fine-tuning then sees every view
# Added to each feature's spread, so that one that hardly varies is not blown up.
SD_FLOOR_SHARE = 0.01  # of the mean spread
SD_FLOOR = 1e-8


@torch.no_grad()
def fit_probe(net: TunedNet, data: PhotoData, target_scores: Tensor) -> float | None:
    """Set the network's feature scaling and head, with the penalty that errs least on validation data.

    Gives the global thickness's mean absolute validation error in µm, or None if it saw only some of those views.
    """
    train_rows, train_features = _sampled_features(net, data.train)
    validation_rows, validation_features = _sampled_features(net, data.validation)
    sd = train_features.std(0, correction=0)
    net.feature_mean.copy_(train_features.mean(0))
    net.feature_scale.copy_(net.kernel_weights.to(device()).sqrt() / (sd + SD_FLOOR_SHARE * sd.mean() + SD_FLOOR))
    for features in (train_features, validation_features):
        features.sub_(net.feature_mean).mul_(net.feature_scale)

    net.head.bias.copy_(target_scores[train_rows].mean(0))
    centred_scores = target_scores[train_rows] - net.head.bias
    observed_um = to_tensor(data.validation.targets_um[validation_rows])
    # There are far more features than views, so the regression is solved in its dual form.
    kernel = (train_features @ train_features.T).double()
    least_error = math.inf
    global_error_um = None
    for penalty in RIDGE_PENALTIES:
        penalised = kernel + penalty * torch.eye(len(kernel), device=device())
        weights = train_features.T @ torch.linalg.solve(penalised, centred_scores.double()).float()
        estimates_um = (validation_features @ weights + net.head.bias) * net.sd_um + net.mean_um
        errors_um = (estimates_um - observed_um).abs()
        error = float((errors_um / net.sd_um).mean())
        if error < least_error:
            least_error = error
            global_error_um = float(errors_um[:, GLOBAL_COLUMN].mean())
            net.head.weight.copy_(weights.T)
    return global_error_um if len(validation_rows) == len(data.validation.views) else None


def _sampled_features(net: TunedNet, photos: Photos) -> tuple[np.ndarray, Tensor]:
    """At most MAX_VIEWS rows in order, and their features."""
    rows = torch.randperm(len(photos.views))[:MAX_VIEWS].sort().values.numpy()
    features = torch.empty(len(rows), len(net.feature_mean), device=device())
    with precision(fast=True):
        for batch in models.batches(photos.views, photos.is_left, rows):
            features[np.searchsorted(rows, batch.rows)] = net.features(net.images(batch.views, batch.is_left))
    return rows, features
