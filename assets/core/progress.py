"""What is under way in this process. The command line shows it, so it never holds an id or a file name."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
_under_way: dict[object, str] = {}


def in_words() -> str:
    return "; ".join(list(_under_way.values()))


@contextmanager
def doing(what: str) -> Iterator[object]:
    """Gives its place in the list."""
    place = object()
    _under_way[place] = what
    try:
        yield place
    finally:
        del _under_way[place]


def counted(items: Iterable[Item], total: int, what: str) -> Iterator[Item]:
    """The same items, with a count of those that have come."""
    with doing(f"{what}: 0 of {total:,}") as place:
        for number, item in enumerate(items, 1):
            _under_way[place] = f"{what}: {number:,} of {total:,}"
            yield item
