"""Delimited text, Parquet and workbooks, as a header and chunks of cells. Nothing here knows of feeds."""

import csv
import zipfile
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError

from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.readers.tables.parquet import read_parquet
from arcuate.assets.ingest.readers.tables.sheet import Chunk, HeaderScore, NoHeader, Sheet
from arcuate.assets.ingest.readers.tables.workbook import read_workbook
from arcuate.assets.ingest.sources.files import MAX_TABLE_BYTES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES

__all__ = ["DAMAGE", "Chunk", "HeaderScore", "NoHeader", "Sheet", "read_sheets"]

# What the libraries raise on a damaged file. Their messages may quote it, so never show them.
DAMAGE = (pa.ArrowException, OSError, UnicodeError, csv.Error, zipfile.BadZipFile, CalamineError)


def read_sheets(path: Path, score: HeaderScore) -> list[Sheet]:
    """A workbook's sheets in order, or the one sheet of any other table.

    Both this and reading a sheet's chunks may raise `Unreadable` or one of `DAMAGE`.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise Unreadable(f"the table is over the limit of {MAX_TABLE_BYTES >> 30} GiB; split it")
    suffix = path.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        # Its libraries are slow to load, and most commands read no text.
        from arcuate.assets.ingest.readers.tables.delimited import read_delimited

        return [read_delimited(path, score)]
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, score)
    return [read_parquet(path)]
