"""Patients with an excluded disease or procedure, and whether the list of codes can see them all."""

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.cohort import lists
from arcuate.assets.core.duck import query
from arcuate.assets.core.snapshot import USER_LISTS, SiteSnapshot
from arcuate.assets.core.store import Built, Check, Table
from arcuate.assets.ingest.checks.readable import is_too_many


def code_groups(snapshot: SiteSnapshot, diagnoses: Table, procedures: Table) -> Built:
    """Each patient who has a code that excludes them, with that code's group."""
    codes = lists.excluded_codes(snapshot)
    table = query("cohort/code_groups", raw_diagnoses=diagnoses, raw_procedures=procedures, codes=codes)
    check, notes = _systems_covered(snapshot, codes, {"diagnoses": diagnoses, "procedures": procedures})
    if unreadable := table["group"].to_pylist().count("unreadable code"):
        notes.append(
            f"{unreadable:,} patients are out for a code that cannot be read, such as a bare 361 that a spreadsheet "
            "left of 361.00. Export codes as text; `arcuate check SITE` names the rows."
        )
    return Built(table, checks=[check], notes=notes)


def _systems_covered(snapshot: SiteSnapshot, codes: pa.Table, feeds: dict[str, Table]) -> tuple[Check, list[str]]:
    """A system with no entries blinds the exclusions if it fills most of a file, or is all that many patients have."""
    notes, faults = [], []
    files: list[str] = []
    for feed, records in feeds.items():
        if not codes.filter(pc.field("feed") == feed):
            continue  # the user has chosen to exclude nobody on this feed
        for found in query("cohort/uncovered_systems", records=records, codes=codes).to_pylist():
            note = (
                f"{feed}: {found['codes']:,} codes are {found['system']}, "
                f"which {USER_LISTS['codes']} has no entries for, so they exclude nobody."
            )
            limit = snapshot.settings.exports.max_rejected_fraction
            if found["blind_file"] or is_too_many(found["unseen_patients"], found["patients"], limit):
                faults.append(note)
                files += filter(None, [found["blind_file"]])
            else:
                notes.append(note)
    if not faults:
        message = "The list of excluded codes covers the systems in use."
        return Check("systems_covered", passed=True, message=message), notes
    cure = (
        "An excluded disease could be missed. Export ICD and CPT codes, or add the system's codes to that list "
        "(`arcuate init SITE` writes it), with its name in a `system` column."
    )
    detail = "\n".join(f"{file}: most of its codes are of such a system." for file in dict.fromkeys(files))
    return Check("systems_covered", passed=False, message=" ".join([*faults, cure]), detail=detail), notes
