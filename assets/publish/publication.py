"""A publication: every table, the database and the report, built aside and committed by one rename.

A run publishes its cohort before it trains, and publishes again if the studies then have new results.
"""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from arcuate.assets.core import store
from arcuate.assets.core.errors import ArcuateError, log
from arcuate.assets.core.files import code_version, keep_only, replacing, write_json
from arcuate.assets.core.published import Publication
from arcuate.assets.core.reuse import require_current_cohort, why_stale
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Check
from arcuate.assets.core.study import Study
from arcuate.assets.publish import (
    access,
    changes,
    delivery,
    patient_pages,
    refreshed,
    report,
    snapshots,
    study_results,
    tables,
)
from arcuate.assets.publish.folder import Draft, place_of
from arcuate.assets.publish.study_results import Chosen
from arcuate.assets.registry import ledger, standing


def publish_cohort(snapshot: SiteSnapshot) -> Built:
    """An experiment's training waits for this too, and it then publishes nothing."""
    if not snapshot.site.is_experiment:
        store.forget(snapshot.site, tables.PUBLICATION.name)  # it stands for the publication that this one replaces
        _publish(snapshot)
    pairs = {study.name: store.require(snapshot.site, study.pairs.name) for study in snapshot.studies}
    return Built([{"study": name, "pairs": own.rows, "cohort_fingerprint": own.version} for name, own in pairs.items()])


def publish_results(snapshot: SiteSnapshot) -> dict[str, Built]:
    site = snapshot.site
    publication = _publish(snapshot, completes_last=store.load(site, tables.PUBLICATION.name) is None)
    for name in (name for name, results in publication.studies.items() if results.were_lost):
        log.warning("The %s study's published results were damaged. They are empty until it is next run.", name)
    folder = publication.folder(site)
    made = {spec.name: store.read_parquet(folder / place_of(spec.name)) for spec in tables.MADE_BY_PUBLISHING}
    built = {name: Built(table) for name, table in made.items()}
    built[tables.METRICS_HISTORY.name].facts = _plot_of_history(snapshot, made[tables.METRICS_HISTORY.name])
    sets = (specs for study in snapshot.studies for specs in (tables.of_study(study), study.refreshed))
    by_study = [[spec.name for spec in specs] for specs in sets]
    names = sorted(spec.name for spec in tables.published(snapshot.studies))
    built[tables.PUBLICATION.name] = Built(
        [{"table": name, "rows": pq.read_metadata(folder / place_of(name)).num_rows} for name in names],
        checks=[_champions_in_good_standing(publication)],
        facts={"id": publication.id, "report": "reports/index.html"},
        attachments=delivery.delivered_files(site),
        awaits=[names for names in by_study if why_stale(snapshot, names)],
    )
    return built


def _plot_of_history(snapshot: SiteSnapshot, history: pa.Table) -> dict[str, str]:
    """The last one, if the history is as it was. So a cohort run does not load Matplotlib."""
    site = snapshot.site
    last = store.load(site, tables.METRICS_HISTORY.name)
    if not len(history):
        return {}
    if last and last.code_version == code_version() and last.file.is_intact(site.root) and last.read() == history:
        return last.facts
    from arcuate.assets.publish import history_plot

    return {"plot": history_plot.draw(history.to_pylist(), snapshot.studies, site.is_simulated)}


def _champions_in_good_standing(publication: Publication) -> Check:
    warnings = "\n".join(publication.champion_warnings.values())
    return Check(
        tables.GOOD_STANDING.name, passed=not warnings, message=warnings or "None must give way.", blocking=False
    )


