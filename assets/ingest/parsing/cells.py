"""One cell's text to its value, strictly. Each parser gets trimmed text that is not a missing-value mark."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.ml.geometry.grid import BELOW_ZERO_DB

MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "\\n", "<na>", "nat"}
MAX_ID_LENGTH = 128
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a\x00]")
_EXCEL_TEXT = re.compile(r"""="(.*)"|'([^']*)""")  # two ways of telling a spreadsheet "this is text"


def trimmed(text: str) -> str:
    """Without the spaces, quotes and invisible marks that editors leave round a value."""
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text = text.strip()
    if text[:1].isalnum():
        return text
    if text[:1] in "='" and (match := _EXCEL_TEXT.fullmatch(text)):
        return (match[1] or match[2] or "").strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def as_file_name(text: str) -> str:
    """Trimmed, but with every letter as it is on disk."""
    return trimmed(text) if text.isascii() else text.strip().strip('"\ufeff')


@lru_cache(maxsize=4096)
def squashed(text: str) -> str:
    """Lower case with letters and digits only: how headers and words are compared."""
    return re.sub(r"[\W_]+", "", trimmed(text).lower())


def carried(name: str) -> str:
    """What a batch calls one of the site's own columns, apart from those that Arcuate reads."""
    return f"carried {name}"


class ParsedColumn(NamedTuple):
    """A column's values, which are null where a cell is empty or cannot be read."""

    values: pa.Array
    problems: dict[int, Unreadable]  # by the row's place


class ParsedPoints(NamedTuple):
    """Columns of numbers as a matrix."""

    values: np.ndarray
    is_unreadable: np.ndarray  # for each row, whether it holds a cell that is not a number


class Distinct:
    """A column as its distinct texts, so that each is parsed once however many rows hold it."""

    def __init__(
        self, column: pa.Array | pa.ChunkedArray, tidy: Callable[[str], str] = trimmed, missing: set[str] = MISSING
    ) -> None:
        column = column.cast(pa.binary())
        distinct = pc.unique(column)
        self.places: np.ndarray = np.asarray(pc.index_in(column, distinct))
        texts = (tidy((raw or b"").decode(errors="replace")) for raw in distinct.to_pylist())
        self.texts = [None if text.lower() in missing else text for text in texts]

    def parse(self, parser: Callable[[str], Any], type_: pa.DataType) -> ParsedColumn:
        """The values, and the problem of each row that has one."""
        values, problems = [], {}
        for place, text in enumerate(self.texts):
            try:
                values.append(None if text is None else parser(text))
            except Unreadable as problem:
                values.append(None)
                problems[place] = problem.with_traceback(None)
        rows = np.flatnonzero(np.isin(self.places, list(problems))).tolist() if problems else []
        return ParsedColumn(
            values=pa.array(values, type_).take(self.places),
            problems={row: problems[self.places[row]] for row in rows},
        )

    def text_at(self, row: int) -> str:
        return self.texts[self.places[row]] or ""


def can_parse(parser: Callable[[str], Any], text: str) -> bool:
    try:
        parser(text)
    except Unreadable:
        return False
    return True


@lru_cache(maxsize=1 << 14)  # the same ones recur in every file
def number(text: str) -> float:
    """With a decimal point or a decimal comma, and perhaps a unit: "3,5 mm" is 3.5."""
    text = text.lower().replace("−", "-").replace("–", "-")
    text = re.sub(r"\s*(db|mm|[μu]m)$", "", text)
    if not _NUMBER.fullmatch(text):
        raise Unreadable("is not a number")
    return float(text.replace(",", "."))


def sensitivity(text: str) -> float:
    """In dB. Devices write "<0" where even the brightest light was not seen."""
    return BELOW_ZERO_DB if text.replace(" ", "") == "<0" else number(text)


def points(columns: list[pa.Array], parser: Callable[[str], float]) -> ParsedPoints:
    """Parse many columns of numbers at once, such as a field's points."""
    column = pa.chunked_array(columns)
    rows = len(columns[0])
    unreadable = np.zeros(rows, bool)
    if pa.types.is_floating(column.type):
        return ParsedPoints(np.ascontiguousarray(column.to_numpy().reshape(-1, rows).T), unreadable)
    encoded = column.cast(pa.binary()).dictionary_encode(null_encoding="encode").combine_chunks()
    # Arrow converts the plain numbers among the distinct texts; the parser judges the few others.
    texts = pc.replace_substring(encoded.dictionary, ",", ".")
    is_plain = pc.match_substring_regex(texts, r"^-?\d{1,9}(\.\d+)?$").fill_null(False)
    values = np.array(pc.if_else(is_plain, texts, None).cast(pa.float32()), np.float32)
    others = np.flatnonzero(~np.asarray(is_plain))
    parsed, problems = Distinct(encoded.dictionary.take(others)).parse(parser, pa.float32())
    values[others] = np.asarray(parsed)
    places = np.asarray(encoded.indices).reshape(-1, rows)
    if problems:
        unreadable = np.asarray(np.isin(places, others[list(problems)]).any(0))
    return ParsedPoints(np.ascontiguousarray(values.take(places).T), unreadable)


def patient_id(text: str) -> str:
    """The id as text, less the `.0` that a number column gives it. One that may have lost digits is refused."""
    if text.isalnum() and text.isascii() and len(text) <= MAX_ID_LENGTH:
        return text
    # R writes 100000 as 1e+05, and a spreadsheet writes 123456789012 as 1.23457E+11. Which digits went is unknown.
    if re.fullmatch(r"-?\d+([.,]\d+e\+?|e\+)\d+", text, re.IGNORECASE):
        raise Unreadable("was turned into scientific notation; export the column as text")
    if re.fullmatch(r"\d{1,3}[.,]000", text):
        raise Unreadable("may have a thousands separator or decimals; export the column as text")
    if "\ufffd" in text or not text.isprintable() or len(text) > MAX_ID_LENGTH:
        raise Unreadable("is too long or has characters that cannot be read; save the file as UTF-8")
    return match[1] if (match := re.fullmatch(r"(\d+)[.,]0+", text)) else text
