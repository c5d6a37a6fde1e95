"""One cell's text to its value, strictly. Each parser gets trimmed text that is not a missing-value mark."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from assets.ingest.batch import Unreadable
from ml.grid import BELOW_ZERO_DB

MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—", ".", "\\n", "<na>", "nat"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a\x00]")
_EXCEL_TEXT = re.compile(r"""="(.*)"|'([^']*)""")  # two ways of telling a spreadsheet "this is text"


def trimmed(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text = text.strip()
    if text[:1].isalnum():
        return text
    if text[:1] in "='" and (match := _EXCEL_TEXT.fullmatch(text)):
        return (match[1] or match[2] or "").strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


@lru_cache(maxsize=4096)
def squashed(text: str) -> str:
    """Lower case with letters and digits only: how headers and words are compared."""
    return re.sub(r"[\W_]+", "", trimmed(text).lower())


class Distinct:
    """A column as its distinct texts, so that each is parsed once however many rows hold it."""

    def __init__(self, column: pa.Array | pa.ChunkedArray) -> None:
        column = column.cast(pa.binary())
        distinct = pc.unique(column)
        self.places: np.ndarray = np.asarray(pc.index_in(column, distinct))
        texts = (trimmed((raw or b"").decode(errors="replace")) for raw in distinct.to_pylist())
        self.texts = [None if text.lower() in MISSING else text for text in texts]

    def parse(self, parser: Callable[[str], Any], type_: pa.DataType) -> tuple[pa.Array, dict[int, str]]:
        """The values, and the problem of each row that has one."""
        values, problems = [], {}
        for place, text in enumerate(self.texts):
            try:
                values.append(None if text is None else parser(text))
            except Unreadable as problem:
                values.append(None)
                problems[place] = str(problem)
        rows = np.flatnonzero(np.isin(self.places, list(problems))).tolist() if problems else []
        return pa.array(values, type_).take(self.places), {row: problems[self.places[row]] for row in rows}


def number(text: str) -> float:
    text = text.lower().replace("−", "-").replace("–", "-")
    text = re.sub(r"\s*(db|mm|[μu]m)$", "", text)
    if not _NUMBER.fullmatch(text):
        raise Unreadable("is not a number")
    return float(text.replace(",", "."))


def sensitivity(text: str) -> float:
    return BELOW_ZERO_DB if text.replace(" ", "") == "<0" else number(text)


def points(columns: list[pa.Array], parser: Callable[[str], float]) -> tuple[np.ndarray, np.ndarray]:
    """Columns of numbers as a matrix, and which rows hold a cell that is not one."""
    column, rows = pa.chunked_array(columns), len(columns[0])
    unreadable = np.zeros(rows, bool)
    if pa.types.is_floating(column.type):
        return np.ascontiguousarray(column.to_numpy().reshape(-1, rows).T), unreadable
    encoded = column.cast(pa.binary()).dictionary_encode(null_encoding="encode").combine_chunks()
    # Arrow converts the plain numbers among the distinct texts; the parser judges the few others.
    texts = pc.replace_substring(encoded.dictionary, ",", ".")
    is_plain = pc.match_substring_regex(texts, r"^-?\d{1,9}(\.\d+)?$").fill_null(False)
    values = np.array(pc.if_else(is_plain, texts, None).cast(pa.float32()), np.float32)
    others = np.flatnonzero(~np.asarray(is_plain))
    parsed, problems = Distinct(encoded.dictionary.take(others)).parse(parser, pa.float32())
    values[others] = np.asarray(parsed)
    places = np.asarray(encoded.indices).reshape(-1, rows)
    if problems:
        unreadable = np.asarray(np.isin(places, others[list(problems)]).any(0))
    return np.ascontiguousarray(values.take(places).T), unreadable


def patient_id(text: str) -> str:
    if text.isalnum() and text.isascii() and len(text) <= 128:
        return text
    if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", text):
        raise Unreadable("was rounded to scientific notation by a spreadsheet; export the column as text")
    if "\ufffd" in text or not text.isprintable() or len(text) > 128:
        raise Unreadable("is too long or has characters that cannot be read; save the file as UTF-8")
    return match[1] if (match := re.fullmatch(r"(\d+)[.,]0+", text)) else text


def one_of(kind: str, **spellings: str) -> Callable[[str], str]:
    known = {word: value for value, words in spellings.items() for word in words.split()}

    def parse(text: str) -> str:
        if squashed(text) not in known:
            raise Unreadable(f"is not {kind}")
        return known[squashed(text)]

    return parse


_EYES = {"OD": "od r right re rt righteye", "OS": "os l left le lt lefteye"}
eye = one_of("OD, OS, R, L, Right or Left", **_EYES)
eye_or_both = one_of("OD, OS or OU", **_EYES, OU="ou b both bilateral botheyes")
_yes_or_no = one_of("true or false", yes="true t yes y 1 10 wahr vrai", no="false f no n 0 00 falsch faux")


def flag(text: str) -> bool:
    return _yes_or_no(text) == "yes"


def coded_eye(text: str) -> str | None:
    """The eye on a code. A word such as "Unspecified" leaves the code itself to say."""
    try:
        return eye_or_both(text)
    except Unreadable:
        return None


def sex(text: str) -> str | None:
    word = squashed(text)
    if word in ("u", "unk", "unknown", "0"):
        return None
    if word in ("f", "female", "w", "woman", "8532"):  # the numbers are OMOP's concepts
        return "female"
    return "male" if word in ("m", "male", "man", "8507") else "other"


_OMOP_GROUPS = {
    "8527": "White",
    "8516": "Black or African American",
    "8515": "Asian",
    "8657": "American Indian or Alaska Native",
    "8557": "Native Hawaiian or Other Pacific Islander",
    "38003563": "Hispanic or Latino",
    "38003564": "Not Hispanic or Latino",
    "0": None,
}


def group(text: str) -> str | None:
    """A race or an ethnicity, as the hospital words it."""
    return _OMOP_GROUPS.get(text, " ".join(text.split())[:80])


def pattern(text: str) -> str:
    if re.search(r"24\W?2\W?c\b", text, re.IGNORECASE):
        return "24-2C"
    if re.fullmatch(r"\d+[- ][a-z]{3}|[a-z]{3}[- ]\d+|\d{4}-\d\d-\d\d.*", text, re.IGNORECASE):
        raise Unreadable("was turned into a date by a spreadsheet; export the column as text")
    match = re.search(r"(?<!\d)(24|30)\W?2(?!\d)", text)
    return f"{match[1]}-2" if match else "other"


def strategy(text: str) -> str:
    word = squashed(text)
    if "swap" not in word and "pac" not in word:
        for name, spelling in (("faster", "faster|^sfr$"), ("fast", "fast|^sf$"), ("standard", "sita|^ss$|^standard$")):
            if re.search(spelling, word):
                return name
    return "other"


def stimulus(text: str) -> str:
    word = re.sub("size|goldmann|white", "", squashed(text))
    return "III" if word in ("iii", "3") else "other"


def psd_level(text: str) -> float:
    word = squashed(text)
    if word in ("ns", "notsignificant", "normal") or ">" in text:
        return 0.0
    level = number(re.sub(r"[pP<=%\s]", "", text))
    if level not in (0, 0.5, 1, 2, 5, 10):
        raise Unreadable("is not a printed level in percent (0.5, 1, 2, 5 or 10)")
    return level


def ght(text: str) -> str:
    word = squashed(text)
    for name, spelling in (
        ("outside", "outside|^onl$"),
        ("within", "within|^wnl$"),
        ("borderline", "borderline|^bl$"),
        ("other", "general|abnormallyhigh|falsepositive|reliab|^(grs|ahs)$"),
    ):
        if re.search(spelling, word):
            return name
    raise Unreadable("is not a hemifield test's printed phrase, WNL, BL or ONL")


def is_circle(text: str) -> bool:
    return "circ" in text.lower()


def is_colour(text: str) -> bool:
    words = re.findall("[a-z]+", text.lower())
    return not ({"fa", "ffa", "icg", "icga", "rf"} & set(words) or re.search("redfree|angio|fluoresc", "".join(words)))


_ICD = re.compile(r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{1,4}|\.)?|\d{3}(\.?\d\d?|\.)?|E\d{3}\.\d")
_CPT = re.compile(r"(\d{4}[0-9A-Z]|[A-Z]\d{4})(?:[LR]T|50)?")


def icd_codes(text: str) -> list[str | None]:
    """Each code in a cell. None stands for one that cannot be read, which excludes its patient."""
    text = re.sub(r"\b(\d{3}),(\d\d?)\b", r"\1.\2", text.upper())  # a decimal comma
    return [
        # A bare 361 is what a spreadsheet leaves of 361.00, and may hide an excluded disease.
        token.replace(".", "") if _ICD.fullmatch(token) and not re.fullmatch(r"(36[0-8]|377)\.?", token) else None
        for token in re.findall(r"[^\s,;|/]+", text)
    ] or [None]


def cpt_codes(text: str) -> list[str | None]:
    tokens = re.findall(r"[^\s,;|/:-]+", re.sub(r"(?<=\d{5})[.,]0+\b", "", text.upper()))
    matches = [_CPT.fullmatch(token) for token in tokens if len(token) != 2]  # two characters: a modifier
    return [match[1] if match else None for match in matches] or [None]
