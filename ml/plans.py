"""What each profile trains. `paper` follows the papers to the letter; `standard` gets there faster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

PAPER_GRID = (0.01, 0.25, 0.5, 0.75, 0.99)


@dataclass(frozen=True)
class FieldPlan:
    runs: int
    max_epochs: int
    patience: int
    grid: tuple[float, ...]
    to_the_letter: bool  # each variant from scratch, at one rate, in float32
    variant_epochs: int  # otherwise, the most that a variant trains on from the basic network
    tuned_effort: float
    variant_runs: int = 1
    seed: int = 0


@dataclass(frozen=True)
class PhotoPlan:
    image_px: int
    frozen_epochs: int
    max_epochs: int  # the frozen ones, then whole cycles of 1, 2, 4... epochs
    patience: int
    to_the_letter: bool  # a network for each target, batches of 64, float32
    tuned_epochs: int  # the probe, then fine-tuning
    backbone: str = "resnet34.tv_in1k"
    tuned_backbones: Sequence[str] = ("convnext_tiny.fb_in22k", "vit_small_patch14_dinov2.lvd142m")
    seed: int = 0


FIELD_PLANS = {
    "quick": FieldPlan(1, 30, 6, (0.01, 0.5, 0.99), False, 3, tuned_effort=0.5),
    "standard": FieldPlan(2, 200, 12, PAPER_GRID, False, 10, tuned_effort=1),
    "paper": FieldPlan(5, 2000, 50, PAPER_GRID, True, 2000, tuned_effort=1, variant_runs=5),
}
PHOTO_PLANS = {
    "quick": PhotoPlan(128, 1, 8, 8, False, 1),
    "standard": PhotoPlan(256, 1, 16, 16, False, 5),
    "paper": PhotoPlan(256, 2, 33, 33, True, 5),
}


def _given(plan: object, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None and hasattr(plan, name)}


def field_plan(profile: str, settings: Mapping[str, Any]) -> FieldPlan:
    plan = FIELD_PLANS[profile]
    return replace(plan, **_given(plan, {**settings, "variant_runs": settings.get("runs")}))


def photo_plan(profile: str, settings: Mapping[str, Any]) -> PhotoPlan:
    return replace(PHOTO_PLANS[profile], **_given(PHOTO_PLANS[profile], settings))
