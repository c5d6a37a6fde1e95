"""Delimited text as one sheet.

chardet names the encoding, CleverCSV scores the separators, and Arrow parses the rows. Finding the header is ours.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.readers.tables.sheet import (
    MAX_TITLE_ROWS,
    Chunk,
    HeaderScore,
    NoHeader,
    Sheet,
    find_header,
    is_blank,
)

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SEPARATORS = ",;\t|"
HEAD_BYTES = 256 << 10  # holds the titles, the header and the first records
BLOCK_BYTES = 2 << 20  # what Arrow parses at a time; more would not stay in the processor's cache
SCAN_BYTES = 64 << 10
ENCODING_BYTES = 256 << 20  # the first accent may come late, so most files are judged whole
SEPARATOR_SAMPLE_CHARACTERS = 4000  # of records; CleverCSV is slow on more

# One row, whatever its separator. A quoted cell may wrap over several lines.
_ROW = re.compile(rf'(?!\Z)((?:(?<![^{SEPARATORS}\r\n])(?:"[^"]*")+|[^"\r\n]+|")*+)(?:\r\n|\r|\n|\Z)')
_AS_COMMAS = str.maketrans(dict.fromkeys(SEPARATORS, ","))
_LINE_BREAK = re.compile(rb"\r\n|\r|\n")


@dataclass
class _TextFile:
    path: Path
    encoding: str
    separator: str
    header_row: int  # the header's row number
    header_end_line: int  # the same, unless a title or a heading wraps
    header_width: int
    usual_width: int  # the cells in most rows
    has_rows: bool
    breaks_in_cells: int = 0  # below the header; counted as the rows are read


def read_delimited(path: Path, score: HeaderScore) -> Sheet:
    """Finds the encoding, the header and the separator from the file's start. The rows are read on demand."""
    encoding = _detect_encoding(path)
    with _open_as_utf8(path, encoding) as stream:
        head = stream.read(HEAD_BYTES).decode("utf-8-sig", errors="replace")
    matches = list(islice(_ROW.finditer(head), 2 * MAX_TITLE_ROWS))
    rows = [match[1] for match in matches]
    place = find_header([row.translate(_AS_COMMAS).split(",") for row in rows[:MAX_TITLE_ROWS]], score)
    if place is None:
        raise NoHeader(_count_filled_rows(path, encoding))

    records = [row for row in rows[place + 1 :] if row.strip()]
    separator = _detect_separator(rows[place], records)
    header = _split(" ".join(rows[place].splitlines()), separator)
    file = _TextFile(
        path=path,
        encoding=encoding,
        separator=separator,
        header_row=place + 1,
        header_end_line=len(head[: matches[place].end()].encode().splitlines()),
        header_width=len(header),
        usual_width=_usual_width([_split(row, separator) for row in records], len(header)),
        has_rows=len(rows) > place + 1,
    )
    return Sheet(
        header=header,
        above={number: _split(row, separator) for number, row in enumerate(rows[:place], 1)},
        chunks=lambda numeric: _read_chunks(file),
        count_rows=lambda: _count_rows(file),
    )


def first_lines(path: Path) -> list[str]:
    """Enough to tell a headerless format by its digits and separators. Other letters may come out wrong."""
    with _open(path) as stream:
        lines = stream.read(HEAD_BYTES).replace(b"\0", b"").splitlines()
    return [line.decode("latin-1") for line in lines if line]


def read_lines(path: Path) -> Iterator[str]:
    """For a format whose rows differ in width."""
    with io.TextIOWrapper(_open_as_utf8(path, _detect_encoding(path)), "utf-8-sig") as lines:
        yield from lines


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def _open_as_utf8(path: Path, encoding: str) -> pa.NativeFile:
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        return _open(path)
    return pa.transcoding_input_stream(_open(path), encoding, "utf-8")


def _blocks(stream: pa.NativeFile) -> Iterator[bytes]:
    while block := stream.read(SCAN_BYTES):
        yield block


