"""The cached points of fields and profiles: a flat file of float32 for each part, read by slot."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.site import Site
from arcuate.assets.ingest.parsing.vectors import STORED_VALUES

BYTES_A_VALUE = 4
READING_CODE = ("assets/core", "assets/ingest", "ml/geometry")  # when this changes, every export is read again


def cache_folder(site: Site, name: str) -> Path:
    return site.private / "cache" / name


def fetch(site: Site, feed: str, table: pa.Table, prefix: str = "") -> np.ndarray:
    """The stored points of the table's rows, found by their `part` and `slot` columns."""
    parts, slots = table[f"{prefix}part"], np.asarray(table[f"{prefix}slot"])
    values = np.empty((len(slots), STORED_VALUES[feed]), np.float32)
    row_bytes = BYTES_A_VALUE * STORED_VALUES[feed]
    names = pc.unique(parts)
    places = np.asarray(pc.index_in(parts, names))
    for place, part in enumerate(names.to_pylist()):
        rows = np.flatnonzero(places == place)
        with (cache_folder(site, feed) / f"{part}.f32").open("rb") as file:
            for row, offset in zip(rows.tolist(), (slots[rows] * row_bytes).tolist(), strict=True):
                if os.preadv(file.fileno(), [values[row]], offset) != row_bytes:
                    raise ArcuateError("A file in private/cache is cut short. Delete that folder, and run again.")
    return values
