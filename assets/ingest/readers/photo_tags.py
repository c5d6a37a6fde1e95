"""What a DICOM image says of itself: whose it is, when it was taken, and what kind of image it is."""

import re

from pydicom.sr.codedict import codes

from arcuate.assets.ingest.readers.dicom import Attributes, items, patient_cells, text
from arcuate.assets.ingest.readers.record import DeviceRecord
from arcuate.assets.ingest.readers.refusals import OtherKind

# A date-time may stop after any part, and end in a zone. One that stops before the day dates nothing.
_DATE_TIME = re.compile(r"(\d{4,8})(\d{0,6})(?:\.\d+)?\s*(?:[+-]\d{4})?")
_KINDS_BY_CLASS = {
    "1.2.840.10008.5.1.4.1.1.77.1.5.4": "OCT",
    "1.2.840.10008.5.1.4.1.1.77.1.5.5": "wide field",
    "1.2.840.10008.5.1.4.1.1.77.1.5.6": "wide field",
    "1.2.840.10008.5.1.4.1.1.77.1.5.7": "OCT",
}
_NO_KIND = ("", "ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY", "STEREO L", "STEREO R", "OTHER")
_FRONT_OF_THE_EYE = re.compile("cornea|iris|lens|lid|conjunctiva|sclera|anterior", re.IGNORECASE)
_OLD_FUNDUS_CAMERA_CODE = "R-1021A"


def photograph_record(dataset: Attributes) -> DeviceRecord:
    """The image's tags as the cells of a table's row. A DICOM object that is no image raises `OtherKind`."""
    if not text(dataset, "Rows"):
        raise OtherKind("a DICOM object that is not an image; export Ophthalmic Photography objects")
    stated = dataset.get("ImageType") or []
    image_type = [stated] if isinstance(stated, str) else list(stated)
    date, time = _taken(dataset, is_derived="DERIVED" in image_type)
    cells = {
        **patient_cells(dataset),
        "eye": text(dataset, "ImageLaterality") or text(dataset, "Laterality"),
        "date": date,
        "time": time,
        "modality": text(dataset, "Modality"),
        "image_type": _kind(dataset, image_type),
        "camera": _camera(dataset),
        "burned_in_text": text(dataset, "BurnedInAnnotation"),
    }
    return DeviceRecord(cells)


def _kind(dataset: Attributes, image_type: list[str]) -> str:
    """What the image shows, or "" if nothing says."""
    if items(dataset, "ContrastBolusAgentSequence"):
        return "angiography"
    if _FRONT_OF_THE_EYE.search(text(dataset, "AnatomicRegionSequence", "CodeMeaning")):
        return "anterior segment"
    stated = " ".join(value for value in image_type if value not in _NO_KIND)
    return _KINDS_BY_CLASS.get(text(dataset, "SOPClassUID"), stated)


def _stated(dataset: Attributes, keyword: str) -> str:
    """A date, unless it is only zeros."""
    return text(dataset, keyword) if text(dataset, keyword).strip("0.") else ""


def _taken(dataset: Attributes, is_derived: bool) -> tuple[str, str]:
    """The date and time. A derived image's content date is the day that it was converted, so it is never used."""
    date = _stated(dataset, "AcquisitionDateTime")
    time = ""
    if parts := _DATE_TIME.fullmatch(date):
        date, time = parts.groups() if len(parts[1]) == len("YYYYMMDD") else ("", "")
    date = date or _stated(dataset, "AcquisitionDate") or _stated(dataset, "StudyDate")
    if not date and not is_derived:
        date = text(dataset, "ContentDate")
    return date, time or text(dataset, "ContentTime")


def _camera(dataset: Attributes) -> str:
    """The kind of device, by the standard's name for its code, or else by the file's."""
    for device in items(dataset, "AcquisitionDeviceTypeCodeSequence"):
        names = {code.value: code.meaning for code in codes.CID4202.concepts.values()}
        names[_OLD_FUNDUS_CAMERA_CODE] = "Fundus Camera"
        return names.get(text(device, "CodeValue")) or text(device, "CodeMeaning") or text(device, "CodeValue")
    return ""
