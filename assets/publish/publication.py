"""A publication: every table, the database and the report, built aside and committed by one rename."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from arcuate.assets.core import store
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import fingerprint, keep_only, replacing, write_json
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import from_rows
from arcuate.assets.core.site import FEEDS, STUDIES
from arcuate.assets.core.store import Output, Table
from arcuate.assets.models.champions import now
from arcuate.assets.publish import changes, delivery, gathering, report, schemas
from arcuate.assets.publish.gathering import MERGED, Specs, is_current
from arcuate.assets.publish.metrics import Row

COHORT_TABLES = (
    "splits",
    "field_pairs",
    "photo_pairs",
    "attrition",
    "disease_exclusions",
    "enrolment",
    "normals",
    "fields",
    "scans",
    "photographs",
)


def reads(run: Run, names: tuple[str, ...]) -> object:
    tables = (store.load(run.site, name) for name in names)
    sources, last = run.source_versions(), delivery.last_folder(run.site)
    return (
        [table and table.version for table in tables],
        sources["settings/evaluation"],
        sources["settings/promotion"],
        last and last.name,
    )


def _since(run: Run, before: Path | None, draft: Path, at: str) -> dict[str, pa.Table]:
    history = gathering.read(before, "metrics_history").to_pylist() if before else []
    moved: list[Row] = []
    for study in STUDIES:
        history = changes.extended_history(history, study, gathering.read(draft, f"{study}_metrics").to_pylist(), at)
        moved += changes.cohort_changes(run, study, before and before / "tables")
    return {
        "cohort_changes": from_rows(moved, schemas.COHORT_CHANGES),
        "metrics_history": from_rows(history, schemas.METRICS_HISTORY),
    }


def publish(
    run: Run, *inputs: Table, study_specs: Mapping[str, Specs], summaries: frozenset[str], noted: tuple[str, ...]
) -> dict[str, Output]:
    site, at, known = run.site, now(), dict[str, bool]()
    cohort = [store.require(site, name) for name in COHORT_TABLES]
    if stale := [table.name for table in cohort if not is_current(site, table, known)]:
        raise ArcuateError(
            f"{', '.join(stale)} stand on tables that have changed or failed a check. Run: arcuate run SITE"
        )
    delivery.deliver(site)
    before = delivery.last_folder(site)
    feeds = [{"feed": feed} | store.require(site, f"raw_{feed}").facts for feed in FEEDS]
    publication: dict[str, Any] = {
        "id": f"{at[:19].replace(':', '').replace('-', '')}Z-{uuid.uuid4().hex[:6]}",
        "published_at": at,
        "simulated": site.is_simulated,
        "withdrawn": run.lists["withdrawn"],
        "champions": {study: (site.ledger(study)["line"] or [""])[-1] for study in STUDIES},
        "records": {row["feed"]: row["records"] for row in feeds},
        "pairs": {study: store.require(site, f"{study}_pairs").version for study in STUDIES},
        "cohort": fingerprint([table.version for table in cohort]),
        "notes": list(dict.fromkeys(note for name in noted for note in store.require(site, name).notes)),
    }
    folder = delivery.folder_of(site, publication)
    keep_only(folder.parent, [before.name] if before else [])
    with replacing(folder) as draft:
        for name in ("tables", "parts"):
            (draft / name).mkdir(parents=True)
        for table in cohort:
            delivery.link_or_copy(table.path, draft / gathering.place(table.name))
        publication["studies"] = {
            study: gathering.gather(run, study, specs, draft, before, at) for study, specs in study_specs.items()
        }
        publication |= {study: about.get("version") for study, about in publication["studies"].items()}
        for name in MERGED:
            gathering.write(
                draft, name, pa.concat_tables(gathering.read(draft, f"{study}_{name}") for study in STUDIES)
            )
        own = {"feeds": from_rows(feeds, schemas.FEEDS)} | _since(run, before, draft, at)
        for name, table in own.items():
            gathering.write(draft, name, table)
        delivery.build_registry(draft / "tables", draft / "registry.duckdb")
        report.write(draft, publication, run.settings, summaries | set(own) | set(MERGED))
    write_json(site.publication_file, publication)

    outputs = {name: Output(table, version=publication["id"]) for name, table in own.items()}
    if history := own["metrics_history"].to_pylist():
        from arcuate.assets.publish import figures

        outputs["metrics_history"].facts = {"plot": figures.history(history, site.is_simulated)}
    files = sorted((folder / "tables").glob("*.parquet"))
    listed = [{"table": file.stem, "rows": pq.read_metadata(file).num_rows} for file in files]
    return outputs | {
        "publication": Output(
            listed, facts={"id": publication["id"], "report": "reports/index.html"}, version=publication["id"]
        )
    }


def settle(run: Run, study_specs: Mapping[str, Specs], parts: Mapping[str, set[str]]) -> None:
    delivery.deliver(run.site)
    for study, specs in study_specs.items():
        gathering.forget_departed(run.site, study, specs)
    run.record_published(part for part, steps in parts.items() if steps <= run.done)
