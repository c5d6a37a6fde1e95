"""A feed's raw table: pseudonymised, checked, and with a row for every record read."""

from collections import Counter

import pyarrow as pa

from assets.core.expectations import expect
from assets.core.run import Run
from assets.core.schema import conform
from assets.core.store import Output
from assets.ingest import checks, feed
from assets.ingest.door import Door
from assets.ingest.schemas import RAW, TEST_FEEDS


def raw_table(run: Run, name: str) -> Output:
    read = feed.read(run, name)
    table = conform(Door.of(run).admit(read.rows), RAW[name])
    sound = table.filter(table["set_aside"].is_null())
    verdicts = [checks.readable(run, read), expect(sound, RAW[name])]
    if name in TEST_FEEDS:
        verdicts.append(checks.eye_balance(sound))

    problems = Counter(table["problem"].drop_null().to_pylist())
    others = Counter(outcome.other for outcome in read.outcomes.values() if outcome.other)
    notes = [f"{name}: {count:,} set aside: {problem}." for problem, count in problems.most_common(checks.SHOWN)]
    notes += [f"{name}: {count:,} passed over: {other}." for other, count in others.items()]
    facts = {
        "files": len(run.files[name]),
        "records": len(table) + read.withdrawn,
        "unreadable": problems.total(),
        "withdrawn": read.withdrawn,
        "files_of_another_kind": others.total(),
        "fingerprint": read.fingerprint,
    }
    withdrawn = conform(pa.table({"set_aside": pa.repeat("withdrawn", read.withdrawn)}), RAW[name])
    return Output(pa.concat_tables([table, withdrawn]), verdicts, facts, notes)
