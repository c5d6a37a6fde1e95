"""Choosing the decoder for an image file. The content decides the format, never the extension.

An ordinary JPEG needs only Pillow, and is read here. The other decoders load their libraries when first needed.
"""

import ctypes
import logging
import warnings
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path

from PIL import ExifTags, Image, ImageChops, UnidentifiedImageError
from PIL.MpoImagePlugin import MpoImageFile

from arcuate.assets.ingest.readers.pixels import pillow, signatures
from arcuate.assets.ingest.readers.pixels.colour import SEVERAL_FRAMES, NotColour
from arcuate.assets.ingest.readers.refusals import MACHINE_FAULTS, Unreadable
from arcuate.assets.ingest.sources.files import MAX_FILE_BYTES, has_dicom_marker, is_dicom

_MPO_ENTRIES = 0xB002  # the tag that lists the frames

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
    is_marked_dicom = has_dicom_marker(content)  # it decides, since the 128 bytes before it may be a TIFF header
    if not is_marked_dicom:
        if content.startswith(signatures.JPEG_START):
            with suppress(UnidentifiedImageError):  # deeper than 8 bits, or JPEG-LS
                return _read_jpeg(content)
        if content.startswith(signatures.BMP_START):
            return pillow.upright_srgb(pillow.open_header(content, "BMP"))
        if content.startswith((signatures.PNG_START, *signatures.TIFF_STARTS)):
            from arcuate.assets.ingest.readers.pixels.png_and_tiff import read_png, read_tiff

            return read_png(content) if content.startswith(signatures.PNG_START) else read_tiff(content)

    from arcuate.assets.ingest.readers.pixels.dicom import read_dicom, read_stream

    if content.startswith(signatures.STREAM_STARTS) and not is_marked_dicom:
        return read_stream(content)
    if is_marked_dicom or content.startswith(signatures.BARE_DICOM_STARTS) or is_dicom(path):
        return read_dicom(content)
    raise Unreadable("the file is not an image of a known format; export it as JPEG, PNG, TIFF or DICOM")


def _read_jpeg(content: bytes) -> Image.Image:
    image = pillow.open_header(content, "JPEG")
    if image.format == "MPO" and _has_second_view(content):
        raise NotColour(SEVERAL_FRAMES)
    if "icc_profile" not in image.info and _exif_says_adobe_rgb(image.getexif()):
        import imagecodecs  # for its profile alone

        image.info["icc_profile"] = imagecodecs.cms_profile("adobergb")
    if image.mode == "CMYK" and not any(image.getchannel("K").histogram()[:240]):
        # Pillow assumes that the inks are stored inverted, as Photoshop does. Solid black means that they were not.
        image = ImageChops.invert(image)
    return pillow.upright_srgb(image)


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
