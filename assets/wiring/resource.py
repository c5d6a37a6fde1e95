"""The site as a Dagster resource: a run's turn in the queue, and what it sees."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout
from pydantic import PrivateAttr

from arcuate.assets.core.errors import ArcuateError, make_safe, terminal
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import Site
from arcuate.assets.publish.delivery import deliver
from arcuate.assets.wiring.history import claim_run, prune_runs
from arcuate.assets.wiring.sources import observe_sources


def failure(error: ArcuateError) -> dg.Failure:
    """The detail goes to the terminal, if there is one, and never to Dagster."""
    terminal.error("\n".join(filter(None, (str(error), error.detail))))
    return dg.Failure(str(error), allow_retries=False)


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
        for path in own.parent.glob("*-*-*-*-*"):  # a run's id is a UUID
            if path != own and not is_alive(site, path.name):
                if (dead := instance.get_run_by_id(path.name)) and not dead.is_finished:
                    instance.report_run_failed(dead, "The run's process died. The next run finishes its work.")
                path.unlink(missing_ok=True)
        prune_runs(instance, site)
        yield
        own.unlink(missing_ok=True)


class SiteResource(dg.ConfigurableResource):
    """The site that a run works on. Runs on one site queue for it, however they were started."""

    path: str | None = None
    profile: str | None = None
    accept_shrink: bool = False
    wait_for_exports: bool = False
    _run: Run = PrivateAttr()

    @property
    def run(self) -> Run:
        return self._run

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
                claim_run(context.instance, context.run, site)
                stack.enter_context(_turn(site, context.instance, context.run.run_id))
                site.key()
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
