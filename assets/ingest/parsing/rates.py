"""Fixation losses and false positives, as percents. They come as counts, percents or bare numbers.

Both say how far a visual field can be trusted: how often the eye looked away, and how often the patient pressed the
button when there was no light.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from arcuate.assets.ingest.parsing.cells import number
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.readers.refusals import NeedsSetting, Unreadable

NOT_MEASURED = -100  # the perimeter's own mark
_AS_DATE = "was turned into a date by a spreadsheet (3/14 becomes 14-Mar); export the column as text"


def _is_spreadsheet_day_number(value: float) -> bool:
    return 20_000 < value < 80_000  # from 1954 to 2119


def unit_of(texts: Iterable[str | None], column: str, options: ParseOptions) -> str:
    """What a column's bare numbers are: "percent" or "fraction"."""
    bare = []
    for text in filter(None, texts):
        with suppress(Unreadable):
            bare.append(number(text))
    bare = [value for value in bare if 0 < value <= 100]  # the rest mean the same in either unit
    if not bare or (max(bare) <= 1 and min(bare) < 1):
        return "fraction"
    if column == "false_positives" and max(bare) > 1 and all(value.is_integer() for value in bare):
        return "percent"
    raise NeedsSetting(
        f'the bare numbers in "{column}" could be counts, percents or fractions.\n'
        + options.cure('rate_unit = "percent" or "fraction"')
        + " Write counts as 3/14."
    )


def parse_rate(text: str, unit: str) -> float | None:
    """A rate as a percentage: "3/12" is 25. None if it was not measured. `unit` is that of a bare number."""
    text = re.sub(r"\s*xx$", "", text.lower())  # the printout's mark on a high rate
    if match := re.fullmatch(r"(\d{1,3})(?:\.0)?\s*/\s*(\d{1,3})(?:\.0)?", text):
        errors, trials = int(match[1]), int(match[2])
        return 100 * errors / trials if trials else None
    if text in ("/", "off"):
        return None
    if re.fullmatch(r"\d+[-/. ]([a-z]{3}|\d+[-/.]\d+).*|[a-z]{3}[-. ]+\d+", text):
        raise Unreadable(_AS_DATE)
    value = number(text.removesuffix("%").strip())
    if _is_spreadsheet_day_number(value):
        raise Unreadable(_AS_DATE)
    if value == NOT_MEASURED:
        return None
    is_percent = text.endswith("%") or unit == "percent"
    return round(value if is_percent else value * 100, 4)
