"""Applying the rules to a feed, and saying what the feeds' ids and absences mean for the cohort."""

from collections import Counter
from typing import Literal

import pyarrow as pa

from assets.cohort import lists
from assets.core.duck import query
from assets.core.run import Run
from assets.core.schema import arrow_schema, from_rows
from assets.core.settings import Cohort
from assets.core.store import Check, Output, Table
from assets.ingest.door import Door, loose
from assets.ingest.schemas import DOOR, RAW

MIN_PATIENTS_FOR_COVERAGE = 200


def sap_rules(raw: Table, limits: Cohort, strict: bool) -> pa.Table:
    names = {"crop_30_2", "max_fixation_losses_percent", "max_false_positives_percent"}
    return query("sap_rules", raw_sap=raw, strict=strict, **limits.model_dump(include=names))


def scan_rules(raw: Table | pa.Table, limits: Cohort, needs: Literal["profile", "sectors", "targets"]) -> pa.Table:
    return query(
        "scan_rules",
        raw_scans=raw,
        every_scan_column=arrow_schema(RAW["rnfl"]).empty_table(),
        needs=needs,
        **limits.model_dump(include={"min_quality_db", "max_circle_mm", "max_unsegmented_fraction"}),
    )


def screen(run: Run, feed: str, records: pa.Table, people: Table) -> Output:
    excluded, notes = lists.manual_exclusions(run, people)
    table = query(
        "screened",
        records=records,
        people=people,
        excluded=excluded,
        feed=feed,
        match_on_pixels=feed == "photos",
        **run.settings.cohort.model_dump(include={"first_date", "last_date", "min_age_years", "circle_mm"}),
    )
    counts = Counter(
        {item["values"] or "usable": item["counts"] for item in table["exclusion"].value_counts().to_pylist()}
    )
    if counts["under_two_patients"]:
        notes.append(
            f"{feed}: {counts['under_two_patients']:,} records are out, as another patient has the very same one."
        )
    if counts["age_unknown"] and not counts["usable"]:
        notes.append(f"{feed}: no age is known. Add a patients feed, or a birth_date or age column.")
    return Output(table, facts={"feed": feed} | dict(counts.most_common()), notes=notes)


def id_checks(run: Run, people: pa.Table, diagnoses: Table, procedures: Table) -> tuple[list[Check], list[str]]:
    """Whether the disease exclusions can reach the tested patients at all."""
    door = Door.of(run)
    links = [
        {"patient_key": door.pseudonym(one), "loose_key": door.pseudonym(loose(name))}
        for name, one in door.same_as.items()
    ]
    tables = {"raw_diagnoses": diagnoses, "raw_procedures": procedures, "linked": from_rows(links, DOOR)}
    (n,) = query("id_agreement", people=people, **tables).to_pylist()
    least = run.settings.exports.min_diagnosed_fraction
    has_feed = diagnoses.facts["files"] > diagnoses.facts["files_of_another_kind"]
    is_thin = has_feed and n["tested"] >= MIN_PATIENTS_FOR_COVERAGE and n["diagnosed"] < least * n["tested"]
    coverage = f"The diagnoses feed names {n['diagnosed']:,} of {n['tested']:,} tested patients."
    cure = (
        " It is probably keyed on another id. Export it with the devices' ids or add private/crosswalk.csv; "
        "if it is right, lower min_diagnosed_fraction under [exports]."
    )
    near = f"{n['near_coded']:,} ids among the codes differ from a tested patient's only in leading zeros or case."
    near_cure = (
        " A spreadsheet may have dropped the zeros. Export the ids as text, or link them in private/crosswalk.csv."
    )
    linked = f"{n['near_linked']:,} ids differ from one in private/crosswalk.csv only in leading zeros or case."
    linked_cure = " Write them there as the exports do. Link an id to itself if it is really another person's."
    notes = {
        f"{n['unknown']:,} tested ids are not in the patients feed, and are out.": n["unknown"],
        f"{n['near_tested']:,} tested ids differ from another only in leading zeros or case: leading zeros may "
        "have been lost. Export the ids as text, or link them in private/crosswalk.csv.": n["near_tested"],
        f"{n['two_births']:,} patients have two birth dates, and are out.": n["two_births"],
        "There are no diagnoses, so no patient is excluded for another disease.": not diagnoses.rows,
        "The procedures name no tested patient. Check that they use the devices' ids.": procedures.rows
        and not n["treated"],
        "There are no procedures, so no patient is excluded for one.": not procedures.rows,
    }
    checks = [
        Check("diagnoses_cover_patients", not is_thin, coverage + cure * is_thin),
        Check("code_ids_match", not n["near_coded"], near + near_cure * bool(n["near_coded"])),
        Check("crosswalk_ids_match", not n["near_linked"], linked + linked_cure * bool(n["near_linked"])),
    ]
    return checks, [note for note, applies in notes.items() if applies]
