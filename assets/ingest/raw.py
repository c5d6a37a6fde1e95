"""A feed's raw table: pseudonymised, checked, and with a row for every record read."""

from collections import Counter

import pyarrow as pa

from arcuate.assets.core.expectations import expect
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import conform
from arcuate.assets.core.store import Output
from arcuate.assets.ingest.checks.conserved import conserved
from arcuate.assets.ingest.checks.plausible import eye_balance
from arcuate.assets.ingest.checks.readable import SHOWN, readable
from arcuate.assets.ingest.checks.words import words_known
from arcuate.assets.ingest.feed import Feed
from arcuate.assets.ingest.identity import list_memory
from arcuate.assets.ingest.identity.spoiled import loose
from arcuate.assets.ingest.parsing.schemas import RAW, TEST_FEEDS


def raw_table(run: Run, name: str) -> Output:
    feed = Feed.of(run, name)
    parsed = feed.read()
    accounts = parsed.accounts.values()
    withdrawn = sum(account.withdrawn for account in accounts)
    list_memory.require_as_many_dropped(run, "withdrawn", name, withdrawn)
    matched = {mark for account in accounts for mark in account.withdrawal_marks}
    ids = feed.resolver.withdrawn_ids
    list_memory.remember_withdrawn(run, (loose(one) for one in ids if feed.resolver.withdrawal_mark(one) in matched))
    counted = pa.table({"set_aside": pa.repeat("withdrawn", withdrawn)})
    table = pa.concat_tables(conform(part, RAW[name]) for part in (feed.resolver.admit(parsed.records), counted))
    kept = table.filter(table["set_aside"].is_null())
    words = words_known(name, table)
    checks = [readable(feed, parsed), conserved(feed.files, parsed.accounts, table), expect(kept, RAW[name]), words]
    if name in TEST_FEEDS:
        checks.append(eye_balance(kept))

    problems = Counter(table["problem"].drop_null().to_pylist())
    others = Counter(account.other_kind for account in accounts if account.other_kind)
    notes = [f"{name}: {count:,} set aside: {problem}." for problem, count in problems.most_common(SHOWN)]
    notes += [f"{name}: {count:,} passed over: {other}." for other, count in others.items()]
    facts = {
        "files": len(feed.files),
        "records": len(table),
        "kept": len(kept),
        "unreadable": problems.total(),
        "withdrawn": withdrawn,
        "not_of_the_feed": len(table) - len(kept) - problems.total() - withdrawn,
        "rows_passed_over": sum(account.rows_passed_over for account in accounts),
        "files_of_another_kind": others.total(),
        "hidden_files": len(run.hidden_files[name]),
        "with_unknown_words": len(table) - table["unknown_words"].null_count,
        "fingerprint": feed.content_fingerprint(parsed),
    }
    return Output(table, checks, facts, notes)
