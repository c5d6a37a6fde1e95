"""Telling a title above the header from a record, which sorting a whole file leaves there."""

import re

from arcuate.assets.ingest.parsing import cells, vocabularies
from arcuate.assets.ingest.parsing.column_names import LIST_COLUMNS
from arcuate.assets.ingest.parsing.layout import Layout
from arcuate.assets.ingest.readers.tables import Sheet

ABOVE_THE_HEADER = (
    "the row holds a record, but stands above the header or on a sheet without one; "
    "put the header at the top, or remove the sheet"
)
MIN_CELLS_OF_NUMBERS = 5
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d\S*")
_CODE = {"diagnoses": r"[A-Z]\d\d\.?\w*|\d{3}\.\d\d?", "procedures": r"\d{5}(-\w\w)?"}
_HEADINGS_OF_A_SUMMARY = {"count", "total", "n", "patients", "frequency"}


def records_above_header(sheet: Sheet, layout: Layout | None, feed: str) -> list[int]:
    """The numbers of those rows above the header, or of a sheet without one, that hold a record."""
    id_place = layout.cells.get("patient_id", layout.cells.get("person_id", 0)) if layout else 0
    rows = {number: list(map(cells.trimmed, row)) for number, row in sheet.above.items()}
    if not sheet.header and any(map(_heads_a_summary, rows.values())):
        return []
    found = []
    for number, row in rows.items():
        given_id = row[id_place] if id_place < len(row) else ""
        others = [cell for place, cell in enumerate(row) if cell and place != id_place]
        holds_data = _is_an_entry(given_id, others) if feed in LIST_COLUMNS else _is_a_record(given_id, others, feed)
        if holds_data:
            found.append(number)
    return found


def _has_digit(text: str) -> bool:
    return any(letter.isdecimal() for letter in text)


def _heads_a_summary(row: list[str]) -> bool:
    return not _has_digit("".join(row)) and bool(_HEADINGS_OF_A_SUMMARY & set(map(cells.squashed, row)))


def _is_like_an_id(text: str) -> bool:
    """One word with a digit, or groups that are mostly digits, as in "RJ 1201"."""
    if _DATE.search(text) or re.search("[:#=]", text):
        return False
    letters = text.replace(" ", "")
    return _has_digit(text) if letters == text else len(re.findall(r"\d", text)) >= len(letters) / 2


def _is_a_record(given_id: str, others: list[str], feed: str) -> bool:
    def is_eye_or_code(cell: str) -> bool:
        return cells.can_parse(vocabularies.EYE, cell) or (feed in _CODE and bool(re.fullmatch(_CODE[feed], cell)))

    with_digits = len([cell for cell in others if _has_digit(cell)])
    is_mostly_numbers = with_digits >= max(MIN_CELLS_OF_NUMBERS, len(others) / 2)
    has_value = any(map(is_eye_or_code, [*others, given_id])) and bool(others) and not given_id.endswith(":")
    return is_mostly_numbers or has_value or (_is_like_an_id(given_id) and with_digits > 0)


def _is_an_entry(given_id: str, others: list[str]) -> bool:
    """In a list, only a phrase with no number but a date's is a title: a lost entry would readmit a patient."""
    if given_id.startswith("sep=") or not (given_id or others):
        return False
    words = _DATE.sub("", given_id).split()
    numbers = [word for word in words if _has_digit(word) and not re.fullmatch(r"\W*(20\d\d|\d\d?)\W*", word)]
    is_title = len(given_id.split()) > 1 and not numbers and not _is_like_an_id(given_id)
    return not is_title or _has_digit(given_id.split()[0])
