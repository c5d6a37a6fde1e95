"""A feed's raw table: pseudonymised, checked, and with a row for every record read."""

from collections import Counter
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.expectations import expect
from arcuate.assets.core.schema import conform, from_columns
from arcuate.assets.core.site import FEEDS
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table
from arcuate.assets.ingest.checks import carried
from arcuate.assets.ingest.checks.conserved import conserved
from arcuate.assets.ingest.checks.eye_side import eye_side
from arcuate.assets.ingest.checks.plausible import eye_balance, since_last_publication
from arcuate.assets.ingest.checks.quality import quality_fits_device
from arcuate.assets.ingest.checks.readable import SHOWN, readable
from arcuate.assets.ingest.checks.words import words_known
from arcuate.assets.ingest.feed import Feed
from arcuate.assets.ingest.identity import list_memory, set_aside
from arcuate.assets.ingest.identity.spoiled import without_case_or_zeros
from arcuate.assets.ingest.parsing.files import ParsedFiles
from arcuate.assets.ingest.parsing.schemas import CODE_FEEDS, RAW, TEST_FEEDS


class FeedCounts(NamedTuple):
    """What became of a feed's files and rows. Each is a column of the `feeds` table, which describes it."""

    files: int
    records: int
    kept: int
    unreadable: int
    withdrawn: int
    in_files_set_aside: int
    not_of_the_feed: int
    rows_passed_over: int
    files_of_another_kind: int
    hidden_files: int
    with_unknown_words: int

    @classmethod
    def of(cls, raw: Table) -> Self:
        """The counts that a raw table was stored with."""
        return cls(**{name: raw.facts[name] for name in cls._fields})


def require_exports(snapshot: SiteSnapshot) -> None:
    """Stop on a site that has never had an export, and say where they go."""
    if not any(snapshot.files.values()) and not snapshot.last_publication:
        raise ArcuateError(f"There are no exports. Put them in the site's exports/, in the folders {', '.join(FEEDS)}.")


def raw_table(snapshot: SiteSnapshot, name: str) -> Built:
    """The feed's records with pseudonyms in place of ids, and the verdicts of its checks."""
    feed = Feed.of(snapshot, name)
    parsed = feed.read()
    counts = count_files_and_rows(feed, parsed)
    _hold_to_withdrawals(feed, parsed, counts.withdrawn)
    withdrawn = from_columns({"set_aside": pa.repeat("withdrawn", counts.withdrawn)}, RAW[name])
    table = pa.concat_tables([conform(feed.resolver.admit(parsed.records), RAW[name]), withdrawn])
    kept = table.filter(table["set_aside"].is_null())
    carried.require_values(parsed.records, feed.options)
    checks = [
        readable(feed, parsed),
        conserved(snapshot.files[name], parsed.accounts, table),
        expect(kept, RAW[name]),
        words_known(name, table),
        *since_last_publication(snapshot, name, len(table)),
    ]
    if name in TEST_FEEDS:
        checks.append(eye_balance(kept))
    if name == "rnfl":
        checks.append(quality_fits_device(kept))
    if name == "photos":
        checks.append(eye_side(kept))
    facts = counts._asdict() | {"fingerprint": feed.content_fingerprint(parsed)}
    return Built(table, checks=checks, facts=facts, notes=_notes(feed, parsed), attachments=feed.cache_files())


def count_files_and_rows(feed: Feed, parsed: ParsedFiles) -> FeedCounts:
    records = parsed.records
    accounts = parsed.accounts.values()
    kept = records["set_aside"].null_count
    unreadable = len(records) - records["problem"].null_count
    withdrawn = sum(account.withdrawn for account in accounts)
    aside = len(records.filter(pc.field("set_aside") == set_aside.REASON))
    return FeedCounts(
        files=len(feed.snapshot.files[feed.name]),
        records=len(records) + withdrawn,
        kept=kept,
        unreadable=unreadable,
        withdrawn=withdrawn,
        in_files_set_aside=aside,
        not_of_the_feed=len(records) - kept - unreadable - aside,
        rows_passed_over=sum(account.rows_passed_over for account in accounts),
        files_of_another_kind=len([account for account in accounts if account.other_kind]),
        hidden_files=len(feed.snapshot.hidden_files[feed.name]),
        with_unknown_words=len(records) - records["unknown_words"].null_count,
    )


def _hold_to_withdrawals(feed: Feed, parsed: ParsedFiles, dropped: int) -> None:
    """Stop if a withdrawal seems to have been lost, and remember those that have dropped a record."""
    list_memory.require_as_many_dropped(feed.snapshot, "withdrawn", feed.name, dropped)
    matched = {mark for account in parsed.accounts.values() for mark in account.withdrawal_marks}
    entries = [
        without_case_or_zeros(entry)
        for entry in feed.resolver.withdrawn_ids
        if feed.resolver.withdrawal_mark(entry) in matched
    ]
    list_memory.remember_withdrawn(feed.snapshot, entries)


def _notes(feed: Feed, parsed: ParsedFiles) -> list[str]:
    name = feed.name
    problems = Counter(parsed.records["problem"].drop_null().to_pylist())
    others = Counter(account.other_kind for account in parsed.accounts.values() if account.other_kind)
    notes = [f"{name}: {records:,} set aside: {problem}." for problem, records in problems.most_common(SHOWN)]
    if len(feed.files) < len(feed.snapshot.files[name]):
        risk = " A disease that only they record excludes nobody." if name in CODE_FEEDS else ""
        notes.append(f"{name}: the files that private/set_aside.csv names are set aside, and counted.{risk}")
    return notes + [f"{name}: {files:,} passed over: {other}." for other, files in others.items()]
