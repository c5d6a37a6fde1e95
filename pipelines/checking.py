"""`arcuate check`: the cohort's own steps, so that it gives a run's verdict, with what they read told in full.

It names files and values, so it speaks to the terminal and nowhere else.
"""

from collections import Counter
from collections.abc import Iterator

from arcuate.assets.cohort.defs import STEPS as COHORT_STEPS
from arcuate.assets.cohort.losses import heavy_losses
from arcuate.assets.core.errors import ArcuateError, log, terminal
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import FEEDS, Site
from arcuate.assets.core.step import materialize
from arcuate.assets.core.store import Table
from arcuate.assets.ingest.checks.readable import SEE_CHECK, places, unreadable_records
from arcuate.assets.ingest.defs import STEPS as INGEST_STEPS
from arcuate.assets.ingest.feed import Feed
from arcuate.assets.ingest.sources.files import is_table
from arcuate.pipelines import console
from arcuate.pipelines.runner import require_exports


def check(site: Site, accept_shrink: bool) -> bool:
    """Whether a run would build the cohort."""
    site.settings()  # a mistake in them need not wait its turn
    with site.lock():
        run = Run.begin(site, accept_shrink=accept_shrink)
        run.is_trial = True
        for name in run.misplaced():
            console.say(f"exports/{name}: not in a feed's folder, so it is not read.")
        require_exports(run)
        site.key()
        sound: dict[str, Table] = {}
        for step in INGEST_STEPS + COHORT_STEPS:
            if all(name in sound for name in step.inputs):
                try:
                    (table,) = materialize(run, step)
                    _tell(run, table)
                    table.require_sound()
                    sound[table.name] = table
                except ArcuateError as error:
                    terminal.error("\n".join(filter(None, (str(error).replace(f" {SEE_CHECK}", ""), error.detail))))
    if len(sound) < len(INGEST_STEPS + COHORT_STEPS):
        return False
    console.say("\n".join([*heavy_losses(sound["attrition"].read().to_pylist()), _verdict(sound)]))
    return True


def _verdict(tables: dict[str, Table]) -> str:
    return (
        f"A run would give {tables['field_pairs'].rows:,} field pairs and {tables['photo_pairs'].rows:,} photo pairs."
    )


def _tell(run: Run, table: Table) -> None:
    if (feed := table.name.removeprefix("raw_")) in FEEDS:
        console.say("\n  ".join(_what_was_read(run, feed, table)))
    else:
        for note in table.notes:
            log.info("%s", note)
    for warning in table.checks:
        if not warning.passed and not warning.blocking:
            terminal.warning("\n".join(filter(None, (warning.message, warning.detail))))


def _what_was_read(run: Run, feed: str, table: Table) -> Iterator[str]:
    facts, parsed = table.facts, Feed.of(run, feed).read()
    if not facts["files"]:
        yield f"{feed}: no files"
        return
    yield "{feed}: {kept:,} records read, {unreadable:,} unreadable, {withdrawn:,} withdrawn".format(feed=feed, **facts)
    counts = Counter(parsed.records.filter(parsed.records["set_aside"].is_null())["file"].to_pylist())
    for name in filter(is_table, sorted(counts)):
        others = parsed.accounts[name].rows_passed_over - 1
        more = f", and {others:,} rows of titles, blanks or more headers passed over" if others else ""
        yield f"{name}: a table of {counts[name]:,} records{more}"
    for kind, count in Counter(parsed.accounts[name].kind for name in counts if not is_table(name)).items():
        yield f"{count:,} {kind} files"
    if facts["not_of_the_feed"]:
        what = "images are not single colour photographs, and are excluded" if feed == "photos" else "rows have no code"
        yield f"{facts['not_of_the_feed']:,} {what}."
    if facts["hidden_files"]:
        yield f"{facts['hidden_files']:,} hidden or system files are passed over."
    for name, account in parsed.accounts.items():
        if account.other_kind:
            yield f"{name}: passed over: {account.other_kind}."
        if account.needs:
            yield f"{name}: {account.needs.splitlines()[0]}"
    yield from places(unreadable_records(parsed.records), most=None)
