"""Each file is parsed once. Its rows are kept in a part, with their points in a flat file beside it."""

import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from assets.core.errors import ArcuateError, log
from assets.core.files import (
    code_fingerprint,
    file_fingerprint,
    fingerprint,
    keep_only,
    read_json,
    replacing,
    write_json,
)
from assets.core.run import CODE, ExportFile, export_file
from assets.core.site import Site
from assets.core.store import write_parquet
from assets.ingest import reading
from assets.ingest.batch import MAX_FILE_BYTES, MAX_TABLE_BYTES, Options
from assets.ingest.door import Door
from assets.ingest.points import STORED_VALUES
from assets.ingest.reading import Outcome
from ml.parallel import cores, process_pool

FILES_A_PART = 500


@dataclass(frozen=True)
class Entry:
    stamp: list[int]
    digest: str
    part: str
    outcome: Outcome
    withdrawn: int = 0  # records dropped at the door
    withdrawal_version: str = ""


def folder(site: Site, feed: str) -> Path:
    return site.private / "cache" / feed


def epoch(site: Site) -> str:
    """Changes when the cache is deleted, so that no table goes on pointing into it."""
    path = site.private / "cache" / "epoch.json"
    if not path.exists():
        write_json(path, uuid.uuid4().hex)
    return read_json(path)


def stamp_of(file: ExportFile) -> list[int]:
    return [file.size, file.modified_ns, file.changed_ns]


def digest_of(root: Path, file: ExportFile) -> str:
    """What the file holds; for one that will be refused unread, only its stamp."""
    limit = MAX_TABLE_BYTES if reading.is_table(file.name) else MAX_FILE_BYTES
    path = root / file.name
    return file_fingerprint(path) if file.size <= limit and path.is_file() and os.access(path, os.R_OK) else str(file)


def require_unchanged(root: Path, files: list[ExportFile]) -> None:
    for file in files:
        if export_file(root / file.name, file.name)[:3] != file[:3]:
            raise ArcuateError("An export changed while it was read. Run again once it has been copied.", file.name)


def fetch(site: Site, feed: str, table: pa.Table, prefix: str = "") -> np.ndarray:
    """The stored points of the table's rows, found by their `part` and `slot` columns."""
    return _read(folder(site, feed), STORED_VALUES[feed], table[f"{prefix}part"], np.asarray(table[f"{prefix}slot"]))


def _read(cache: Path, width: int, parts: pa.ChunkedArray, slots: np.ndarray) -> np.ndarray:
    values = np.empty((len(slots), width), np.float32)
    names = pc.unique(parts)
    places = np.asarray(pc.index_in(parts, names))
    for place, part in enumerate(names.to_pylist()):
        rows = np.flatnonzero(places == place)
        with (cache / f"{part}.f32").open("rb") as file:
            for row, offset in zip(rows.tolist(), (slots[rows] * 4 * width).tolist(), strict=True):
                if os.preadv(file.fileno(), [values[row]], offset) != 4 * width:
                    raise ArcuateError("A file in private/cache is cut short. Delete that folder, and run again.")
    return values


def _parse(root: Path, names: list[str], options: Options, part: Path) -> dict[str, Outcome]:
    with replacing(part.with_suffix(".f32")) as draft, draft.open("wb") as vectors:
        if reading.is_table(names[0]):
            result = reading.read_table(root, names[0], options, vectors)
        else:
            result = reading.read_devices(root, names, options, vectors)
    write_parquet(part.with_suffix(".parquet"), [result.rows], result.rows.schema)
    return result.outcomes


def _parse_all(
    root: Path, files: list[ExportFile], options: Options, cache: Path
) -> Iterator[tuple[str, str, Outcome]]:
    """Tables on threads, where Arrow does the work; many device files on processes, where Python does."""
    tables = [[file.name] for file in sorted(files, key=lambda file: -file.size) if reading.is_table(file.name)]
    others = [file.name for file in files if not reading.is_table(file.name)]
    groups = [others[start : start + FILES_A_PART] for start in range(0, len(others), FILES_A_PART)]
    with (
        ThreadPoolExecutor(min(cores(), 8)) as threads,
        process_pool() if len(groups) > 2 else ThreadPoolExecutor(1) as workers,
    ):
        jobs = {
            (part := uuid.uuid4().hex): pool.submit(_parse, root, names, options, cache / part)
            for pool, work in ((threads, tables), (workers, groups))
            for names in work
        }
        for part, job in jobs.items():
            yield from ((name, part, outcome) for name, outcome in job.result().items())


