"""What every table reader returns, and how a header is told from the titles above it."""

import datetime
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from arcuate.assets.ingest.readers.refusals import Unreadable

CHUNK_ROWS = 4096
MAX_TITLE_ROWS = 50
DAY_ZERO = datetime.date(1899, 12, 30)

HeaderScore = Callable[[list[str]], int]  # how many of a row's cells are known column names


class NoHeader(Unreadable):
    """A table in which no header was found. `rows` is the number of rows in the whole file that are not blank."""

    def __init__(self, rows: int) -> None:
        super().__init__("no row near the top names the feed's columns")
        self.rows = rows


@dataclass
class Chunk:
    """Some rows, as one column of UTF-8 cells for each heading."""

    columns: list[pa.Array]
    rows: np.ndarray  # as a spreadsheet numbers them; Parquet's first record is 1
    widths: np.ndarray | None = None  # the cells in each row, if that may not be the header's number


@dataclass
class Sheet:
    """One table. Every row of it, blank or not, is in `above`, is the header, or is in a chunk.

    Attributes:
        header: Empty for a worksheet that has none.
        above: The rows above the header, by row number; all the rows, if there is no header.
        chunks: The rows below the header, not always in order. It takes the places of the columns that
            Parquet may give as numbers and not as text.
        count_rows: The rows on disk, counted apart from the parser so that a lost row shows.
            Call it once `chunks` is exhausted.
        day_zero: The date that a spreadsheet's day number 0 stands for.
    """

    header: list[str]
    above: dict[int, list[str]] = field(repr=False)
    chunks: Callable[[set[int]], Iterator[Chunk]] = field(repr=False)
    count_rows: Callable[[], int] = field(repr=False)
    day_zero: datetime.date = DAY_ZERO


def find_header(top_rows: list[list[str]], score: HeaderScore) -> int | None:
    """The header's place among the rows, from 0."""
    scores = [score(row) for row in top_rows]
    # The first that is nearly the best: a title may hold one such word, and a second header may hold one more.
    return next((place for place, found in enumerate(scores) if 2 * found > max(scores)), None)


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()
