"""PNG and TIFF, at any depth.

Pillow reads ordinary 8-bit files. It cuts deeper colour to its top 8 bits, which leaves a 12-bit photograph black,
so those files go to imagecodecs and tifffile.
"""

import re
from io import BytesIO
from itertools import islice

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from arcuate.assets.ingest.readers.pixels import colour, pillow
from arcuate.assets.ingest.readers.pixels.colour import SEVERAL_FRAMES, NotColour
from arcuate.assets.ingest.readers.refusals import Unreadable

_AXES_MIRRORED_BY_LIBTIFF = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}  # by orientation
_PNG_DEPTH_BYTE = 24  # its place in the file
_MAX_PAGES_EXAMINED = 16


def read_png(content: bytes) -> Image.Image:
    image = pillow.open_header(content, "PNG")
    bits = content[_PNG_DEPTH_BYTE]
    if bits <= 8:
        return pillow.upright_srgb(image)
    samples = np.asarray(image) if image.mode.startswith("I") else imagecodecs.png_decode(content)
    samples = _without_alpha(samples)
    pixels = _to_eight_bits(samples, bits, _png_stated_bits(content, samples))
    deep = colour.to_srgb(Image.fromarray(pixels), image.info.get("icc_profile"))
    return pillow.turn_upright(deep, image.getexif().get(ExifTags.Base.Orientation))


def _png_stated_bits(content: bytes, samples: np.ndarray) -> int | None:
    """sBIT gives the camera's depth. Writers should then widen the samples to 16 bits, but not all do."""
    chunk = re.search(rb"\x00\x00\x00[\x01-\x04]sBIT([\x08-\x10])", content[: content.find(b"IDAT")])
    if not chunk:
        return None
    bits = ord(chunk[1])
    is_widened = int(samples.max()) >= 2**bits or not (samples % 2 ** (16 - bits)).any()
    return 16 if is_widened else bits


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


def read_tiff(content: bytes) -> Image.Image:
    """The file's one picture, whatever thumbnails lie beside it. Two of one size raise `NotColour`."""
    with TiffFile(BytesIO(content)) as tiff:
        pages = [page.aspage() for page in islice(tiff.pages, _MAX_PAGES_EXAMINED)]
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
                image = pillow.open_header(content, "TIFF")
                image.seek(pages.index(page))
                return pillow.upright_srgb(image)
            except UnidentifiedImageError:  # a layout or a compression that Pillow lacks
                pass
        image = colour.to_srgb(_decode_tiff_page(page, content), page.tags.valueof("InterColorProfile"))
        return pillow.turn_upright(image, page.tags.valueof("Orientation"))


def _tiff_stated_bits(page: TiffPage) -> int | None:
    """MaxSampleValue, unless it only repeats the container's limit or gives this picture's own peak."""
    white = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return next((bits for bits in range(8, int(np.max(page.bitspersample))) if white == 2**bits - 1), None)


def _suits_pillow(page: TiffPage) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.NONE:
        return False  # Pillow ignores their subsampling and their planes
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and page.colormap.max() < 256:
        return False  # 8-bit colours in the 16-bit table, which Pillow shows as black
    return page.sampleformat == SAMPLEFORMAT.UINT and np.max(page.bitspersample) <= 8


def _decode_tiff_page(page: TiffPage, content: bytes) -> Image.Image:
    if page.photometric == PHOTOMETRIC.YCBCR and page.is_subsampled and page.compression == COMPRESSION.NONE:
        # Only libtiff reads this. It also mirrors the picture by its orientation, which is the caller's job.
        rgb = imagecodecs.tiff_decode(content, index=page.index, asrgb=True)[..., :3]
        return Image.fromarray(np.flip(rgb, _AXES_MIRRORED_BY_LIBTIFF.get(page.tags.valueof("Orientation"), ())))
    samples = page.asarray(maxworkers=1)
    bits = int(np.max(page.bitspersample))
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
