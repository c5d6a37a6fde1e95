"""Everyone in the exports, with the checks on their ids and what an absent feed means for the cohort."""

from collections.abc import Iterator, Mapping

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

MIN_PATIENTS_FOR_COVERAGE = 200


def people(snapshot: SiteSnapshot, raw: Mapping[str, Table], code_groups: Table) -> Built:
    """`raw` has each feed's raw table."""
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
    (counts,) = query("cohort/id_agreement", people=table, **coded).to_pylist()
    notes += [*exported.notes(), *_reviews(snapshot, tests), *_what_is_missing(raw, counts)]
    coverage = _coverage(snapshot, raw["diagnoses"], counts["diagnosed"], counts["tested"])
    checks = [exported.one_id_each(), exported.code_ids_match(), in_lists, coverage]
    if all(check.passed for check in checks):  # or correcting an entry would count as losing it
        lists.remember(snapshot)
    return Built(table, checks=checks, notes=notes)


def _what_is_missing(raw: Mapping[str, Table], counts: dict[str, int]) -> Iterator[str]:
    if counts["two_births"]:
        yield f"{counts['two_births']:,} patients have two birth dates, and are out."
    if not raw["diagnoses"].facts["kept"]:
        yield "There are no diagnoses, so no patient is excluded for another disease."
    if not raw["procedures"].facts["kept"]:
        yield "There are no procedures, so no patient is excluded for one."
    elif not counts["treated"]:
        yield "The procedures name no tested patient. Check that they use the devices' ids."


def _reviews(snapshot: SiteSnapshot, tests: dict[str, Table]) -> list[str]:
    """A note on the manual exclusions that name a known patient but none of their tests."""
    entries = lists.by_pseudonym(snapshot, lists.manual_exclusions(snapshot))
    parts = (
        table.read(["patient_key", "eye", "date"]).append_column("feed", pa.repeat(feed, table.rows))
        for feed, table in tests.items()
    )
    found = query("cohort/reviews", excluded=entries, tests=pa.concat_tables(parts))
    for feed in tests:
        list_memory.require_as_many_dropped(
            snapshot, "excluded", feed, sum(row["records"] for row in found.to_pylist() if row["feed"] == feed)
        )
    rows = [row["row"] for row in found.to_pylist() if row["feed"] is None]
    if not rows:
        return []
    place = f"{USER_LISTS['excluded']}: {len(rows):,} rows"
    return [f"{place} fit none of their patient's tests, from row {min(rows)}. Check their feed, eye and date."]


def _coverage(snapshot: SiteSnapshot, diagnoses: Table, diagnosed: int, tested: int) -> Check:
    """Whether the disease exclusions can reach the tested patients at all."""
    has_feed = diagnoses.facts["files"] > diagnoses.facts["files_of_another_kind"]
    least = snapshot.settings.exports.min_diagnosed_fraction * tested
    message = f"The diagnoses feed names {diagnosed:,} of {tested:,} tested patients."
    if has_feed and tested >= MIN_PATIENTS_FOR_COVERAGE and diagnosed < least:
        cure = (
            "It is probably keyed on another id. Export it with the devices' ids or add private/crosswalk.csv; "
            "if it is right, lower min_diagnosed_fraction under [exports]."
        )
        return Check("diagnoses_cover_patients", passed=False, message=f"{message} {cure}")
    return Check("diagnoses_cover_patients", passed=True, message=message)
