"""From raw tables to pairs, splits and attrition."""

from typing import Any

from arcuate.assets.cohort import (
    accounting,
    anatomy,
    deviations,
    diseases,
    identities,
    lists,
    mirroring,
    pairs,
    schemas,
    screening,
)
from arcuate.assets.core.duck import query
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import conform
from arcuate.assets.core.step import Step, step
from arcuate.assets.core.store import Output, Table


def _rules(run: Run) -> list[Any]:
    return [run.source_versions()["settings/cohort"], run.settings.exports.min_diagnosed_fraction]


RULED: dict[str, Any] = {"reads": _rules, "sources": ("settings/cohort",)}


@step("cohort", schemas.CODE_GROUPS, {"systems_covered": True}, **RULED)
def code_groups(run: Run, raw_diagnoses: Table, raw_procedures: Table) -> Output:
    """Each patient with an excluded disease or procedure, by group of codes."""
    return diseases.code_groups(run, raw_diagnoses, raw_procedures)


@step(
    "cohort",
    schemas.PEOPLE,
    dict.fromkeys(("one_id_each", "code_ids_match", "list_ids_match", "diagnoses_cover_patients"), True),
    settle=lists.remember,
    **RULED,
)
def people(
    run: Run,
    raw_patients: Table,
    raw_diagnoses: Table,
    raw_procedures: Table,
    raw_sap: Table,
    raw_rnfl: Table,
    raw_mrw: Table,
    raw_photos: Table,
    code_groups: Table,
) -> Output:
    """Everyone in the exports, with their split, demographics and patient-wide exclusions."""
    tables = {table.name: table for table in (raw_patients, raw_sap, raw_rnfl, raw_mrw, raw_photos, code_groups)}
    table = query(
        "people",
        has_patients_feed=raw_patients.rows > 0,
        max_age_years=screening.MAX_AGE_YEARS,
        linked=identities.linked_keys(run),
        min_group_patients=run.settings.evaluation.min_group_patients,
        **tables,
    )
    checks, notes = identities.checks(
        run,
        table,
        raw_diagnoses,
        raw_procedures,
        {"sap": raw_sap, "rnfl": raw_rnfl, "mrw": raw_mrw, "photos": raw_photos},
    )
    return Output(table, checks, notes=notes)


@step("cohort", schemas.SCREENED_SAP, {"blind_spot_side": True, "field_direction": True}, **RULED)
def field_sap(run: Run, raw_sap: Table, people: Table) -> Output:
    """Every visual field, with the reason if the field study's rules exclude it."""
    output = screening.screen(run, "sap", screening.sap_rules(raw_sap, run.settings.cohort, strict=False), people)
    least = run.settings.cohort.min_anatomy_records
    output.checks = [anatomy.blind_spot(output.data, least), mirroring.field_direction(run, output.data)]
    return output


@step("cohort", schemas.SCREENED_SCANS, {"profile_direction": True}, **RULED)
def field_rnfl(run: Run, raw_rnfl: Table, people: Table) -> Output:
    """Every RNFL scan, with the reason if the field study's rules exclude it."""
    needs = run.settings.field.input
    output = screening.screen(run, "rnfl", screening.scan_rules(raw_rnfl, "rnfl", run.settings.cohort, needs), people)
    output.checks = [anatomy.profile_turn(run, output.data)]
    return output


@step("cohort", schemas.SCREENED_SAP, **RULED)
def photo_sap(run: Run, raw_sap: Table, people: Table) -> Output:
    """Every visual field, with the reason if the photo study's stricter rules exclude it."""
    return screening.screen(run, "sap", screening.sap_rules(raw_sap, run.settings.cohort, strict=True), people)


@step("cohort", schemas.SCREENED_SCANS, {"profile_direction": True}, **RULED)
def photo_scans(run: Run, raw_mrw: Table, raw_rnfl: Table, people: Table) -> Output:
    """Every scan of the photo study's target feed, with the reason if its rules exclude it."""
    feed = run.settings.photo.target
    records = screening.scan_rules(raw_mrw if feed == "mrw" else raw_rnfl, feed, run.settings.cohort, "targets")
    output = screening.screen(run, feed, records, people)
    output.checks = [anatomy.profile_turn(run, output.data)]
    return output


@step("cohort", schemas.SCREENED_PHOTOS, **RULED)
def photo_images(run: Run, raw_photos: Table, people: Table) -> Output:
    """Every photograph, with the reason if the photo study's rules exclude it."""
    return screening.screen(run, "photos", query("photo_rules", raw_photos=raw_photos), people)


