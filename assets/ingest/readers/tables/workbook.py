"""An xlsx workbook's sheets.

Calamine reads the values. It does not tell which cells show a percent sign, nor which day is day zero,
so those two are looked up in the workbook's XML.
"""

import datetime
import posixpath
import re
import zlib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.readers.tables.sheet import (
    CHUNK_ROWS,
    DAY_ZERO,
    MAX_TITLE_ROWS,
    Chunk,
    HeaderScore,
    NoHeader,
    Sheet,
    find_header,
    is_blank,
)

MAX_WORKBOOK_BYTES = 1 << 30  # once unzipped
DAY_ZERO_1904 = datetime.date(1904, 1, 1)
BUILT_IN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}  # a workbook gives these by number alone
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\\.')
_FORMAT_PADDING = re.compile(r"[_*].")  # _% leaves a gap as wide as the sign, and shows none

Rows = list[list[Any]]


def read_workbook(path: Path, score: HeaderScore) -> list[Sheet]:
    """Every sheet, with a header or without. If none has one, it raises `NoHeader`."""
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise Unreadable(f"the workbook unzips to over {MAX_WORKBOOK_BYTES >> 30} GiB; save it as CSV")
        try:
            with CalamineWorkbook.from_path(path) as book:
                sheets = list(_read_worksheets(book, archive, score))
        except (ElementTree.ParseError, expat.ExpatError, KeyError, ValueError, zlib.error):
            raise Unreadable("the workbook is damaged; open it and save it again") from None
    if not any(sheet.header for sheet in sheets):
        raise NoHeader(rows=sum(1 for sheet in sheets for row in sheet.above.values() if not is_blank(row)))
    return sheets


def _read_worksheets(book: CalamineWorkbook, archive: ZipFile, score: HeaderScore) -> Iterator[Sheet]:
    book_part = _linked_parts(archive, "")["officeDocument"]
    book_xml = ElementTree.fromstring(archive.read(book_part))
    parts = _linked_parts(archive, book_part)
    factors = _percent_factors(archive.read(parts["styles"])) if "styles" in parts else {}
    is_1904 = any(found.get("date1904") in ("1", "true") for found in book_xml.iterfind("{*}workbookPr"))
    # Beside other sheets, one known name is no header: it is a cover sheet or a list of columns.
    min_score = 1 if len(book.sheet_names) == 1 else 2

    for entry in book_xml.iterfind("{*}sheets/{*}sheet"):
        worksheet = book.get_sheet_by_name(entry.attrib["name"], load_merged_cells=False)
        rows: Rows = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
        if factors:
            (link,) = (value for name, value in entry.items() if name.endswith("}id"))
            _write_percents(rows, _styled_cells(archive, parts[link], set(factors)), factors)
        top_rows = [_row_text(row) for row in rows[:MAX_TITLE_ROWS]]
        place = find_header(top_rows, score)
        if place is not None and score(top_rows[place]) < min_score:
            place = None
        yield _as_sheet(
            rows, header_place=place, height=_height(worksheet), day_zero=DAY_ZERO_1904 if is_1904 else DAY_ZERO
        )


def _height(worksheet: CalamineSheet) -> int:
    return 0 if worksheet.end is None else worksheet.end[0] + 1


def _as_sheet(rows: Rows, header_place: int | None, height: int, day_zero: datetime.date) -> Sheet:
    rows_above = len(rows) if header_place is None else header_place
    return Sheet(
        header=[] if header_place is None else _row_text(rows[header_place]),
        above=dict(enumerate(map(_row_text, rows[:rows_above]), 1)),
        chunks=lambda numeric: _read_chunks(rows, first_place=rows_above + 1),
        count_rows=lambda: height,
        day_zero=day_zero,
    )


def _read_chunks(rows: Rows, first_place: int) -> Iterator[Chunk]:
    for start in range(first_place, len(rows), CHUNK_ROWS):
        part = rows[start : start + CHUNK_ROWS]
        columns = [pa.array(map(_cell_text, cells), pa.string()) for cells in zip(*part, strict=True)]
        yield Chunk(columns, np.arange(len(part)) + start + 1)


def _row_text(row: list[Any]) -> list[str]:
    return [_cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else str(cell)
    return cell.value if isinstance(cell, CellError) else str(cell)


def _linked_parts(archive: ZipFile, part: str) -> dict[str, str]:
    """The archive's members that `part` links to, by each link's id ("rId1") and by its kind ("styles")."""
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    folder, name = posixpath.split(part.replace("\\", "/").lower())
    links = ElementTree.fromstring(archive.read(members[posixpath.join(folder, "_rels", f"{name}.rels")]))
    parts = {}
    for link in links:
        target = posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"])).lstrip("/").lower()
        if target in members:
            parts[link.attrib["Id"]] = parts[posixpath.basename(link.attrib["Type"])] = members[target]
    return parts


def _percent_factors(styles_xml: bytes) -> dict[str, int]:
    """For each cell style that shows a percent sign, what it multiplies the stored number by."""
    styles = ElementTree.fromstring(styles_xml)
    formats = BUILT_IN_PERCENT_FORMATS | {
        found.get("numFmtId", ""): found.get("formatCode", "") for found in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    factors = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        number_format = formats.get(style.get("numFmtId", ""), "")
        if "%" in _FORMAT_PADDING.sub("", _FORMAT_LITERAL.sub("", number_format)):
            factors[str(number)] = 100
        elif "%" in "".join(_FORMAT_LITERAL.findall(number_format)):
            factors[str(number)] = 1
    return factors


def _styled_cells(archive: ZipFile, part: str, styles: set[str]) -> list[tuple[int, int, str]]:
    """The row and column, from 0, and the style of each cell that has one of `styles`."""
    cells = []
    # A row or a cell without an address follows the one before it.
    row_number, last_address, steps = 0, "A", -1

    def visit(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row_number, last_address, steps
        if tag.endswith("main}c"):
            last_address, steps = (attributes["r"], 0) if "r" in attributes else (last_address, steps + 1)
            if (style := attributes.get("s", "0")) in styles:
                cells.append((row_number - 1, _column_place(last_address) + steps, style))
        elif tag.endswith("main}row"):
            row_number, last_address, steps = int(attributes.get("r", row_number + 1)), "A", -1

    parser = expat.ParserCreate(namespace_separator="}")  # builds no tree: a sheet has millions of elements
    parser.StartElementHandler = visit
    with archive.open(part) as file:
        parser.ParseFile(file)
    return cells


def _column_place(address: str) -> int:
    """0 for "A7", and 27 for "AB7"."""
    number = 0
    for letter in address.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _write_percents(rows: Rows, cells: list[tuple[int, int, str]], factors: dict[str, int]) -> None:
    """Replace the numbers among `cells` with text such as "28%"."""
    for row, column, style in cells:
        has_value = row < len(rows) and column < len(rows[row])  # empty cells have styles too
        if has_value and type(rows[row][column]) in (int, float):
            # A spreadsheet keeps 15 digits; beyond them is binary noise.
            percent = Decimal(f"{rows[row][column]:.15g}") * factors[style]
            rows[row][column] = f"{percent.normalize():f}%"
