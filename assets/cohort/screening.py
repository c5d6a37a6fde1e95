"""Applying the rules to a feed: its own, and then those that all feeds share."""

from collections import Counter
from typing import Literal

import pyarrow as pa

from arcuate.assets.cohort import lists
from arcuate.assets.core.duck import query
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import arrow_schema
from arcuate.assets.core.settings import Cohort
from arcuate.assets.core.store import Output, Table
from arcuate.assets.ingest.parsing.schemas import RAW

MAX_AGE_YEARS = 115  # an older age comes from a placeholder, and is unknown


def sap_rules(raw: Table, limits: Cohort, strict: bool) -> pa.Table:
    names = {"crop_30_2", "max_fixation_losses_percent", "max_false_positives_percent"}
    return query("sap_rules", raw_sap=raw, strict=strict, **limits.model_dump(include=names))


def scan_rules(
    raw: Table | pa.Table, feed: str, limits: Cohort, needs: Literal["profile", "sectors", "targets"]
) -> pa.Table:
    least_um, most_um = getattr(limits, f"plausible_{feed}_um")
    return query(
        "scan_rules",
        raw_scans=raw,
        every_scan_column=arrow_schema(RAW["rnfl"]).empty_table(),
        needs=needs,
        least_um=least_um,
        most_um=most_um,
        **limits.model_dump(include={"min_quality_db", "max_circle_mm", "max_unsegmented_fraction"}),
    )


def screen(run: Run, feed: str, ruled: pa.Table, people: Table) -> Output:
    table = query(
        "screened",
        ruled=ruled,
        people=people,
        excluded=lists.by_pseudonym(run, lists.manual_exclusions(run)),
        feed=feed,
        match_on_pixels=feed == "photos",
        compare_birth_dates=getattr(run.settings.exports, feed).compare_birth_dates,
        max_age_years=MAX_AGE_YEARS,
        **run.settings.cohort.model_dump(include={"first_date", "last_date", "min_age_years", "circle_mm"}),
    )
    counts = Counter(
        {item["values"] or "usable": item["counts"] for item in table["exclusion"].value_counts().to_pylist()}
    )
    notes = []
    if shared := counts["under_two_patients"]:
        notes.append(f"{feed}: {shared:,} records are out, as another patient has the very same one.")
    if strangers := counts["other_person"]:
        notes.append(f"{feed}: {strangers:,} records are out, as their own birth date or issuer is not the patient's.")
    if counts["age_unknown"] and table["age_years"].null_count == len(table):
        notes.append(
            f"{feed}: no age is known. Add a patients feed with real birth dates, or a birth_date or age column."
        )
    facts = {"feed": feed, "counts": dict(counts.most_common()), "limits": run.settings.cohort.model_dump(mode="json")}
    return Output(table, facts=facts, notes=notes)
