"""A photograph's pixels: upright, 8-bit RGB, split into views and resized. Training and prediction share it."""

from pathlib import Path

import numpy as np
import xxhash
from PIL import Image, ImageOps

from assets.ingest.batch import MAX_FILE_BYTES, MAX_PIXELS, NeedsSetting, Unreadable
from assets.ingest.readers.dicom import is_dicom

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
VIEW_PX = 256
WIDEST_SINGLE_VIEW = 1.4
Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS is checked instead, before anything is decoded
_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; export it smaller"


def _eight_bit(pixels: np.ndarray, bits: int | None = None) -> Image.Image:
    if pixels.dtype != np.uint8:
        peak = float(pixels.max())
        # Cameras store 10 to 14 bits in 16, and only DICOM says so.
        bits = bits or next((depth for depth in (8, 10, 12, 14) if peak < 2**depth), 16)
        scale = 1.0 if pixels.dtype.kind == "f" and peak <= 1 else 2**bits - 1
        pixels = np.rint(np.clip(pixels / np.float32(scale), 0, 1) * 255).astype(np.uint8)
    return Image.fromarray(pixels)


def _from_dicom(path: Path) -> Image.Image:
    from pydicom import dcmread
    from pydicom.pixels import apply_color_lut

    dataset = dcmread(path, force=True)
    if dataset.Rows * dataset.Columns > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise Unreadable("the DICOM image has several frames; export one photograph a file")
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return _eight_bit(apply_color_lut(dataset.pixel_array, dataset))
    image = _eight_bit(dataset.pixel_array, dataset.BitsStored)  # pydicom has already turned YBR to RGB
    return ImageOps.invert(image) if dataset.PhotometricInterpretation == "MONOCHROME1" else image


def _from_file(path: Path) -> Image.Image:
    with Image.open(path, formats=FORMATS) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise Unreadable(_TOO_LARGE)
        image, size = ImageOps.exif_transpose(opened), opened.size
        if opened.format == "TIFF" and getattr(opened, "n_frames", 1) > 1:
            opened.seek(1)
            if opened.size == size:  # a smaller one is a thumbnail
                raise Unreadable("the TIFF has several frames; export one a file, or a stereo pair side by side")
    return _eight_bit(np.asarray(image)) if image.mode.startswith(("I", "F")) else image


def read_views(path: Path, stereo: bool | None) -> tuple[np.ndarray, int]:
    """One or two views of 256 × 256 × 3, and a hash of the whole image's pixels."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable(f"the image is over the limit of {MAX_FILE_BYTES >> 20} MiB; export it smaller")
        image = (_from_dicom(path) if is_dicom(path) else _from_file(path)).convert("RGB")
    except Unreadable:
        raise
    except Exception:  # decoders raise every kind of error, and their messages name the file
        raise Unreadable("the image cannot be decoded; export it again as JPEG, PNG, TIFF or DICOM") from None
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
    return np.array(views), xxhash.xxh3_64_intdigest(image.tobytes())
