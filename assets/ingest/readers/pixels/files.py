"""Choosing the decoder for an image file. The content decides the format, never the extension.

Pillow reads ordinary 8-bit files. It cuts deeper colour to its top 8 bits, which leaves a 12-bit photograph black,
so those files go to imagecodecs and tifffile. DICOM is in `dicom`, and depth and colour in `colour`.
"""

import ctypes
import logging
import warnings
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageChops, ImageOps, UnidentifiedImageError

from arcuate.assets.ingest.readers.dicom import is_dicom
from arcuate.assets.ingest.readers.pixels import colour
from arcuate.assets.ingest.readers.pixels.colour import NotColour
from arcuate.assets.ingest.readers.pixels.dicom import (
    JPEG_START,
    SEVERAL_FRAMES,
    STREAM_STARTS,
    read_dicom,
    read_stream,
)
from arcuate.assets.ingest.readers.refusals import MACHINE_FAULTS, Unreadable
from arcuate.assets.ingest.sources.files import MAX_FILE_BYTES

if TYPE_CHECKING:
    from tifffile import TiffPage

_PNG_START = b"\x89PNG"
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BARE_DICOM_STARTS = (b"\x02\0", b"\x08\0", b"\0\x08")  # the first tag's group, where the preamble is left out
_AXES_MIRRORED_BY_LIBTIFF = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}  # by orientation
_GREY_TOLERANCE = 2  # levels by which JPEG or a colour profile can part equal channels

Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS is checked instead, before anything is decoded

