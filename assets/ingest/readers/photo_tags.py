"""What a DICOM image says of itself: whose it is, when it was taken, and what kind of image it is."""

import re

from arcuate.assets.ingest.readers.dicom import Attributes, items, patient_cells, text
from arcuate.assets.ingest.readers.record import DeviceRecord
from arcuate.assets.ingest.readers.refusals import OtherKind

# A date-time may stop after any part, and end in a zone. One that stops before the day dates nothing.
_DATE_TIME = re.compile(r"(\d{4,8})(\d{0,6})(?:\.\d+)?\s*(?:[+-]\d{4})?")
_WIDE_FIELD_CLASSES = ("1.2.840.10008.5.1.4.1.1.77.1.5.5", "1.2.840.10008.5.1.4.1.1.77.1.5.6")


def photograph_record(dataset: Attributes) -> DeviceRecord:
    if not text(dataset, "Rows"):
        raise OtherKind("a DICOM object that is not an image; export Ophthalmic Photography objects")
    stated = dataset.get("ImageType") or []
    image_type = [stated] if isinstance(stated, str) else list(stated)
    # The first two values say only whether it is original and primary.
    kinds = [value for value in image_type if value and value not in ("ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY")]
    if text(dataset, "SOPClassUID") in _WIDE_FIELD_CLASSES:
        kinds = ["wide field"]
    date, time = _taken(dataset, is_derived="DERIVED" in image_type)
    cells = {
        **patient_cells(dataset),
        "eye": text(dataset, "ImageLaterality") or text(dataset, "Laterality"),
        "date": date,
        "time": time,
        "modality": text(dataset, "Modality"),
        "image_type": " ".join(kinds),
        "camera": _camera(dataset),
        "burned_in_text": text(dataset, "BurnedInAnnotation"),
    }
    return DeviceRecord(cells)


def _taken(dataset: Attributes, is_derived: bool) -> tuple[str, str]:
    """The date and time. A derived image's content date is the day that it was converted, so it is never used."""
    date, time = text(dataset, "AcquisitionDateTime"), ""
    if parts := _DATE_TIME.fullmatch(date):
        date, time = parts.groups() if len(parts[1]) == len("YYYYMMDD") else ("", "")
    date = date or text(dataset, "AcquisitionDate") or text(dataset, "StudyDate")
    if not date and not is_derived:
        date = text(dataset, "ContentDate")
    return date, time or text(dataset, "ContentTime")


def _camera(dataset: Attributes) -> str:
    """The kind of device, by the standard's name for its code, or else by the file's."""
    from pydicom.sr.codedict import codes

    for device in items(dataset, "AcquisitionDeviceTypeCodeSequence"):
        names = {code.value: code.meaning for code in codes.CID4202.concepts.values()}
        return names.get(text(device, "CodeValue")) or text(device, "CodeMeaning") or text(device, "CodeValue")
    return ""
