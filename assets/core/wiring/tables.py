"""What turns a plain function into an asset for a table.

@dg.asset(**table(tables.ENROLMENT, group="cohort"))
@reuse_if_current
def enrolment(people: Table, site: SiteResource) -> Built: ...
"""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from arcuate.assets.core import progress, store
from arcuate.assets.core.errors import log, make_safe, terminal
from arcuate.assets.core.files import code_version, fingerprint
from arcuate.assets.core.reuse import version_of, why_stale
from arcuate.assets.core.schema import TableSpec
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table
from arcuate.assets.core.wiring import metadata
from arcuate.assets.core.wiring.history import STEP_TAG
from arcuate.assets.core.wiring.io_manager import IO_MANAGER_KEY
from arcuate.assets.core.wiring.resource import explain_failure


class TableType(dg.DagsterType):
    """The Dagster type of one stored table. It carries the table's spec to the decorator."""

    def __init__(self, spec: TableSpec) -> None:
        super().__init__(lambda _, value: isinstance(value, Table), name=f"{spec.name}_table", typing_type=Table)
        self.spec = spec


def specs_of(op: dg.OpDefinition) -> list[TableSpec]:
    """The tables that an asset's op makes."""
    return [output.dagster_type.spec for output in op.output_defs if isinstance(output.dagster_type, TableType)]


def _output_options(spec: TableSpec, group: str, kind: str) -> dict[str, Any]:
    return {
        "description": spec.description,
        "dagster_type": TableType(spec),
        "io_manager_key": IO_MANAGER_KEY,
        "group_name": group,
        "kinds": {"duckdb" if spec.queries else kind, "parquet"},
        "code_version": code_version(),
        "metadata": metadata.of_definition(spec),
    }


def _op_options(specs: Sequence[TableSpec], reads: Sequence[str], takes: Sequence[str]) -> dict[str, Any]:
    return {
        "deps": [dg.AssetKey.from_user_string(key) for key in reads],
        "ins": {name: dg.AssetIn(name, dagster_type=Table) for name in takes},
        "check_specs": [
            dg.AssetCheckSpec(check.name, asset=spec.name, description=check.description, blocking=check.blocking)
            for spec in specs
            for check in spec.checks
        ],
        "op_tags": {STEP_TAG: "true"},
    }


def table(
    spec: TableSpec, group: str, reads: Sequence[str] = (), takes: Sequence[str] = (), kind: str = "python"
) -> dict[str, Any]:
    """The arguments of `dg.asset` for one table.

    Args:
        reads: The sources that the function reads. A table here comes first if it is selected, and may be absent.
        takes: The tables that it takes as `**kwargs`. Those that its parameters name need no mention.
    """
    return {"name": spec.name} | _output_options(spec, group, kind) | _op_options([spec], reads, takes)


def tables(
    name: str,
    specs: Sequence[TableSpec],
    group: str,
    reads: Sequence[str] = (),
    takes: Sequence[str] = (),
    kind: str = "python",
) -> dict[str, Any]:
    """The same for `dg.multi_asset`, whose function gives a dict of tables by name."""
    outs = {spec.name: dg.AssetOut(is_required=False, **_output_options(spec, group, kind)) for spec in specs}
    return {"name": name, "outs": outs, "can_subset": True} | _op_options(specs, reads, takes)


def reuse_if_current(build: Callable[..., Built | dict[str, Built]]) -> Callable[..., Iterator[dg.MaterializeResult]]:
    """Call `build`, which takes `site`, only if its stored tables are stale. Either way, report them to Dagster.

    Dagster's data versions skip no work, and a skipped asset would skip all below it. So every selected asset
    runs, and most find that they have nothing to do. This is also the error boundary: what leaves it is safe to log.
    """

    @functools.wraps(build)
    def compute(**arguments: Any) -> Iterator[dg.MaterializeResult]:
        context, snapshot = dg.AssetExecutionContext.get(), arguments["site"].snapshot
        specs = [spec for spec in specs_of(context.op_def) if dg.AssetKey(spec.name) in context.selected_asset_keys]
        with _logging_to(context), progress.doing(context.op_def.name):
            try:
                arguments["site"].begin_step(context)
                if why_stale(snapshot, [spec.name for spec in specs]):
                    stored = _build_and_write(context, snapshot, specs, build, arguments)
                else:
                    stored = [store.require(snapshot.site, spec.name) for spec in specs]
                results = [_result(snapshot, *one) for one in zip(stored, specs, strict=True)]
                problem = None
            except Exception as error:
                problem = make_safe(error, snapshot.site.logs, f"building {context.op_def.name}")
        if problem:  # outside the handler, so that the original is not attached as its context
            raise arguments["site"].retry_after(problem, context) or explain_failure(
                problem, context.instance, context.run.run_id
            )
        yield from results
        # Dagster would fail the step too, but without the reason, which the run's page then opens on.
        if problem := next((one.failure for one in stored if one.failure), None):
            raise explain_failure(problem, context.instance, context.run.run_id)

    # Dagster is to see the function's parameters, and not its result.
    compute.__annotations__ = {name: hint for name, hint in build.__annotations__.items() if name != "return"}
    compute.__signature__ = inspect.signature(build).replace(return_annotation=inspect.Signature.empty)  # type: ignore[attr-defined]
    return compute


def _build_and_write(
    context: dg.AssetExecutionContext,
    snapshot: SiteSnapshot,
    specs: list[TableSpec],
    build: Callable[..., Built | dict[str, Built]],
    arguments: dict[str, Any],
) -> list[Table]:
    keys = sorted(key.to_user_string() for key in context.assets_def.dependency_keys)
    upstream = {key: version_of(snapshot, key) for key in keys}
    result = build(**arguments)
    written = []
    for spec in specs:
        built = result[spec.name] if isinstance(result, dict) else result
        file, rows = store.write(snapshot.site, spec.name, spec.schema, built)
        written.append(
            Table(
                root=snapshot.site.root,
                name=spec.name,
                file=file,
                attachments=built.attachments,
                rows=rows,
                version=fingerprint(file.checksum, built.facts, built.notes),
                code_version=code_version(),
                upstream=upstream,
                inputs=[value.name for value in arguments.values() if isinstance(value, Table)],
                awaits=built.awaits,
                trial_id=snapshot.run_id if snapshot.is_trial else None,
                checks=built.checks,
                facts=built.facts,
                notes=built.notes,
            )
        )
    return written


def _result(snapshot: SiteSnapshot, stored: Table, spec: TableSpec) -> dg.MaterializeResult:
    for note in stored.notes:
        log.info("%s", note)
    for check in stored.checks:
        if not check.passed and not check.blocking:
            log.warning("%s", check.message)
            if check.detail:
                terminal.warning("%s", check.detail)
    verdicts = [
        dg.AssetCheckResult(
            passed=check.passed,
            asset_key=stored.name,
            check_name=check.name,
            description=check.message,
            severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        )
        for check in stored.checks
    ]
    return dg.MaterializeResult(
        asset_key=stored.name,
        value=stored,
        metadata=metadata.of_materialization(stored, spec, snapshot.site.is_simulated),
        check_results=verdicts,
        data_version=dg.DataVersion(stored.version),
    )


class _ToDagster(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__()
        self._log = context.log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.log(record.levelno, record.getMessage())


@contextmanager
def _logging_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    handler = _ToDagster(context)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
