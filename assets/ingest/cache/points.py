"""The cached points of fields and profiles: a flat file for each part, read by slot."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.site import Site
from arcuate.assets.ingest.parsing import packing
from arcuate.assets.ingest.parsing.vectors import STORED_VALUES

# When this code changes, every export is read again.
READING_CODE = ("assets/core", "assets/ingest", "ml/geometry", "ml/fundus")


def cache_folder(site: Site, name: str) -> Path:
    return site.private / "cache" / name


def fetch(site: Site, feed: str, table: pa.Table, prefix: str = "") -> np.ndarray:
    """The stored points of the table's rows, found by their `part` and `slot` columns, which may have a `prefix`."""
    parts = table[f"{prefix}part"]
    slots = np.asarray(table[f"{prefix}slot"])
    values = np.empty((len(slots), STORED_VALUES[feed]), np.float32)
    names = pc.unique(parts)
    places = np.asarray(pc.index_in(parts, names))
    by_part = np.split(np.argsort(places), np.bincount(places).cumsum())
    for part, rows in zip(names.to_pylist(), by_part, strict=False):  # the last piece is empty
        values[rows] = _read(cache_folder(site, feed) / f"{part}.points", slots[rows], STORED_VALUES[feed])
    return values


def _read(path: Path, slots: np.ndarray, row_values: int) -> np.ndarray:
    try:
        return packing.rows_at(np.asarray(np.memmap(path, np.uint8, "r")), slots, row_values)
    except (IndexError, ValueError):
        raise ArcuateError("A file in private/cache is cut short. Delete that folder, and run again.") from None
