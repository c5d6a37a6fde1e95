"""Dates and times as people spell them. Day or month first is read from the file's own dates, never guessed."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache

from assets.ingest.batch import NeedsSetting, Options, Unreadable

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap])?(?:\.?m\.?)?\s*(?:z|utc|[+-]\d\d(?::?\d\d)?)?"
_ENDS_IN_CLOCK = re.compile(rf"(?:,?\s+|t){_CLOCK}$")
_NUMERIC = re.compile(r"(\d{1,4})[-/. ] ?(\d{1,2})[-/. ] ?(\d{1,4})\.?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:t?\d{4,6}(?:\.\d+)?(?:z|[+-]\d{4})?|\.0)?")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+")
_remembered = lru_cache(maxsize=1 << 17)  # the same days and times recur in every file
STRAY_SHARE = 0.05  # dates that contradict the rest of their file are typing errors, up to this share


@_remembered
def _day_part(text: str) -> str:
    return _WEEKDAY.sub("", _ENDS_IN_CLOCK.sub("", text.lower()))


@_remembered
def _either_way(text: str) -> tuple[int, int] | None:
    match = _NUMERIC.fullmatch(_day_part(text))
    return (int(match[1]), int(match[2])) if match and len(match[1]) <= 2 else None


def _order(texts: Iterable[str | None]) -> str | None:
    """ "mdy", "dmy", "mixed" or "either"; None if no date depends on it."""
    pairs = [pair for text in texts if text and (pair := _either_way(text)) and pair[0] != pair[1]]
    month_first = sum(first <= 12 < second for first, second in pairs)
    day_first = sum(second <= 12 < first for first, second in pairs)
    if not month_first + day_first:
        return "either" if any(max(pair) <= 12 for pair in pairs) else None
    if min(month_first, day_first) > STRAY_SHARE * (month_first + day_first):
        return "mixed"
    return "mdy" if month_first > day_first else "dmy"


def _fits_year_first(match: re.Match[str]) -> bool:
    year, month, day = map(int, match.groups())
    is_short = len(match[1]) == len(match[3]) == 2
    return is_short and not date.today().year % 100 < year < 80 and 1 <= month <= 12 and 1 <= day <= 31


def order_of(texts: list[str | None], column: str, options: Options, also: list[str | None]) -> str | None:
    """Whether a column's dates are "mdy" or "dmy". `also` holds its file's other dates."""
    if options.settings.date_order:
        return options.settings.date_order
    numeric = [match for text in texts if text and (match := _NUMERIC.fullmatch(_day_part(text)))]
    if column != "birth_date" and numeric and all(map(_fits_year_first, numeric)):
        raise NeedsSetting(
            f'the dates in "{column}" have two-digit years, and could begin or end with the year.\n'
            "Export four digits. Or, if the year is last: " + options.cure('date_order = "mdy" or "dmy"')
        )
    order = _order(texts)
    if order == "either":
        order = _order(also) or order
    if order in ("mixed", "either"):
        cause = "mix month-first and day-first" if order == "mixed" else "fit both month-first and day-first"
        raise NeedsSetting(f'the dates in "{column}" {cause}.\n' + options.cure('date_order = "mdy" or "dmy"'))
    return order


def _parts(text: str, order: str | None) -> tuple[str, int, int]:
    if match := _COMPACT.fullmatch(text):
        return match[1], int(match[2]), int(match[3])
    if match := _NUMERIC.fullmatch(text):
        if len(match[1]) == 4:
            return match[1], int(match[2]), int(match[3])
        first, second = int(match[1]), int(match[2])
        return (match[3], second, first) if order == "dmy" else (match[3], first, second)
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    months = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    numbers = [word for word in words if word.isdecimal() and len(word) <= 4]
    if len(words) == 3 and len(months) == 1 and len(numbers) == 2:
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        return year, months[0], int(day)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise Unreadable("is a spreadsheet's day number; format the column as dates")
    raise Unreadable("is not a date; write it as YYYY-MM-DD")


@_remembered
def parse_date(text: str, order: str | None, is_birth: bool = False) -> date:
    if is_birth and re.fullmatch(r"\d{4}", text):
        text += "-12-31"  # the youngest they can be, so that no child is let in
    year, month, day = _parts(_day_part(text), order)
    today = date.today()
    if len(year) == 2:
        if is_birth:
            raise NeedsSetting("the birth dates have two-digit years, which hide the century.\nExport four digits.")
        year = str(today.year - (today.year - int(year)) % 100)
    try:
        value = date(int(year), month, day)
    except ValueError:
        raise Unreadable("is not a day of the calendar, in the order that its file uses") from None
    if is_birth and value.year == today.year:
        return value
    if not date(1880 if is_birth else 1950, 1, 1) <= value <= today + timedelta(days=1):
        raise Unreadable("is in the future or impossibly early")
    return value


def _seconds(match: re.Match[str]) -> int | None:
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
    if match.re.groups > 3 and match[4]:
        hours = hours % 12 + 12 * (match[4] == "p")
    if hours > 23 or minutes > 59 or seconds > 60:
        raise Unreadable("is not a time of day")
    return hours * 3600 + minutes * 60 + seconds or None  # exports write midnight for "unknown"


@_remembered
def parse_time(text: str) -> int | None:
    text = re.sub(
        r"^(\d\d?)[.h](\d\d)(?:\.(\d\d))?$", lambda found: ":".join(filter(None, found.groups())), text.lower()
    )
    if text.isdecimal() and len(text) % 2:
        text = "0" + text  # a spreadsheet drops the zero of 090000
    match = re.fullmatch(rf"(?:.*\d[ t])?{_CLOCK}", text) or re.fullmatch(
        r"(\d\d)(?:(\d\d)(?:(\d\d)(?:\.\d+)?)?)?", text
    )
    if not match:
        raise Unreadable("is not a time of day; write it as HH:MM:SS")
    return _seconds(match)


@_remembered
def time_in_date(text: str) -> int | None:
    match = _ENDS_IN_CLOCK.search(text.lower()) or re.fullmatch(r"\d{8}t?(\d\d)(\d\d)(\d\d)?.*", text.lower())
    return _seconds(match) if match else None
