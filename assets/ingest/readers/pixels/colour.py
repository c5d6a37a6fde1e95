"""From a decoder's numbers to 8-bit sRGB, whatever the format: how many bits they use, and which colour space.

A header is believed unless the numbers clearly contradict it. Record ids are hashes of the result, so even a change
of rounding here gives photographs new ids.
"""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from arcuate.assets.ingest.readers.refusals import Unreadable

MAX_PIXELS = 100_000_000
SEVERAL_FRAMES = "an image of several frames"
CAMERA_DEPTHS = (8, 10, 12, 14, 16)
_USUAL_PEAK = 0.85  # of white: about 19 in 20 fundus photographs have a brighter sample


class NotColour(Exception):
    """A sound image that is not one colour photograph. The message says what it is instead."""


def check_size(width: int, height: int, channels: int = 1) -> None:
    """Refuse an image that is too large to decode."""
    if width * height > MAX_PIXELS or width * height * channels > 4 * MAX_PIXELS:
        raise Unreadable(f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; export it smaller")


def sparse_grid(samples: np.ndarray) -> np.ndarray:
    """About 128 rows and 128 columns, evenly spread: enough to judge the whole by."""
    return samples[:: max(1, samples.shape[0] // 128), :: max(1, samples.shape[1] // 128)]


def share_of(is_true: np.ndarray) -> float:
    """The fraction of the flags that are set."""
    return np.count_nonzero(is_true) / is_true.size


def bits_in_use(samples: np.ndarray, declared_bits: int) -> int:
    """The depth at which unsigned samples reach white.

    "16 bits" often gives only the size of the container, so the brightest sample decides: a peak of 3,900 means 12.
    """
    peak = int(samples.max())
    if peak > 255 and peak == 2 ** peak.bit_length() - 1:  # highlights clip at white, which gives away even odd depths
        return peak.bit_length()
    fitting_bits = next((bits for bits in CAMERA_DEPTHS if peak < 2**bits), max(declared_bits, peak.bit_length()))
    if fitting_bits >= declared_bits:
        return declared_bits if peak < 2**declared_bits else fitting_bits
    if declared_bits < 15:
        # Somebody chose this depth, so it stands unless the picture would be black, or is dark and fills a lesser one.
        spare_bits = declared_bits - fitting_bits
        fills_lesser_depth = spare_bits >= 2 and peak > _USUAL_PEAK * 2**fitting_bits
        return fitting_bits if spare_bits >= 4 or fills_lesser_depth else declared_bits
    if declared_bits <= 16 and _is_widened(samples, peak, fitting_bits):
        return declared_bits
    return fitting_bits


def _is_widened(samples: np.ndarray, peak: int, fitting_bits: int) -> bool:
    # Widening to 16 bits leaves gaps between the levels: of 256 or 257 from 8 bits, of 16 from 12.
    gap = int(np.gcd.reduce(sparse_grid(samples).astype(np.int64), axis=None))
    if gap and peak > 255 and (gap % 256 == 0 or gap % 257 == 0):
        return True
    return gap in (4, 16, 64) and 2**fitting_bits // gap > 256 and len(np.unique(sparse_grid(samples))) > 32


def scale_to_eight_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Samples whose white is the largest number of this many bits, as 0 to 255."""
    if bits == 8 and samples.dtype == np.uint8:
        return samples
    return np.rint(np.clip(samples / np.float32(2**bits - 1), 0, 1) * 255).astype(np.uint8)


def to_eight_bits(samples: np.ndarray, declared_bits: int) -> np.ndarray:
    """Unsigned, signed or floating-point samples as 0 to 255."""
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples, posinf=0, neginf=0).clip(min=0)
        if samples.max() < 2:  # white is 1, and highlights may overshoot it
            return scale_to_eight_bits(samples, 1)
        declared_bits = 16
    elif samples.dtype.kind == "i":
        samples, declared_bits = _to_unsigned(samples, declared_bits)
    return scale_to_eight_bits(samples, bits_in_use(samples, declared_bits))


def _to_unsigned(samples: np.ndarray, bits: int) -> tuple[np.ndarray, int]:
    lowest, highest = int(samples.min()), int(samples.max())
    if lowest >= -highest / 16:  # black is zero, give or take noise
        return samples.clip(min=0), bits - 1
    samples = samples.astype(np.int64 if bits > 16 else np.int32)
    changes_sign = np.diff(samples < 0, axis=1)
    if changes_sign.any() and np.median(np.abs(np.diff(samples, axis=1)[changes_sign])) > 0.75 * 2**bits:
        # Neighbours leap from one end of the range to the other, so these were never signed.
        return samples % 2**bits, bits
    if bits >= 16:
        reach = max(-lowest, highest + 1)
        bits = next((depth for depth in CAMERA_DEPTHS if reach <= 2 ** (depth - 1)), bits)
    return samples + 2 ** (bits - 1), bits


def holds_ycbcr(pixels: np.ndarray, *, is_labelled_ycbcr: bool) -> bool:
    """Whether three 8-bit channels are brightness and two colour differences (YCbCr) rather than RGB.

    Converters often change the one and keep the label. The retina is orange, and the wrong reading makes it green or
    purple, so the label is overruled where both the hues and the shading say so.
    """
    channels = sparse_grid(pixels).reshape(-1, 3).T.astype(np.float32)
    first, second, third = channels
    as_rgb = _ycbcr_to_unclipped_rgb(channels.T)
    if share_of((np.abs(as_rgb - 128) > 176).any(axis=1)) > 0.1:
        return False  # no RGB picture converts to these numbers
    if is_labelled_ycbcr:
        is_orange = share_of((first > second) & (second > third)) > 0.8
        if not is_orange or channels.std(axis=1).min() <= 1:
            return True
        # Green shades with red. Blue may be too faint to, but does not run against it as a colour difference would.
        _, with_second, with_third = np.asarray(np.corrcoef(channels))[0]
        return not (with_second > 0.5 and with_third > -0.3)
    is_warm_or_grey = share_of((second < 134) & (third > 122)) > 0.95
    return bool(is_warm_or_grey and second.std() < 0.6 * first.std())


def _ycbcr_to_unclipped_rgb(pixels: np.ndarray) -> np.ndarray:
    # ITU-R BT.601. A row for each of Y, Cb and Cr; a column for each of R, G and B.
    weights = [[1, 1, 1], [0, -0.114 * 1.772 / 0.587, 1.772], [1.402, -0.299 * 1.402 / 0.587, 0]]
    return (pixels - np.array([0, 128, 128], np.float32)) @ np.array(weights, np.float32)


def ycbcr_to_rgb(pixels: np.ndarray, *, is_video_range: bool = False) -> np.ndarray:
    if is_video_range:  # brightness runs from 16 to 235, and the differences from 16 to 240
        pixels = (pixels - np.array([16, 128, 128])) * [255 / 219, 255 / 224, 255 / 224] + [0, 128, 128]
    return np.floor(_ycbcr_to_unclipped_rgb(pixels) + 0.5).clip(0, 255).astype(np.uint8)


def apply_palette(indices: np.ndarray, palette: np.ndarray, first_index: int = 0) -> np.ndarray:
    """`palette` has a row of red, green and blue for each index. Indices beyond it take its first or last row."""
    colours = to_eight_bits(palette, 8 * palette.itemsize)
    return colours.take(indices.astype(np.int32) - first_index, axis=0, mode="clip")


def to_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """Mode RGB, without alpha. An image with no usable profile is taken to be sRGB already."""
    if image.mode not in ("RGB", "CMYK"):
        is_grey = Image.getmodebase(image.mode) == "L"
        is_lab = image.mode == "LAB"
        image = image.convert("RGB")
        if is_grey or is_lab:
            return image
    transform = _transform_to_srgb(icc_profile, image.mode) if icc_profile and isinstance(icc_profile, bytes) else None
    if transform:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform_to_srgb(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is damaged, is for another mode, or is one of sRGB's many variants."""
    try:
        transform = ImageCms.buildTransform(
            BytesIO(icc_profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            renderingIntent=ImageCms.Intent.RELATIVE_COLORIMETRIC,
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION if mode == "CMYK" else ImageCms.Flags.NONE,
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        # Profiles' names cannot be trusted, so see whether it moves any of 512 colours.
        probe = (np.indices((8, 8, 8)).reshape(3, 8, 64).transpose(1, 2, 0) * 32 + 16).astype(np.uint8)
        moved = np.abs(np.asarray(transform.apply(Image.fromarray(probe)), dtype=int) - probe)
        if moved.mean() < 0.5:
            return None
    return transform
