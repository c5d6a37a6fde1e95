"""A sheet's rows as batches in the plain layout. Every row is passed on, or counted as passed over."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.ingest.parsing import cells, field_points, vocabularies
from arcuate.assets.ingest.parsing.batch import Batch, FileAccount
from arcuate.assets.ingest.parsing.column_names import LIST_COLUMNS
from arcuate.assets.ingest.parsing.layout import MIN_PROFILE_POINTS, LacksColumns, Layout, header_score
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.readers import tables
from arcuate.assets.ingest.readers.tables import Chunk, Sheet

ABOVE_THE_HEADER = "the row holds a record, but stands above the header or has none; move the header to the top"
MIN_CELLS_OF_NUMBERS = 5
# Editors drop a row's empty last cells. That is harmless where only these would have been among them.
_MAY_BE_DROPPED = {"eye", "stereo", "sex", "race", "ethnicity", "issuer", "feed", "unless", "system"}
_LIKE_A_CODE = re.compile(r"[A-Z]\d\d\.?\w*|\d{3}\.\d\d?|\d{5}(-\w\w)?")


def read_sheets(path: Path, options: ParseOptions) -> list[Sheet]:
    return tables.read_sheets(path, partial(header_score, options=options))


def rows_above_header(sheet: Sheet, layout: Layout | None, options: ParseOptions) -> list[int]:
    """The numbers of the rows above the header that hold a record, as sorting a whole file leaves them."""
    id_place = layout.cells.get("patient_id", layout.cells.get("person_id", 0)) if layout else 0
    holds_a_record = _is_an_entry if options.feed in LIST_COLUMNS else _is_a_record
    texts = {number: list(map(cells.trimmed, row)) for number, row in sheet.above.items()}
    return [number for number, row in texts.items() if any(row) and holds_a_record(row, id_place)]


def _is_a_record(row: list[str], id_place: int) -> bool:
    filled = [cell for cell in row if cell]
    with_digits = [cell for cell in filled if re.search(r"\d", cell)]
    given_id = row[id_place] if id_place < len(row) else ""
    is_like_an_id = bool(re.fullmatch(r"[^\s:#=]*\d[^\s:=]*", given_id)) and not re.search(
        r"\d[-/.]\d\d?[-/.]\d", given_id
    )
    has_eye_or_code = any(_LIKE_A_CODE.fullmatch(cell) or cells.can_parse(vocabularies.EYE, cell) for cell in filled)
    has_no_label = not any(" " in cell or cell.endswith(":") for cell in filled[:1])
    is_mostly_numbers = len(with_digits) >= max(MIN_CELLS_OF_NUMBERS, len(filled) / 2)
    return len(filled) > 1 and (is_like_an_id or (has_eye_or_code and has_no_label) or is_mostly_numbers)


def _is_an_entry(row: list[str], id_place: int) -> bool:
    """In a list, only a phrase that starts with a plain word is a title: a lost entry would readmit a patient."""
    words = (row[id_place] if id_place < len(row) else "").split()
    is_title = len(words) > 1 and not re.search(r"\d", words[0])
    return not is_title and not row[0].startswith("sep=")


def batches(sheet: Sheet, layout: Layout, name: str, options: ParseOptions, account: FileAccount) -> Iterator[Batch]:
    """The rows below the header. Blank ones, and the header where files were joined, go on the account."""
    numeric = {place for places in layout.points.values() for place in places.values()}
    for chunk in sheet.chunks(numeric):
        filled = _without_filler(chunk, layout)
        account.rows_passed_over += len(chunk.rows) - len(filled.rows)
        if len(filled.rows):
            yield _batch(filled, layout, name, options)


def _batch(chunk: Chunk, layout: Layout, name: str, options: ParseOptions) -> Batch:
    text = {column: chunk.columns[place].cast(pa.binary()) for column, place in (layout.cells | layout.spare).items()}
    batch = Batch([name] * len(chunk.rows), chunk.rows, text)
    if chunk.widths is not None:
        _flag_ragged(batch, chunk.widths, layout)
    runs = {
        column: {number: chunk.columns[place] for number, place in places.items()}
        for column, places in layout.points.items()
    }
    if "rnfl" in runs:
        batch.points["rnfl"] = _profiles(batch, runs["rnfl"])
    elif runs:
        # Beside a mapping, the setting speaks of the mapped tables alone.
        is_meant = layout.is_mapped or not (options.settings.columns or layout.is_visualfields)
        field_points.place_columns(batch, runs, options.settings.left_eyes if is_meant else None, options)
        if layout.is_visualfields and not options.settings.values:
            field_points.require_sensitivities(batch.points["sens"])
    return batch


def _without_filler(chunk: Chunk, layout: Layout) -> Chunk:
    header = layout.header
    is_filler = np.ones(len(chunk.rows), bool) if chunk.widths is None else chunk.widths <= len(header)
    for place in sorted(range(len(header)), key=lambda place: place not in layout.cells.values()):
        rows = np.flatnonzero(is_filler)
        if not len(rows):
            return chunk
        column = chunk.columns[place].take(rows)
        if pa.types.is_floating(column.type):
            is_filler[rows] = np.asarray(column.is_null(nan_is_null=True))
        else:
            bare = pc.replace_substring_regex(column.cast(pa.binary()), r'^(\s|"|\x1a|\xef\xbb\xbf)+|[\s"]+$', "")
            blank = pa.array([b"", None, header[place].strip().encode()], pa.binary())
            is_filler[rows] = np.asarray(pc.is_in(bare, blank))
    kept = np.flatnonzero(~is_filler)
    widths = None if chunk.widths is None else chunk.widths[kept]
    return Chunk([column.take(kept) for column in chunk.columns], chunk.rows[kept], widths)


def _flag_ragged(batch: Batch, widths: np.ndarray, layout: Layout) -> None:
    is_long = widths > len(layout.header)
    batch.flag(is_long, "the row has more cells than the header; quote any cell that holds a separator")
    for name in {"patient_id", "person_id"} & set(batch.cells):
        if layout.cells[name]:  # after the first column, the cell may be its neighbour's
            batch.cells[name] = pc.if_else(is_long, b"", batch.cells[name])
    optional = _MAY_BE_DROPPED | ({"date"} if "reason" in layout.cells else set())
    needed = [place for name, place in layout.cells.items() if name not in optional]
    needed += [place for places in layout.points.values() for place in places.values()]
    batch.flag(widths <= max(needed), "the row has fewer cells than the header; it may have been cut short")


def _profiles(batch: Batch, run: dict[int, pa.Array]) -> np.ndarray:
    first, length = min(run), len(run)
    is_whole = first in (0, 1) and max(run) == first + length - 1
    if not is_whole or length < MIN_PROFILE_POINTS or (length % 128 and length % 360):
        raise LacksColumns(f"the profile's {length} columns are not a whole circle, such as 1..768; export them all")
    values, is_unreadable = cells.points([run[number] for number in sorted(run)], cells.number)
    batch.flag(is_unreadable, "a rnfl point is not a number")
    return values
