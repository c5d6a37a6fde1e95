"""Whether the ids can be trusted: one person must be one patient, in every feed and in every list.

The checks' messages hold counts and rows. The ids themselves are in the detail, which only a terminal shows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from arcuate.assets.core.snapshot import USER_LISTS
from arcuate.assets.core.store import Check
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.identity.spoiled import KnownIds

SHOWN = 5
_DIFFER = "only in leading zeros, case or punctuation"
_IF_DISTINCT = "If they are really two people, link the exported id to itself in private/crosswalk.csv."


class ListEntry(NamedTuple):
    """An id on one of the user's lists."""

    row: int
    source_id: str


@dataclass
class ExportedIds:
    """The ids in the exports, as the devices hold them. The withdrawn are known only by their marks."""

    resolver: IdentityResolver
    listed: set[str]  # in the patients feed
    tested: set[str]  # with a field, a scan or a photograph
    coded: set[str]  # with a diagnosis or a procedure
    birth_dates: dict[str, str]  # as YYYY-MM-DD
    withdrawal_marks: set[str]

    @cached_property
    def _everyone(self) -> KnownIds:
        return KnownIds(self.listed | self.tested | self.coded)

    @cached_property
    def _people(self) -> set[str]:
        return set(map(self.resolver.person, self.listed | self.tested | self.coded))

    @cached_property
    def _known_people(self) -> set[str]:
        return set(map(self.resolver.person, self.listed or self.tested))

    @cached_property
    def _vouched_for(self) -> set[str]:
        """The ids that the crosswalk links to themselves, which is how a user says "this one is spelled right"."""
        return {first for first, second in self.resolver.links if first == second}

    def _is_known(self, source_id: str) -> bool:
        return self.resolver.person(source_id) in self._known_people

    def _twins(self, ids: Iterable[str]) -> list[tuple[str, str]]:
        """Each of the ids that looks like another patient's, with that one."""
        person = self.resolver.person
        return [
            (given, known)
            for given in sorted(ids)
            for known in self._everyone.other_spellings(given)
            if person(given) != person(known) and not {given, known} & self._vouched_for
        ]

    def one_id_each(self) -> Check:
        """Fails if two tested ids look like spellings of one, which could put one person in two splits."""

        def are_born_apart(first: str, second: str) -> bool:
            days = [self.birth_dates.get(first, ""), self.birth_dates.get(second, "")]
            if not all(days):
                return False
            is_rough = any(day.endswith(("-01", "-28", "-29", "-30", "-31")) for day in days)  # a year or a month alone
            years = {day[:4] for day in days}
            return len(years if is_rough else set(days)) > 1

        twins = [
            (given, known)
            for given, known in self._twins(filter(self._is_known, self.tested))
            if self._is_known(known) and not are_born_apart(given, known)
        ]
        cure = "Export the ids as text, or link them in private/crosswalk.csv."
        return _verdict("one_id_each", twins, f"tested ids differ from another patient's {_DIFFER}", cure)

    def code_ids_match(self) -> Check:
        """Fails if a code stands under a spoiled form of a tested patient's id, where it would exclude nobody."""
        strangers = (given for given in self.coded if not self._is_known(given))
        twins = [
            (given, known) for given, known in self._twins(strangers) if known in self.tested and self._is_known(known)
        ]
        cure = "A spreadsheet may have changed them. Export the ids as text, or link them in private/crosswalk.csv."
        return _verdict("code_ids_match", twins, f"ids among the codes differ from a tested patient's {_DIFFER}", cure)

    def notes(self) -> Iterator[str]:
        """What to tell the user of ids that do not agree between the feeds."""
        unknown = [given for given in self.tested if not self._is_known(given)]
        if unknown:
            yield f"{len(unknown):,} tested ids are not in the patients feed, and are out."
        if near := len(dict(self._twins(unknown))):
            yield (
                f"{near:,} tested ids differ from another {_DIFFER}: leading zeros may have been lost. "
                "Export the ids as text, or link them in private/crosswalk.csv."
            )

    def matches(self, entry: str) -> bool:
        """Whether an id on one of the user's lists names somebody in the exports."""
        return self.resolver.person(entry) in self._people or (
            self.resolver.has_withdrawn(entry) and self.resolver.withdrawal_mark(entry) in self.withdrawal_marks
        )

    @cached_property
    def _by_other_name(self) -> dict[str, str]:
        """The exported ids by what else a person may have copied into a list: a pseudonym, or OMOP's person id."""
        by_key = {self.resolver.pseudonym(person): person for person in self._people}
        return by_key | {number: known for number, known in self.resolver.omop_ids.items() if self.matches(known)}

    def meant_by(self, list_name: str, entry: str) -> str | None:
        """The exported id, if any, that an entry of this list looks like a spoiled form of."""
        resolver = self.resolver
        is_match = self.matches(entry)
        if list_name == "crosswalk":  # which often holds another system's ids, so only a program's spoiling counts
            found = [known for known in self._everyone.other_spellings(entry) if known not in resolver.same_as]
            found += [word for word in entry.split() if word != entry and not is_match and self.matches(word)]
        elif is_match:  # only a withdrawal must also reach the records that have another spelling
            found = list(self._everyone.other_spellings(entry)) if list_name == "withdrawn" else []
        else:
            found = [*self._everyone.meant_by(entry), *filter(None, [self._by_other_name.get(entry)])]
        return next(
            (known for known in found if known not in self._vouched_for and not resolver.has_withdrawn(known)), None
        )


def _verdict(name: str, twins: list[tuple[str, str]], fault: str, cure: str) -> Check:
    if not twins:
        return Check(name, passed=True, message=f"No {fault}.")
    detail = "\n".join(f'"{given}" is like "{known}".' for given, known in list(dict.fromkeys(twins))[:SHOWN])
    return Check(name, passed=False, message=f"{len(dict(twins)):,} {fault}. {cure} {_IF_DISTINCT}", detail=detail)


def lists_match(exported: ExportedIds, lists: dict[str, list[ListEntry]]) -> tuple[Check, list[str]]:
    """Each list's entries, by row, against the exports; and a note on those that name nobody."""
    faults, details, notes = [], [], []
    for name, entries in lists.items():
        for row, entry in entries:
            if known := exported.meant_by(name, entry):
                faults.append(f"{USER_LISTS[name]}, row {row}")
                details.append(f'{faults[-1]}: "{entry}" is like "{known}".')
        strangers = sorted({row for row, entry in entries if not exported.matches(entry)})
        if strangers:
            first = ", ".join(map(str, strangers[:SHOWN]))
            notes.append(f"{USER_LISTS[name]}: {len(strangers):,} rows name nobody in the exports, from row {first}.")
    if not faults:
        return Check("list_ids_match", passed=True, message="No entry of a list looks like a spoiled id."), notes
    message = (
        f"{'; '.join(faults[:SHOWN])}: the id looks like a spoiled form of an exported one, as when it has lost its "
        "leading zeros or has a note after it. Write it alone and as the exports do, and save the column as text. "
        + _IF_DISTINCT
    )
    return Check("list_ids_match", passed=False, message=message, detail="\n".join(details[:SHOWN])), notes
