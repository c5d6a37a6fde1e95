"""Where assets keep their tables: immutable Parquet files, each with a manifest that names the current one."""

import itertools
import json
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, Field, ValidationError

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import StoredFile, keep_only, remove, replacing
from arcuate.assets.core.schema import Schema, arrow_schema, conform, from_rows, narrow_columns
from arcuate.assets.core.site import Site

MANIFEST = "manifest.json"
ROWS_A_GROUP = 122_880  # DuckDB reads each group on one core, and this is the size of its own


@dataclass(frozen=True)
class Check:
    """A check's verdict."""

    name: str
    passed: bool
    message: str
    blocking: bool = True
    detail: str = ""  # may name files, so only a terminal shows it


@dataclass
class Built:
    """What an asset's function gives for one table: rows, a table, or a stream of tables."""

    data: list[dict] | pa.Table | Iterable[pa.Table]
    checks: list[Check] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # shown in Dagster's UI
    notes: list[str] = field(default_factory=list)  # said on every run, and in the report
    attachments: list[StoredFile] = field(default_factory=list)  # other files without which the table is not whole
    awaits: list[list[str]] = field(default_factory=list)  # sets of tables that it went without, as they were stale
    more_columns: Schema = ()  # the site's own, after those of the table's spec


class Table(BaseModel, frozen=True):
    """A stored table's manifest, and a lazy handle on its rows."""

    root: Path = Field(exclude=True)  # the site's, from which its files are named
    name: str
    file: StoredFile
    attachments: list[StoredFile]
    rows: int
    version: str  # of its content, so that a change which leaves it alone stops here
    code_version: str
    upstream: dict[str, str | None]  # the version of each source and table that it was built from
    inputs: list[str]  # the tables among those that it cannot do without
    awaits: list[list[str]]
    trial_id: str | None  # the `check` that built it, if no run did
    checks: list[Check]
    facts: dict[str, Any]
    notes: list[str]

    @property
    def path(self) -> Path:
        return self.root / self.file.name

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if check.blocking and not check.passed]

    @property
    def failure(self) -> ArcuateError | None:
        """What its blocking checks found, if any failed."""
        if not (failed := self.failed_checks):
            return None
        return ArcuateError(
            "\n".join(f"Check {check.name} of {self.name} failed. {check.message}" for check in failed),
            "\n".join(check.detail for check in failed if check.detail),
        )

    def require_sound(self) -> None:
        if failure := self.failure:
            raise failure

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return read_parquet(self.path, columns)

    def read_narrow(self) -> pa.Table:
        """Without its long vectors."""
        return self.read(narrow_columns(pq.read_schema(self.path)))

    def read_patient(self, patient_key: str) -> pa.Table:
        """The same of one patient's rows, without holding all the others'."""
        file = pq.ParquetFile(self.path)
        columns = narrow_columns(file.schema_arrow)
        own = (
            batch.filter(pc.equal(batch["patient_key"], patient_key))
            for batch in file.iter_batches(8192, None, columns)
        )
        return pa.Table.from_batches(own, pa.schema(map(file.schema_arrow.field, columns)))


def read_parquet(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(path).read(columns)


def matrix(column: pa.ChunkedArray) -> np.ndarray:
    """A column of fixed-size lists as a 2-D array."""
    parts = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return np.concatenate([*parts, np.empty(0, np.float32)]).reshape(-1, column.type.list_size)


def vectors(values: np.ndarray) -> pa.Array:
    """A 2-D array as a column of fixed-size lists."""
    return pa.FixedSizeListArray.from_arrays(np.ascontiguousarray(values, np.float32).ravel(), values.shape[1])


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """The table with these columns added or replaced."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def write_parquet(path: Path, tables: Iterable[pa.Table], schema: pa.Schema) -> int:
    """Write the tables one after another, and give the number of rows."""
    # Encoding and compressing vectors triples the time and saves little.
    narrow = [column.name for column in schema if not pa.types.is_fixed_size_list(column.type)]
    compression = dict.fromkeys(narrow, "snappy")
    words = [column.name for column in schema if pa.types.is_string(column.type) and not column.name.endswith("_id")]
    rows = 0
    with (
        replacing(path) as draft,
        pq.ParquetWriter(
            draft,
            schema,
            use_dictionary=words,
            write_statistics=False,
            compression=compression,
            write_batch_size=1 << 16,
        ) as writer,
    ):
        coming = iter(tables)
        with ThreadPoolExecutor(1) as ahead:  # the next table is made while this one is written
            table = next(coming, None)
            while table is not None:
                following = ahead.submit(next, coming, None)
                writer.write_table(table, row_group_size=ROWS_A_GROUP)
                rows += len(table)
                table = following.result()
    return rows


def folder_of(site: Site, name: str) -> Path:
    return site.steps / name


def load(site: Site, name: str) -> Table | None:
    """The stored table, or None if there is none or its manifest cannot be read. An experiment has the site's too."""
    try:
        return _parse(site.root, (folder_of(site, name) / MANIFEST).read_bytes())
    except (FileNotFoundError, ValidationError, ValueError, TypeError):
        return load(site.live, name) if site.is_experiment else None


@lru_cache(maxsize=128)  # each asset looks at the manifests of all that it stands on
def _parse(root: Path, manifest: bytes) -> Table:
    return Table(**json.loads(manifest), root=root)


def require(site: Site, name: str) -> Table:
    table = load(site, name)
    if table is None:
        raise ArcuateError(f"{name} has not been built. Materialize it first, or run: arcuate run SITE")
    return table


def with_ancestors(site: Site, names: Iterable[str]) -> dict[str, Table]:
    """These tables and all that they stand on, each after its inputs."""
    found: dict[str, Table] = {}

    def visit(name: str) -> None:
        if name not in found:
            table = require(site, name)
            for parent in table.inputs:
                visit(parent)
            found[name] = table

    for name in names:
        visit(name)
    return found


def write(site: Site, name: str, schema: Schema, built: Built) -> tuple[StoredFile, int]:
    """Write a table's file, and give its number of rows. It counts for nothing until `commit` names it."""
    path, schema = folder_of(site, name) / f"{uuid.uuid4().hex}.parquet", (*schema, *built.more_columns)
    data = from_rows(built.data, schema) if isinstance(built.data, list) else built.data
    parts = (conform(part, schema) for part in ([data] if isinstance(data, pa.Table) else data))
    first = next(parts, arrow_schema(schema).empty_table())  # it has the vectors' lengths
    rows = write_parquet(path, itertools.chain([first], parts), first.schema)
    return StoredFile.of(site.root, path), rows


def commit(table: Table) -> None:
    with replacing(table.path.with_name(MANIFEST)) as draft:
        draft.write_text(table.model_dump_json(), encoding="utf-8")
    keep_only(table.path.parent, [MANIFEST, table.path.name])


def forget(site: Site, name: str) -> None:
    """Remove a table, so that the next run builds it again."""
    remove(folder_of(site, name))
