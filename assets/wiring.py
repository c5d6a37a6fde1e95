"""Steps as Dagster assets. This is the only module under assets/ that imports Dagster."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
from filelock import FileLock, Timeout
from pydantic import PrivateAttr

from assets.core.errors import ArcuateError, log, make_safe, terminal
from assets.core.run import Run
from assets.core.site import FEEDS, Site
from assets.core.step import Spec, Step, materialize
from assets.core.store import Table
from assets.publish.delivery import deliver

DATA_VERSION_TAG = "dagster/data_version"
PREVIEW_ROWS = 100
KEPT_RUNS = 200
SOURCES = {
    **{f"exports/{feed}": f"The files in exports/{feed}." for feed in FEEDS},
    "settings/ingest": "[exports] and [split] in arcuate.toml, the withdrawn patients and the crosswalk.",
    "settings/cohort": "The cohort's rules and windows, the excluded codes, manual review and labels.",
    "settings/field": "[field] in arcuate.toml, and the profile.",
    "settings/photo": "[photo] in arcuate.toml, and the profile.",
    "settings/promotion": "[promotion] in arcuate.toml, and promotions and rollbacks by hand.",
    "settings/evaluation": "[evaluation] in arcuate.toml.",
}


def failure(error: ArcuateError) -> dg.Failure:
    """The detail goes to the terminal, if there is one, and never to Dagster."""
    terminal.error("\n".join(filter(None, (str(error), error.detail))))
    return dg.Failure(str(error), allow_retries=False)


def observe_sources(instance: dg.DagsterInstance, run: Run) -> None:
    """Tell Dagster which exports and settings have changed, so that it shows what is stale."""
    for name, version in run.source_versions().items():
        key = dg.AssetKey.from_user_string(name)
        last = instance.fetch_observations(key, limit=1).records
        if not last or last[0].asset_observation.tags.get(DATA_VERSION_TAG) != version:  # type: ignore[union-attr]
            files = {"files": len(run.files[key.path[1]])} if key.path[0] == "exports" else None
            instance.report_runless_asset_event(
                dg.AssetObservation(key, metadata=files, tags={DATA_VERSION_TAG: version})
            )


def seconds_until_settled(run: Run) -> float:
    newest_ns = max((file.changed_ns for files in run.files.values() for file in files), default=0)
    return min(newest_ns / 1e9 - time.time(), 0) + run.settings.automation.settle_seconds


def _run_lock(site: Site, run_id: str) -> FileLock:
    """Each run holds a lock of its own, so that others can tell when it has died."""
    return FileLock(site.warehouse / "runs" / run_id, mode=0o600)


def is_alive(site: Site, run_id: str) -> bool:
    try:
        with _run_lock(site, run_id).acquire(blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def _turn(site: Site, instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Wait for the site, then tidy the history of the runs before."""
    site.close_to_others()
    own = site.warehouse / "runs" / run_id
    with _run_lock(site, run_id), site.lock():
        for path in own.parent.glob("*"):
            if path != own and not is_alive(site, path.name):
                if (dead := instance.get_run_by_id(path.name)) and not dead.is_finished:
                    instance.report_run_failed(dead, "The run's process died. The next run finishes its work.")
                path.unlink(missing_ok=True)
        for old in instance.get_run_ids()[KEPT_RUNS:]:
            instance.delete_run(old)
        yield
        own.unlink(missing_ok=True)


class SiteResource(dg.ConfigurableResource):
    """The site that a run works on. Runs on one site queue for it, however they were started."""

    path: str | None = None
    profile: str | None = None
    accept_shrink: bool = False
    wait_for_exports: bool = False
    _run: Run = PrivateAttr()

    def begin(self) -> Run:
        path = self.path or os.environ.get("ARCUATE_SITE")
        if not path:
            raise ArcuateError("No site is named. Set ARCUATE_SITE to the site's folder.")
        if self.profile not in (None, "quick", "standard", "paper"):
            raise ArcuateError("The profile must be quick, standard or paper.")
        return Run.begin(Site.open(path), self.profile, self.accept_shrink)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["SiteResource"]:
        assert context.instance and context.run
        with ExitStack() as stack:
            site, problem = None, None
            try:
                site = self.begin().site
                stack.enter_context(_turn(site, context.instance, context.run.run_id))
                self._run = self.begin()  # again: the wait may have been long
                while self.wait_for_exports and (seconds := seconds_until_settled(self._run)) > 0:
                    time.sleep(seconds)
                    self._run = self.begin()
                deliver(site)
                observe_sources(context.instance, self._run)
            except Exception as error:
                if site is None and not isinstance(error, ArcuateError):
                    raise
                problem = make_safe(error, site.logs if site else Path(), "opening the site")
            if problem:
                raise failure(problem)
            yield self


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

    @dg.multi_asset(name=step.name, specs=specs, check_specs=checks, can_subset=len(specs) > 1)
    def compute(context: dg.AssetExecutionContext, site: SiteResource) -> Iterator[dg.MaterializeResult]:
        handler, problem = _ToDagster(context), None
        log.addHandler(handler)
        try:
            tables = [t for t in materialize(site._run, step) if dg.AssetKey(t.name) in context.selected_asset_keys]
            results = [_result(site._run, table, step.outputs[table.name]) for table in tables]
        except ArcuateError as error:
            problem = error
        finally:
            log.removeHandler(handler)
        if problem:
            raise failure(problem)
        yield from results

    return compute


def source_assets() -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(dg.AssetKey.from_user_string(name), description=about, group_name=name.split("/")[0])
        for name, about in SOURCES.items()
    ]
