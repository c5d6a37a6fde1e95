"""The picture in a DICOM file, and the JPEG, JPEG-LS and JPEG 2000 streams that such a file can wrap.

pydicom parses the file. Compressed streams go straight to a codec: pydicom's plugins shape and convert a stream by
the DICOM header, and it is the stream that is right when the two differ.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.encaps import generate_fragments
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, get_decoder
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ExplicitVRLittleEndian, RLELossless

from arcuate.assets.ingest.readers.pixels import colour
from arcuate.assets.ingest.readers.pixels.colour import SEVERAL_FRAMES, NotColour
from arcuate.assets.ingest.readers.pixels.signatures import JPEG_2000_START, JPEG_START, STREAM_STARTS
from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.sources.files import MAX_FILE_BYTES

_CUT_SHORT = "the image is cut short; copy it again"
_ITEM_TAG = b"\xfe\xff\x00\xe0"

# JPEG's markers. A frame header (SOF) gives the size and the depth, and its marker names the kind of compression.
_JFIF, _ICC, _ADOBE, _START_OF_SCAN, _JPEG_LS_FRAME = 0xE0, 0xE2, 0xEE, 0xDA, 0xF7
_LOSSY_FRAMES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
_FRAMES = (*_LOSSY_FRAMES, 0xC3, 0xCB, _JPEG_LS_FRAME)
_END_OF_IMAGE = b"\xff\xd9"
_JPEG_2000_CODING_STYLE = 0xFF52
_FILE_META_GROUP = 2  # of DICOM's tags: those before the data set itself


@dataclass(frozen=True)
class Frame:
    """Decoded samples, and what their own encoding says about them."""

    samples: np.ndarray  # rows × columns, and × channels if there are several
    bits: int
    is_ycbcr: bool | None = None  # None: the encoding does not say
    is_subsampled: bool = False  # two channels were kept at a lower resolution
    icc_profile: bytes | None = None


def read_dicom(content: bytes) -> Image.Image:
    """The file's one picture, in mode RGB. Several frames raise `NotColour`."""
    dataset = _parse(content)
    if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("the file holds no picture, or is cut short; export it again as a photograph")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise NotColour(SEVERAL_FRAMES)
    colour.check_size(dataset.Columns, dataset.Rows, dataset.get("SamplesPerPixel") or 1)
    photometric = str(dataset.get("PhotometricInterpretation") or "").strip().upper()
    frame = _keep_stored_bits(_decode_pixel_data(dataset, photometric), dataset)
    if photometric.startswith("PALETTE") and frame.samples.ndim == 2:
        frame = Frame(colour.apply_palette(frame.samples, *_read_palette(dataset)), bits=8)
    optical_path = (dataset.get("OpticalPathSequence") or [{}])[0]
    icc_profile = dataset.get("ICCProfile") or optical_path.get("ICCProfile") or frame.icc_profile
    return _to_image(replace(frame, icc_profile=icc_profile), photometric)


def read_stream(content: bytes) -> Image.Image:
    """A JPEG, JPEG-LS or JPEG 2000 stream with no DICOM around it."""
    return _to_image(_decode_stream(content), photometric="")