def _detect_encoding(path: Path) -> str:
    with _open(path) as stream:
        head = stream.read(HEAD_BYTES)
        # A later block that is all ASCII tells chardet nothing more.
        telling = [block for block in islice(_blocks(stream), ENCODING_BYTES // SCAN_BYTES) if not block.isascii()]
    content = b"".join([head, *telling, b"\n" * 4])  # or an accent as the last byte passes for UTF-8 cut short
    name = chardet.detect(content, max_bytes=len(content), include_encodings=ENCODINGS)["encoding"]
    if name is None:
        raise Unreadable("the file is not text; export it again as CSV in UTF-8")
    return codecs.lookup(name).name


def _detect_separator(header: str, records: list[str]) -> str:
    # The first wins a tie. Headings hold commas far more often than the others; a lone heading is taken for CSV.
    allowed = [separator for separator in reversed(SEPARATORS) if separator in header] or list(SEPARATORS)
    if len(allowed) == 1:
        return allowed[0]
    sample = [header]
    for row in records:
        sample.append(row)
        if sum(map(len, sample[1:])) > SEPARATOR_SAMPLE_CHARACTERS:
            break
    # Quoting is fixed, or apostrophes and backslashes would be tried as quotes and escapes.
    dialects = {separator: SimpleDialect(separator, quotechar='"', escapechar="") for separator in allowed}
    text = "\n".join(sample).replace("\0", "")  # some databases pad cells with NUL, which CleverCSV refuses
    try:
        scores = ConsistencyDetector().compute_consistency_scores(text, list(dialects.values()))
    except clevercsv.Error:
        raise Unreadable("the first rows are not delimited text; export the file again as CSV") from None
    return max(allowed, key=lambda separator: scores[dialects[separator]].Q or 0)


def _split(row: str, separator: str) -> list[str]:
    return next(csv.reader(io.StringIO(row, newline=""), delimiter=separator, skipinitialspace=True), [])


def _usual_width(records: list[list[str]], header_width: int) -> int:
    """The number of cells in most records. Some programs end every record with a separator."""
    counts = Counter(len(cells) for cells in records if not is_blank(cells))
    return max([header_width, *counts], key=lambda width: counts[width])


def _read_chunks(file: _TextFile) -> Iterator[Chunk]:
    file.breaks_in_cells = 0
    if not file.has_rows:
        return  # Arrow takes that for an error
    # Arrow parses rows of one width. It hands over the others, which wait here under their row numbers.
    ragged: dict[int, str] = {}

    def hold(row: pacsv.InvalidRow) -> str:
        ragged[row.number - file.header_end_line + file.header_row] = row.text
        return "skip"

    names = [str(place) for place in range(file.usual_width)]
    with _open_as_utf8(file.path, file.encoding) as stream:
        batches = pacsv.open_csv(
            stream,
            pacsv.ReadOptions(
                use_threads=False,  # or a ragged row would not know its number
                block_size=BLOCK_BYTES,
                skip_rows=file.header_end_line,
                column_names=names,
            ),
            pacsv.ParseOptions(
                delimiter=file.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=hold
            ),
            pacsv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
        )
        next_row = file.header_row + 1
        for batch in batches:
            # The batch's rows take the numbers that no ragged row has. One more says where the next batch starts.
            taken = list(ragged)
            free = np.setdiff1d(np.arange(next_row, next_row + len(batch) + len(taken) + 1), taken)
            next_row = int(free[len(batch)])
            if len(batch):
                yield _regular_chunk(file, batch.columns, free[: len(batch)])
            if passed := {row: ragged.pop(row) for row in taken if row < next_row}:
                yield _ragged_chunk(file, passed)
    if ragged:
        yield _ragged_chunk(file, ragged)


def _regular_chunk(file: _TextFile, columns: list[pa.Array], rows: np.ndarray) -> Chunk:
    """Rows of the usual width, cut or filled to the header's."""
    for column in columns:
        # Few columns hold a line break, and their joined bytes tell that quickly.
        joined = column.buffers()[2].to_pybytes()
        if b"\n" in joined or b"\r" in joined:
            _tally_line_breaks(file, column.to_pylist(), rows)
    if file.usual_width == file.header_width:
        return Chunk(columns, rows)
    # Empty cells past the header are harmless here, since most rows have them.
    widths = np.full(len(rows), min(file.usual_width, file.header_width))
    for column in columns[file.header_width :]:
        widths[np.asarray(pc.match_substring_regex(column, r"\S"))] = file.usual_width
    filling = [pa.repeat(b"", len(rows))] * (file.header_width - file.usual_width)
    return Chunk(columns[: file.header_width] + filling, rows, widths)


def _ragged_chunk(file: _TextFile, texts: dict[int, str]) -> Chunk:
    """Rows of an unusual width, cut or filled to the header's. Extra cells mean that values may have shifted."""
    _tally_line_breaks(file, (text.encode() for text in texts.values()), texts)
    rows = [_split(text, file.separator) for text in texts.values()]
    widths = [file.header_width if is_blank(row) else len(row) for row in rows]
    columns = [
        pa.array([row[place] if place < len(row) else "" for row in rows], pa.binary())
        for place in range(file.header_width)
    ]
    return Chunk(columns, np.array(list(texts)), np.array(widths))


def _tally_line_breaks(file: _TextFile, cells: Iterable[bytes], rows: Iterable[int]) -> None:
    """Count the breaks in wrapped cells, and refuse a cell that holds a whole row: that row would vanish."""
    separators_in_a_row = min(file.header_width, file.usual_width) - 1
    for row, cell in zip(rows, cells, strict=True):
        later_lines = _LINE_BREAK.split(cell)[1:]
        file.breaks_in_cells += len(later_lines)
        if any(line.count(file.separator.encode()) >= max(separators_in_a_row, 1) for line in later_lines):
            raise Unreadable(f"row {row} opens a quote that runs over the rows below; close it")


def _count_rows(file: _TextFile) -> int:
    lines_below = _count_lines(file.path, file.encoding) - file.header_end_line
    return file.header_row + lines_below - file.breaks_in_cells


def _count_lines(path: Path, encoding: str) -> int:
    """The lines on disk, whether they end in LF, CR, CRLF or the end of the file."""
    lines = 0
    last_byte = b"\n"
    # Windows-1252 has UTF-8's line ends, so it needs no transcoding.
    with _open(path) if encoding == "cp1252" else _open_as_utf8(path, encoding) as stream:
        for block in _blocks(stream):
            lines += block.count(b"\n")
            if last_byte == b"\r" or b"\r" in block:  # a CRLF may straddle two blocks
                lines += block.count(b"\r") - (last_byte + block).count(b"\r\n")
            last_byte = block[-1:]
    return lines if last_byte in b"\r\n" else lines + 1


def _count_filled_rows(path: Path, encoding: str) -> int:
    """The rows that are not blank, in a file whose separator is unknown."""
    with io.TextIOWrapper(_open(path), encoding, errors="replace", newline="") as lines:
        rows = csv.reader(line.translate(_AS_COMMAS) for line in lines)
        return sum(1 for cells in rows if not is_blank(cells))
