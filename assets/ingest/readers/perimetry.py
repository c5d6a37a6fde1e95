"""Humphrey fields from DICOM OPV, from FORUM's XML form of it, and from legacy HFA XML."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol
from xml.etree.ElementTree import Element

import numpy as np

from assets.ingest.batch import MAX_XML_DEPTH, OtherKind, Record, Unreadable
from assets.ingest.readers import dicom
from ml import grid

_PLACE = {xy: place for place, xy in enumerate(grid.XY_24_2)}
_PATTERNS = {"111800": "24-2", "OPVTP128": "24-2C", "111802": "30-2"}
_STRATEGIES = {"111815": "SITA Standard", "111817": "SITA Fast", "OPVTS101": "SITA Faster"}
_OTHER_PATTERNS = ("111801", "111803", "111804", "OPVTP117", "OPVTP118")
_GHT = {
    "111847": "ONL",
    "111848": "BL",
    "111849": "Abnormally high",
    "111850": "General reduction",
    "111851": "BL",
    "125112009": "WNL",
    "M-00101": "WNL",
}
_POINT_COUNTS = {54: "24-2", 64: "24-2C", 76: "30-2"}
SIZE_III_DEG2 = 0.1475
EXPORT_OPV = "export fields as DICOM OPV (SOP class 1.2.840.10008.5.1.4.1.1.80.1) or as XML"


class Tags(Protocol):
    """A DICOM data set, in either form. Only the tags asked for are ever looked at."""

    def text(self, tag: int) -> str: ...
    def items(self, tag: int) -> Sequence["Tags"]: ...


def _grid(points: Iterable[tuple[str, str, str | float]], eye: str) -> np.ndarray:
    """Values placed by coordinate, with a left eye mirrored. Points off the 24-2 grid are left out."""
    values = np.full(len(_PLACE), np.nan, np.float32)
    try:
        for x, y, value in points:
            place = _PLACE.get((round(float(x)) * (-1 if eye == "L" else 1), round(float(y))))
            if place is not None and value != "":
                values[place] = float(value)
    except (ValueError, OverflowError):
        raise Unreadable("a point's place or value is not a number") from None
    return values


def _at(tags: Tags, *path: int) -> str:
    for tag in path[:-1]:
        if not (items := tags.items(tag)):
            return ""
        tags = items[0]
    return tags.text(path[-1])


def opv_record(tags: Tags) -> Record:
    points = tags.items(0x00240089)
    if not points:
        raise OtherKind(f"a DICOM object without a field's points, such as a PDF report; {EXPORT_OPV}")
    sides = {tags.text(0x00240113), tags.text(0x00200060)} - {""}
    if sides == {"B"}:
        raise OtherKind("a binocular field; export each eye's 24-2")
    if len(sides) > 1:
        raise Unreadable("the two laterality tags disagree")
    eye = "".join(sides)
    codes = [item.text(0x00080100) for item in tags.items(0x00400260)]
    pattern = next((_PATTERNS[code] for code in codes if code in _PATTERNS), _POINT_COUNTS.get(len(points)))
    others = [code for code in codes if code not in _PATTERNS]
    # SITA writes 0 of 0 catch trials beside its estimate.
    false_positives = f"{_at(tags, 0x00240034, 0x00240060)}/{_at(tags, 0x00240034, 0x00240056)}"
    if _at(tags, 0x00240034, 0x00240053) == "YES":
        estimate = _at(tags, 0x00240034, 0x00240054)
        false_positives = estimate and f"{estimate}%"
    results = [item for group in tags.items(0x00240320) for item in group.items(0x00240325)]
    ght = [_at(item, 0x0040A168, 0x00080100) for item in results if _at(item, 0x0040A043, 0x00080100) == "111855"]
    area = tags.text(0x00240025)
    places = [(point.text(0x00240090), point.text(0x00240091), point) for point in points]
    return {
        "patient_id": tags.text(0x00100020),
        "birth_date": tags.text(0x00100030),
        "eye": eye,
        "date": tags.text(0x00400244) or tags.text(0x00080020),
        "time": tags.text(0x00400245) if tags.text(0x00400244) else tags.text(0x00080030),
        "pattern": "other" if set(codes) & set(_OTHER_PATTERNS) else pattern or "other",
        "strategy": next((_STRATEGIES[code] for code in codes if code in _STRATEGIES), "other" if others else ""),
        "stimulus": area and ("III" if math.isclose(float(area), SIZE_III_DEG2, rel_tol=0.1) else "other"),
        "fixation_losses": f"{_at(tags, 0x00240032, 0x00240036)}/{_at(tags, 0x00240032, 0x00240035)}",
        "false_positives": false_positives,
        "md": _at(tags, 0x00240064, 0x00240066),
        "psd": _at(tags, 0x00240064, 0x00240068),
        "psd_p": _at(tags, 0x00240064, 0x00240085, 0x00240073),
        "ght": _GHT.get(ght[0]) if ght else None,
        "sens": _grid(
            (
                (x, y, grid.BELOW_ZERO_DB if p.text(0x00240093) == "NOT SEEN" else p.text(0x00240094))
                for x, y, p in places
            ),
            eye,
        ),
        "td": _grid(((x, y, _at(point, 0x00240097, 0x00240092)) for x, y, point in places), eye),
    }


def read_dicom(path: Path) -> list[Record]:
    return [opv_record(dicom.read_tags(path))]


class _XmlTags:
    def __init__(self, element: Element) -> None:
        self._children = {child.get("tag", "").upper(): child for child in element}

    def text(self, tag: int) -> str:
        child = self._children.get(f"{tag:08X}")
        return "" if child is None else (child.text or "").strip() or _text(child, "Value")

    def items(self, tag: int) -> list[Tags]:
        return [_XmlTags(item) for item in self._children.get(f"{tag:08X}", ())]


def _parse_xml(path: Path) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    depth = 0
    try:
        with path.open("rb") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                depth += 1 if event == "start" else -1
                element.tag = element.tag.rpartition("}")[2]
                if depth > MAX_XML_DEPTH:
                    raise Unreadable(f"the XML nests deeper than the limit of {MAX_XML_DEPTH}; export it again")
    except DefusedXmlException:
        raise Unreadable("the XML declares entities, which are refused; export it again") from None
    except ElementTree.ParseError as error:
        raise Unreadable(f"the XML is broken at line {error.position[0]}; export it again") from None
    return element


def read_xml(path: Path) -> list[Record]:
    root = _parse_xml(path)
    if root.tag == "HFA_EXPORT":
        records = [
            _hfa_record(patient, study, series)
            for patient in root.iter("PATIENT")
            for study in patient.iter("STUDY")
            for series in study.iter("SERIES")
        ]
        if records:
            return records
    elif any(child.get("tag") for child in root):
        return [opv_record(_XmlTags(root))]
    raise Unreadable(f"the XML holds no FORUM or HFA field; {EXPORT_OPV}")


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _hfa_record(patient: Element, study: Element, series: Element) -> Record:
    def find(path: str) -> str:
        return _text(series, f".//{path}")

    eye = {"0": "L", "1": "R"}.get(_text(series, "SITE"), "")
    name = _text(series, "DISPLAY_NAME")  # such as "SS-24-2 Thr"
    false_positives = f"{find('FALSE_POSITIVES/ERRORS')}/{find('FALSE_POSITIVES/TRIALS')}"
    if find("FALSE_POSITIVE_METHOD") == "1":
        false_positives = find("FALSE_POSITIVE_PERCENT") and f"{find('FALSE_POSITIVE_PERCENT')}%"
    record: Record = {
        "patient_id": _text(patient, "PATIENT_ID"),
        "birth_date": _text(patient, "BIRTH_DATE"),
        "eye": eye,
        "date": _text(study, "VISIT_DATE"),
        "time": find("EXAM_TIME"),
        "pattern": name or _POINT_COUNTS.get(len(series.findall(".//THRESHOLD_XY_LOCATION")), "other"),
        "strategy": name.partition("-")[0],
        "stimulus": "" if find("STATPAC_STATUS") in ("", "1") else "other",
        "fixation_losses": f"{find('FIXATION_CHECK/ERRORS')}/{find('FIXATION_CHECK/TRIALS')}",
        "false_positives": false_positives,
        "md": find("GLOBAL_INDICES/MD"),
        "psd": find("GLOBAL_INDICES/PSD"),
        "psd_p": dict(zip("012345", (0, 10, 5, 2, 1, 0.5), strict=True)).get(find("PSD_PROBABILITY")),
        "ght": "" if find("GHT").lstrip("-").isdecimal() else find("GHT"),  # its number codes are unpublished
    }
    try:  # one file may hold many fields, and a bad one must not take the rest with it
        record["sens"] = _grid(
            (
                (
                    _text(p, "X"),
                    _text(p, "Y"),
                    grid.BELOW_ZERO_DB if _text(p, "RESULT_1") == "2" else _text(p, "THRESHOLD_1"),
                )
                for p in series.iter("THRESHOLD_XY_LOCATION")
            ),
            eye,
        )
        record["td"] = _grid(
            (
                (_text(p, "X"), _text(p, "Y"), _text(p, "TOTAL_DEVIATION_VALUE"))
                for p in series.iter("TOTAL_DEV_XY_LOCATION")
            ),
            eye,
        )
    except Unreadable as problem:
        record["problem"] = str(problem)
    return record
