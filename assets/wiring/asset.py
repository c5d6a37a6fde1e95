"""A step as a Dagster asset, with its metadata and checks."""

import json
import logging
from collections.abc import Iterator
from typing import Any

import dagster as dg

from arcuate.assets.core.errors import ArcuateError, log, terminal
from arcuate.assets.core.run import Run
from arcuate.assets.core.step import Spec, Step, materialize
from arcuate.assets.core.store import Table
from arcuate.assets.wiring.history import STEP_TAG
from arcuate.assets.wiring.resource import SiteResource, failure

PREVIEW_ROWS = 100


class _ToDagster(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__()
        self._log = context.log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.log(record.levelno, record.getMessage())


def _shown(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("data:image/png"):
        return dg.MetadataValue.md(f"![figure]({value})")
    return json.dumps(value) if isinstance(value, dict) else value


def _metadata(run: Run, table: Table, spec: Spec) -> dict[str, Any]:
    metadata = {"dagster/row_count": table.rows} | {
        name: _shown(value) for name, value in table.facts.items() if value not in ("", {})
    }
    if run.site.is_simulated:
        metadata["data"] = "simulated"
    if table.notes:
        metadata["notes"] = " ".join(table.notes)
    if spec.is_summary and table.rows:
        rows = table.read().to_pylist()
        rows = [row for row in rows if row.get("subgroup", "all") == "all"] if len(rows) > PREVIEW_ROWS else rows
        records = [
            dg.TableRecord({k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()})
            for row in rows[-PREVIEW_ROWS:]
        ]
        metadata["table"] = dg.MetadataValue.table(records, _columns(spec))
    return metadata


def _columns(spec: Spec) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(column.name, str(column.type), column.about) for column in spec.schema])


def _result(run: Run, table: Table, spec: Spec) -> dg.MaterializeResult:
    for note in table.notes:
        log.info("%s", note)
    for check in table.checks:
        if not check.passed and not check.blocking:
            log.warning("%s", check.message)
            if check.detail:
                terminal.warning("%s", check.detail)
    try:
        table.require_sound()
    except ArcuateError as error:
        failure(error)  # Dagster itself fails the step, once it has the checks' results
    severities = {True: dg.AssetCheckSeverity.ERROR, False: dg.AssetCheckSeverity.WARN}
    checks = [
        dg.AssetCheckResult(
            passed=check.passed,
            asset_key=table.name,
            check_name=check.name,
            description=check.message,
            severity=severities[check.blocking],
        )
        for check in table.checks
    ]
    return dg.MaterializeResult(
        asset_key=table.name,
        metadata=_metadata(run, table, spec),
        check_results=checks,
        data_version=dg.DataVersion(table.version),
    )


def as_asset(step: Step) -> dg.AssetsDefinition:
    deps = [dg.AssetKey.from_user_string(name) for name in dict.fromkeys((*step.inputs, *step.sources, *step.after))]
    kinds = {"ingest": {"python"}, "cohort": {"duckdb"}, "models": {"pytorch"}, "publish": {"python"}}[step.stage] | {
        "parquet"
    }
    specs = [
        dg.AssetSpec(
            name,
            deps=deps,
            description=spec.about,
            group_name=step.group,
            code_version=step.code_version,
            kinds=kinds,
            metadata={"dagster/column_schema": _columns(spec)},
        )
        for name, spec in step.outputs.items()
    ]
    checks = [
        dg.AssetCheckSpec(check, asset=name, blocking=blocks)
        for name, spec in step.outputs.items()
        for check, blocks in spec.checks.items()
    ]

    @dg.multi_asset(
        name=step.name, specs=specs, check_specs=checks, can_subset=len(specs) > 1, op_tags={STEP_TAG: step.name}
    )
    def compute(context: dg.AssetExecutionContext, site: SiteResource) -> Iterator[dg.MaterializeResult]:
        handler, problem = _ToDagster(context), None
        log.addHandler(handler)
        try:
            tables = [t for t in materialize(site.run, step) if dg.AssetKey(t.name) in context.selected_asset_keys]
            results = [_result(site.run, table, step.outputs[table.name]) for table in tables]
        except ArcuateError as error:
            problem = error
        finally:
            log.removeHandler(handler)
        if problem:
            raise failure(problem)
        yield from results

    return compute
