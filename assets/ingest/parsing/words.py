"""Looking a word up. One that is not listed is never given a default: it is counted, and named to the user."""

import re
from collections.abc import Mapping

from arcuate.assets.ingest.parsing.cells import squashed, trimmed
from arcuate.assets.ingest.readers.refusals import Unreadable

UNRECOGNISED = "unrecognised"  # the value of a miss, in a column where empty means "the export does not say"


class UnknownWord(Unreadable):
    """A word that is not in its column's vocabulary."""


class Vocabulary:
    """Each meaning with its spellings, between commas. A meaning of None is a way of saying "unknown".

    Case, spaces and punctuation make no difference, and nor do the `filler` words:

    >>> Vocabulary("a pattern", {"24-2": "C24-2"}, filler="central test")("Central 24-2 test")
    '24-2'
    """

    def __init__(self, kind: str, spellings: Mapping[str | None, str], filler: str = "") -> None:
        self._kind = kind
        self._filler = set(filler.split())
        self.meanings = [meaning for meaning in spellings if meaning]
        self._known = {
            squashed(spelling): meaning
            for meaning, listed in spellings.items()
            for spelling in (meaning or "unknown", *listed.split(","))
            if spelling
        }

    def __call__(self, text: str) -> str | None:
        text = as_written(text)
        if not re.fullmatch(r"-\d+", text):  # a code such as -1 is not 1
            words = re.findall(r"[^\W\d_]+|\d+", text)
            for spelling in ("".join(words), "".join(word for word in words if word not in self._filler)):
                if spelling in self._known:
                    return self._known[spelling]
        raise UnknownWord(f"is not {self._kind}")


def as_written(text: str) -> str:
    """A word without its case, its extra spaces, or the `.0` that a number column gives a code."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(trimmed(text).lower().split()))


def one_of(*meanings: str) -> Vocabulary:
    """A vocabulary of exactly these words."""
    return Vocabulary(f"one of {', '.join(meanings)}", dict.fromkeys(meanings, ""))
