"""Diagnosis and procedure codes: which of a cell's words are codes, and of which system."""

import re
from typing import NamedTuple

ICD, CPT = "ICD", "CPT"  # ICD-9-CM and ICD-10-CM diagnoses; CPT and HCPCS procedures
ICD_10_PCS, ICD_9_PROCEDURES, OPCS_4, SNOMED = "ICD-10-PCS", "ICD-9 procedures", "OPCS-4", "SNOMED"
OMOP_CONCEPTS = "OMOP concepts"
SYSTEMS = (ICD, CPT, ICD_10_PCS, ICD_9_PROCEDURES, OPCS_4, SNOMED, OMOP_CONCEPTS)

_SNOMED = r"[1-9]\d{2,14}[01]0\d"  # the two digits before the last say that it is a concept
_PCS = r"[0-9B-HX][0-9A-HJ-NP-Z]{6}"
# Each feed's shapes, in the order that they are tried. The first group is the code.
_SHAPES = {
    "diagnoses": (
        (ICD, r"([A-Z]\d[0-9A-Z](?:\.?[0-9A-Z]{1,4})?|\d{3}(?:\.?\d\d?)?|E\d{3}\.\d)"),
        (SNOMED, f"({_SNOMED})"),
        (ICD_10_PCS, rf"((?=\d.*[A-Z]){_PCS})"),
        (ICD_9_PROCEDURES, r"(\d\d?\.\d\d?)"),
    ),
    "procedures": (
        (CPT, r"(\d{4}[0-9A-Z]|[A-Z]\d{4})(?:[LR]T|50)?"),
        (SNOMED, f"({_SNOMED})"),
        (ICD_10_PCS, rf"((?=0|.*[A-Z]){_PCS})"),
        (ICD_9_PROCEDURES, r"(\d\d?\.\d\d?|\d{4})"),
        (OPCS_4, r"([A-Z]\d\d(?:\.?\d)?)"),
    ),
}
# What a spreadsheet leaves of 361.00, which may hide an excluded disease.
_BARE_EYE_CATEGORY = re.compile(r"36[0-8]|377")


class Code(NamedTuple):
    """A diagnosis or procedure code, and its coding system."""

    system: str | None  # None if the word is no code
    code: str  # without its dot, marks or modifier; or else the word


def codes_in(cell: str, feed: str) -> list[Code]:
    """Each code in a cell.

    >>> codes_in("H36.0* E11.3†, H46.X", "diagnoses")
    [Code(system='ICD', code='H360'), Code(system='ICD', code='E113'), Code(system='ICD', code='H46')]
    """
    words = _diagnosis_words(cell.upper()) if feed == "diagnoses" else _procedure_words(cell.upper())
    return [_recognised(word, feed) for word in words] or [Code(None, cell)]


def _diagnosis_words(cell: str) -> list[str]:
    cell = re.sub(r"\b(\d{3}),(\d\d?)\b", r"\1.\2", cell)  # a decimal comma
    words = re.findall(r"[^\s,;|/†‡*+!]+", cell)
    # Coders end an incomplete code with a dash or a filler X.
    return [word[:3] + word[3:].rstrip("X.-–") for word in words if word.strip("-–")]


def _procedure_words(cell: str) -> list[str]:
    cell = re.sub(r"^(\d\d?),(\d\d?)$", r"\1.\2", cell)  # a decimal comma
    words = re.findall(r"[^\s,;|/:†‡*+-]+", re.sub(r"(?<=\d{5})[.,]0+\b", "", cell))
    return [word.rstrip(".") for word in words if len(word) != 2]  # two characters are a modifier


def _recognised(word: str, feed: str) -> Code:
    if not _BARE_EYE_CATEGORY.fullmatch(word):
        for system, shape in _SHAPES[feed]:
            if match := re.fullmatch(shape, word):
                code = f"0{match[1]}" if re.match(r"\d\.", word) else match[1]  # 08.20 as a number
                return Code(system, code.replace(".", ""))
    return Code(None, word)


def system_of_prefix(prefix: str, feed: str) -> str:
    """The system of an entry in the list of excluded codes, where the list does not say."""
    if re.fullmatch(_SNOMED, prefix):
        return SNOMED
    if feed == "diagnoses":
        return ICD
    if re.fullmatch(r"\d\d\.[\dx]*", prefix):
        return ICD_9_PROCEDURES
    if re.fullmatch(r"[A-Z]\d\d(\.[\dx]?)?", prefix):
        return OPCS_4
    return ICD_10_PCS if re.match(r"0\w{0,2}[A-Z]", prefix) else CPT
