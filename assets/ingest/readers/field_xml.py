"""Visual fields from Zeiss's XML: DICOM as its archive FORUM writes it, and the older export of its HFA devices."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree
from pydicom.datadict import tag_for_keyword

from arcuate.assets.ingest.readers import opv
from arcuate.assets.ingest.readers.record import DeviceRecord, FieldPoint
from arcuate.assets.ingest.readers.refusals import Unreadable

MAX_XML_DEPTH = 64

_HFA_EYES = {"0": "OS", "1": "OD"}
_HFA_NOT_SEEN = "2"
# As the R package visualFields reads them (loadhfaxml). It gives 1 no meaning, and nor does any source that we found.
_HFA_PSD_LEVELS = {"": "", "0": "0", "2": "5%", "3": "2%", "4": "1%", "5": "0.5%"}


def read_fields(path: Path) -> list[DeviceRecord]:
    """The file's visual fields: one from FORUM, or any number from an HFA export."""
    root = _parse(path)
    if root.tag == "HFA_EXPORT":
        records = [
            _hfa_record(patient, study, series)
            for patient in root.iter("PATIENT")
            for study in patient.iter("STUDY")
            for series in study.iter("SERIES")
        ]
        if len(records) != len(root.findall(".//SERIES")):
            raise Unreadable("a SERIES stands outside a patient's STUDY; export the file again")
        if records:
            return records
    elif any(child.get("tag") for child in root):
        return [opv.field_record(_XmlAttributes(root))]
    raise Unreadable(f"the XML holds no FORUM or HFA field; {opv.EXPORT_OPV}")


def _parse(path: Path) -> Element:
    """The root element, with namespaces dropped."""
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


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


class _XmlAttributes:
    """FORUM's `<attr tag="00240090">` elements, by the keyword that pydicom has for each tag."""

    def __init__(self, element: Element) -> None:
        self._children = {child.get("tag", "").upper(): child for child in element}

    def get(self, keyword: str) -> "str | list[_XmlAttributes] | None":
        child = self._children.get(f"{tag_for_keyword(keyword):08X}")
        if child is None:
            return None
        if keyword.endswith("Sequence"):
            return [_XmlAttributes(item) for item in child]
        return (child.text or "").strip() or _text(child, "Value")


def _hfa_record(patient: Element, study: Element, series: Element) -> DeviceRecord:
    def find(path: str) -> str:
        return _text(series, f".//{path}")

    name = _text(series, "DISPLAY_NAME")  # such as "SS-24-2 Thr"; Full Threshold's prefix may be left out
    prefix = name.partition("-")[0]
    false_positives = f"{find('FALSE_POSITIVES/ERRORS')}/{find('FALSE_POSITIVES/TRIALS')}"
    if find("FALSE_POSITIVE_METHOD") == "1":
        false_positives = find("FALSE_POSITIVE_PERCENT") and f"{find('FALSE_POSITIVE_PERCENT')}%"
    cells = {
        "patient_id": _text(patient, "PATIENT_ID"),
        "birth_date": _text(patient, "BIRTH_DATE"),
        "eye": _HFA_EYES.get(_text(series, "SITE"), _text(series, "SITE")),
        "date": _text(study, "VISIT_DATE"),
        "time": find("EXAM_TIME"),
        "pattern": name,
        "strategy": "Full Threshold" if prefix.isdecimal() else prefix,
        "stimulus": "" if find("STATPAC_STATUS") in ("", "1") else "other",
        "fixation_losses": f"{find('FIXATION_CHECK/ERRORS')}/{find('FIXATION_CHECK/TRIALS')}",
        "false_positives": false_positives,
        "md": find("GLOBAL_INDICES/MD"),
        "psd": find("GLOBAL_INDICES/PSD"),
        "psd_p": _HFA_PSD_LEVELS.get(find("PSD_PROBABILITY"), f"code {find('PSD_PROBABILITY')}"),
        "ght": find("GHT"),
    }
    sensitivities = [
        FieldPoint(
            x=_text(point, "X"),
            y=_text(point, "Y"),
            sens="<0" if _text(point, "RESULT_1") == _HFA_NOT_SEEN else _text(point, "THRESHOLD_1"),
        )
        for point in series.iter("THRESHOLD_XY_LOCATION")
    ]
    deviations = [
        FieldPoint(x=_text(point, "X"), y=_text(point, "Y"), td=_text(point, "TOTAL_DEVIATION_VALUE"))
        for point in series.iter("TOTAL_DEV_XY_LOCATION")
    ]
    return DeviceRecord(cells, points=sensitivities + deviations)
