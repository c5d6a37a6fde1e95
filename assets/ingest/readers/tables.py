"""Delimited text, Parquet and workbooks, as a header and chunks of cells."""

import codecs
import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from assets.ingest.batch import MAX_TABLE_BYTES, MAX_WORKBOOK_BYTES, Unreadable

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".psv", ".gz")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".pq")
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 18
BLOCK_BYTES = 8 << 20
CHUNK_ROWS = 4096
MAX_TITLE_ROWS = 50
DAMAGE = (pa.ArrowException, OSError, UnicodeError, csv.Error, zipfile.BadZipFile, CalamineError)
_ROW = re.compile(rf'((?:(?<![^{SEPARATORS}\r\n])"[^"]*"|[^\r\n])*+)(?:\r\n|\r|\n|$)')  # a quoted heading may wrap

HeaderScore = Callable[[list[str]], int]  # how many of a row's cells are known column names


class NoHeader(Unreadable):
    def __init__(self, rows: int) -> None:
        super().__init__("no row near the top names the feed's columns")
        self.rows = rows


@dataclass
class Chunk:
    columns: list[pa.Array]
    rows: np.ndarray  # as an editor or a spreadsheet numbers them
    widths: np.ndarray | None = None  # the cells in each row, if that is not the header's number


@dataclass
class Sheet:
    """`chunks` takes the places of the point columns, which Parquet may give as numbers and not as text."""

    header: list[str]
    chunks: Callable[[set[int]], Iterator[Chunk]] = field(repr=False)


def is_table(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def sheets(path: Path, score: HeaderScore) -> list[Sheet]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise Unreadable(f"the table is over the limit of {MAX_TABLE_BYTES >> 30} GiB; split it")
    suffix = path.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        return [_delimited(path, score)]
    return _workbook(path, score) if suffix in WORKBOOK_SUFFIXES else [_parquet(path)]


def _header_place(rows: list[list[str]], score: HeaderScore) -> int | None:
    scores = [score(row) for row in rows[:MAX_TITLE_ROWS]]
    # The first that is nearly the best: a title may hold one such word, and a second header may hold one more.
    return next((place for place, found in enumerate(scores) if 2 * found > max(scores)), None)


def _open(path: Path) -> Any:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def _delimited(path: Path, score: HeaderScore) -> Sheet:
    import chardet

    with _open(path) as file:
        head = file.read(HEAD_BYTES)
    encoding = chardet.detect(head, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise Unreadable("the file is not text; export it again as CSV in UTF-8")
    text = head.decode(encoding, errors="replace")
    top = list(islice(_ROW.finditer(text), MAX_TITLE_ROWS))
    place = _header_place([re.split(f"[{SEPARATORS}]", row[1]) for row in top], score)
    if place is None:
        raise NoHeader(sum(map(bool, text.splitlines())) - 1)
    header_row, skipped = " ".join(top[place][1].splitlines()), len(text[: top[place].end()].encode().splitlines())
    # Only the header's shape is sniffed: its words may hold quotes, and data rows hold decimal commas.
    shape = re.sub(f'"[^"]*"|[^{SEPARATORS}]+', "x", header_row)
    separator = csv.Sniffer().sniff(f"{shape}{',' if shape == 'x' else ''}\n", SEPARATORS).delimiter
    header = next(csv.reader([header_row], delimiter=separator, skipinitialspace=True))
    names = [str(number) for number in range(len(header))]

    def refuse_open_quote(cells: pa.Array, rows: np.ndarray) -> None:
        """A cell that holds another whole row would make that row vanish."""
        if len(header) > 1 and pc.any(pc.match_substring(cells, "\n")).as_py():
            for row, cell in zip(rows, cells.to_pylist(), strict=False):
                if any(line.count(separator.encode()) >= len(header) - 1 for line in cell.split(b"\n")[1:]):
                    raise Unreadable(f"row {row} opens a quote that runs over the rows below; close it")

    def chunks(numeric: set[int]) -> Iterator[Chunk]:
        if len(head) < HEAD_BYTES and not text[top[place].end() :].strip():
            return  # only a header, which Arrow takes for an error
        ragged: dict[int, str] = {}

        def hold(row: Any) -> str:
            ragged[row.number] = row.text
            return "skip"

        with _open(path) as file:
            is_utf8 = codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig")
            reader = pacsv.open_csv(
                file,
                pacsv.ReadOptions(
                    use_threads=False,  # or a ragged row would not know its number
                    block_size=BLOCK_BYTES,
                    skip_rows=skipped,
                    column_names=names,
                    encoding="utf8" if is_utf8 else encoding,
                ),
                pacsv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=hold
                ),
                pacsv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
            )
            last = skipped
            for batch in reader:
                rows = np.setdiff1d(np.arange(last + 1, last + 1 + len(batch) + len(ragged)), list(ragged))
                if len(batch):
                    last = int(rows[len(batch) - 1])
                    columns = batch.columns
                    for number in {*range(len(header))} - numeric | {len(header) - 1}:
                        refuse_open_quote(columns[number], rows)
                    yield Chunk(columns, rows[: len(batch)])
        if ragged:
            refuse_open_quote(pa.array(ragged.values(), pa.binary()), np.array(list(ragged)))
            yield _ragged(ragged, separator, len(header), regular=last - skipped - sum(row < last for row in ragged))

    return Sheet(header, chunks)


def _ragged(texts: dict[int, str], separator: str, width: int, regular: int) -> Chunk:
    """Rows with more or fewer cells than the header, cut or filled to its width."""
    rows = [
        next(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), []) for text in texts.values()
    ]
    # Empty cells past the end are harmless if most rows have them. In one row alone, its values have shifted.
    usual, count = Counter(map(len, rows)).most_common(1)[0]
    for row in rows:
        if not "".join(row).strip() or (count > regular and len(row) == usual and not "".join(row[width:]).strip()):
            del row[width:]
    columns = [pa.array([row[place] if place < len(row) else "" for row in rows]) for place in range(width)]
    return Chunk(columns, np.array(list(texts)), np.array([len(row) for row in rows]))