def _rewrite(cache: Path, feed: str, part: str, rows: pa.Table) -> str:
    """A new part that holds only these rows of an old one, and nothing of the others."""
    new = uuid.uuid4().hex
    with replacing(cache / f"{new}.f32") as draft, draft.open("wb") as vectors:
        if feed in STORED_VALUES:
            stored = np.asarray(rows["slot"].is_valid())
            slots = np.asarray(rows["slot"].drop_null())
            for some in np.array_split(slots, len(slots) // 8192 + 1):
                vectors.write(_read(cache, STORED_VALUES[feed], pa.repeat(part, len(some)), some).data)
            renumbered = pa.array(stored.cumsum() - 1, mask=~stored)
            rows = rows.set_column(rows.schema.get_field_index("slot"), "slot", renumbered)
    write_parquet(cache / f"{new}.parquet", [rows], rows.schema)
    return new


def refresh(site: Site, files: list[ExportFile], options: Options, door: Door) -> dict[str, Entry]:
    """Bring a feed's cache in line with its files and with the list of withdrawn patients."""
    cache = folder(site, options.feed)
    version = fingerprint(options.settings.model_dump(), options.needs_birth, code_fingerprint(*CODE["ingest"]))
    index = read_json(cache / "index.json", {})
    before = {name: Entry(**e | {"outcome": Outcome(**e["outcome"])}) for name, e in index.get("files", {}).items()}
    parts_held = {path.stem for path in cache.glob("*.parquet")}

    entries, digests = {}, {}
    for file in files:
        old = before.get(file.name) if index.get("version") == version else None
        digest = old.digest if old and old.stamp == stamp_of(file) else digest_of(site.exports, file)
        # Rows dropped under another list of withdrawals may be wanted again.
        is_current = old and old.withdrawal_version in ("", door.withdrawal_version) and not old.outcome.needs
        if old and is_current and old.digest == digest and old.part in parts_held:
            entries[file.name] = replace(old, stamp=stamp_of(file))
        else:
            digests[file.name] = digest
    fresh = {file.name: file for file in files if file.name in digests}
    if fresh:
        log.info("%s: reading %d of %d files", options.feed, len(fresh), len(files))
        for name, part, outcome in _parse_all(site.exports, list(fresh.values()), options, cache):
            entries[name] = Entry(stamp_of(fresh[name]), digests[name], part, outcome)
        require_unchanged(site.exports, list(fresh.values()))

    stale = {e.part for name, e in before.items() if name not in entries or name in fresh}
    if door.withdrawn:
        is_new_list = index.get("withdrawal_version") != door.withdrawal_version
        stale |= {entry.part for name, entry in entries.items() if is_new_list or name in fresh}
    _purge(cache, options.feed, entries, stale, door)

    stored = {name: asdict(entry) for name, entry in sorted(entries.items())}
    updated = {"version": version, "withdrawal_version": door.withdrawal_version, "files": stored}
    if updated != index:
        write_json(cache / "index.json", updated)
    keep_only(
        cache, {"index.json", *(f"{e.part}{suffix}" for e in entries.values() for suffix in (".parquet", ".f32"))}
    )
    return dict(sorted(entries.items()))


def _purge(cache: Path, feed: str, entries: dict[str, Entry], parts: set[str], door: Door) -> None:
    """Take removed files and withdrawn patients out of these parts, and update the entries."""
    members = defaultdict(list)
    for name, entry in entries.items():
        members[entry.part].append(name)
    for part in parts & set(members):
        stored = pq.ParquetFile(cache / f"{part}.parquet").read()
        rows = stored.filter(pc.is_in(stored["file"], pa.array(members[part])))
        withdrawn = door.is_withdrawn(rows["patient_id"])
        dropped = Counter(rows["file"].filter(withdrawn).to_pylist())
        rows = rows.filter(pc.invert(withdrawn))
        new = _rewrite(cache, feed, part, rows) if len(rows) < len(stored) else part
        for name in members[part]:
            count = entries[name].withdrawn + dropped[name]
            version = door.withdrawal_version if count else ""
            entries[name] = replace(entries[name], part=new, withdrawn=count, withdrawal_version=version)


def rows_of(site: Site, feed: str, entries: dict[str, Entry]) -> pa.Table:
    tables = []
    for part in dict.fromkeys(entry.part for entry in entries.values()):
        table = pq.ParquetFile(folder(site, feed) / f"{part}.parquet").read()
        if feed in STORED_VALUES:
            table = table.set_column(table.schema.get_field_index("part"), "part", pa.repeat(part, len(table)))
        tables.append(table)
    return reading.joined(tables, feed)
