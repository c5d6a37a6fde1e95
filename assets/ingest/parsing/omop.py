"""What is particular to OMOP: its own person ids, and birth dates in parts."""

import calendar
from datetime import date

from arcuate.assets.ingest.parsing.cells import number
from arcuate.assets.ingest.parsing.dates import LAST_PLACEHOLDER_BIRTH
from arcuate.assets.ingest.readers.refusals import Unreadable

# Marks a person_id until its patient is known. No source id can hold a tab, so none can collide with one.
PREFIX = "omop\t"


def date_part(text: str) -> int:
    """A year, month or day, even if it is written as 1950.0."""
    value = number(text)
    if not 0 <= value <= 9999 or not value.is_integer():
        raise Unreadable("is not a whole number")
    return int(value)


def birth_date(year: int | None, month: int | None, day: int | None) -> date | None:
    """The latest day that fits, so that no child is let in. Parts that make no date make the age unknown."""
    if not year:
        return None
    try:
        if month and day:
            born = date(year, month, day)
        else:
            _, last_day = calendar.monthrange(year, month or 12)
            born = date(year, month or 12, last_day)
    except ValueError:
        return None
    return born if born > LAST_PLACEHOLDER_BIRTH else None
