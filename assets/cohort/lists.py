"""The user's lists that shape the cohort: excluded codes, manual review and clinicians' labels."""

import re
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from assets.cohort.schemas import DIAGNOSES
from assets.core.errors import ArcuateError
from assets.core.run import USER_LISTS, Run
from assets.core.schema import TEXT
from assets.core.store import Table
from assets.ingest import cells
from assets.ingest.batch import Unreadable
from assets.ingest.door import Door
from assets.ingest.lists import read_list
from assets.ingest.schemas import CODE_FEEDS, TEST_FEEDS
from assets.ingest.typed import Cells

DEFAULT_CODES = Path(__file__).with_name("codes.csv")


def _among(names: tuple[str, ...]) -> Callable[[str], str]:
    return cells.one_of(f"one of {', '.join(names)}", **{name: name for name in names})


def _prefixes(text: str) -> str:
    """Code prefixes as one regular expression. A small x stands for any digit."""
    prefixes = [prefix[0].upper() + prefix[1:] for prefix in re.findall(r"[^\s;]+", text.replace(".", ""))]
    if not prefixes or not all(re.fullmatch("[A-Z0-9][A-Z0-9x]+", prefix) for prefix in prefixes):
        raise Unreadable("is not a list of codes with spaces between them")
    return "|".join(prefixes).replace("x", r"\d")


def excluded_codes(run: Run) -> pa.Table:
    def columns(read: Cells) -> dict[str, pa.Array]:
        return {
            "feed": read.get("feed", _among(CODE_FEEDS), required=True),
            "group": read.get("group", str, required=True),
            "prefix": read.get("prefix", _prefixes, required=True),
            "unless": read.get("unless", _prefixes),
        }

    codes = read_list(run.site, "codes", columns, DEFAULT_CODES)
    if not len(codes):
        raise ArcuateError(f"{USER_LISTS['codes']} lists no codes. Fill it, or delete it to use the default list.")
    return codes


def _keyed(run: Run, name: str, table: pa.Table, people: Table) -> tuple[pa.Table, list[str]]:
    """The list by pseudonym, with a note on ids that name nobody. An id that nearly does stops the run."""
    door = Door.of(run)
    table = door.admit(table.filter(pc.invert(door.is_withdrawn(table["patient_id"]))))
    if not len(table):
        return table, []
    known = people.read(["patient_key", "loose_key"])
    strangers = table.filter(pc.invert(pc.is_in(table["patient_key"], known["patient_key"])))
    near = strangers.filter(pc.is_in(strangers["loose_key"], known["loose_key"]))
    if len(near):
        raise ArcuateError(
            f"{USER_LISTS[name]}, row {near['row'][0]}: the id differs from a patient's only in leading zeros "
            "or case. Write it as the exports do, and save the column as text."
        )
    return table, [f"{USER_LISTS[name]}: {len(strangers)} rows name nobody in the exports."] * bool(len(strangers))


def manual_exclusions(run: Run, people: Table) -> tuple[pa.Table, list[str]]:
    def columns(read: Cells) -> dict[str, pa.Array]:
        return {
            "patient_id": read.patient_id(),
            "feed": read.get("feed", _among(TEST_FEEDS)),
            "eye": read.get("eye", cells.eye_or_both),
            "date": read.date("date"),
        }

    return _keyed(run, "excluded", read_list(run.site, "excluded", columns), people)


def labels(run: Run, people: Table) -> tuple[pa.Table, list[str]]:
    def columns(read: Cells) -> dict[str, pa.Array]:
        return {
            "patient_id": read.patient_id(),
            "eye": read.get("eye", cells.eye_or_both, required=True),
            "diagnosis": read.get("diagnosis", _among(DIAGNOSES), required=True),
        }

    table, notes = _keyed(run, "labels", read_list(run.site, "labels", columns), people)
    given: dict[tuple[str, str], str] = {}
    for row in table.to_pylist():
        for eye in ("OD", "OS") if row["eye"] == "OU" else (row["eye"],):
            if given.setdefault((row["patient_key"], eye), row["diagnosis"]) != row["diagnosis"]:
                raise ArcuateError(
                    f"{USER_LISTS['labels']}, row {row['row']}: the eye has another label above. Keep one."
                )
    rows = [{"patient_key": key, "eye": eye, "diagnosis": label} for (key, eye), label in given.items()]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(("patient_key", "eye", "diagnosis"), TEXT))), notes