def _publish(snapshot: SiteSnapshot, completes_last: bool = False) -> Publication:
    """`completes_last` is whether the last publication was of the cohort alone, and awaits this one."""
    site, before, now = snapshot.site, snapshot.last_publication, ledger.now()
    require_current_cohort(snapshot, tables.cohort_names(snapshot.studies))
    chosen = {study.name: study_results.choose(snapshot, study, now) for study in snapshot.studies}
    publication = _describe(snapshot, chosen, now)
    publication.refreshes = {study.name: refreshed.describe(snapshot, study, now) for study in snapshot.studies}
    if before and before.run_id == snapshot.run_id:
        if all(getattr(before, part) == getattr(publication, part) for part in ("studies", "refreshes", "champions")):
            return before
        publication.replaces = before.id
    keep_only(publication.folder(site).parent, [before.id] if before else [])
    with replacing(publication.folder(site)) as path:
        is_same_cohort = bool(before and completes_last and before.pairs == publication.pairs)
        _fill(snapshot, Draft(path), publication, chosen, changes.cohort_changes(snapshot, as_last=is_same_cohort))
    write_json(site.publication_file, publication.model_dump())
    delivery.deliver(site)
    for study in snapshot.studies:
        study_results.forget_departed(site, study)
        refreshed.forget_departed(site, study)
    patient_pages.remove_departed(site)
    try:
        snapshots.apply_withdrawals(snapshot)
    finally:  # a damaged snapshot must not keep the publication from the group
        access.share(site, snapshot.settings.access.group)
    return publication


def _describe(snapshot: SiteSnapshot, chosen: dict[str, Chosen], now: str) -> Publication:
    site = snapshot.site
    return Publication(
        id=f"{now[:19].replace(':', '').replace('-', '')}Z-{uuid.uuid4().hex[:6]}",
        published_at=now,
        run_id=snapshot.run_id,
        simulated=site.is_simulated,
        withdrawn=snapshot.lists["withdrawn"],
        champions={study.name: _champion_id(snapshot, study) for study in snapshot.studies},
        champion_warnings={
            study.name: warning for study in snapshot.studies if (warning := standing.champion_warning(snapshot, study))
        },
        records={row["feed"]: row["records"] for row in store.require(site, "feeds").read().to_pylist()},
        pairs={study.name: store.require(site, study.pairs.name).version for study in snapshot.studies},
        notes=_notes(snapshot),
        instruments=study_results.instruments(snapshot),
        studies={name: own.results for name, own in chosen.items()},
    )


def _champion_id(snapshot: SiteSnapshot, study: Study) -> str:
    try:
        return ledger.read(snapshot.site, study).champion_id or ""
    except ArcuateError:  # promotion names a damaged ledger; a withdrawal must not wait for its cure
        return before.champions.get(study.name, "") if (before := snapshot.last_publication) else ""


def _notes(snapshot: SiteSnapshot) -> list[str]:
    """Those of the cohort's tables and of all that they stand on, the earliest stage first."""
    names = tables.cohort_names(snapshot.studies)[::-1]
    stored = store.with_ancestors(snapshot.site, names).values()
    return list(dict.fromkeys(note for table in stored for note in table.notes))


def _fill(
    snapshot: SiteSnapshot, draft: Draft, publication: Publication, chosen: dict[str, Chosen], cohort_changes: pa.Table
) -> None:
    for name in tables.cohort_names(snapshot.studies):
        draft.add(name, store.require(snapshot.site, name))
    for study in snapshot.studies:
        own = chosen[study.name].tables | refreshed.tables(snapshot, study, publication.refreshes[study.name])
        for name, table in own.items():
            draft.add(name, table)
    for spec in tables.MERGED:
        draft.add(spec.name, pa.concat_tables(draft.read(study.table_name(spec.name)) for study in snapshot.studies))
    draft.add(tables.COHORT_CHANGES.name, cohort_changes)
    draft.add(tables.METRICS_HISTORY.name, changes.metrics_history(snapshot, draft, publication.published_at))
    publication.files = draft.files
    write_json(draft.path / "publication.json", publication.model_dump())
    with ThreadPoolExecutor(1) as meanwhile:
        database = meanwhile.submit(delivery.build_registry, draft.path / "tables", draft.path / "registry.duckdb")
        report.write(snapshot, draft, publication)
        database.result()
