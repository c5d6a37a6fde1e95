"""The site as a Dagster resource: a run's turn in the queue, and what it sees."""

import os
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

import dagster as dg
from pydantic import PrivateAttr

from arcuate.assets.core import extracts
from arcuate.assets.core.errors import ArcuateError, MayPass, make_safe, terminal
from arcuate.assets.core.files import remove
from arcuate.assets.core.settings import Settings
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.study import Study
from arcuate.assets.core.wiring.event_log import kept_open
from arcuate.assets.core.wiring.history import claim_run, prune_runs
from arcuate.assets.core.wiring.sources import observe_sources
from arcuate.ml.training import device_setting

FAILURE_TAG = "arcuate/failure"
MAX_TAG_LETTERS = 500
_QUERIED = f"{__name__}/queried"


def explain_failure(error: ArcuateError, instance: dg.DagsterInstance | None, run_id: str) -> dg.Failure:
    """Tell the terminal all, and Dagster what is safe. The run's first reason is also a tag, for the list of runs."""
    terminal.error("\n".join(filter(None, (str(error), error.detail))))
    with suppress(Exception):  # the disk may be full, and the reason must still be raised
        if instance and (run := instance.get_run_by_id(run_id)) and not run.tags.get(FAILURE_TAG):
            instance.add_run_tags(
                run_id, {FAILURE_TAG: textwrap.shorten(str(error), MAX_TAG_LETTERS, placeholder=" …")}
            )
    return dg.Failure(str(error), allow_retries=False)


def seconds_until_settled(snapshot: SiteSnapshot) -> float:
    """How much longer the exports must stay unchanged before they are taken to have been copied whole."""
    newest_ns = max((file.changed_ns for files in snapshot.files.values() for file in files), default=0)
    return min(newest_ns / 1e9 - time.time(), 0) + snapshot.settings.automation.settle_seconds


@contextmanager
def _turn(site: Site, instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[None]:
    """Wait for the site, then tidy the history of the runs before."""
    site.close_to_others()
    claim_run(instance, run, site)
    own = site.warehouse / "runs" / run.run_id
    with site.run_lock(run.run_id), site.lock():
        for path in own.parent.glob("*-*-*-*-*"):  # a run's id is a UUID
            other = instance.get_run_by_id(path.name)  # None if it is in another instance's history
            if other and path != own and not site.is_running(path.name):
                if not other.is_finished:
                    instance.report_run_failed(other, "The run's process died. The next run finishes its work.")
                path.unlink(missing_ok=True)
        prune_runs(instance, site)
        try:
            yield
        finally:
            own.unlink(missing_ok=True)


class SiteResource(dg.ConfigurableResource):
    """The site that a run works on. Runs on one site queue for it, however they were started."""

    path: str | None = None
    profile: str | None = None
    accept_shrink: bool = False
    wait_for_exports: bool = False
    is_trial: bool = False
    retry: bool = True  # a failure that may pass. Someone at a terminal would rather hear of it
    studies: ClassVar[Sequence[Study]] = ()
    home: ClassVar[Path | None] = None  # the site, unless a run's config gives a `path`
    _snapshot: SiteSnapshot = PrivateAttr()

    @property
    def snapshot(self) -> SiteSnapshot:
        return self._snapshot

    @property
    def settings(self) -> Settings:
        return self._snapshot.settings

    def open_site(self) -> Site:
        path = self.path or self.home or os.environ.get("ARCUATE_SITE")
        if not path:
            raise ArcuateError("No site is named. Set ARCUATE_SITE to the site's folder.")
        return Site.open(path)

    def take_snapshot(self, run_id: str = "") -> SiteSnapshot:
        options = {"accept_shrink": self.accept_shrink, "is_trial": self.is_trial, "run_id": run_id}
        return SiteSnapshot.take(self.open_site(), self.studies, self.profile, **options)

    def prepare(self, site: Site) -> None:
        """What a run does first, once it has the site to itself."""

    def query_databases(self, snapshot: SiteSnapshot) -> None:
        """What its first step does first. Dagster retries steps, and not resources."""

    @contextmanager
    def recorded(self, site: Site, instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[None]:
        """Round the whole of a run. An error passes through it only if the run fails before its first step."""
        yield

    def begin_step(self, context: dg.AssetExecutionContext) -> None:
        """Query the databases, once a run. After a failure, once for each round of retries and not for each step."""
        memo = self._snapshot.memo
        tried_in, problem = memo.get(_QUERIED, (-1, None))
        if tried_in < 0 or (isinstance(problem, MayPass) and context.retry_number > tried_in):
            try:
                self.query_databases(self._snapshot)
                problem = None
            except ArcuateError as error:
                problem = error
            memo[_QUERIED] = context.retry_number, problem
            if not problem and self.settings.exports.sources:
                observe_sources(context.instance, self._snapshot)
        if problem:
            raise problem

    @property
    def has_failed_query(self) -> bool:
        snapshot = getattr(self, "_snapshot", None)  # a run may fail before it has one
        return bool(snapshot and snapshot.memo.get(_QUERIED, (-1, None))[1])

    def retry_after(self, problem: ArcuateError, context: dg.AssetExecutionContext) -> dg.RetryRequested | None:
        """What to raise for Dagster to try a step again, if that may help."""
        settings = self.settings.automation
        if not (self.retry and isinstance(problem, MayPass) and context.retry_number < settings.retries):
            return None
        context.log.warning(f"{problem} It will be tried again in {settings.retry_seconds:g} seconds.")
        return dg.RetryRequested(max_retries=settings.retries, seconds_to_wait=settings.retry_seconds)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["SiteResource"]:
        if not (context.instance and context.run):  # a notebook that only loads a table
            self._snapshot = self.take_snapshot()
            yield self
            return
        if context.run.tags.get(FAILURE_TAG):  # a re-execution is given its parent's tags, and none can be removed
            context.instance.add_run_tags(context.run.run_id, {FAILURE_TAG: ""})
        with ExitStack() as stack:
            site, problem = None, None
            try:
                site = self.open_site()
                stack.enter_context(kept_open(context.instance, context.run.run_id))
                stack.enter_context(_turn(site, context.instance, context.run))
                stack.enter_context(self.recorded(site, context.instance, context.run))
                stack.callback(remove, extracts.folder_of(site))
                self.prepare(site)
                self._snapshot = self._settled_snapshot(context.run.run_id)
                device_setting.ask_for(self.settings.compute.device)
                observe_sources(context.instance, self._snapshot)
            except ArcuateError as error:
                problem = ArcuateError(str(error), error.detail)
            except Exception as error:
                if site is None:
                    raise
                problem = make_safe(error, site.logs, "opening the site")
            if problem:
                raise explain_failure(problem, context.instance, context.run.run_id)
            yield self

    def _settled_snapshot(self, run_id: str) -> SiteSnapshot:
        snapshot = self.take_snapshot(run_id)
        while self.wait_for_exports and (seconds := seconds_until_settled(snapshot)) > 0:
            time.sleep(seconds)
            snapshot = self.take_snapshot(run_id)
        return snapshot