# These libraries' warnings quote the file, which may name a patient. Some are attributed to their caller.
warnings.filterwarnings("ignore", module=r"(pydicom|PIL|tifffile|imagecodecs)(\.|$)|.*\.readers\.pixels")
for _library in ("pydicom", "PIL", "tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False
# Pillow's libtiff prints its errors itself, and Pillow has no switch for that. Windows does not export this function.
with suppress(AttributeError, OSError):
    ctypes.CDLL(str(Image.core.__file__)).TIFFSetErrorHandler(None)


def read_image(path: Path) -> Image.Image:
    """The picture, upright and in mode RGB. A monochrome one has equal channels, with black at zero.

    Raises NotColour for several frames, and Unreadable for a file that is damaged or past the limits.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable(f"the image is over the limit of {MAX_FILE_BYTES >> 20} MiB; export it smaller")
        # Read once, here, so that no decoder can report a disk's fault as a damaged file.
        return _decode(path.read_bytes(), path)
    except (NotColour, Unreadable, MemoryError, ImportError):
        raise
    except (FileNotFoundError, PermissionError):
        raise Unreadable("the image cannot be opened; check that it is there, and its permissions") from None
    except Exception as error:  # decoders raise every kind of error, and their messages may quote the file
        if isinstance(error, OSError) and error.errno in MACHINE_FAULTS:
            raise
        raise Unreadable("the image cannot be decoded; export it again as JPEG, PNG, TIFF or DICOM") from None


def is_monochrome(image: Image.Image) -> bool:
    """Whether an RGB image's three channels are equal everywhere, give or take rounding."""
    # The sample settles it for a colour photograph, so only grey ones are read in full.
    return _has_equal_channels(image.resize((32, 32), Image.Resampling.NEAREST)) and _has_equal_channels(image)


def _has_equal_channels(image: Image.Image) -> bool:
    red, green, blue = image.split()
    return not any(any(ImageChops.difference(green, other).histogram()[_GREY_TOLERANCE + 1 :]) for other in (red, blue))


def _decode(content: bytes, path: Path) -> Image.Image:
    if content[128:132] == b"DICM":  # first, since the 128 bytes before it may be a TIFF header
        return read_dicom(content)
    if content.startswith(_TIFF_STARTS):
        return _read_tiff(content)
    if content.startswith(_PNG_START):
        return _read_png(content)
    if content.startswith(JPEG_START):
        return _read_jpeg(content)
    if content.startswith(STREAM_STARTS):
        return read_stream(content)
    if content.startswith(b"BM"):
        return _upright_srgb(_open(content, "BMP"))
    if content.startswith(_BARE_DICOM_STARTS) or is_dicom(path):
        return read_dicom(content)
    raise Unreadable("the file is not an image of a known format; export it as JPEG, PNG, TIFF or DICOM")


def _open(content: bytes, image_format: str) -> Image.Image:
    """Reads the header only."""
    image = Image.open(BytesIO(content), formats=[image_format])
    colour.check_size(*image.size)
    return image


def _upright_srgb(image: Image.Image) -> Image.Image:
    return colour.to_srgb(ImageOps.exif_transpose(image), image.info.get("icc_profile"))


def _turn_upright(image: Image.Image, orientation: int | None) -> Image.Image:
    image.getexif()[ExifTags.Base.Orientation] = orientation or 1
    return ImageOps.exif_transpose(image)


def _read_jpeg(content: bytes) -> Image.Image:
    try:
        image = _open(content, "JPEG")
    except UnidentifiedImageError:  # deeper than 8 bits, or JPEG-LS
        return read_stream(content)
    if "icc_profile" not in image.info and _exif_says_adobe_rgb(image.getexif()):
        import imagecodecs

        image.info["icc_profile"] = imagecodecs.cms_profile("adobergb")
    if image.mode == "CMYK" and not any(image.getchannel("K").histogram()[:240]):
        # Pillow assumes that the inks are stored inverted, as Photoshop does. Solid black means that they were not.
        image = ImageChops.invert(image)
    return _upright_srgb(image)


def _exif_says_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras set to Adobe RGB embed no profile: they write "uncalibrated" and the index R03."""
    try:
        is_uncalibrated = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace) == 0xFFFF
        return is_uncalibrated and exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    except (KeyError, TypeError, ValueError):  # absent or damaged, which is no reason to refuse the picture
        return False


def _read_png(content: bytes) -> Image.Image:
    image = _open(content, "PNG")
    bits = content[24]
    if bits <= 8:
        return _upright_srgb(image)
    import imagecodecs

    samples = np.asarray(image) if image.mode.startswith("I") else imagecodecs.png_decode(content)
    deep = colour.to_srgb(Image.fromarray(_colour_channels(samples, bits)), image.info.get("icc_profile"))
    return _turn_upright(deep, image.getexif().get(ExifTags.Base.Orientation))


def _colour_channels(samples: np.ndarray, declared_bits: int) -> np.ndarray:
    """Grey or RGB in 8 bits. Alpha is dropped first, or its full range would hide the picture's depth."""
    if samples.ndim == 2:
        return colour.to_eight_bits(samples, declared_bits)
    samples = samples[..., :3] if samples.shape[2] >= 3 else samples[..., 0]
    if samples.dtype == np.uint16 and colour.bits_in_use(samples, declared_bits) == 16:
        return (samples >> 8).astype(np.uint8)  # as Pillow does, so that either reader gives the same record id
    return colour.to_eight_bits(samples, declared_bits)


def _read_tiff(content: bytes) -> Image.Image:
    from tifffile import TiffFile

    with TiffFile(BytesIO(content)) as tiff:
        pages = [page.aspage() for page in islice(tiff.pages, 16)]
        page, *others = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        sizes = [(other.imagewidth, other.imagelength) for other in others]
        if (page.imagewidth, page.imagelength) in sizes or page.imagedepth > 1:
            raise NotColour(SEVERAL_FRAMES)
        colour.check_size(page.imagewidth, page.imagelength, page.samplesperpixel)
        colour.check_size(page.tilewidth, page.tilelength, page.samplesperpixel)
        if _suits_pillow(page):
            try:
                image = _open(content, "TIFF")
                image.seek(pages.index(page))
                return _upright_srgb(image)
            except UnidentifiedImageError:  # a layout or a compression that Pillow lacks
                pass
        image = colour.to_srgb(_decode_tiff_page(page, content), page.tags.valueof("InterColorProfile"))
        return _turn_upright(image, page.tags.valueof("Orientation"))


def _suits_pillow(page: "TiffPage") -> bool:
    from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT

    if page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.NONE:
        return False  # Pillow ignores their subsampling and their planes
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and page.colormap.max() < 256:
        return False  # 8-bit colours in the 16-bit table, which Pillow shows as black
    return page.sampleformat == SAMPLEFORMAT.UINT and np.max(page.bitspersample) <= 8


def _decode_tiff_page(page: "TiffPage", content: bytes) -> Image.Image:
    import imagecodecs
    from tifffile import COMPRESSION, PHOTOMETRIC

    if page.photometric == PHOTOMETRIC.YCBCR and page.is_subsampled and page.compression == COMPRESSION.NONE:
        # Only libtiff reads this. It also mirrors the picture by its orientation, which is the caller's job.
        rgb = imagecodecs.tiff_decode(content, index=page.index, asrgb=True)[..., :3]
        return Image.fromarray(np.flip(rgb, _AXES_MIRRORED_BY_LIBTIFF.get(page.tags.valueof("Orientation"), ())))
    samples, bits = page.asarray(maxworkers=1), int(np.max(page.bitspersample))
    if page.axes.startswith("S"):  # one plane after another
        samples = np.moveaxis(samples, 0, -1)
    size = (page.imagewidth, page.imagelength)
    match page.photometric:
        case PHOTOMETRIC.RGB | PHOTOMETRIC.MINISBLACK:
            return Image.fromarray(_colour_channels(samples, bits))
        case PHOTOMETRIC.MINISWHITE:
            return Image.fromarray(255 - _colour_channels(samples, bits))
        case PHOTOMETRIC.PALETTE if page.colormap is not None:
            return Image.fromarray(colour.apply_palette(samples, page.colormap.T))
        case PHOTOMETRIC.YCBCR:
            pixels = colour.to_eight_bits(samples[..., :3], bits)
            is_converted_to_rgb = page.compression == COMPRESSION.JPEG
            return Image.frombytes("RGB" if is_converted_to_rgb else "YCbCr", size, pixels.tobytes())
        case PHOTOMETRIC.SEPARATED if bits in (8, 16):
            return Image.frombytes("CMYK", size, (samples[..., :4] >> (bits - 8)).astype(np.uint8).tobytes())
        case PHOTOMETRIC.CIELAB | PHOTOMETRIC.ICCLAB if bits in (8, 16):
            lab = (samples[..., :3] >> (bits - 8)).astype(np.uint8)
            if page.photometric == PHOTOMETRIC.ICCLAB:  # its a and b are offset by 128, and Pillow's are signed
                lab[..., 1:] ^= 0x80
            return Image.frombytes("LAB", size, lab.tobytes())
    raise Unreadable("the TIFF is raw sensor data, or in an unknown colour space; export it as RGB")
