"""A photograph as the models see it: one view, or a stereo pair's two, resized. Training and prediction share this."""

import numpy as np
from PIL import Image

from arcuate.assets.ingest.readers.refusals import NeedsSetting, Unreadable

VIEW_PX = 256
WIDEST_SINGLE_VIEW = 1.4  # width over height


def views_of(image: Image.Image, stereo: bool | None) -> np.ndarray:
    """One or two views of 256 × 256 × 3. `stereo` is None where neither the row nor the settings say."""
    if stereo is None and image.width > WIDEST_SINGLE_VIEW * image.height:
        raise NeedsSetting(
            "the image is wide enough to hold two views side by side.\n"
            "Set stereo = true or false under [exports.photos] in arcuate.toml, or in its row."
        )
    half = image.width // 2
    if not half:
        raise Unreadable("the image is one pixel wide")
    spans = [(0, half), (image.width - half, image.width)] if stereo else [(0, image.width)]
    views = [
        image.crop((left, 0, right, image.height)).resize((VIEW_PX, VIEW_PX), Image.Resampling.BICUBIC)
        for left, right in spans
    ]
    return np.array(views)
