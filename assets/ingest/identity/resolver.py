"""Where a source id becomes a pseudonym and a split, and a withdrawn patient stops."""

import hashlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.files import fingerprint
from arcuate.assets.core.schema import TEXT
from arcuate.assets.core.settings import Split
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.ingest.identity import list_memory, omop_ids
from arcuate.assets.ingest.identity.lists import read_list
from arcuate.assets.ingest.identity.spoiled import without_case_or_zeros
from arcuate.assets.ingest.parsing import cells, omop

MIN_UNMISTAKABLE_ID = 5  # letters. Inside other text, a shorter one could as well be a year or a counter
MAX_PADDED_ID_LENGTH = 20
MAX_MIXED_LETTERS = 8
_MEMO_KEY = f"{__name__}/resolver"


class _Admitted(NamedTuple):
    """The columns that stand in for a source id. All are None for a record without one."""

    patient_key: str | None = None
    split: str | None = None
    validation_part: str | None = None


def _draw(source_id: str, split: Split) -> float:
    """A number from 0 to 1 that looks random, and is always the same for one id and seed."""
    return int.from_bytes(hashlib.sha256(f"{split.seed}:{source_id}".encode()).digest()[:8]) / 2**64


def split_of(source_id: str, split: Split) -> str:
    """A patient's split, from a hash of their id, so that it stays put as others come and go."""
    draw = _draw(source_id, split)
    if draw < split.train:
        return "train"
    return "validation" if draw < split.train + split.validation else "test"


def validation_part_of(source_id: str, split: Split) -> str:
    """The half of the validation split that one of its patients is in. It stays put in the same way."""
    return "choose" if _draw(source_id, split) < split.train + split.validation / 2 else "check"


def _in_any_case(source_id: str) -> Iterable[str]:
    """An id of many letters, such as a UUID, is taken to be all in one case."""
    if sum(map(str.isalpha, source_id)) > MAX_MIXED_LETTERS:
        return [source_id]
    return map("".join, itertools.product(*({letter, letter.lower(), letter.upper()} for letter in source_id)))


def merged(links: list[tuple[str, str]]) -> dict[str, str]:
    """For each linked id, the one id that stands for its whole group, whatever the links' order.

    That is the first, as text sorts, of those that point to no other:

    >>> merged([("a", "b"), ("c", "a")])
    {'a': 'b', 'b': 'b', 'c': 'b'}
    """
    groups: dict[str, set[str]] = {}
    for pair in links:
        small, large = sorted((groups.setdefault(name, {name}) for name in pair), key=len)
        large |= small
        groups |= dict.fromkeys(small, large)
    pointing = {first for first, second in links if first != second}
    return {name: min(group - pointing or group) for name, group in groups.items()}


