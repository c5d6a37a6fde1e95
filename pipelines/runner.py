"""Running a job from the command line. A run with nothing to do ends before Dagster is loaded."""

import uuid
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING

from arcuate.assets.core import progress
from arcuate.assets.core.errors import ArcuateError, log
from arcuate.assets.core.expectations import validating_elsewhere
from arcuate.assets.core.reuse import why_stale
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot, settings_of
from arcuate.assets.ingest.feed import reading_ahead
from arcuate.assets.ingest.raw import require_exports
from arcuate.assets.operations import events
from arcuate.assets.publish import access, tables
from arcuate.assets.studies import STUDIES
from arcuate.pipelines import upgrade
from arcuate.pipelines.scaffold import prepare_dagster

if TYPE_CHECKING:
    import dagster as dg


def last_tables(job: str) -> list[str]:
    """A job's last tables. If they are current, so are all that they stand on."""
    specs = [spec for study in STUDIES if job in ("main", study.name) for spec in tables.of_study(study)]
    specs += [spec for study in STUDIES if job in ("main", "refresh", study.name) for spec in study.refreshed]
    specs += [tables.PUBLICATION, *tables.MADE_BY_PUBLISHING]
    watching = [study.table_name(ending) for study in STUDIES for ending in ("drift", "barred")]
    return [*(spec.name for spec in specs), *watching]


def run_job(site: Site, job: str = "main", profile: str | None = None, accept_shrink: bool = False) -> bool:
    """Whether the run succeeded. What went wrong has been told to the terminal."""
    with ExitStack() as helpers:
        return _run_job(site, job, profile, accept_shrink, helpers)


def _run_job(site: Site, job: str, profile: str | None, accept_shrink: bool, helpers: ExitStack) -> bool:
    try:
        settings_of(site, STUDIES)  # a mistake in them need not wait its turn
        with site.lock():
            instance = _history_unless_done(site, job, profile, helpers)
    except ArcuateError:
        _record(site, job, succeeded=False)
        raise
    if instance is None:
        log.info("Nothing has changed since the last run.")
        _record(site, job, succeeded=True)
        return True
    from arcuate.pipelines import execution

    with instance:
        return execution.execute(site, job, instance, profile=profile, accept_shrink=accept_shrink)


def _history_unless_done(site: Site, job: str, profile: str | None, helpers: ExitStack) -> "dg.DagsterInstance | None":
    """Dagster's instance, or None if there is nothing to do. Only a run can tell that of a database."""
    snapshot = SiteSnapshot.take(site, STUDIES, profile)
    if snapshot.misplaced():
        log.warning("What lies in exports/ outside the feeds is not read. `arcuate check SITE` names them.")
    require_exports(snapshot)
    upgrade.make_ready(site)
    access.share(site, snapshot.settings.access.group)
    has_database = bool(snapshot.settings.exports.sources)
    if not has_database and not why_stale(snapshot, last_tables(job)):
        return None
    if why_stale(snapshot, tables.cohort_names(STUDIES)):
        helpers.enter_context(validating_elsewhere())
    prepare_dagster(site)
    with nullcontext() if has_database else reading_ahead(snapshot), progress.doing("starting Dagster"):
        from arcuate.pipelines import execution

        # Under the lock, as two processes that make Dagster's databases at once would collide.
        return execution.open_history(site)


def _record(site: Site, job: str, succeeded: bool) -> None:
    """A run that ended before Dagster knew of it."""
    run_id = str(uuid.uuid4())
    with events.never_failing():
        site.close_to_others()
        with site.run_lock(run_id):
            events.began(site, STUDIES, run_id, job)
            events.ended(site, STUDIES, run_id, succeeded=succeeded)
        (site.warehouse / "runs" / run_id).unlink(missing_ok=True)
