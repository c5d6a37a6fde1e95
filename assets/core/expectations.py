"""A schema as a Great Expectations suite. Results name columns and counts, never values."""

import gc
import importlib
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cache
from typing import Any

import pyarrow as pa

from arcuate.assets.core.schema import Column, Schema
from arcuate.assets.core.store import Check
from arcuate.ml.training.parallel import process_pool

MIN_ROWS_FOR_MEDIAN = 20


_elsewhere: list[Executor] = []  # a process that has the library loaded, while there is one


def great_expectations() -> Any:
    """The library, which takes seconds to load."""
    return importlib.import_module("great_expectations")


@contextmanager
def validating_elsewhere() -> Iterator[None]:
    """Load the library in another process, on another core, while this one loads Dagster and reads the exports."""
    if "great_expectations" in sys.modules:
        yield
        return
    pool: Any = process_pool(1)
    pool.submit(_warm_up)
    _elsewhere.append(pool)
    try:
        yield
    finally:
        _elsewhere.remove(pool)
        pool.shutdown(kill_workers=True)


def _warm_up() -> None:
    gc.disable()  # it would take a fifth of the import's time
    _batch_definition()
    gc.freeze()
    gc.enable()


def _expectations(column: Column, filled: int) -> list[tuple[Any, str]]:
    """Each expectation, with the words for its failure."""
    gxe = great_expectations().expectations
    name, found = column.name, []
    if column.required:
        found.append((gxe.ExpectColumnValuesToNotBeNull(column=name), "has empty cells"))
    if column.choices and filled:
        expectation = gxe.ExpectColumnDistinctValuesToBeInSet(column=name, value_set=column.choices)
        found.append((expectation, f"holds something other than {', '.join(column.choices)}"))
    if column.median_between and filled >= MIN_ROWS_FOR_MEDIAN:
        low, high = column.median_between
        expectation = gxe.ExpectColumnMedianToBeBetween(column=name, min_value=low, max_value=high)
        found.append((expectation, f"has a median outside {low:g} to {high:g}"))
    return found


@cache
def _batch_definition() -> Any:
    gx = great_expectations()
    # Or it spends most of its time on hashing each table, for a mark that nothing here reads.
    gx.execution_engine.pandas_execution_engine.HASH_THRESHOLD = 0
    types = gx.data_context.types.base
    config = types.DataContextConfig(
        store_backend_defaults=types.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars={"globally": False},
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("arcuate")
    return source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")


def expect(table: pa.Table, schema: Schema) -> Check:
    """Validate a table against its schema's suite."""
    if not len(table):
        return Check("expectations", True, "There are no rows to validate.")
    judged = tuple(
        column
        for column in schema
        if column.name in table.column_names and (column.required or column.choices or column.median_between)
    )
    table = table.select([column.name for column in judged])
    return _elsewhere[0].submit(_validate, table, judged).result() if _elsewhere else _validate(table, judged)


def _validate(table: pa.Table, schema: Schema) -> Check:
    batch_definition = _batch_definition()
    faults = {
        (expectation.column, expectation.expectation_type): (expectation, fault)
        for column in schema
        for expectation, fault in _expectations(column, len(table) - table[column.name].null_count)
    }
    frame = table.select(sorted({name for name, _ in faults})).to_pandas(date_as_object=False)
    suite = great_expectations().ExpectationSuite("schema", [expectation for expectation, _ in faults.values()])
    batch = batch_definition.get_batch({"dataframe": frame})
    failed = []
    for result in batch.validate(suite, result_format="BOOLEAN_ONLY").results:
        name = result.expectation_config.kwargs["column"]
        if not result.success:
            crashed = result.exception_info.get("raised_exception", True)
            fault = faults[name, result.expectation_config.type][1]
            failed.append(f"{name} could not be validated" if crashed else f"{name} {fault}")
    if failed:
        cure = "Check the export's units and that each column holds what its header says."
        return Check("expectations", False, f"{'; '.join(failed)}. {cure}")
    return Check("expectations", True, f"All {len(faults)} expectations are met.")
