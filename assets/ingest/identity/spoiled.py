"""What becomes of an id in a spreadsheet or at a keyboard, and which known id a spoiled one may stand for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

SPREADSHEET_DIGITS = 15  # it writes zeros for any more
MIN_ID_INSIDE_ENTRY = 4
_LOOK_ALIKES = str.maketrans("oil", "011")


def without_case_or_zeros(source_id: str) -> str:
    """The id in lower case and without its leading zeros: 00A12 is a12."""
    return source_id.lower().lstrip("0")


def _pieces(source_id: str) -> list[str]:
    return re.findall(r"[^\W_]+", without_case_or_zeros(source_id))


def _bare(source_id: str) -> str:
    """The id without its case, its leading zeros or its punctuation."""
    return without_case_or_zeros(source_id if source_id.isalnum() else "".join(_pieces(source_id)))


def _unpadded(source_id: str) -> str:
    """The id without a label before it, or the zeros that pad any of its numbers: H001201 is H1201."""
    return re.sub(r"^mrn\W*(?=\d)|(?<!\d)0+(?=\d)", "", source_id.lower()).lstrip("0")


def _as_typed(source_id: str) -> str:
    """The bare id, with letters that look like digits made those."""
    return _unpadded(_bare(source_id).translate(_LOOK_ALIKES))


def _stretches(entry: str) -> Iterator[str]:
    """Each run of an entry's words and numbers, any of which may be an id with a note round it."""
    pieces = re.findall(r"[^\W\d_]+|\d+", entry)
    for first in range(len(pieces)):
        yield from ("".join(pieces[first:last]) for last in range(first + 1, len(pieces) + 1))


def _digits(source_id: str) -> str:
    return re.sub(r"\D", "", source_id).lstrip("0")


class KnownIds:
    """Some ids, indexed by what is left of each when it is spoiled."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = sorted(ids)
        self._by_bare = defaultdict(list)
        for known in self._ids:
            self._by_bare[_bare(known)].append(known)

    def other_spellings(self, source_id: str) -> Iterator[str]:
        """The other ids that differ from this one only as a program would make them: in zeros, case or punctuation."""
        for known in self._by_bare.get(_bare(source_id), ()):
            if known != source_id:
                own, other = _pieces(source_id), _pieces(known)
                if own == other or len(own) == 1 or len(other) == 1:  # 1-23 is not 12-3
                    yield known
        yield from (known for known in self._by_unpadded.get(_unpadded(source_id), ()) if known != source_id)
        if number := re.fullmatch(r"([1-9])e(\d\d?)", source_id.lower()):  # 1e5 was 100000
            yield from self._by_bare.get(number[1] + "0" * int(number[2]), ())
        digits = without_case_or_zeros(source_id)
        if digits.isdecimal() and len(digits) > SPREADSHEET_DIGITS and not digits[SPREADSHEET_DIGITS:].strip("0"):
            yield from (
                known
                for known in self._by_surviving_digits.get(self._surviving_digits(digits), ())
                if known != source_id
            )

    def meant_by(self, entry: str) -> Iterator[str]:
        """The ids that a person may have meant by a list's entry: with a note, a prefix or a slip of the key."""
        yield from self.other_spellings(entry)
        for word in {*re.split(r"[\s,;:|()\[\]/]+", entry), *re.split(r"\W+", entry)[:1]} - {"", entry}:
            yield from self._by_bare.get(_bare(word), ())
        for stretch in _stretches(entry):
            found = self._by_bare.get(_bare(stretch), ())
            yield from (known for known in found if len(known) >= MIN_ID_INSIDE_ENTRY and known != entry)
        yield from self._by_typed.get(_as_typed(entry), ())
        if digits := _digits(entry):
            yield from (known for known in self._by_digits.get(digits, ()) if known.isdecimal() or entry.isdecimal())

    @staticmethod
    def _surviving_digits(digits: str) -> str:
        return f"{digits[: SPREADSHEET_DIGITS - 1]}/{len(digits)}"  # the last digit kept may have been rounded

    @cached_property
    def _by_surviving_digits(self) -> dict[str, list[str]]:
        return self._index(lambda known: self._surviving_digits(without_case_or_zeros(known)))

    @cached_property
    def _by_unpadded(self) -> dict[str, list[str]]:
        return self._index(_unpadded)

    @cached_property
    def _by_typed(self) -> dict[str, list[str]]:
        return self._index(_as_typed)

    @cached_property
    def _by_digits(self) -> dict[str, list[str]]:
        return self._index(_digits)

    def _index(self, form: Callable[[str], str]) -> dict[str, list[str]]:
        index = defaultdict(list)
        for known in self._ids:
            index[form(known)].append(known)
        return index
