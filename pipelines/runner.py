"""Running a job from the command line, so that it shows in the UI's history."""

import sys
from contextlib import redirect_stderr
from typing import TYPE_CHECKING, Any, TextIO

from arcuate.assets.core.errors import ArcuateError, log, make_safe, terminal
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import FEEDS, STUDIES, Site
from arcuate.assets.publish.delivery import is_delivered
from arcuate.pipelines.scaffold import LOCATION, prepare_dagster

if TYPE_CHECKING:
    import dagster as dg


class _QuieterStderr:
    """Drops what Dagster prints for each event that a full disk loses. It raises the error too, which is explained."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if text.startswith("Exception while writing logger call to event log") and "disk" in text:
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _explain_dagsters_own_failures(site: Site, result: "dg.ExecuteInProcessResult") -> None:
    """Steps explain their own errors. Dagster can fail one too, as when the disk is full while it records an event."""
    for event in result.get_step_failure_events():
        error = event.step_failure_data.error
        if error and error.cls_name not in ("Failure", "DagsterAssetCheckFailedError"):
            terminal.error("%s", make_safe(RuntimeError(error.to_string()), site.logs, "recording the run"))


def require_exports(run: Run) -> None:
    if not any(run.files.values()) and not run.last_publication:
        raise ArcuateError(f"There are no exports. Put them in {run.site.exports}, in the folders {', '.join(FEEDS)}.")


def is_up_to_date(run: Run, only: str | None) -> bool:
    parts = {"cohort", *([only] if only else STUDIES)}
    return run.is_published(parts) and is_delivered(run.site, run.last_publication)


def run_job(site: Site, only: str | None = None, profile: str | None = None, accept_shrink: bool = False) -> bool:
    """Whether the run succeeded. What went wrong has been told to the terminal."""
    site.settings()  # a mistake in them need not wait its turn
    with site.lock():
        run = Run.begin(site, profile)
        if run.misplaced():
            log.warning("What lies in exports/ outside the feeds is not read. `arcuate check SITE` names them.")
        require_exports(run)
        site.key()
        if is_up_to_date(run, only):
            log.info("Nothing has changed since the last run.")
            return True
        prepare_dagster(site)

        from arcuate.assets.ingest import feed

        with feed.reading_ahead(run):
            import dagster as dg

            from arcuate import definitions
            from arcuate.assets.publish.defs import steps_for

            # Under the lock, as two processes that make Dagster's databases at once would collide.
            instance = dg.DagsterInstance.from_config(str(site.dagster_home))
    job = definitions.build(str(site.root)).resolve_job_def(definitions.JOBS[only][0])
    config = {"path": str(site.root), "profile": profile, "accept_shrink": accept_shrink}
    with instance, redirect_stderr(_QuieterStderr(sys.stderr)):
        result = job.execute_in_process(
            run_config={
                "resources": {"site": {"config": config}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            instance=instance,
            tags={".dagster/repository": f"__repository__@{LOCATION}", "dagster/code_location": LOCATION},
            raise_on_error=False,
        )
    _explain_dagsters_own_failures(site, result)
    if not result.success and only != "cohort" and run.lists["withdrawn"] != run.last_publication.get("withdrawn"):
        failed = {event.step_key for event in result.get_step_failure_events()}
        if failed and not failed & {step.name for step in steps_for("cohort")}:
            log.info("Publishing the cohort alone, so that the withdrawals do not wait for training.")
            run_job(site, "cohort", profile, accept_shrink)
    return result.success
