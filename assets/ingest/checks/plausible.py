"""Whether a feed looks as it should, and as it did at the last publication."""

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core import sources
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Check

SUDDEN_CHANGE_FRACTION = 0.5
MIN_RECORDS_FOR_BALANCE = 100
MIN_LEFT_SHARE, MAX_LEFT_SHARE = 0.35, 0.65


def eye_balance(records: pa.Table) -> Check:
    """Warns if the share of left eyes is far from a half."""
    share = pc.mean(pc.equal(records["eye"], "OS")).as_py() or 0.0
    passed = len(records) < MIN_RECORDS_FOR_BALANCE or MIN_LEFT_SHARE <= share <= MAX_LEFT_SHARE
    advice = "" if passed else " Check how the export fills its eye column."
    return Check(
        "eye_balance",
        passed=passed,
        message=f"{share:.0%} of {len(records):,} records are of left eyes.{advice}",
        blocking=False,
    )


def since_last_publication(snapshot: SiteSnapshot, feed: str, records: int) -> list[Check]:
    """Whether the feed has shrunk, changed size suddenly or gone quiet since the last publication."""
    last = snapshot.last_publication
    limits = snapshot.settings
    before = last.records.get(feed, 0) if last else 0
    change = f"exports/{feed} went from {before:,} records to {records:,} when it last changed."
    has_shrunk = records < before * (1 - limits.exports.max_shrink_fraction) and not snapshot.accept_shrink
    cure = " If a file was saved over the history, restore it. If this is meant, run with --accept-shrink."
    is_sudden = before > 0 and abs(records - before) > SUDDEN_CHANGE_FRACTION * before
    is_old = sources.is_old(snapshot, feed)
    days = limits.automation.max_export_age_days
    age = f"exports/{feed} has had {'no' if is_old else 'a'} new file within {days} days."
    return [
        Check("not_shrunk", passed=not has_shrunk, message=change + cure if has_shrunk else change),
        Check("steady_count", passed=not is_sudden, message=change, blocking=False),
        Check(
            "fresh",
            passed=not is_old,
            message=age if snapshot.files[feed] else f"exports/{feed} has no files.",
            blocking=False,
        ),
    ]