def _to_image(frame: Frame, photometric: str) -> Image.Image:
    pixels = colour.to_eight_bits(frame.samples, frame.bits)
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        grey = np.atleast_3d(pixels)[..., 0]
        return Image.fromarray(255 - grey if photometric == "MONOCHROME1" else grey).convert("RGB")
    if photometric == "CMYK" and pixels.shape[2] == 4:
        inks = Image.frombytes("CMYK", (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
        return colour.to_srgb(inks, frame.icc_profile)
    if photometric in ("HSV", "ARGB"):
        raise Unreadable("the DICOM image is in a retired colour space; export it as RGB")
    pixels = pixels[..., :3]
    # YBR_ICT and YBR_RCT name a step inside JPEG 2000, which its decoder has undone.
    is_ycbcr = photometric.startswith(("YBR_FULL", "YBR_PARTIAL")) if frame.is_ycbcr is None else frame.is_ycbcr
    if not (is_ycbcr and frame.is_subsampled) and not photometric.startswith("PALETTE"):
        is_ycbcr = colour.holds_ycbcr(pixels, is_labelled_ycbcr=is_ycbcr)
    if is_ycbcr:
        pixels = colour.ycbcr_to_rgb(pixels, is_video_range=photometric.startswith("YBR_PARTIAL"))
    return colour.to_srgb(Image.fromarray(pixels), frame.icc_profile)


def _parse(content: bytes) -> Dataset:
    file = BytesIO(content)
    read_preamble(file, force=True)
    meta = read_dataset(
        file, is_implicit_VR=False, is_little_endian=True, stop_when=lambda tag, *_: tag >> 16 != _FILE_META_GROUP
    )
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        # pydicom inflates without a limit.
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        inflated_bytes = 0
        while not inflater.eof and (chunk := file.read(1 << 14)):
            inflated_bytes += len(inflater.decompress(chunk))
            if inflated_bytes > MAX_FILE_BYTES:
                raise Unreadable(f"the image inflates past the limit of {MAX_FILE_BYTES >> 20} MiB; export it smaller")
    return dcmread(BytesIO(content), force=True)


def _is_big_endian(dataset: Dataset) -> bool:
    _, is_little_endian = dataset.original_encoding
    return is_little_endian is False  # None if it is not known


def _decode_pixel_data(dataset: Dataset, photometric: str) -> Frame:
    """Goes by the bytes, since the transfer syntax may be absent or left over from before a conversion."""
    pixel_data = dataset.get("PixelData") or b""
    if not pixel_data.startswith(_ITEM_TAG):
        return _decode_uncompressed(dataset, photometric)
    _offset_table, *fragments = generate_fragments(pixel_data)
    if len([fragment for fragment in fragments if fragment.startswith(STREAM_STARTS)]) > 1:
        raise NotColour(SEVERAL_FRAMES)
    stream = b"".join(fragments)
    if stream.startswith(STREAM_STARTS):
        return _decode_stream(stream)
    if dataset.file_meta.get("TransferSyntaxUID", RLELossless) != RLELossless:
        raise Unreadable("the DICOM image's compression is unknown or damaged; export it uncompressed")
    return _decode_run_lengths(stream, dataset)


def _decode_uncompressed(dataset: Dataset, photometric: str) -> Frame:
    channels = dataset.get("SamplesPerPixel") or 1
    bits = dataset.BitsAllocated
    is_subsampled = False
    if "PixelData" in dataset:
        frames_held = 8 * len(dataset.PixelData or b"") / (dataset.Rows * dataset.Columns * channels * bits)
        is_subsampled = photometric.endswith("_422") and frames_held < 1
        if frames_held < (2 / 3 if is_subsampled else 1):
            raise Unreadable(_CUT_SHORT)
        if frames_held >= 2 and len(dataset.PixelData) > 2:
            raise NotColour(SEVERAL_FRAMES)
    syntax = ExplicitVRBigEndian if _is_big_endian(dataset) else ExplicitVRLittleEndian
    dataset.file_meta.TransferSyntaxUID = syntax
    # Only the layout is asked of pydicom: what the numbers mean is settled afterwards.
    layout: dict[str, Any] = {
        "photometric_interpretation": "YBR_FULL_422" if is_subsampled else "RGB",
        "samples_per_pixel": channels,
        "planar_configuration": 0 if is_subsampled else dataset.get("PlanarConfiguration") or 0,
        "bits_stored": bits,
        "pixel_representation": 0,
    }
    samples, _ = get_decoder(syntax).as_array(dataset, raw=True, **layout)
    return Frame(samples.astype(samples.dtype.newbyteorder("="), copy=False), bits, is_subsampled=is_subsampled)


def _decode_run_lengths(stream: bytes, dataset: Dataset) -> Frame:
    """DICOM's RLE: a PackBits segment for each byte of each channel, the high byte first."""
    segment_count, *offsets = struct.unpack_from("<16L", stream)
    offsets = offsets[:segment_count]
    rows, columns, channels = dataset.Rows, dataset.Columns, dataset.get("SamplesPerPixel") or 1
    size = rows * columns
    planes = [
        np.frombuffer(imagecodecs.packbits_decode(stream[start:end], out=size + rows + 128), np.uint8, count=size)
        for start, end in zip(offsets, [*offsets[1:], len(stream)], strict=True)
    ]
    sample_bytes = segment_count // channels
    samples = np.stack(planes, axis=1).view(f">u{sample_bytes}").astype(f"u{sample_bytes}")
    return Frame(samples.reshape((rows, columns, channels) if channels > 1 else (rows, columns)), 8 * sample_bytes)


def _decode_stream(stream: bytes) -> Frame:
    return _decode_jpeg(stream) if stream.startswith(JPEG_START) else _decode_jpeg_2000(stream)


def _jpeg_segments(stream: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker before the pixels, and its content."""
    position = 2
    while True:
        position = stream.index(b"\xff", position)
        marker = stream[position + 1]
        if marker in (0x00, 0xFF):  # padding
            position += 1
        elif marker == _START_OF_SCAN:
            if stream.find(_END_OF_IMAGE, position) < 0:  # libjpeg would fill in the rest with grey
                raise Unreadable(_CUT_SHORT)
            return
        else:
            end = position + 2 + int.from_bytes(stream[position + 2 : position + 4])
            yield marker, stream[position + 4 : end]
            position = end


def _decode_jpeg(stream: bytes) -> Frame:
    segments = list(_jpeg_segments(stream))
    kind, header = next((marker, body) for marker, body in segments if marker in _FRAMES)
    bits, height, width, channels = struct.unpack_from(">BHHB", header)
    colour.check_size(width, height, channels)
    icc_profile = b"".join(body[14:] for marker, body in segments if marker == _ICC and body.startswith(b"ICC_PROF"))
    if kind == _JPEG_LS_FRAME:
        return Frame(imagecodecs.jpegls_decode(stream), bits, icc_profile=icc_profile)
    if channels != 3:
        return Frame(imagecodecs.jpeg8_decode(stream), bits, icc_profile=icc_profile)

    # From its seventh byte, the header has three for each channel: a name, a resolution and a table's number.
    channel_names = header[6::3]
    is_subsampled = len(set(header[7::3])) > 1
    adobe = next((body for marker, body in segments if marker == _ADOBE and body.startswith(b"Adobe")), b"")
    adobe_transform = adobe[11] if len(adobe) > 11 else None  # 0 is RGB and 1 is YCbCr
    has_jfif = any(marker == _JFIF and body.startswith(b"JFIF") for marker, body in segments)
    is_ycbcr: bool | None = None
    if kind in _LOSSY_FRAMES:  # lossless encoders write these markers without converting anything
        if adobe_transform == 1 and bits == 8:
            rgb = imagecodecs.jpeg8_decode(stream, colorspace="YCbCr", outcolorspace="RGB")
            return Frame(rgb, bits, is_ycbcr=False, icc_profile=icc_profile)
        if channel_names.upper() == b"RGB" or adobe_transform == 0:
            is_ycbcr = False
        elif has_jfif or is_subsampled or adobe_transform == 1:
            is_ycbcr = True
    # Naming one colour space for both input and output stops libjpeg converting by its own guess.
    samples = imagecodecs.jpeg8_decode(stream, colorspace="RGB", outcolorspace="RGB")
    return Frame(samples, bits, is_ycbcr=is_ycbcr, is_subsampled=is_subsampled, icc_profile=icc_profile)


def _decode_jpeg_2000(stream: bytes) -> Frame:
    start = stream.index(JPEG_2000_START)  # after the JP2 wrapper, if there is one
    right, bottom, left, top, channels, depth = struct.unpack_from(">4L16xHB", stream, start + 8)
    colour.check_size(right - left, bottom - top, channels)
    bits = (depth & 0x7F) + 1  # the top bit is the sign
    position = start + 2
    while True:
        marker, length = struct.unpack_from(">HH", stream, position)
        if marker == _JPEG_2000_CODING_STYLE:
            break
        position += 2 + length
    has_colour_transform = stream[position + 8] != 0
    is_subsampled = channels == 3 and stream[start + 46] > 1
    is_wrapped_as_ycbcr = re.search(rb"colr\x01..\0\0\0\x12", stream[:start], re.DOTALL) is not None
    icc_profile = stream[:start].partition(b"colr\x02")[2][2:]
    if not is_wrapped_as_ycbcr:
        stream = stream[start:]  # some archives write a wrapper that contradicts the stream
    if bits == 8 and (is_subsampled or is_wrapped_as_ycbcr):  # Pillow reads more kinds of these, but only in 8 bits
        samples = np.asarray(Image.open(BytesIO(stream), formats=["JPEG2000"]))
    else:
        samples = imagecodecs.jpeg2k_decode(stream)
    is_converted_to_rgb = has_colour_transform or is_subsampled or is_wrapped_as_ycbcr
    return Frame(samples, bits, is_ycbcr=False if is_converted_to_rgb else None, icc_profile=icc_profile)


def _keep_stored_bits(frame: Frame, dataset: Dataset) -> Frame:
    """Applies BitsStored, HighBit and PixelRepresentation, as far as the samples bear them out."""
    samples = frame.samples
    if samples.dtype.kind == "f":
        return frame
    bits = min(dataset.get("BitsStored") or frame.bits, frame.bits)
    is_signed = samples.dtype.kind == "i" or dataset.get("PixelRepresentation") == 1
    if is_signed:
        signed = _extend_sign(samples, frame.bits)
        if -(2 ** (bits - 1)) <= int(signed.min()) and int(signed.max()) < 2 ** (bits - 1):
            return replace(frame, samples=signed, bits=bits)
        samples = samples.view(f"u{samples.itemsize}")

    spare_low_bits = (dataset.get("HighBit") or 0) + 1 - bits
    if 0 < spare_low_bits <= frame.bits - bits and (
        samples.max() >= 2**bits or not (samples % 2**spare_low_bits).any()
    ):
        samples = samples >> spare_low_bits
    peak = int(samples.max())
    if peak >= 2**bits:
        if not _high_bits_are_picture(samples, bits):
            samples = samples % 2**bits
        elif peak < 1.1 * 2**bits:  # lossy compression overshoots
            samples = samples.clip(max=2**bits - 1)
        else:
            bits = colour.bits_in_use(samples, frame.bits)
    return replace(frame, samples=_extend_sign(samples, bits) if is_signed else samples, bits=bits)


def _extend_sign(samples: np.ndarray, bits: int) -> np.ndarray:
    spare_bits = 8 * samples.itemsize - bits
    return (samples.view(f"i{samples.itemsize}") << spare_bits) >> spare_bits


def _high_bits_are_picture(samples: np.ndarray, bits: int) -> bool:
    """Bits above BitsStored may hold an overlay or rubbish, or BitsStored may be too low.

    Where those bits change between neighbours, the right reading is the one that jumps less.
    """
    whole = samples[:: max(1, len(samples) // 128)].astype(np.int64)
    high, low = np.divmod(whole, 2**bits)
    if not low.any():
        return bool(high.any())
    changes = np.diff(high, axis=1) != 0
    if not changes.any():
        return bool(high.min() != high.max())
    whole_jump = np.abs(np.diff(whole, axis=1)[changes]).mean() / 2 ** int(whole.max()).bit_length()
    low_jump = np.abs(np.diff(low, axis=1)[changes]).mean() / 2**bits
    return bool(whole_jump < 0.9 * low_jump)


def _read_palette(dataset: Dataset) -> tuple[np.ndarray, int]:
    """A row of red, green and blue for each index, and the first row's index."""
    entry_count, first_index, _ = dataset.RedPaletteColorLookupTableDescriptor
    entry_count = entry_count or 2**16
    if "RedPaletteColorLookupTableData" not in dataset:  # it is given as segments
        return apply_color_lut(np.arange(entry_count) + first_index, dataset)[:, :3], first_index
    tables = [dataset[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue")]
    # The length gives the entries' size: 8-bit entries are often held in 16 bits, whatever the descriptor says.
    word = ">u2" if _is_big_endian(dataset) else "<u2"
    entry = word if len(tables[0]) >= 2 * entry_count else "u1"
    return np.stack([np.frombuffer(table, entry)[:entry_count] for table in tables], axis=1), first_index
