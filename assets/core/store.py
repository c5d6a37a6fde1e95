"""Where steps keep their tables: immutable Parquet files, each with a manifest that names the current one."""

import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import keep_only, read_json, replacing, write_json
from arcuate.assets.core.schema import Schema, arrow_schema, conform
from arcuate.assets.core.site import Site


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    message: str
    blocking: bool = True
    detail: str = ""  # may name files, so only a terminal shows it


@dataclass
class Output:
    """What a step gives for one table: rows, a table, or a stream of tables."""

    data: list[dict] | pa.Table | Iterable[pa.Table]
    checks: list[Check] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # shown in Dagster's UI
    notes: list[str] = field(default_factory=list)  # said on every run, and in the report
    version: str | None = None  # given when the content says more than the recipe does


@dataclass(frozen=True)
class Table:
    """A lazy handle on a stored table."""

    name: str
    path: Path
    version: str
    recipe: str
    rows: int
    inputs: dict[str, str]
    checks: list[Check]
    facts: dict[str, Any]
    notes: list[str]

    def require_sound(self) -> None:
        """Dagster blocks only the run in which a check failed. This blocks every later one too."""
        failed = [check for check in self.checks if check.blocking and not check.passed]
        if failed:
            raise ArcuateError(
                "\n".join(f"Check {check.name} of {self.name} failed. {check.message}" for check in failed),
                "\n".join(check.detail for check in failed if check.detail),
            )

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pq.ParquetFile(self.path).read(columns)


def matrix(column: pa.ChunkedArray) -> np.ndarray:
    """A column of fixed-size lists as a 2-D array."""
    parts = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return np.concatenate([*parts, np.empty(0, np.float32)]).reshape(-1, column.type.list_size)


def vectors(values: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(np.ascontiguousarray(values, np.float32).ravel(), values.shape[1])


def write_parquet(path: Path, tables: Iterable[pa.Table], schema: pa.Schema) -> int:
    # Encoding and compressing vectors triples the time and saves little.
    narrow = [column.name for column in schema if not pa.types.is_fixed_size_list(column.type)]
    compression = dict.fromkeys(narrow, "snappy")
    rows = 0
    with (
        replacing(path) as draft,
        pq.ParquetWriter(
            draft, schema, use_dictionary=narrow, write_statistics=False, compression=compression
        ) as writer,
    ):
        coming = iter(tables)
        with ThreadPoolExecutor(1) as ahead:  # the next table is made while this one is written
            table = next(coming, None)
            while table is not None:
                following = ahead.submit(next, coming, None)
                writer.write_table(table)
                rows, table = rows + len(table), following.result()
    return rows


def steps_folder(site: Site) -> Path:
    return site.private / "steps"


def load(site: Site, name: str) -> Table | None:
    folder = steps_folder(site) / name
    manifest = read_json(folder / "manifest.json")
    if manifest is None or not (folder / manifest["path"]).exists():
        return None
    checks = [Check(**check) for check in manifest["checks"]]
    return Table(**manifest | {"path": folder / manifest["path"], "checks": checks})


def require(site: Site, name: str) -> Table:
    table = load(site, name)
    if table is None:
        raise ArcuateError(f"{name} has not been built. Materialize it first, or run: arcuate run SITE")
    return table


def ancestry(site: Site, tables: Iterable[Table]) -> dict[str, Table]:
    """The tables, and all those now stored that they stand on."""
    found = {table.name: table for table in tables}
    while wanted := {name for table in found.values() for name in table.inputs} - set(found):
        found |= {name: require(site, name) for name in wanted}
    return found


def write(site: Site, name: str, schema: Schema, data: pa.Table | Iterable[pa.Table]) -> tuple[Path, int]:
    """Write a table's file. It counts for nothing until `commit` names it."""
    path = steps_folder(site) / name / f"{uuid.uuid4().hex}.parquet"
    tables = [data] if isinstance(data, pa.Table) else data
    return path, write_parquet(path, (conform(table, schema) for table in tables), arrow_schema(schema))


def commit(table: Table) -> None:
    write_json(table.path.with_name("manifest.json"), asdict(table) | {"path": table.path.name})
    keep_only(table.path.parent, ["manifest.json", table.path.name])
