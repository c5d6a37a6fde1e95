"""DICOM files through pydicom: tags by number, and a photograph's own row."""

import struct
from io import BytesIO
from pathlib import Path
from typing import Any

from assets.ingest.batch import OtherKind, Record, Unreadable

_BINARY = {"FL": "<f", "FD": "<d", "US": "<H", "SS": "<h", "UL": "<L"}
_UNDEFINED_LENGTH = 0xFFFFFFFF


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom")


class DicomTags:
    """Raw elements by tag. Building pydicom's Dataset for each of a field's points would triple the time."""

    def __init__(self, elements: dict[int, Any], encoding: list[str]) -> None:
        self._elements, self._encoding = elements, encoding

    def text(self, tag: int) -> str:
        element = self._elements.get(tag)
        if element is None or not element.value:
            return "0" if element is not None and element.value == 0 else ""
        if not isinstance(element.value, bytes):
            return str(element.value).strip()
        from pydicom.charset import decode_bytes
        from pydicom.datadict import dictionary_VR

        kind = element.VR if element.VR not in (None, "UN") else dictionary_VR(tag)
        if kind in _BINARY:
            return f"{struct.unpack_from(_BINARY[kind], element.value)[0]:.7g}"
        return decode_bytes(element.value, self._encoding, set()).strip(" \0")

    def items(self, tag: int) -> list["DicomTags"]:
        element = self._elements.get(tag)
        if element is None or not element.value:
            return []
        if not isinstance(element.value, bytes):
            return [DicomTags({int(tag): raw for tag, raw in item.items()}, self._encoding) for item in element.value]
        from pydicom.filereader import data_element_generator

        stream, items = BytesIO(element.value), []
        is_implicit = element.is_implicit_VR or element.VR == "UN"
        while head := stream.read(8):
            length = int.from_bytes(head[4:], "little")
            content = stream if length == _UNDEFINED_LENGTH else BytesIO(stream.read(length))
            raws = data_element_generator(content, is_implicit, True)
            items.append(DicomTags({int(raw.tag): raw for raw in raws}, self._encoding))
        return items


def read_tags(path: Path) -> DicomTags:
    from pydicom import dcmread
    from pydicom.charset import convert_encodings

    dataset = dcmread(path, stop_before_pixels=True, force=True)
    if not any(tag in dataset for tag in (0x00080016, 0x00080060, 0x00100020, 0x00041220)):
        raise Unreadable("the file is not DICOM; export it again")
    if dataset.original_encoding[1] is False:
        raise Unreadable("big-endian DICOM is retired and not read; export it as little-endian")
    elements: dict[int, Any] = {int(tag): raw for tag, raw in dataset.items()}
    for raw in elements.values():
        if isinstance(raw.value, bytes) and getattr(raw, "length", 0) not in (0, len(raw.value), _UNDEFINED_LENGTH):
            raise Unreadable("the DICOM file is cut short; copy it again")
    return DicomTags(elements, convert_encodings(dataset.get("SpecificCharacterSet")))


def photograph_record(path: Path) -> Record:
    tags = read_tags(path)
    if not tags.text(0x00280010) or tags.text(0x00080060) in ("OPT", "OPV", "DOC"):
        raise OtherKind("a DICOM object that is not a photograph; export Ophthalmic Photography objects")
    taken = tags.text(0x0008002A)
    return {
        "patient_id": tags.text(0x00100020),
        "birth_date": tags.text(0x00100030),
        "eye": tags.text(0x00200062) or tags.text(0x00200060),
        "date": taken[:8] or tags.text(0x00080023) or tags.text(0x00080020),
        "time": taken[8:14] or tags.text(0x00080033),
        "image_type": tags.text(0x00080008),
    }
