"""The door: where a source id becomes a pseudonym and a split, and a withdrawn patient stops."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from assets.core.files import fingerprint
from assets.core.run import Run
from assets.core.schema import TEXT
from assets.core.settings import Split
from assets.ingest import cells, layout, omop, reading
from assets.ingest.batch import Options
from assets.ingest.lists import read_list
from assets.ingest.readers import plain
from assets.ingest.typed import Cells


def loose(source_id: str) -> str:
    """What is left of an id after a spreadsheet or a typist has had it."""
    return source_id.lower().lstrip("0")


def split_of(source_id: str, split: Split) -> str:
    draw = int.from_bytes(hashlib.sha256(f"{split.seed}:{source_id}".encode()).digest()[:8]) / 2**64
    return "train" if draw < split.train else "validation" if draw < split.train + split.validation else "test"


def merged(links: list[tuple[str, str]]) -> dict[str, str]:
    """Each linked id's one name: the least of its group that points nowhere, whatever the rows' order."""
    groups: dict[str, set[str]] = {}
    for pair in links:
        small, large = sorted((groups.setdefault(name, {name}) for name in pair), key=len)
        large |= small
        groups |= dict.fromkeys(small, large)
    pointing = {first for first, second in links if first != second}
    return {name: min(group - pointing or group) for name, group in groups.items()}


def _omop_ids(run: Run) -> dict[str, str]:
    """person_id to the id that the devices hold, from OMOP person tables."""
    found: dict[str, str] = {}
    options = Options.of("patients", run.settings, has_patients=True)
    if options.settings.omop_id == "person_id":
        return found
    for name in filter(reading.is_table, (file.name for file in run.files["patients"])):
        with suppress(Exception):  # the patients feed itself reports a bad file
            for sheet in plain.sheets(run.site.exports / name, options):
                matched = layout.match(sheet.header, options)
                source = "patient_id" if "patient_id" in matched.cells else "person_source_value"
                if {"person_id", source} <= set(matched.cells):
                    read = Cells(plain.batches(sheet, matched, name, options), options)
                    ids = [read.get(column, cells.patient_id).to_pylist() for column in ("person_id", source)]
                    found |= {person: source for person, source in zip(*ids, strict=True) if person and source}
    return found


@dataclass
class Door:
    key: bytes
    split: Split
    omop_ids: dict[str, str]
    same_as: dict[str, str]
    withdrawn_ids: list[str]
    _known: dict[str | None, tuple[str | None, ...]] = field(default_factory=lambda: {None: (None,) * 3})

    def __post_init__(self) -> None:
        self._hasher = hashlib.blake2b(key=self.key, digest_size=10)
        # Leading zeros and case are ignored here, so that saving the list in a spreadsheet re-admits nobody.
        named = set(map(loose, self.withdrawn_ids))
        people = {person for name, person in self.same_as.items() if loose(name) in named}
        self.withdrawn = named | {loose(name) for name, person in self.same_as.items() if person in people}
        self.withdrawal_version = fingerprint(sorted(self.withdrawn), self.omop_ids if named else None)
        self.version = fingerprint(
            self.pseudonym(""), self.split.model_dump(), self.omop_ids, self.same_as, self.withdrawal_version
        )

    @classmethod
    def of(cls, run: Run) -> "Door":
        if "door" not in run.shared:
            run.shared["door"] = cls.open(run, run.site.key())
        return run.shared["door"]

    @classmethod
    def open(cls, run: Run, key: bytes) -> "Door":
        def ids(name: str, *columns: str) -> list[list[str]]:
            table = read_list(
                run.site, name, lambda read: {c: read.get(c, cells.patient_id, required=True) for c in columns}
            )
            return [table[column].to_pylist() for column in columns]

        links = list(zip(*ids("crosswalk", "patient_id", "same_as"), strict=True))
        return cls(key, run.settings.split, _omop_ids(run), merged(links), ids("withdrawn", "patient_id")[0])

    def pseudonym(self, text: str) -> str:
        hasher = self._hasher.copy()
        hasher.update(text.encode())
        return hasher.hexdigest()

    def person(self, source_id: str) -> str:
        """The one id of whoever this id names."""
        if source_id.startswith(omop.PREFIX):
            bare = source_id.removeprefix(omop.PREFIX)
            # Where person ids stand for other ids, one that stands for none must not pass as a record number.
            source_id = self.omop_ids.get(bare, source_id) if self.omop_ids else bare
        return self.same_as.get(source_id, source_id)

    def has_withdrawn(self, source_id: str) -> bool:
        return loose(self.person(source_id)) in self.withdrawn

    def is_withdrawn(self, ids: pa.ChunkedArray) -> pa.ChunkedArray:
        distinct = pc.unique(ids).drop_null().to_pylist() if self.withdrawn else []
        return pc.is_in(ids, pa.array(filter(self.has_withdrawn, distinct), TEXT))

    def merged_keys(self) -> dict[str, str]:
        """The key that each linked id would have alone, to the key of the person."""
        return {self.pseudonym(name): self.pseudonym(person) for name, person in self.same_as.items()}

    def withdrawn_keys(self) -> set[str]:
        """Every key that a withdrawn patient may have had, whatever zeros their id lost."""
        names = {*self.withdrawn_ids, *(name for name in self.same_as if loose(name) in self.withdrawn)}
        names |= {
            cased.zfill(width) for name in self.withdrawn for cased in (name, name.upper()) for width in range(21)
        }
        return set(map(self.pseudonym, names))

    def admit(self, table: pa.Table) -> pa.Table:
        """The table with `patient_key`, `loose_key` and `split` in place of `patient_id`."""
        distinct = pc.unique(table["patient_id"])
        names = distinct.to_pylist()
        for name in names:
            if name not in self._known:
                person = self.person(name)
                self._known[name] = (
                    self.pseudonym(person),
                    self.pseudonym(loose(person)),
                    split_of(person, self.split),
                )
        places = pc.index_in(table["patient_id"], distinct)
        for place, column in enumerate(("patient_key", "loose_key", "split")):
            table = table.append_column(
                column, pa.array([self._known[name][place] for name in names], TEXT).take(places)
            )
        return table.drop_columns("patient_id")
