"""The one place that opens DuckDB."""

import glob
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from arcuate.assets.core.files import replacing
from arcuate.assets.core.schema import narrow_columns
from arcuate.assets.core.store import Table

TABLES_AT_ONCE = 2  # one alone leaves cores idle while it waits for the disk


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database that never downloads an extension or spills patient data to disk."""
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    )
    return database.execute("SET enable_progress_bar = false")


@cache
def _shared() -> duckdb.DuckDBPyConnection:
    """Starting a database takes longer than most queries. Each has a cursor, with tables of its own."""
    return connect()


def parquet(database: duckdb.DuckDBPyConnection, path: Path) -> duckdb.DuckDBPyRelation:
    """Exactly this file, even where a folder's name holds [ or =."""
    return database.read_parquet(glob.escape(str(path)), hive_partitioning=False)


def write_database(path: Path, tables: Mapping[str, Path | pa.Table]) -> None:
    """Tables and not views, in the oldest storage format, so that the file opens anywhere and in any client."""

    def write(name: str) -> None:
        with database.cursor() as own:
            own.execute("SET enable_progress_bar = false")
            if isinstance(table := tables[name], Path):
                rows = parquet(own, table).select(*map(duckdb.ColumnExpression, narrow_columns(pq.read_schema(table))))
            else:
                rows = own.from_arrow(table)
            rows.create(f"written.{name}")

    with replacing(path) as draft, connect() as database:
        database.execute("ATTACH '{}' AS written (STORAGE_VERSION 'v1.0.0')".format(str(draft).replace("'", "''")))
        with ThreadPoolExecutor(TABLES_AT_ONCE) as pool:
            list(pool.map(write, tables))
        database.execute("DETACH written")


def query(name: str, **given: Any) -> pa.Table:
    """Run sql/NAME.sql. Tables among the arguments are its tables, and the rest its parameters."""
    with _shared().cursor() as database:
        database.execute("SET enable_progress_bar = false")
        parameters = {}
        for key, value in given.items():
            if isinstance(value, Table):
                database.register(key, parquet(database, value.path))
            elif isinstance(value, pa.Table):
                database.register(key, value)
            else:
                parameters[key] = value
        text = files("arcuate.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")
        return database.sql(text, params=parameters).to_arrow_table()
