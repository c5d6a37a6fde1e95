"""Checks on a raw feed. Their messages hold counts and reasons; file names go in the private detail."""

import time
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from assets.core.run import Run
from assets.core.store import Check, Table
from assets.ingest.feed import Feed
from assets.ingest.reading import is_table
from assets.ingest.schemas import CODE_FEEDS

SHOWN = 5
SUDDEN_GROWTH = 0.5
MIN_RECORDS_FOR_BALANCE = 100
BALANCE = (0.35, 0.65)
SEE_CHECK = "`arcuate check SITE` names each file and row."


def unreadable_rows(rows: pa.Table) -> pa.Table:
    return rows.filter(rows["problem"].is_valid())


def places(rows: pa.Table, most: int | None = SHOWN) -> list[str]:
    """Where records were set aside and why: one line for each file and reason."""
    groups = rows.group_by(["file", "problem"], use_threads=False).aggregate([("row", "list")])
    lines = []
    for group in groups.sort_by("file").slice(0, most).to_pylist():
        numbers = sorted({row for row in group["row_list"] if row})
        shown = numbers[: most and 10]
        more = f" and {len(numbers) - len(shown)} more" if len(numbers) > len(shown) else ""
        where = f", row{'s' * (len(numbers) > 1)} {', '.join(map(str, shown))}{more}" if numbers else ""
        lines.append(f"{group['file']}{where}: {group['problem']}.")
    return lines


def _too_many(bad: int, total: int, limit: float) -> bool:
    """One bad record among others is never too many, unless the limit is 0."""
    return bad > limit * total and (bad > 1 or bad == total or limit == 0)


def readable(run: Run, feed: Feed) -> Check:
    def failed(message: str, lines: list[str]) -> Check:
        return Check("readable", False, message, detail="\n".join(lines))

    needs = {name: outcome.needs for name, outcome in feed.outcomes.items() if outcome.needs}
    if needs:
        lines = [f"{name}: {need.splitlines()[0]}" for name, need in list(needs.items())[:SHOWN]]
        return failed(f"In exports/{feed.name}, " + "\n".join(dict.fromkeys(needs.values())), lines)

    kinds = {outcome.kind for outcome in feed.outcomes.values()}
    if getattr(run.settings.exports, feed.name).columns and "table" in kinds and "mapped table" not in kinds:
        return failed(
            f"No table in exports/{feed.name} fits the mapping under [exports.{feed.name}.columns]. {SEE_CHECK}",
            places(unreadable_rows(feed.rows)),
        )

    bad, limit = unreadable_rows(feed.rows), run.settings.exports.max_rejected_fraction
    total = len(feed.rows) + feed.withdrawn
    nameless = bad.filter(bad["patient_id"].is_null())
    if feed.name in CODE_FEEDS and len(nameless):
        return failed(
            f"Part of exports/{feed.name} cannot be tied to a patient ({nameless['problem'][0]}), "
            f"so an excluded disease could be missed. Correct or remove it. {SEE_CHECK}",
            places(nameless),
        )

    totals, bad_counts = (Counter(table["file"].to_pylist() if len(bad) else ()) for table in (feed.rows, bad))
    sizes = {file.name: file.size for file in run.files[feed.name]}
    feed_bytes = sum(size for name, size in sizes.items() if is_table(name) or feed.name != "photos")
    over = [
        name
        for name, count in bad_counts.items()
        # A table that cannot be opened hides how many records it has, so its size stands for them.
        if is_table(name)
        and (_too_many(count, totals[name], limit) if totals[name] > 1 else sizes[name] > limit * feed_bytes)
    ]
    summary = f"{len(bad):,} of {total:,} {feed.name} records are unreadable"
    if over or _too_many(len(bad), total, limit):
        worst = bad.filter(pc.is_in(bad["file"], pa.array(over))) if over else bad
        return failed(
            f"{summary}, over max_rejected_fraction = {limit:g}{' in a file' if over else ''}. "
            f"Most often: {Counter(worst['problem'].to_pylist()).most_common(1)[0][0]}. {SEE_CHECK}",
            places(worst),
        )
    return Check("readable", True, f"{summary}.")


def eye_balance(rows: pa.Table) -> Check:
    share = pc.mean(pc.equal(rows["eye"], "OS")).as_py() or 0.0
    passed = len(rows) < MIN_RECORDS_FOR_BALANCE or BALANCE[0] <= share <= BALANCE[1]
    advice = "" if passed else " Check how the export fills its eye column."
    return Check(
        "eye_balance", passed, f"{share:.0%} of {len(rows):,} records are of left eyes.{advice}", blocking=False
    )


def since_last_publication(run: Run, table: Table) -> list[Check]:
    feed = table.name.removeprefix("raw_")
    limits = run.settings.exports
    before, now = run.last_publication.get("records", {}).get(feed, 0), table.rows
    change = f"exports/{feed} had {before:,} records at the last publication and has {now:,}."
    shrunk = now < before * (1 - limits.max_shrink_fraction) and not run.accept_shrink
    cure = " If a file was saved over the history, restore it. If this is meant, run with --accept-shrink."
    sudden = before > 0 and abs(now - before) > SUDDEN_GROWTH * before
    newest_ns = max((file.modified_ns for file in run.files[feed]), default=None)
    age_days = 0 if newest_ns is None else (time.time() - newest_ns / 1e9) / 86400
    age = "has no files" if newest_ns is None else f"last had a new file {age_days:.0f} days ago"
    return [
        Check("not_shrunk", not shrunk, change + cure * shrunk),
        Check("steady_count", not sudden, change, blocking=False),
        Check(
            "fresh", age_days <= run.settings.automation.max_export_age_days, f"exports/{feed} {age}.", blocking=False
        ),
    ]
