"""Choosing the decoder for an image file. The content decides the format, never the extension.

Pillow reads ordinary 8-bit files. It cuts deeper colour to its top 8 bits, which leaves a 12-bit photograph black,
so those files go to imagecodecs and tifffile. DICOM is in `dicom`, and depth and colour in `colour`.
"""

import ctypes
import logging
import re
import warnings
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageChops, ImageOps, UnidentifiedImageError
from PIL.MpoImagePlugin import MpoImageFile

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
_MPO_ENTRIES = 0xB002  # the tag that lists the frames
_AXES_MIRRORED_BY_LIBTIFF = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}  # by orientation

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
    if image.format == "MPO" and _has_second_view(content):
        raise NotColour(SEVERAL_FRAMES)
    if "icc_profile" not in image.info and _exif_says_adobe_rgb(image.getexif()):
        import imagecodecs

        image.info["icc_profile"] = imagecodecs.cms_profile("adobergb")
    if image.mode == "CMYK" and not any(image.getchannel("K").histogram()[:240]):
        # Pillow assumes that the inks are stored inverted, as Photoshop does. Solid black means that they were not.
        image = ImageChops.invert(image)
    return _upright_srgb(image)


def _has_second_view(content: bytes) -> bool:
    """Whether an MPO has another frame of the first one's size, and does not call it a preview."""
    frames = MpoImageFile(BytesIO(content))
    size = frames.size
    for index, entry in enumerate(islice((frames.mpinfo or {})[_MPO_ENTRIES], 1, 16), start=1):
        with suppress(OSError, SyntaxError, ValueError):  # editors drop the later frames and keep the list of them
            frames.seek(index)
            if frames.size == size and "Thumbnail" not in entry["Attribute"]["MPType"]:
                return True
    return False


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
    samples = _without_alpha(samples)
    pixels = _to_eight_bits(samples, bits, _png_stated_bits(content, samples))
    deep = colour.to_srgb(Image.fromarray(pixels), image.info.get("icc_profile"))
    return _turn_upright(deep, image.getexif().get(ExifTags.Base.Orientation))


def _png_stated_bits(content: bytes, samples: np.ndarray) -> int | None:
    """sBIT gives the camera's depth. Writers should then widen the samples to 16 bits, but not all do."""
    chunk = re.search(rb"\x00\x00\x00[\x01-\x04]sBIT([\x08-\x10])", content[: content.find(b"IDAT")])
    if not chunk:
        return None
    bits = ord(chunk[1])
    is_widened = int(samples.max()) >= 2**bits or not (samples % 2 ** (16 - bits)).any()
    return 16 if is_widened else bits


def _tiff_stated_bits(page: "TiffPage") -> int | None:
    """MaxSampleValue, unless it only repeats the container's limit or gives this picture's own peak."""
    white = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return next((bits for bits in range(8, int(np.max(page.bitspersample))) if white == 2**bits - 1), None)


def _without_alpha(samples: np.ndarray) -> np.ndarray:
    """Grey or RGB. Alpha's full range would hide the picture's depth."""
    if samples.ndim == 2:
        return samples
    return samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]


def _to_eight_bits(samples: np.ndarray, declared_bits: int, stated_bits: int | None) -> np.ndarray:
    """A depth that the file states stands, unless the samples exceed it or the picture would be black."""
    if samples.dtype != np.uint16:
        pixels = colour.to_eight_bits(samples, declared_bits)
    else:
        if stated_bits and 2 ** (stated_bits - 4) <= int(samples.max()) < 2**stated_bits:
            bits = stated_bits
        else:
            bits = colour.bits_in_use(samples, declared_bits)
        # Several 16-bit channels are cut as Pillow cuts them, so that either reader gives the same record id.
        is_cut = bits == 16 and samples.ndim == 3
        pixels = (samples >> 8).astype(np.uint8) if is_cut else colour.scale_to_eight_bits(samples, bits)
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _read_tiff(content: bytes) -> Image.Image:
    from tifffile import TiffFile

    with TiffFile(BytesIO(content)) as tiff:
        pages = [page.aspage() for page in islice(tiff.pages, 16)]
        pictures = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        # Thumbnails are not always flagged, and may come first.
        largest = max(page.imagewidth * page.imagelength for page in pictures)
        page, *others = [page for page in pictures if 2 * page.imagewidth * page.imagelength >= largest]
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
            return Image.fromarray(_to_eight_bits(_without_alpha(samples), bits, _tiff_stated_bits(page)))
        case PHOTOMETRIC.MINISWHITE:
            return Image.fromarray(255 - _to_eight_bits(_without_alpha(samples), bits, _tiff_stated_bits(page)))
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
