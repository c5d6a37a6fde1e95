"""The user's lists that shape the cohort: excluded codes, manual review and clinicians' labels."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.cohort.tables import DIAGNOSES
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.schema import TEXT, TEXTS
from arcuate.assets.core.snapshot import USER_LISTS, SiteSnapshot
from arcuate.assets.ingest.identity import list_memory
from arcuate.assets.ingest.identity.agreement import ListEntry
from arcuate.assets.ingest.identity.lists import read_list
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.parsing import codes, vocabularies
from arcuate.assets.ingest.parsing.columns import TextColumns
from arcuate.assets.ingest.parsing.schemas import CODE_FEEDS, TEST_FEEDS
from arcuate.assets.ingest.parsing.words import one_of
from arcuate.assets.ingest.readers.refusals import Unreadable

DEFAULT_CODES = Path(__file__).with_name("codes.csv")


def _prefixes(text: str) -> list[str]:
    prefixes = [prefix[0].upper() + prefix[1:] for prefix in re.findall(r"[^\s;]+", text)]
    if not prefixes or not all(re.fullmatch("[A-Z0-9][A-Z0-9x]+", prefix.replace(".", "")) for prefix in prefixes):
        raise Unreadable("is not a list of codes with spaces between them")
    return prefixes


def _as_pattern(prefix: str, system: str) -> str:
    """A regular expression, in which a small x is any digit. A concept's number is no prefix of another's."""
    pattern = prefix.replace(".", "").replace("x", r"\d")
    return f"{pattern}$" if system in (codes.SNOMED, codes.OMOP_CONCEPTS) else pattern


def excluded_codes(snapshot: SiteSnapshot) -> pa.Table:
    """A row for each prefix: its `feed`, `group` and `system`, with `prefix` and `unless` as regular expressions."""

    def values(text: TextColumns) -> dict[str, pa.Array]:
        return {
            "feed": text.get("feed", one_of(*CODE_FEEDS), required=True),
            "group": text.get("group", str, required=True),
            "prefix": text.get("prefix", _prefixes, TEXTS, required=True),
            "unless": text.get("unless", _prefixes, TEXTS),
            "system": text.get("system", one_of(*codes.SYSTEMS)),
        }

    rows = []
    for entry in read_list(snapshot.site, "codes", values, default=DEFAULT_CODES).to_pylist():
        for prefix in entry["prefix"]:
            system = entry["system"] or codes.system_of_prefix(prefix, entry["feed"])
            unless = "|".join(_as_pattern(other, system) for other in entry["unless"] or ()) or None
            rows.append(entry | {"system": system, "prefix": _as_pattern(prefix, system), "unless": unless})
    if not rows:
        raise ArcuateError(f"{USER_LISTS['codes']} lists no codes. Fill it, or delete it to use the default list.")
    list_memory.require_no_loss(snapshot, "codes", ((row["system"], row["prefix"]) for row in rows))
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(("feed", "group", "system", "prefix", "unless"), TEXT)))


def _entries(table: pa.Table, columns: list[str]) -> list[tuple[str, ...]]:
    return [tuple(map(str, row.values())) for row in table.select(columns).to_pylist()]


def manual_exclusions(snapshot: SiteSnapshot) -> pa.Table:
    """The entries of private/excluded.csv, still with their source ids."""

    def values(text: TextColumns) -> dict[str, pa.Array]:
        return {
            "patient_id": text.patient_id(),
            "feed": text.get("feed", one_of(*TEST_FEEDS)),
            "eye": text.get("eye", vocabularies.EYE_OR_BOTH),
            "date": text.test_date(),
        }

    table = read_list(snapshot.site, "excluded", values)
    list_memory.require_no_loss(snapshot, "excluded", _entries(table, columns=["patient_id", "feed", "eye", "date"]))
    return table


def labels(snapshot: SiteSnapshot) -> pa.Table:
    """The entries of private/labels.csv, still with their source ids."""

    def values(text: TextColumns) -> dict[str, pa.Array]:
        return {
            "patient_id": text.patient_id(),
            "eye": text.get("eye", vocabularies.EYE_OR_BOTH, required=True),
            "diagnosis": text.get("diagnosis", one_of(*DIAGNOSES), required=True),
        }

    table = read_list(snapshot.site, "labels", values)
    eyes = [(name, side) for name, eye in _entries(table, columns=["patient_id", "eye"]) for side in _sides(eye)]
    list_memory.require_no_loss(snapshot, "labels", eyes)
    return table


def _sides(eye: str) -> tuple[str, ...]:
    return ("OD", "OS") if eye == "OU" else (eye,)


def by_pseudonym(snapshot: SiteSnapshot, entries: pa.Table) -> pa.Table:
    """A list's entries with pseudonyms in place of ids, and without the withdrawn."""
    resolver = IdentityResolver.of(snapshot)
    return resolver.admit(entries.filter(pc.invert(resolver.is_withdrawn(entries["patient_id"]))))


def labels_by_eye(snapshot: SiteSnapshot) -> pa.Table:
    """The clinicians' diagnoses, a row for each eye: `patient_key`, `eye` and `diagnosis`. Two that differ raise."""
    given: dict[tuple[str, str], str] = {}
    for row in by_pseudonym(snapshot, labels(snapshot)).to_pylist():
        for eye in _sides(row["eye"]):
            if given.setdefault((row["patient_key"], eye), row["diagnosis"]) != row["diagnosis"]:
                raise ArcuateError(
                    f"{USER_LISTS['labels']}, row {row['row']}: the eye has another label above. Keep one."
                )
    rows = [{"patient_key": key, "eye": eye, "diagnosis": label} for (key, eye), label in given.items()]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(("patient_key", "eye", "diagnosis"), TEXT)))


def named_patients(snapshot: SiteSnapshot) -> dict[str, list[ListEntry]]:
    """By list, the row and the id of each entry."""
    resolver = IdentityResolver.of(snapshot)
    tables = {
        "withdrawn": resolver.withdrawals,
        "crosswalk": resolver.crosswalk,
        "excluded": manual_exclusions(snapshot),
        "labels": labels(snapshot),
    }
    return {
        name: [
            ListEntry(row=row["row"], source_id=row[column])
            for row in table.to_pylist()
            for column in ("patient_id", "same_as")
            if column in row
        ]
        for name, table in tables.items()
    }


def remember(snapshot: SiteSnapshot) -> None:
    """Hold every list against the last run's, and keep them for the next."""
    named_patients(snapshot)
    excluded_codes(snapshot)
    list_memory.remember(snapshot)