@dataclass
class IdentityResolver:
    """Says who an exported id is, whether they have withdrawn, and their pseudonym and split."""

    key: bytes
    split: Split
    omop_ids: dict[str, str]
    crosswalk: pa.Table  # patient_id, same_as, row
    withdrawals: pa.Table  # patient_id, row

    def __post_init__(self) -> None:
        self._hasher = hashlib.blake2b(key=self.key, digest_size=10)
        self._admitted: dict[str | None, _Admitted] = {None: _Admitted()}
        self.links = list(zip(*(self.crosswalk[name].to_pylist() for name in ("patient_id", "same_as")), strict=True))
        self.same_as = merged(self.links)
        self.withdrawn_ids: list[str] = self.withdrawals["patient_id"].to_pylist()
        # Leading zeros and case are ignored here, so that saving the list in a spreadsheet re-admits nobody.
        named = set(map(without_case_or_zeros, self.withdrawn_ids))
        people = {person for name, person in self.same_as.items() if without_case_or_zeros(name) in named}
        self._withdrawn = named | {
            without_case_or_zeros(name) for name, person in self.same_as.items() if person in people
        }
        self.withdrawal_version = self.pseudonym(fingerprint(sorted(self._withdrawn), self.omop_ids if named else None))
        self.version = self.pseudonym(
            fingerprint(self.split.model_dump(), self.omop_ids, self.same_as, self.withdrawal_version)
        )

    @classmethod
    def of(cls, snapshot: SiteSnapshot) -> "IdentityResolver":
        """The one resolver that all the steps of a run share, so that the user's lists are read once."""
        if _MEMO_KEY not in snapshot.memo:
            crosswalk = _ids(snapshot, "crosswalk", "patient_id", "same_as")
            withdrawals = _ids(snapshot, "withdrawn", "patient_id")
            resolver = cls(
                key=snapshot.site.key(),
                split=snapshot.settings.split,
                omop_ids=omop_ids.source_ids_by_person(snapshot),
                crosswalk=crosswalk,
                withdrawals=withdrawals,
            )
            list_memory.require_no_loss(snapshot, "withdrawn", map(without_case_or_zeros, resolver.withdrawn_ids))
            list_memory.require_no_loss(snapshot, "crosswalk", map(sorted, resolver.links))
            snapshot.memo[_MEMO_KEY] = resolver
        return snapshot.memo[_MEMO_KEY]

    def pseudonym(self, text: str) -> str:
        """A hash under the site's secret key."""
        hasher = self._hasher.copy()
        hasher.update(text.encode())
        return hasher.hexdigest()

    def device_id(self, source_id: str) -> str:
        """The id as the devices hold it, which for OMOP's person ids is another."""
        if not source_id.startswith(omop.PREFIX):
            return source_id
        bare = source_id.removeprefix(omop.PREFIX)
        # Where person ids stand for other ids, one that stands for none must not pass as a record number.
        return self.omop_ids.get(bare, source_id) if self.omop_ids else bare

    def person(self, source_id: str) -> str:
        """The one id of whoever this id names."""
        source_id = self.device_id(source_id)
        return self.same_as.get(source_id, source_id)

    def has_withdrawn(self, source_id: str) -> bool:
        return without_case_or_zeros(self.person(source_id)) in self._withdrawn

    def withdrawal_mark(self, source_id: str) -> str:
        """Tells which entry of the list a dropped record matched. It is not their pseudonym, which must go too."""
        return self.pseudonym(f"withdrawn\t{without_case_or_zeros(self.person(source_id))}")

    def is_withdrawn(self, ids: pa.ChunkedArray) -> pa.ChunkedArray:
        """`has_withdrawn` for a whole column of ids."""
        distinct = pc.unique(ids).drop_null().to_pylist() if self._withdrawn else []
        return pc.is_in(ids, pa.array(filter(self.has_withdrawn, distinct), TEXT))

    def is_named_for_withdrawn(self, file_name: str) -> bool:
        """Whether a word of a file's name is a withdrawn patient's id."""
        words = {*re.split(r"[\W_]+", file_name), *re.split(r"[/_. ]+", file_name)}
        return any(len(word) >= MIN_UNMISTAKABLE_ID and self.has_withdrawn(word) for word in words)

    def merged_keys(self) -> dict[str, str]:
        """The key that each linked id would have alone, to the key of the person."""
        return {self.pseudonym(name): self.pseudonym(person) for name, person in self.same_as.items()}

    @cached_property
    def withdrawn_keys(self) -> set[str]:
        """Every key that a withdrawn patient may have had, whatever zeros or capitals their id lost."""
        typed = {
            *self.withdrawn_ids,
            *(name for name in self.same_as if without_case_or_zeros(name) in self._withdrawn),
        }
        names = {
            cased.zfill(width)
            for name in self._withdrawn
            for cased in (name, name.upper())
            for width in range(MAX_PADDED_ID_LENGTH + 1)
        }
        return set(map(self.pseudonym, {cased for name in typed for cased in _in_any_case(name)} | names))

    def admit(self, table: pa.Table) -> pa.Table:
        """The table with `patient_key`, `split` and `validation_part` in place of `patient_id`."""
        distinct = pc.unique(table["patient_id"])
        names = distinct.to_pylist()
        for name in names:
            if name not in self._admitted:
                person = self.person(name)
                split = split_of(person, self.split)
                part = validation_part_of(person, self.split) if split == "validation" else None
                self._admitted[name] = _Admitted(patient_key=self.pseudonym(person), split=split, validation_part=part)
        places = pc.index_in(table["patient_id"], distinct)
        for column in _Admitted._fields:
            values = pa.array([getattr(self._admitted[name], column) for name in names], TEXT)
            table = table.append_column(column, values.take(places))
        return table.drop_columns("patient_id")


def _ids(snapshot: SiteSnapshot, name: str, *columns: str) -> pa.Table:
    return read_list(
        snapshot.site,
        name,
        lambda text: {column: text.get(column, cells.patient_id, required=True) for column in columns},
    )
