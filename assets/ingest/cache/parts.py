"""A part: the records of one table or of many device files, with their points in a flat file beside it."""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arcuate.assets.core import progress
from arcuate.assets.core.extracts import root_of
from arcuate.assets.core.files import StoredFile, replacing
from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.site import Site
from arcuate.assets.core.store import read_parquet, write_parquet
from arcuate.assets.ingest.cache.points import cache_folder, fetch
from arcuate.assets.ingest.parsing import files as parsing
from arcuate.assets.ingest.parsing import packing
from arcuate.assets.ingest.parsing.batch import FileAccount
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.parsing.vectors import STORED_VALUES
from arcuate.assets.ingest.sources.files import is_table
from arcuate.ml.training.parallel import cores, process_pool

FILES_A_PART = 200
ROWS_A_COPY = 8192
MAX_TABLES_AT_ONCE = 8
BYTES_WORTH_PROCESSES = 200 << 20  # of tables. Threads do for less, since Arrow does most of the work
SUFFIXES = (".parquet", ".points")


class NewPart(NamedTuple):
    """A part that has just been written."""

    name: str
    accounts: dict[str, FileAccount]  # of the exports whose records it holds, by their names
    files: list[StoredFile]  # its own


def parse_into_parts(site: Site, files: list[ExportFile], options: ParseOptions) -> Iterator[NewPart]:
    """Parse the files into the cache, on processes where there is enough to repay starting them."""
    tables = [[file] for file in sorted(files, key=lambda file: -file.size) if is_table(file.name)]
    others = [file for file in files if not is_table(file.name)]
    groups = [others[start : start + FILES_A_PART] for start in range(0, len(others), FILES_A_PART)]
    at_once = min(cores(), MAX_TABLES_AT_ONCE, len(tables) or 1)
    is_much = at_once > 1 and sum(file.size for (file,) in tables) > BYTES_WORTH_PROCESSES
    with (
        process_pool(at_once) if is_much else ThreadPoolExecutor(at_once) as readers,
        process_pool() if len(groups) > 2 else ThreadPoolExecutor(1) as workers,
    ):
        jobs = [readers.submit(_parse, site, table, options) for table in tables]
        jobs += [workers.submit(_parse, site, group, options) for group in groups]
        unit = "batches of files" if groups else "files"
        yield from progress.counted((job.result() for job in jobs), len(jobs), f"{options.feed} {unit} read")


def _parse(site: Site, files: list[ExportFile], options: ParseOptions) -> NewPart:
    part, names = uuid.uuid4().hex, [file.name for file in files]
    path = cache_folder(site, options.feed) / part
    with replacing(path.with_suffix(".points")) as draft, draft.open("wb") as vectors:
        if is_table(names[0]):
            parsed = parsing.parse_table(root_of(site, files[0]), names[0], options, vectors)
        else:
            parsed = parsing.parse_device_files(site.exports, names, options, vectors)
    write_parquet(path.with_suffix(".parquet"), [parsed.records], parsed.records.schema)
    return NewPart(name=part, accounts=parsed.accounts, files=files_of(site, options.feed, part))


def files_of(site: Site, feed: str, part: str) -> list[StoredFile]:
    """A part's two files, with their checksums as they stand now."""
    return [StoredFile.of(site.root, cache_folder(site, feed) / f"{part}{suffix}") for suffix in SUFFIXES]


def read(site: Site, feed: str, part: str) -> pa.Table:
    """A part's records. Those with points name this part, so that `points.fetch` can find them."""
    records = read_parquet(cache_folder(site, feed) / f"{part}.parquet")
    return _with_column(records, "part", pa.repeat(part, len(records))) if feed in STORED_VALUES else records


def rewrite(site: Site, feed: str, records: pa.Table) -> str:
    """A new part that holds only these records of an old one, and nothing of the others."""
    part = uuid.uuid4().hex
    path = cache_folder(site, feed) / part
    with replacing(path.with_suffix(".points")) as draft, draft.open("wb") as vectors:
        if feed in STORED_VALUES:
            has_points = np.asarray(records["slot"].is_valid(), bool)
            places = records.select(["part", "slot"]).filter(has_points)
            slots, rows = np.zeros(len(records), np.int64), np.flatnonzero(has_points)
            for start in range(0, len(places), ROWS_A_COPY):
                values = fetch(site, feed, places.slice(start, ROWS_A_COPY))
                slots[rows[start : start + ROWS_A_COPY]] = packing.append(vectors, values)
            records = _with_column(records, "slot", pa.array(slots, mask=~has_points))
    write_parquet(path.with_suffix(".parquet"), [records], records.schema)
    return part


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, values)


def source_ids(site: Site, feed: str) -> Iterator[str]:
    """The ids in a feed's cache as it stands, a part at a time."""
    for path in sorted(cache_folder(site, feed).glob("*.parquet")):
        yield from read_parquet(path, ["patient_id"])["patient_id"].unique().drop_null().to_pylist()
