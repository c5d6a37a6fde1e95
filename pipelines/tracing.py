"""`arcuate trace`: what became of each of one patient's records. It names files, so only a terminal sees it."""

from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from arcuate.assets.cohort.explaining import why_excluded
from arcuate.assets.cohort.schemas import REASON_LABELS
from arcuate.assets.core import store
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import FEEDS, Site
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.parsing import cells
from arcuate.assets.ingest.parsing.schemas import CODE_FEEDS

Row = dict[str, Any]

# Each study's screened tables, with the column of its pairs that names their records. The first looks for a partner.
_SCREENED: dict[str, dict[str, str | None]] = {
    "field": {"field_rnfl": "oct_id", "field_sap": "sap_id"},
    "photo": {"photo_images": "photo_id", "photo_scans": "oct_id", "photo_sap": None},
}


def trace(run: Run, patient_id: str) -> Iterator[str]:
    """The lines to show, as of the last run or check."""
    site = run.site
    if not store.load(site, "photographs"):
        raise ArcuateError("There is no cohort to trace yet. Run: arcuate run SITE --only cohort")
    resolver, patient_id = IdentityResolver.of(run), cells.trimmed(patient_id)
    if resolver.has_withdrawn(patient_id):
        yield f"{patient_id} has withdrawn. From the next run on, their records are dropped and only counted."
        return
    key = resolver.pseudonym(resolver.person(patient_id))
    raw = [(feed, row) for feed in FEEDS for row in _rows_of(site, f"raw_{feed}", key)]
    if not raw:
        raise ArcuateError(
            f"No record of the last run has the id {patient_id}. Ids match as text, leading zeros included."
        )
    yield f"{patient_id}: patient_key {key}, {raw[0][1]['split']} split"
    for row in _rows_of(site, "code_groups", key):
        yield f"Excluded for: {row['group']}"
    for row in _rows_of(site, "eye_diagnoses", key):
        yield f"Diagnosis of {row['eye']}: {row['diagnosis']}"
    for feed, row in raw:
        if row["problem"]:
            found = f' Found: "{row["failed_value"]}".' if row["failed_value"] else ""
            yield f"{_place(row)}: set aside: {row['problem']}.{found}"
        elif feed in CODE_FEEDS:
            yield f"{_place(row)}: " + (f"code {row['code']} ({row['system']})" if row["code"] else "no code")
        elif feed == "patients":
            yield f"{_place(row)}: read"
    for study in _SCREENED:
        yield from _in_study(run, study, key)


def _rows_of(site: Site, name: str, key: str) -> list[Row]:
    table = store.require(site, name)
    columns = [column for column in pq.read_schema(table.path).names if column not in ("rnfl_um", "td_db", "sens_db")]
    return table.read(columns).filter(pc.field("patient_key") == key).to_pylist()


def _place(row: Row) -> str:
    return f"{row['file']}, row {row['row']}"


def _in_study(run: Run, study: str, key: str) -> Iterator[str]:
    site, tables = run.site, _SCREENED[study]
    pairs = _rows_of(site, f"{study}_pairs", key)
    person = next(iter(_rows_of(site, "people", key)), {})
    rows = {name: [row for row in _rows_of(site, name, key) if row["exclusion"] != "unreadable"] for name in tables}
    seeking, sought, *_ = tables
    lines = []
    for name, id_column in tables.items():
        facts = store.require(site, name).facts
        for row in rows[name]:
            if row["exclusion"]:
                why = why_excluded(row, person, facts["feed"], facts["limits"], is_strict=study == "photo")
                fate = f"out: {REASON_LABELS[row['exclusion']]} ({row['exclusion']}){f': {why}' if why else ''}"
            elif not id_column:
                fate = "usable for the diagnosis"
            elif own := [pair for pair in pairs if pair[id_column] == row["record_id"]]:
                fate = f"in pair {', '.join(_described(pair, study) for pair in own)}"
            else:
                fate = "usable, and in no pair" + (_nearest(run, study, row, rows[sought]) if name == seeking else "")
            lines.append(f"  {row['date'] or 'undated'} {row['eye'] or '--'} {_place(row)}: {fate}")
    if lines:
        yield f"{study.capitalize()} study:"
        yield from sorted(lines)


def _described(pair: Row, study: str) -> str:
    return f"{pair['pair_id']} ({pair['oct_date']} with {pair['sap_date' if study == 'field' else 'photo_date']})"


def _nearest(run: Run, study: str, row: Row, partners: list[Row]) -> str:
    partner = "field" if study == "field" else "scan"
    gaps = [
        abs((one["date"] - row["date"]).days) for one in partners if not one["exclusion"] and one["eye"] == row["eye"]
    ]
    if not gaps:
        return f": the eye has no usable {partner}"
    window = (
        f"{run.settings.field.window_days} days" if study == "field" else f"{run.settings.photo.window_months} months"
    )
    return f": the nearest usable {partner} is {min(gaps)} days away, and the limit is {window}"