@step("cohort", schemas.EYE_DIAGNOSES, **RULED)
def eye_diagnoses(run: Run, raw_diagnoses: Table, photo_sap: Table, people: Table) -> Output:
    """Each eye's diagnosis: a proxy from codes and fields, unless private/labels.csv gives it."""
    labels = lists.labels_by_eye(run)
    tables = {"raw_diagnoses": raw_diagnoses, "photo_sap": photo_sap, "people": people, "labels": labels}
    table = query("eye_diagnoses", has_diagnoses_feed=raw_diagnoses.facts["kept"] > 0, **tables)
    return Output(table, facts={"labelled_eyes": len(labels)})


@step("cohort", schemas.NORMALS)
def normals(run: Run, field_sap: Table) -> Output:
    """The age normals that turn sensitivities into total deviations where the device gave none."""
    return deviations.recover_normals(run, field_sap)


@step("cohort", schemas.FIELDS)
def fields(run: Run, field_sap: Table, normals: Table) -> Output:
    """Every usable visual field, paired or not."""
    return pairs.usable_fields(run, field_sap, normals)


@step("cohort", schemas.SCANS, **RULED)
def scans(run: Run, field_rnfl: Table, photo_scans: Table, raw_mrw: Table, people: Table) -> Output:
    """Every usable RNFL and rim-width scan, paired or not."""
    rims = screening.screen(run, "mrw", screening.scan_rules(raw_mrw, "mrw", run.settings.cohort, "targets"), people)
    tables = {"field_rnfl": field_rnfl, "photo_scans": photo_scans, "rims": conform(rims.data, schemas.SCREENED_SCANS)}
    return Output(query("scans", photo_target=run.settings.photo.target, **tables))


@step("cohort", schemas.PHOTOGRAPHS)
def photographs(run: Run, photo_images: Table) -> Output:
    """Every usable photograph, paired or not."""
    return Output(query("photographs", photo_images=photo_images))


@step("pairs", schemas.FIELD_PAIRS, {"expectations": True, "structure_function": True}, **RULED)
def field_pairs(run: Run, field_rnfl: Table, field_sap: Table, eye_diagnoses: Table, normals: Table) -> Output:
    """Each usable RNFL scan with the same eye's nearest reliable field within 180 days."""
    return pairs.field_pairs(run, field_rnfl, field_sap, eye_diagnoses, normals)


@step("pairs", schemas.PHOTO_PAIRS, {"expectations": True}, **RULED)
def photo_pairs(
    run: Run, photo_images: Table, photo_scans: Table, photo_sap: Table, eye_diagnoses: Table, normals: Table
) -> Output:
    """Each usable photograph with the same eye's nearest scan within 6 calendar months."""
    return pairs.photo_pairs(run, photo_images, photo_scans, photo_sap, eye_diagnoses, normals)


@step("pairs", schemas.SPLITS, {"one_split_each": True})
def splits(run: Run, field_pairs: Table, photo_pairs: Table) -> Output:
    """Each patient with a pair, and their split: one assignment for both studies."""
    table = query("splits", field_pairs=field_pairs, photo_pairs=photo_pairs)
    facts = {item["values"]: item["counts"] for item in table["split"].value_counts().to_pylist()}
    return Output(table, [pairs.one_split_each(table)], facts)


@step("pairs", schemas.ATTRITION, {"conserved": True}, is_summary=True)
def attrition(
    run: Run,
    field_sap: Table,
    field_rnfl: Table,
    field_pairs: Table,
    photo_sap: Table,
    photo_scans: Table,
    photo_images: Table,
    photo_pairs: Table,
) -> Output:
    """Every record read, through each rule in turn, for each study and feed."""
    flows = [
        accounting.Flow("field", field_sap),
        accounting.Flow("field", field_rnfl, field_pairs, "oct_id"),
        accounting.Flow("photo", photo_sap),
        accounting.Flow("photo", photo_scans),
        accounting.Flow("photo", photo_images, photo_pairs, "photo_id"),
    ]
    return accounting.attrition(run, flows)


@step("pairs", schemas.DISEASE_EXCLUSIONS, is_summary=True, **RULED)
def disease_exclusions(run: Run, code_groups: Table, people: Table) -> Output:
    """How many tested patients each group of codes removes."""
    return Output(query("disease_exclusions", codes=lists.excluded_codes(run), code_groups=code_groups, people=people))


@step("pairs", schemas.ENROLMENT, is_summary=True)
def enrolment(run: Run, field_pairs: Table, photo_pairs: Table, people: Table) -> Output:
    """Each study's patients by sex, race and ethnicity."""
    return Output(query("enrolment", field_pairs=field_pairs, photo_pairs=photo_pairs, people=people))


STEPS = [value for value in list(globals().values()) if isinstance(value, Step)]
