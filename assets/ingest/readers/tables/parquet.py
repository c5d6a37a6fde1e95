"""A Parquet file as one sheet, with its column names for a header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from arcuate.assets.ingest.readers.tables.sheet import CHUNK_ROWS, Chunk, Sheet


def read_parquet(path: Path) -> Sheet:
    file = pq.ParquetFile(path)
    return Sheet(
        header=file.schema_arrow.names,
        above={},
        chunks=lambda numeric: _read_chunks(file, numeric),
        count_rows=lambda: file.metadata.num_rows + 1,
    )


def _read_chunks(file: pq.ParquetFile, numeric: set[int]) -> Iterator[Chunk]:
    # The caller stacks these columns, so they are all numbers or all text.
    types = file.schema_arrow.types
    if not all(_holds_numbers(types[place]) for place in numeric):
        numeric = set()
    first_row = 1
    for batch in file.iter_batches(CHUNK_ROWS):
        columns = [
            column.cast(pa.float32(), safe=False) if place in numeric else _as_text(column)
            for place, column in enumerate(batch.columns)
        ]
        yield Chunk(columns, np.arange(first_row, first_row + len(batch)))
        first_row += len(batch)


def _holds_numbers(type_: pa.DataType) -> bool:
    return pa.types.is_floating(type_) or pa.types.is_integer(type_) or pa.types.is_null(type_)


def _holds_bytes(type_: pa.DataType) -> bool:
    return pa.types.is_binary(type_) or pa.types.is_large_binary(type_) or pa.types.is_fixed_size_binary(type_)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array([" ".join(map(str, cell or ())) for cell in column.to_pylist()], pa.string())
    if pa.types.is_float64(column.type) and pc.all(pc.equal(column, pc.floor(column))).as_py():
        column = column.cast(pa.int64(), safe=False)  # a long id must not become 1.2e+11
    return column.cast(pa.binary() if _holds_bytes(column.type) else pa.string())
