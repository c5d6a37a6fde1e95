"""Whether enough of a feed could be read to go on."""

from collections import Counter
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.store import Check
from arcuate.assets.ingest.feed import Feed
from arcuate.assets.ingest.identity import set_aside
from arcuate.assets.ingest.parsing.files import ParsedFiles
from arcuate.assets.ingest.parsing.schemas import CODE_FEEDS
from arcuate.assets.ingest.sources.files import is_table

SHOWN = 5
SHOWN_ROWS = 10
SEE_CHECK = "`arcuate check SITE` names each file and row."
OR_SET_ASIDE = "A file that you may not change can be listed in private/set_aside.csv."


def unreadable_records(records: pa.Table) -> pa.Table:
    return records.filter(records["problem"].is_valid())


def describe_problems(records: pa.Table, max_lines: int | None = SHOWN) -> list[str]:
    """Where records were set aside and why: one line for each file and reason."""
    groups = records.group_by(["file", "problem"], use_threads=False).aggregate(
        [("row", "list"), ("failed_value", "first")]
    )
    lines = []
    for group in groups.sort_by("file").slice(0, max_lines).to_pylist():
        numbers = sorted({row for row in group["row_list"] if row})
        shown = numbers[:SHOWN_ROWS] if max_lines else numbers
        where = f", {'rows' if len(numbers) > 1 else 'row'} {', '.join(map(str, shown))}" if numbers else ""
        more = f" and {len(numbers) - len(shown)} more" if len(numbers) > len(shown) else ""
        example = f' Found: "{group["failed_value_first"]}".' if group["failed_value_first"] else ""
        lines.append(f"{group['file']}{where}{more}: {group['problem']}.{example}")
    return lines


def is_too_many(bad: int, total: int, limit: float) -> bool:
    """One bad record among others is never too many, unless the limit is 0."""
    return bad > limit * total and (bad > 1 or bad == total or limit == 0)


def readable(feed: Feed, parsed: ParsedFiles) -> Check:
    """Fails if a file waits for a setting, if an exclusion could be missed, or if too much is unreadable."""
    bad = unreadable_records(parsed.records)
    return _waits_for_setting(feed, parsed) or _inexcusable_fault(feed, parsed, bad) or _within_limit(feed, parsed, bad)


def _failed(message: str, lines: list[str]) -> Check:
    return Check("readable", passed=False, message=message, detail="\n".join(lines))


def _waits_for_setting(feed: Feed, parsed: ParsedFiles) -> Check | None:
    needs = {name: account.needs for name, account in parsed.accounts.items() if account.needs}
    if not needs:
        return None
    lines = [f"{name}: {need.splitlines()[0]}" for name, need in list(needs.items())[:SHOWN]]
    return _failed(f"In exports/{feed.name}, " + "\n".join(dict.fromkeys(needs.values())), lines)


def _inexcusable_fault(feed: Feed, parsed: ParsedFiles, bad: pa.Table) -> Check | None:
    """Faults that no limit excuses."""
    kinds = {account.kind for name, account in parsed.accounts.items() if is_table(name)} - {set_aside.REASON}
    if feed.options.settings.columns and kinds and "mapped table" not in kinds:
        return _failed(
            f"No table in exports/{feed.name} fits the mapping under [exports.{feed.name}.columns]. {SEE_CHECK}",
            describe_problems(bad),
        )
    nameless = bad.filter(bad["patient_id"].is_null())
    if feed.name in CODE_FEEDS and len(nameless):
        return _failed(
            f"Part of exports/{feed.name} cannot be tied to a patient ({nameless['problem'][0]}), "
            f"so an excluded disease could be missed. Correct or remove it. {OR_SET_ASIDE} {SEE_CHECK}",
            describe_problems(nameless),
        )
    return None


def _within_limit(feed: Feed, parsed: ParsedFiles, bad: pa.Table) -> Check:
    limit = feed.snapshot.settings.exports.max_rejected_fraction
    accounts = parsed.accounts
    totals = {name: account.expected_records + account.withdrawn for name, account in accounts.items()}
    counted = Counter(bad["file"].to_pylist())
    uncounted = _uncounted_records(feed, parsed, totals, set(counted))
    lost = counted.total() + sum(uncounted.values())
    total = sum(totals.values()) + sum(uncounted.values())
    # A table of one unreadable record is judged with the feed, as a device's file is.
    tables_over_limit = [
        name
        for name, count in counted.items()
        if is_table(name) and totals[name] > 1 and is_too_many(count, totals[name], limit)
    ]
    about = "About " if uncounted else ""
    summary = f"{about}{lost:,} of {total:,} {feed.name} records are unreadable ({lost / max(total, 1):.1%})"
    if not tables_over_limit and not is_too_many(lost, total, limit):
        return Check("readable", passed=True, message=f"{summary}.")

    worst = tables_over_limit or [name for name, _ in (counted + Counter(uncounted)).most_common(SHOWN)]
    if tables_over_limit:
        share = max(counted[name] / totals[name] for name in tables_over_limit)
        summary = f"A file in exports/{feed.name} has {share:.1%} of its records unreadable"
    lines = []
    for name in worst[:SHOWN]:
        if name in uncounted:
            likely = uncounted[name] + 1
            lines.append(f"{name}: by its size it holds about {likely:,} records, {likely / total:.1%} of the feed.")
        else:
            count = counted[name]
            share = count / totals[name]
            lines.append(f"{name}: {count:,} of its {totals[name]:,} records are unreadable ({share:.1%}).")
    in_worst = bad.filter(pc.is_in(bad["file"], pa.array(worst)))
    [(usual, _)] = Counter(in_worst["problem"].to_pylist()).most_common(1)
    return _failed(
        f"{summary}, over the limit of {limit * 100:g}% (max_rejected_fraction). Most often: {usual}. "
        f"{OR_SET_ASIDE} {SEE_CHECK}",
        lines + describe_problems(in_worst),
    )


def _uncounted_records(feed: Feed, parsed: ParsedFiles, totals: dict[str, int], bad_files: set[str]) -> dict[str, int]:
    """How many more records each file that cannot be opened is likely to hold, going by the files that can."""
    on_disk = (file for file in feed.files if not file.digest)
    sound = [file for file in on_disk if parsed.accounts[file.name].kind not in ("unreadable", "other")]
    uncounted = {}
    for name in bad_files:
        if size := parsed.accounts[name].uncounted_bytes:
            alike = [file for file in sound if PurePath(file.name).suffix == PurePath(name).suffix] or sound
            records = sum(totals[file.name] for file in alike)
            sound_bytes = sum(file.size for file in alike)
            if records and (more := round(size * records / sound_bytes) - 1) > 0:
                uncounted[name] = more
    return uncounted
