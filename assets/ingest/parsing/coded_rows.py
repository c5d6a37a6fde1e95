"""The rows of a table of diagnoses or procedures, as one record for each code in any of its columns."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.schema import TEXT
from arcuate.assets.ingest.parsing import cells, codes
from arcuate.assets.ingest.parsing.columns import MAX_SHOWN_LETTERS, TextColumns
from arcuate.assets.ingest.parsing.layout import Layout, is_code_heading
from arcuate.assets.ingest.readers.refusals import NeedsSetting

UNREADABLE_CODE = (
    "a code cannot be read, so its patient is excluded; export codes as text, since a spreadsheet makes 361 of 361.00"
)
SAMPLED_CELLS = 1000
_CODES = pa.list_(pa.struct({"system": TEXT, "code": TEXT}))
_NEVER_OF_CODES = re.compile("zip|post|date|name|desc|(id|no|number)$")
# Shapes that a postcode, a ward or a price seldom has.
_SURELY_A_CODE = {
    "diagnoses": re.compile(
        r"(?<![\w.])([A-Z]\d\d\.\d\w*|H[0-5]\d\d\w*|H4[06]|G35|3(?:6\d|77)(?:\.\d\d?|\d\d))(?![\w.]\w)"
    ),
    "procedures": re.compile(r"(?<![\w.])(6[5-8]\d{3})(?![\d.])"),
}


def code_records(columns: TextColumns, layout: Layout) -> pa.Table:
    """Each code's `place` among the rows, `system`, `code` and `eye`. A row without a code has one empty record."""
    feed = columns.options.feed
    found = []
    row_eyes = columns.word("eye")
    for name, read in ({"code": codes.codes_in} | _further_columns(columns, layout)).items():
        in_cells = columns.distinct(name).parse(partial(read, feed=feed), _CODES).values
        places = pc.list_parent_indices(in_cells)
        listed = in_cells.flatten()
        eyes = _eyes_beside(name, columns, layout)
        found.append(_records(places, listed.field("system"), listed.field("code"), row_eyes if eyes is None else eyes))

    has_code = np.zeros(len(columns.rows), bool)
    has_code[np.concatenate([np.asarray(part["place"]) for part in found])] = True
    places = pa.array(np.flatnonzero(~has_code))
    # OMOP's source value is optional. Without it there is still a code, in a system of OMOP's own.
    concepts = columns.distinct("concept_id").parse(lambda cell: cell.split(".")[0].lstrip("0") or None, TEXT).values
    concepts = concepts.take(places)
    found.append(_records(places, pc.if_else(concepts.is_valid(), codes.OMOP_CONCEPTS, None), concepts, row_eyes))
    return pa.concat_tables(found).sort_by("place")


def _records(places: pa.Array, systems: pa.Array, given: pa.Array, eyes: pa.Array) -> pa.Table:
    is_unreadable = pc.and_(systems.is_null(), given.is_valid())
    return pa.table(
        {
            "place": places.cast(pa.int64()),
            "system": systems.cast(TEXT),
            "code": pc.if_else(is_unreadable, None, given),
            "not_a_code": pc.if_else(is_unreadable, pc.utf8_slice_codeunits(given, 0, MAX_SHOWN_LETTERS), None),
            "eye": eyes.take(places),
        }
    )


def _heading(name: str, layout: Layout) -> str:
    return cells.squashed(layout.header[(layout.cells | layout.spare)[name]])


def _eyes_beside(name: str, columns: TextColumns, layout: Layout) -> pa.Array | None:
    """The eyes of a numbered column of codes, where they have a column of the same number."""
    if number := re.search(r"\d+$", _heading(name, layout)):
        for other in layout.spare:
            if _heading(other, layout) in (f"eye{number[0]}", f"laterality{number[0]}"):
                return columns.word(other, vocabulary_of="eye")
    return None


def _codes_among_words(cell: str, feed: str) -> list[codes.Code]:
    """The codes in a cell that may also hold a description, or a code of the hospital's own."""
    return codes.codes_in(" ".join(found), feed) if (found := _SURELY_A_CODE[feed].findall(cell.upper())) else []


def _further_columns(columns: TextColumns, layout: Layout) -> dict[str, Callable[..., list[codes.Code]]]:
    """The columns of codes beyond the first, each with its reader. Codes under another heading stop the run."""
    options = columns.options
    feed = options.feed
    if options.settings.code_columns is not None:
        named = set(map(cells.squashed, options.settings.code_columns))
        return {name: codes.codes_in for name in layout.spare if _heading(name, layout) in named}
    stem = _heading("code", layout).rstrip("0123456789")
    further = {}
    for name in layout.spare:
        heading = _heading(name, layout)
        sample = _some_cells(columns.cells[name])
        if heading.rstrip("0123456789") == stem:
            further[name] = codes.codes_in
        elif is_code_heading(heading, feed):  # "diagnosis" may as well hold descriptions
            only_codes = [cell for cell in sample if all(code.system for code in codes.codes_in(cell, feed))]
            is_of_codes = re.search(r"code.*\d", heading) or len(only_codes) > len(sample) / 2
            further[name] = codes.codes_in if is_of_codes else _codes_among_words
        elif _holds_codes(sample, feed) and not _NEVER_OF_CODES.search(heading):
            raise NeedsSetting(
                f"column {layout.spare[name] + 1} seems to hold codes too, and its heading does not say so.\n"
                + options.cure('code_columns = ["ITS HEADING"] to read it, or code_columns = [] to pass it over,')
            )
    return further


def _some_cells(column: pa.ChunkedArray) -> list[str]:
    filled = column.filter(pc.greater(pc.binary_length(column), 0)).slice(0, SAMPLED_CELLS)
    return [text for text in cells.Distinct(filled).texts if text]


def _holds_codes(sample: list[str], feed: str) -> bool:
    with_codes = [cell for cell in sample if _codes_among_words(cell, feed)]
    return len(with_codes) > len(sample) / 2
