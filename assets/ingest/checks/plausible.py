"""Whether a feed looks as it should, and as it did at the last publication."""

import time

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.run import Run
from arcuate.assets.core.store import Check, Table

SUDDEN_GROWTH = 0.5
MIN_RECORDS_FOR_BALANCE = 100
BALANCE = (0.35, 0.65)
SECONDS_A_DAY = 86_400


def eye_balance(records: pa.Table) -> Check:
    share = pc.mean(pc.equal(records["eye"], "OS")).as_py() or 0.0
    passed = len(records) < MIN_RECORDS_FOR_BALANCE or BALANCE[0] <= share <= BALANCE[1]
    advice = "" if passed else " Check how the export fills its eye column."
    return Check(
        "eye_balance", passed, f"{share:.0%} of {len(records):,} records are of left eyes.{advice}", blocking=False
    )


def since_last_publication(run: Run, table: Table) -> list[Check]:
    feed = table.name.removeprefix("raw_")
    before, now = run.last_publication.get("records", {}).get(feed, 0), table.rows
    change = f"exports/{feed} had {before:,} records at the last publication and has {now:,}."
    has_shrunk = now < before * (1 - run.settings.exports.max_shrink_fraction) and not run.accept_shrink
    cure = " If a file was saved over the history, restore it. If this is meant, run with --accept-shrink."
    is_sudden = before > 0 and abs(now - before) > SUDDEN_GROWTH * before
    newest_ns = max((file.modified_ns for file in run.files[feed]), default=None)
    age_days = 0 if newest_ns is None else (time.time() - newest_ns / 1e9) / SECONDS_A_DAY
    age = "has no files" if newest_ns is None else f"last had a new file {age_days:.0f} days ago"
    return [
        Check("not_shrunk", not has_shrunk, change + cure if has_shrunk else change),
        Check("steady_count", not is_sudden, change, blocking=False),
        Check(
            "fresh", age_days <= run.settings.automation.max_export_age_days, f"exports/{feed} {age}.", blocking=False
        ),
    ]
