"""Opening DICOM through pydicom, and taking attributes by keyword.

Only the attributes asked for are looked at, so the earlier names and ids in a file's history never are.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from pydicom import dcmread

from arcuate.assets.ingest.readers.refusals import Unreadable

_UNDEFINED_LENGTH = 0xFFFFFFFF


class Attributes(Protocol):
    """A DICOM data set: pydicom's, or one that FORUM wrote as XML."""

    def get(self, keyword: str, /) -> Any: ...


def read_attributes(path: Path) -> Attributes:
    """All but the pixels."""
    dataset = dcmread(path, stop_before_pixels=True, force=True)
    if not any(keyword in dataset for keyword in ("SOPClassUID", "Modality", "PatientID", "DirectoryRecordSequence")):
        raise Unreadable("the file is not DICOM; export it again")
    # pydicom takes a value that ends early for a short one.
    for element in dataset.values():
        stated_length = getattr(element, "length", 0)
        if isinstance(element.value, bytes) and stated_length not in (0, len(element.value), _UNDEFINED_LENGTH):
            raise Unreadable("the DICOM file is cut short; copy it again")
    return dataset


def items(dataset: Attributes, keyword: str) -> Sequence[Attributes]:
    """A sequence's items, or none if it is absent."""
    return dataset.get(keyword) or ()


def text(dataset: Attributes, *keywords: str) -> str:
    """An attribute as text, or "" if it is absent. Earlier keywords name the sequences whose first item holds it."""
    for keyword in keywords[:-1]:
        if not (inner := items(dataset, keyword)):
            return ""
        dataset = inner[0]
    value = dataset.get(keywords[-1])
    if isinstance(value, float):
        return f"{value:.7g}"  # the digits that a 32-bit float has
    return "" if value is None else str(value).strip(" \0")


def patient_cells(dataset: Attributes) -> dict[str, str]:
    """Whose file it is, under the plain table layout's column names."""
    return {
        "patient_id": text(dataset, "PatientID"),
        "issuer": text(dataset, "IssuerOfPatientID"),
        "birth_date": text(dataset, "PatientBirthDate"),
    }
