"""Pretrained timm backbones, from the model hub or a folder. Never random weights in their place."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from arcuate.ml.training.errors import TrainingError

for _chatty in ("timm", "huggingface_hub", "httpx"):
    logging.getLogger(_chatty).setLevel(logging.ERROR)


def config(name: str) -> Any:
    try:
        found = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        found = None
    if found is None:
        raise TrainingError(f'timm has no pretrained backbone "{name}". Choose one from timm.list_pretrained().')
    return found


def input_px(name: str, image_px: int) -> int:
    """A transformer takes 224 for 256, which its patches divide."""
    return image_px * 7 // 8 if config(name).fixed_input_size else image_px


def create(name: str, image_px: int, pretrained: bool = False, folder: Path | None = None, **options: Any) -> Any:
    if config(name).fixed_input_size:
        options["img_size"] = input_px(name, image_px)
    if not pretrained:
        return timm.create_model(name, **options)
    if folder:
        files = [
            path for path in (folder / f"{name}.safetensors", folder / name / "model.safetensors") if path.is_file()
        ]
        if not files:
            raise TrainingError(
                f"weights_folder lacks {name}.safetensors. Save timm/{name}'s model.safetensors there, so named."
            )
        options["pretrained_cfg_overlay"] = {"file": str(files[0]), "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:
        source = "weights_folder" if folder else "the model hub"
        raise TrainingError(
            f"The pretrained weights of {name} could not be loaded from {source} ({type(error).__name__}). Save "
            f"model.safetensors from huggingface.co/timm/{name} as {name}.safetensors in a folder, and name that "
            "folder as weights_folder under [photo] in arcuate.toml."
        ) from None


def middle_layers(name: str, image_px: int) -> list[int]:
    """The layers that still know where things are: at strides 4 and 8, or a third and half way up a transformer."""
    with torch.device("meta"):
        strides = [layer["reduction"] for layer in _layers(create(name, image_px))]
    if len(set(strides)) == 1:
        return sorted({max(len(strides) // 3 - 1, 0), max(len(strides) // 2 - 1, 0)})
    return [place for place, stride in enumerate(strides) if 4 <= stride <= 8] or [0]


def _layers(net: nn.Module) -> list[dict[str, Any]]:
    layers: Any = getattr(net, "feature_info", None)
    if not layers:
        raise TrainingError(f"{type(net).__name__} does not expose its layers. Name another of timm's backbones.")
    return list(getattr(layers, "info", layers))
