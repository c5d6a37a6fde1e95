"""`check` and `trace`. What they show names files and ids, so it goes to the terminal and nowhere else."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from assets.cohort.schemas import REASON_LABELS
from assets.core import store
from assets.core.errors import ArcuateError
from assets.core.run import Run
from assets.core.site import FEEDS
from assets.ingest import cells, checks, feed
from assets.ingest.door import Door
from assets.ingest.reading import is_table
from assets.ingest.schemas import CODE_FEEDS

_SCREENED = {
    "field": (("field_sap", "sap_id"), ("field_rnfl", "oct_id")),
    "photo": (("photo_sap", None), ("photo_scans", "oct_id"), ("photo_images", "photo_id")),
}


def check(run: Run) -> tuple[list[str], bool]:
    """What was recognised and what was not, and whether a run would get past reading."""
    lines, is_sound = (
        [f"exports/{name}: not in a feed's folder, so it is not read." for name in run.misplaced()],
        True,
    )
    for name in FEEDS:
        if not run.files[name]:
            lines.append(f"{name}: no files")
            continue
        read = feed.read(run, name)
        bad, verdict = checks.unreadable_rows(read.rows), checks.readable(run, read)
        lines.append(
            f"{name}: {len(read.rows) - len(bad):,} records read, {len(bad):,} unreadable, {read.withdrawn:,} withdrawn"
        )
        counts = Counter(read.rows.filter(read.rows["problem"].is_null())["file"].to_pylist())
        found = [f"{file}: a table of {count:,} records" for file, count in sorted(counts.items()) if is_table(file)]
        kinds = Counter(read.outcomes[file].kind for file in counts if not is_table(file))
        found += [f"{count:,} {kind} files" for kind, count in kinds.items()]
        found += [f"{file}: passed over: {outcome.other}." for file, outcome in read.outcomes.items() if outcome.other]
        found += [f"{file}: {outcome.needs}" for file, outcome in read.outcomes.items() if outcome.needs]
        found += checks.places(bad, most=None)
        if name in CODE_FEEDS:
            unread = read.rows.filter(pc.field("code").is_null() & pc.field("problem").is_null()).drop_columns(
                "problem"
            )
            problem = "a code cannot be read, so its patient is excluded; export codes as text"
            found += checks.places(unread.append_column("problem", pa.repeat(problem, len(unread))), most=None)
        if not verdict.passed:
            found.append(f"This stops a run. {verdict.message.removesuffix(checks.SEE_CHECK)}")
        lines += ["  " + line.replace("\n", " ") for line in found]
        is_sound &= verdict.passed
    return lines, is_sound


def _place(row: dict) -> str:
    return f"{row['file']}, row {row['row']}"


def trace(run: Run, patient_id: str) -> Iterator[str]:
    """What became of each of one patient's records, as of the last run."""
    site = run.site
    if not store.load(site, "people"):
        raise ArcuateError("There is no cohort to trace yet. Run: arcuate run SITE --only cohort")
    door, patient_id = Door.of(run), cells.trimmed(patient_id)
    if door.has_withdrawn(patient_id):
        yield f"{patient_id} has withdrawn. From the next run on, their records are dropped and only counted."
        return
    key = door.pseudonym(door.person(patient_id))

    def own(name: str, columns: list[str] | None = None) -> list[dict]:
        return store.require(site, name).read(columns).filter(pc.field("patient_key") == key).to_pylist()

    raw = {name: own(f"raw_{name}") for name in FEEDS}
    if not any(raw.values()):
        raise ArcuateError(
            f"No record of the last run has the id {patient_id}. Ids match as text, leading zeros included."
        )
    yield f"{patient_id}: patient_key {key}, {next(rows for rows in raw.values() if rows)[0]['split']} split"
    for row in own("code_groups"):
        yield f"Excluded for: {row['group']}"
    for row in own("eye_diagnoses"):
        yield f"Diagnosis of {row['eye']}: {row['diagnosis']}"
    for name, rows in raw.items():
        for row in rows:
            if row["problem"]:
                yield f"{_place(row)}: set aside: {row['problem']}"
            elif name in ("patients", *CODE_FEEDS):
                yield f"{_place(row)}: " + ("read" if name == "patients" else f"code {row['code'] or 'unreadable'}")
    for study, tables in _SCREENED.items():
        dates = ["oct_date", "sap_date" if study == "field" else "photo_date"]
        pairs = own(f"{study}_pairs", ["patient_key", "pair_id", *dates, *(column for _, column in tables if column)])
        records = [(row, column) for table, column in tables for row in own(table) if row["exclusion"] != "unreadable"]
        if records:
            yield f"{study.capitalize()} study:"
        for row, column in sorted(records, key=lambda item: (item[0]["date"], item[0]["eye"], _place(item[0]))):
            used = [
                f"{pair['pair_id']} ({' with '.join(str(pair[name]) for name in dates)})"
                for pair in pairs
                if column and pair[column] == row["record_id"]
            ]
            fate = (
                f"in pair {', '.join(used)}"
                if used
                else "usable, and in no pair"
                if column
                else "usable for the diagnosis"
            )
            yield f"  {row['date']} {row['eye']} {_place(row)}: " + (
                f"out: {REASON_LABELS[row['exclusion']].lower()} ({row['exclusion']})" if row["exclusion"] else fate
            )
