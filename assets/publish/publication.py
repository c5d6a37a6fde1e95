"""A publication: every table, the database and the report, built aside and committed by one rename."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from assets.core import store
from assets.core.errors import ArcuateError
from assets.core.files import fingerprint, keep_only, remove, replacing, write_json
from assets.core.run import Run
from assets.core.schema import arrow_schema, from_rows
from assets.core.site import FEEDS, STUDIES, Site
from assets.core.step import Spec
from assets.core.store import Output, Table, write_parquet
from assets.models.champions import now
from assets.publish import changes, delivery, report, schemas
from assets.publish.metrics import Row

COHORT_TABLES = ("splits", "field_pairs", "photo_pairs", "attrition", "disease_exclusions", "enrolment", "normals")
MERGED = ("training_runs", "promotions")  # one table for both studies
Specs = Mapping[str, Spec]


def is_current(site: Site, table: Table | None, known: dict[str, bool]) -> bool:
    """Whether it and all that it stands on passed their checks, and were made from the tables now stored."""
    if table is None:
        return False
    if table.name not in known:
        inputs = {name: store.load(site, name) for name in table.inputs}
        known[table.name] = all(check.passed or not check.blocking for check in table.checks) and all(
            found and found.version == table.inputs[name] and is_current(site, found, known)
            for name, found in inputs.items()
        )
    return known[table.name]


def _read(path: Path) -> pa.Table:
    return pq.ParquetFile(path).read()


def _write(path: Path, table: pa.Table) -> None:
    write_parquet(path, [table], table.schema)


def _place(name: str) -> str:
    """Where a study's table lies in a publication. What is merged or only drawn is kept apart."""
    return f"{'parts' if name.endswith((*MERGED, 'figures')) else 'tables'}/{name}.parquet"


def _test_pair_ids(site: Site, study: str) -> pa.ChunkedArray:
    return (
        store.require(site, f"{study}_pairs").read(["pair_id", "split"]).filter(pc.field("split") == "test")["pair_id"]
    )


def _hides_enough(run: Run, about: dict[str, Any]) -> bool:
    return about.get("evaluation", {}).get("min_group_patients", 0) >= run.settings.evaluation.min_group_patients


def _gather_study(run: Run, study: str, specs: Specs, draft: Path, before: Path | None, at: str) -> dict[str, Any]:
    """The study's new results if they are current; else the last ones, less the pairs that have since left."""
    site, known = run.site, dict[str, bool]()
    tables = {name: store.load(site, name) for name in specs}
    last = run.last_publication.get("studies", {}).get(study, {})
    if all(is_current(site, table, known) for table in tables.values()) and _hides_enough(
        run, about := store.require(site, f"{study}_metrics").facts
    ):
        for table in filter(None, tables.values()):
            delivery.link_or_copy(table.path, draft / _place(table.name))
        version = fingerprint([table.version for table in tables.values() if table])
        return about | {
            "version": version,
            "evaluated_at": last["evaluated_at"] if last.get("version") == version else at,
        }

    kept = set(specs) if before and _hides_enough(run, last) else set()
    if study == "photo" and run.last_publication.get("withdrawn") != run.lists["withdrawn"]:
        kept.discard("photo_figures")  # they show single patients
        remove(site.private / "figures")
    pair_ids = _test_pair_ids(site, study)
    for name, spec in specs.items():
        table = _read(before / _place(name)) if before and name in kept else arrow_schema(spec.schema).empty_table()
        _write(
            draft / _place(name),
            table.filter(pc.is_in(table["pair_id"], pair_ids)) if "pair_id" in table.column_names else table,
        )
    return last if kept else {}


def _forget_departed(site: Site, study: str, specs: Specs) -> None:
    """Remove working files that hold a pair which has left, as a withdrawn patient's must."""
    pair_ids = _test_pair_ids(site, study)
    for name in (name for name in specs if name.endswith("predictions")):
        table = store.load(site, name)
        if table and pc.all(pc.is_in(table.read(["pair_id"])["pair_id"], pair_ids)).as_py() is False:
            remove(table.path.parent)


def reads(run: Run, names: tuple[str, ...]) -> object:
    tables = (store.load(run.site, name) for name in names)
    sources, last = run.source_versions(), delivery.last_folder(run.site)
    return (
        [table and table.version for table in tables],
        sources["settings/evaluation"],
        sources["settings/promotion"],
        last and last.name,
    )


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
        "champions": {study: (run.ledger(study).get("line") or [""])[-1] for study in STUDIES},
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
            delivery.link_or_copy(table.path, draft / "tables" / f"{table.name}.parquet")
        publication["studies"] = {
            study: _gather_study(run, study, specs, draft, before, at) for study, specs in study_specs.items()
        }
        publication |= {study: about.get("version") for study, about in publication["studies"].items()}
        for name in MERGED:
            _write(
                draft / "tables" / f"{name}.parquet",
                pa.concat_tables(_read(draft / _place(f"{s}_{name}")) for s in STUDIES),
            )

        history: list[Row] = _read(before / "tables/metrics_history.parquet").to_pylist() if before else []
        for study in STUDIES:
            history = changes.extended_history(
                history, study, _read(draft / _place(f"{study}_metrics")).to_pylist(), at
            )
        moved = [row for study in STUDIES for row in changes.cohort_changes(run, study, before and before / "tables")]
        own = {
            "feeds": from_rows(feeds, schemas.FEEDS),
            "cohort_changes": from_rows(moved, schemas.COHORT_CHANGES),
            "metrics_history": from_rows(history, schemas.METRICS_HISTORY),
        }
        for name, table in own.items():
            _write(draft / "tables" / f"{name}.parquet", table)
        delivery.build_registry(draft / "tables", draft / "registry.duckdb")
        report.write(draft, publication, run.settings, summaries | set(own) | set(MERGED))
    write_json(site.publication_file, publication)

    outputs = {name: Output(table, version=publication["id"]) for name, table in own.items()}
    if history:
        from assets.publish import figures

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
        _forget_departed(run.site, study, specs)
    run.record_published(part for part, steps in parts.items() if steps <= run.done)
