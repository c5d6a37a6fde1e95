"""Everyone in the exports, with the checks on their ids and what an absent feed means for the cohort."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from arcuate.assets.cohort import lists
from arcuate.assets.cohort.screening import MAX_AGE_YEARS
from arcuate.assets.core.duck import query
from arcuate.assets.core.snapshot import USER_LISTS, SiteSnapshot
from arcuate.assets.core.store import Built, Check, Table
from arcuate.assets.ingest.feed import exported_ids
from arcuate.assets.ingest.identity import list_memory
from arcuate.assets.ingest.identity.agreement import lists_match
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.parsing.schemas import TEST_FEEDS
from arcuate.assets.ingest.raw import FeedCounts

MIN_PATIENTS_FOR_COVERAGE = 200


class _PatientCounts(NamedTuple):
    """How many patients have a test, and how many of those have each other thing."""

    tested: int
    diagnosed: int
    treated: int  # with a procedure
    two_births: int


class _ExclusionMatch(NamedTuple):
    """How many tests of one feed a row of private/excluded.csv fits."""

    row: int
    feed: str | None  # None if its patient has tests, and it fits none of them
    records: int


def people(snapshot: SiteSnapshot, raw: Mapping[str, Table], code_groups: Table) -> Built:
    """A row for each patient in any feed, with the checks on their ids. `raw` has the raw tables, by feed."""
    tests = {feed: raw[feed] for feed in TEST_FEEDS}
    linked = set(IdentityResolver.of(snapshot).merged_keys().values())
    table = query(
        "cohort/people",
        raw_patients=raw["patients"],
        **{records.name: records for records in tests.values()},
        code_groups=code_groups,
        linked=pa.table({"patient_key": pa.array(linked, pa.string())}),
        has_patients_feed=raw["patients"].rows > 0,
        max_age_years=MAX_AGE_YEARS,
        min_group_patients=snapshot.settings.evaluation.min_group_patients,
    )
    exported = exported_ids(snapshot)
    in_lists, notes = lists_match(exported, lists.named_patients(snapshot))
    coded = {"raw_diagnoses": raw["diagnoses"], "raw_procedures": raw["procedures"]}
    (row,) = query("cohort/id_agreement", people=table, **coded).to_pylist()
    counts = _PatientCounts(**row)
    matches = _match_manual_exclusions(snapshot, tests)
    _require_as_many_excluded(snapshot, matches)
    notes += [*exported.notes(), *_notes_on_unmatched_exclusions(matches), *_what_is_missing(raw, counts)]
    coverage = _coverage(snapshot, FeedCounts.of(raw["diagnoses"]), counts)
    checks = [exported.one_id_each(), exported.code_ids_match(), in_lists, coverage]
    if all(check.passed for check in checks):  # or correcting an entry would count as losing it
        lists.remember(snapshot)
    return Built(table, checks=checks, notes=notes)


def _what_is_missing(raw: Mapping[str, Table], counts: _PatientCounts) -> Iterator[str]:
    if counts.two_births:
        yield f"{counts.two_births:,} patients have two birth dates, and are out."
    if not FeedCounts.of(raw["diagnoses"]).kept:
        yield "There are no diagnoses, so no patient is excluded for another disease."
    if not FeedCounts.of(raw["procedures"]).kept:
        yield "There are no procedures, so no patient is excluded for one."
    elif not counts.treated:
        yield "The procedures name no tested patient. Check that they use the devices' ids."


def _match_manual_exclusions(snapshot: SiteSnapshot, tests: dict[str, Table]) -> list[_ExclusionMatch]:
    entries = lists.by_pseudonym(snapshot, lists.manual_exclusions(snapshot))
    parts = (
        table.read(["patient_key", "eye", "date"]).append_column("feed", pa.repeat(feed, table.rows))
        for feed, table in tests.items()
    )
    found = query("cohort/reviews", excluded=entries, tests=pa.concat_tables(parts))
    return [_ExclusionMatch(**row) for row in found.to_pylist()]


def _require_as_many_excluded(snapshot: SiteSnapshot, matches: list[_ExclusionMatch]) -> None:
    """Stop if the manual exclusions seem to have lost entries since the last publication."""
    for feed in TEST_FEEDS:
        dropped = sum(match.records for match in matches if match.feed == feed)
        list_memory.require_as_many_dropped(snapshot, "excluded", feed, dropped)


def _notes_on_unmatched_exclusions(matches: list[_ExclusionMatch]) -> list[str]:
    rows = [match.row for match in matches if match.feed is None]
    if not rows:
        return []
    place = f"{USER_LISTS['excluded']}: {len(rows):,} rows"
    return [f"{place} fit none of their patient's tests, from row {min(rows)}. Check their feed, eye and date."]


def _coverage(snapshot: SiteSnapshot, diagnoses: FeedCounts, patients: _PatientCounts) -> Check:
    """Whether the disease exclusions can reach the tested patients at all."""
    has_feed = diagnoses.files > diagnoses.files_of_another_kind
    min_diagnosed = snapshot.settings.exports.min_diagnosed_fraction * patients.tested
    message = f"The diagnoses feed names {patients.diagnosed:,} of {patients.tested:,} tested patients."
    if has_feed and patients.tested >= MIN_PATIENTS_FOR_COVERAGE and patients.diagnosed < min_diagnosed:
        cure = (
            "It is probably keyed on another id. Export it with the devices' ids or add private/crosswalk.csv; "
            "if it is right, lower min_diagnosed_fraction under [exports]."
        )
        return Check("diagnoses_cover_patients", passed=False, message=f"{message} {cure}")
    return Check("diagnoses_cover_patients", passed=True, message=message)
