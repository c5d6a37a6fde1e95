"""Which networks each photo model trains under each profile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from arcuate.ml.photo import backbones, models
from arcuate.ml.photo.jobs import PaperJob, TunedJob
from arcuate.ml.photo.plan import PhotoPlan
from arcuate.ml.training.fitted import Fitted
from arcuate.ml.training.loop import State, TrainingJob, weights_of


def architecture_of(name: str, targets: Sequence[str], plan: PhotoPlan) -> dict[str, Any]:
    shared = {"kind": name, "targets": list(targets), "image_px": plan.image_px}
    if name == "tuned":
        return shared | {"layers": [[b, backbones.middle_layers(b, plan.image_px)] for b in plan.tuned_backbones]}
    return shared | {"backbone": plan.backbone, "outputs": [1] * len(targets) if plan.to_the_letter else [len(targets)]}


def pretrained(architecture: dict[str, Any], folder: Path | None) -> dict[str, np.ndarray]:
    if architecture["kind"] == "tuned":
        weights = weights_of(models.tuned_net(architecture, pretrained=True, folder=folder).extractors)
    else:
        weights = weights_of(
            backbones.create(architecture["backbone"], architecture["image_px"], True, folder, num_classes=0)
        )
    return {name: values.numpy() for name, values in weights.items()}


def jobs_of(architecture: dict[str, Any], plan: PhotoPlan, train_views: int) -> list[TrainingJob]:
    name, targets = architecture["kind"], architecture["targets"]
    if name == "tuned":
        epochs = min(plan.tuned_epochs, plan.max_epochs)
        return [TunedJob(name, "", 1, plan.seed, epochs, min(plan.patience, epochs), architecture)]
    every = tuple(range(len(targets)))
    shared = PaperJob(
        name,
        variant="",
        run=1,
        seed=plan.seed,
        max_epochs=plan.max_epochs,
        patience=plan.patience,
        backbone=plan.backbone,
        columns=every,
        image_px=plan.image_px,
        batch=64 if plan.to_the_letter else int(np.clip(train_views // 64, 16, 32)),
        frozen_epochs=min(plan.frozen_epochs, plan.max_epochs // 2),
        is_fast=not plan.to_the_letter,
    )
    return [replace(shared, variant=targets[c], columns=(c,)) for c in every] if plan.to_the_letter else [shared]


def fit(
    architectures: dict[str, dict[str, Any]],
    plan: PhotoPlan,
    train_views: int,
    train: Callable[[Sequence[TrainingJob]], list[State]],
) -> dict[str, Fitted]:
    jobs = [job for architecture in architectures.values() for job in jobs_of(architecture, plan, train_views)]
    every_run = list(zip(jobs, train(jobs), strict=True))
    fitted = {}
    for name, architecture in architectures.items():
        runs = [run for run in every_run if run[0].model == name]
        net: Any = models.build(architecture)
        for part, (_, state) in zip([net] if name == "tuned" else net.nets, runs, strict=True):
            part.load_state_dict(state.best)
        last = runs[-1][1]
        choices: dict[str, Any] = {"rates": {job.name: state.memo.get("rate") for job, state in runs}}
        if name == "tuned":
            choices = {"kept": "the probe" if last.epochs - last.stale_epochs == 1 else "the fine-tuned network"}
        fitted[name] = Fitted(net, architecture, runs, choices)
    return fitted
