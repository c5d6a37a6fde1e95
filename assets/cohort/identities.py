"""The checks on the feeds' and the lists' ids, and what an absent feed means for the cohort."""

import pyarrow as pa

from arcuate.assets.cohort import lists
from arcuate.assets.core.duck import query
from arcuate.assets.core.run import USER_LISTS, Run
from arcuate.assets.core.store import Check, Table
from arcuate.assets.ingest.feed import exported_ids
from arcuate.assets.ingest.identity import list_memory
from arcuate.assets.ingest.identity.agreement import lists_match
from arcuate.assets.ingest.identity.resolver import IdentityResolver

MIN_PATIENTS_FOR_COVERAGE = 200


def linked_keys(run: Run) -> pa.Table:
    """The patients whom the crosswalk names."""
    return pa.table({"patient_key": pa.array(set(IdentityResolver.of(run).merged_keys().values()), pa.string())})


def checks(
    run: Run, people: pa.Table, diagnoses: Table, procedures: Table, tests: dict[str, Table]
) -> tuple[list[Check], list[str]]:
    """The checks and the notes. `tests` has each feed of tests' raw table."""
    exported = exported_ids(run)
    in_lists, notes = lists_match(exported, lists.named_patients(run))
    notes += [*exported.notes(), *_reviews(run, tests)]
    (counts,) = query("id_agreement", people=people, raw_diagnoses=diagnoses, raw_procedures=procedures).to_pylist()
    if counts["two_births"]:
        notes.append(f"{counts['two_births']:,} patients have two birth dates, and are out.")
    if not diagnoses.facts["kept"]:
        notes.append("There are no diagnoses, so no patient is excluded for another disease.")
    if not procedures.facts["kept"]:
        notes.append("There are no procedures, so no patient is excluded for one.")
    elif not counts["treated"]:
        notes.append("The procedures name no tested patient. Check that they use the devices' ids.")
    coverage = _coverage(run, diagnoses, counts["diagnosed"], counts["tested"])
    return [exported.one_id_each(), exported.code_ids_match(), in_lists, coverage], notes


def _reviews(run: Run, tests: dict[str, Table]) -> list[str]:
    """A note on the manual exclusions that name a known patient but none of their tests."""
    entries = lists.by_pseudonym(run, lists.manual_exclusions(run))
    parts = (
        table.read(["patient_key", "eye", "date"]).append_column("feed", pa.repeat(feed, table.rows))
        for feed, table in tests.items()
    )
    found = query("reviews", excluded=entries, tests=pa.concat_tables(parts))
    for feed in tests:
        list_memory.require_as_many_dropped(
            run, "excluded", feed, sum(row["records"] for row in found.to_pylist() if row["feed"] == feed)
        )
    rows = [row["row"] for row in found.to_pylist() if row["feed"] is None]
    if not rows:
        return []
    place = f"{USER_LISTS['excluded']}: {len(rows):,} rows"
    return [f"{place} fit none of their patient's tests, from row {min(rows)}. Check their feed, eye and date."]


def _coverage(run: Run, diagnoses: Table, diagnosed: int, tested: int) -> Check:
    """Whether the disease exclusions can reach the tested patients at all."""
    has_feed = diagnoses.facts["files"] > diagnoses.facts["files_of_another_kind"]
    least = run.settings.exports.min_diagnosed_fraction * tested
    message = f"The diagnoses feed names {diagnosed:,} of {tested:,} tested patients."
    if has_feed and tested >= MIN_PATIENTS_FOR_COVERAGE and diagnosed < least:
        cure = (
            "It is probably keyed on another id. Export it with the devices' ids or add private/crosswalk.csv; "
            "if it is right, lower min_diagnosed_fraction under [exports]."
        )
        return Check("diagnoses_cover_patients", False, f"{message} {cure}")
    return Check("diagnoses_cover_patients", True, message)
