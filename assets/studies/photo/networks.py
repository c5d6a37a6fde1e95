"""The photo study's way into `ml.photo`. Importing this loads torch."""

from collections.abc import Sequence
from pathlib import Path

from arcuate.assets.registry.training import Trainer
from arcuate.ml.photo import recipes
from arcuate.ml.photo.data import PhotoData, Photos
from arcuate.ml.photo.gradcam import heatmaps
from arcuate.ml.photo.models import build, predict
from arcuate.ml.photo.plan import PhotoPlan
from arcuate.ml.training.fitted import Fitted

__all__ = ["build", "fit", "heatmaps", "predict"]


def fit(
    names: Sequence[str],
    plan: PhotoPlan,
    train: Photos,
    validation: Photos,
    *,
    targets: list[str],
    weights_folder: Path | None,
    trainer: Trainer,
) -> dict[str, Fitted]:
    architectures = {name: recipes.architecture_of(name, targets, plan) for name in names}
    weights = {name: recipes.pretrained(architecture, weights_folder) for name, architecture in architectures.items()}
    with trainer(PhotoData(train, validation, weights), False) as train_jobs:
        return recipes.fit(architectures, plan, len(train.views), train_jobs)