def _parquet(path: Path) -> Sheet:
    file = pq.ParquetFile(path)

    def as_cells(column: pa.Array, as_number: bool) -> pa.Array:
        if pa.types.is_nested(column.type):
            return pa.array([" ".join(map(str, cell or ())) for cell in column.to_pylist()], pa.string())
        if as_number:
            return column.cast(pa.float32(), safe=False)
        if pa.types.is_float64(column.type) and pc.all(pc.equal(column, pc.floor(column))).as_py():
            column = column.cast(pa.int64(), safe=False)  # a long id must not become 1.2e+11
        is_bytes = (
            pa.types.is_binary(column.type)
            or pa.types.is_large_binary(column.type)
            or pa.types.is_fixed_size_binary(column.type)
        )
        return column.cast(pa.binary() if is_bytes else pa.string())

    def chunks(numeric: set[int]) -> Iterator[Chunk]:
        types = [file.schema_arrow.types[place] for place in numeric]
        if not all(pa.types.is_floating(t) or pa.types.is_integer(t) or pa.types.is_null(t) for t in types):
            numeric = set()
        first = 1
        for batch in file.iter_batches(CHUNK_ROWS):
            columns = [as_cells(column, place in numeric) for place, column in enumerate(batch.columns)]
            yield Chunk(columns, np.arange(first, first + len(batch)))
            first += len(batch)

    return Sheet(file.schema_arrow.names, chunks)


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _workbook(path: Path, score: HeaderScore) -> list[Sheet]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise Unreadable(f"the workbook unzips to over {MAX_WORKBOOK_BYTES >> 30} GiB; save it as CSV")
    book = CalamineWorkbook.from_path(path)
    found, others = [], []
    for name in book.sheet_names:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        top = [list(map(_cell_text, row)) for row in rows[:MAX_TITLE_ROWS]]
        place = _header_place(top, score)
        # A cover sheet or a list of columns is passed over. One that may hold records is counted, header or not.
        has_values = sum(sum(bool(re.search(r"\d", cell)) for cell in row) > 1 for row in top) > 1
        if place is not None and (score(top[place]) > 1 or len(book.sheet_names) == 1):
            found.append(_worksheet(rows, place))
        elif has_values:
            others.append(_worksheet([[""] * len(rows[0]), *rows], 0))
    if not found:
        raise NoHeader(sum(len(chunk.rows) for sheet in others for chunk in sheet.chunks(set())))
    return found + others


def _worksheet(rows: list[list[Any]], place: int) -> Sheet:
    def chunks(numeric: set[int]) -> Iterator[Chunk]:
        for start in range(place + 1, len(rows), CHUNK_ROWS):
            part = rows[start : start + CHUNK_ROWS]
            columns = [pa.array(map(_cell_text, cells), pa.string()) for cells in zip(*part, strict=True)]
            yield Chunk(columns, np.arange(len(part)) + start + 1)

    return Sheet(list(map(_cell_text, rows[place])), chunks)
