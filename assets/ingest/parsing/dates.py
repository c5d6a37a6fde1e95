"""Dates and times as people spell them. Day or month first is read from the file's own dates, never guessed."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache

from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.readers.refusals import NeedsSetting, Unreadable
from arcuate.assets.ingest.readers.tables.sheet import DAY_ZERO

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([ap])?(?:\.?m\.?)?\s*(?:z|utc|[+-]\d\d(?::?\d\d)?)?"
_ENDS_IN_CLOCK = re.compile(rf"(?:,?\s+|t){_CLOCK}$")
_NUMERIC = re.compile(r"(\d{1,4})[-/. ] ?(\d{1,2})[-/. ] ?(\d{1,4})\.?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:t?\d{2,6}(?:\.\d+)?|\.0)?(?:z|[+-]\d{4})?")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+")
_DAY_NUMBER = re.compile(r"(\d{1,5})(?:[.,](\d+))?")  # a spreadsheet's date without its format
_remembered = lru_cache(maxsize=1 << 17)  # the same days and times recur in every file
STRAY_SHARE = 0.05  # dates that contradict the rest of their file are typing errors, up to this share
LAST_PLACEHOLDER_BIRTH = date(1901, 1, 1)  # systems write this day, or an earlier one, for "unknown"
FIRST_TEST = date(1950, 1, 1)
FIRST_NUMBERED_TEST = date(1985, 1, 1)  # SAS and Stata count from 1960, so their days would land before this
SECONDS_A_DAY = 86_400
EARLIEST_BIRTH_YEAR = 1750  # a bare number from this to the present year is a year, and not a spreadsheet's day
PLACEHOLDER_YEAR = 9999
EARLIEST_SHORT_YEAR = 80  # two digits are a test's year if they run from 1980 to the present


def stands_alone(text: str) -> bool:
    """Whether a date means the same whatever the other dates beside it: it is empty, or starts with its year."""
    return not text or bool(re.match(r"\d{4}", text))


@_remembered
def _day_part(text: str) -> str:
    return _WEEKDAY.sub("", _ENDS_IN_CLOCK.sub("", text.lower()))


@_remembered
def _day_and_month_in_any_order(text: str) -> tuple[int, int] | None:
    match = _NUMERIC.fullmatch(_day_part(text))
    return (int(match[1]), int(match[2])) if match and len(match[1]) <= 2 else None


def _order(texts: Iterable[str | None]) -> str | None:
    """One of "mdy", "dmy", "mixed" and "either"; None if no date depends on it."""
    pairs = [pair for text in texts if text and (pair := _day_and_month_in_any_order(text)) and pair[0] != pair[1]]
    month_first = sum(1 for first, second in pairs if first <= 12 < second)
    day_first = sum(1 for first, second in pairs if second <= 12 < first)
    if not month_first + day_first:
        return "either" if any(max(pair) <= 12 for pair in pairs) else None
    if min(month_first, day_first) > STRAY_SHARE * (month_first + day_first):
        return "mixed"
    return "mdy" if month_first > day_first else "dmy"


def _fits_year_first(match: re.Match[str]) -> bool:
    year, month, day = map(int, match.groups())
    is_short = len(match[1]) == len(match[3]) == 2
    could_be_year = year <= date.today().year % 100 or year >= EARLIEST_SHORT_YEAR
    return is_short and could_be_year and 1 <= month <= 12 and 1 <= day <= 31


def order_of(texts: list[str | None], column: str, options: ParseOptions, also: list[str | None]) -> str | None:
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


def _year_month_day(text: str, order: str | None) -> tuple[str, int, int]:
    """The year stays as text, since it matters whether it has two digits or four."""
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
    raise Unreadable("is not a date; write it as YYYY-MM-DD")


def _calendar_day(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise Unreadable("is not a day of the calendar, in the order that its file uses") from None


@_remembered
def parse_date(text: str, order: str | None, day_zero: date = DAY_ZERO) -> date:
    """The day of a test."""
    today = date.today()
    if numbered := _DAY_NUMBER.fullmatch(text):
        earliest = FIRST_NUMBERED_TEST
        value = day_zero + timedelta(days=int(numbered[1]))
    else:
        earliest = FIRST_TEST
        year, month, day = _year_month_day(_day_part(text), order)
        full_year = today.year - (today.year - int(year)) % 100 if len(year) == 2 else int(year)
        value = _calendar_day(full_year, month, day)
    if not earliest <= value <= today + timedelta(days=1):
        raise Unreadable("is in the future or impossibly early")
    return value


@_remembered
def parse_birth_date(text: str, order: str | None, day_zero: date = DAY_ZERO) -> date | None:
    """None for a placeholder. A year alone is its last day, the youngest they can be, so that no child is let in."""
    if not text.strip("0-/.: "):
        return None
    if numbered := _DAY_NUMBER.fullmatch(text):
        number = int(numbered[1])
        if number < 100:
            raise Unreadable("is not a date; write it as YYYY-MM-DD")
        is_year = EARLIEST_BIRTH_YEAR <= number <= date.today().year or number == PLACEHOLDER_YEAR
        value = date(number, 12, 31) if is_year else day_zero + timedelta(days=number)
    else:
        year, month, day = _year_month_day(_day_part(text), order)
        if len(year) == 2:
            raise NeedsSetting("the birth dates have two-digit years, which hide the century.\nExport four digits.")
        value = _calendar_day(int(year), month, day)
    if value.year > date.today().year:
        raise Unreadable("is in the future")
    return value if value > LAST_PLACEHOLDER_BIRTH else None


def birth_year(text: str) -> date | None:
    """All that can be had of a birth date whose day and month cannot be told apart."""
    year = re.search(r"(?<!\d)(19|20)\d\d(?!\d)", text)
    is_real = year and LAST_PLACEHOLDER_BIRTH.year < int(year[0]) <= date.today().year
    return date(int(year[0]), 12, 31) if year and is_real else None


def _seconds_from_day_fraction(digits: str) -> int | None:
    return round(float(f"0.{digits}") * SECONDS_A_DAY) % SECONDS_A_DAY or None


def _seconds(match: re.Match[str]) -> int | None:
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[:3])
    if match.re.groups > 3 and match[4]:
        hours = hours % 12 + (12 if match[4] == "p" else 0)
    if hours > 23 or minutes > 59 or seconds > 60:
        raise Unreadable("is not a time of day")
    return hours * 3600 + minutes * 60 + seconds or None  # exports write midnight for "unknown"


@_remembered
def parse_time(text: str) -> int | None:
    """Seconds after midnight."""
    if share := re.fullmatch(r"0[.,](\d+)", text):  # a spreadsheet's time without its format
        return _seconds_from_day_fraction(share[1])
    text = re.sub(
        r"^(\d\d?)[.h](\d\d)(?:\.(\d\d))?$", lambda found: ":".join(filter(None, found.groups())), text.lower()
    )
    if text.isdecimal() and len(text) % 2:
        text = "0" + text  # a spreadsheet drops the zero of 090000
    match = re.fullmatch(rf"(?:.*\d[ t])?{_CLOCK}", text) or re.fullmatch(
        r"(\d\d)(?:(\d\d)(?:(\d\d)(?:\.\d+)?)?)?(?:[+-]\d{4})?", text
    )
    if not match:
        raise Unreadable("is not a time of day; write it as HH:MM:SS")
    return _seconds(match)


@_remembered
def time_in_date(text: str) -> int | None:
    """Seconds after midnight, if the date carries a time."""
    if numbered := _DAY_NUMBER.fullmatch(text):
        return _seconds_from_day_fraction(numbered[2] or "0")
    match = _ENDS_IN_CLOCK.search(text.lower()) or re.fullmatch(r"\d{8}t?(\d\d)(\d\d)(\d\d)?.*", text.lower())
    return _seconds(match) if match else None
