"""The groups of patients whose sizes a table's cells show, and the sums that tie those sizes together."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation import hiding
from arcuate.assets.evaluation.hiding import NEVER_SHOWN, Count, Sum

Traits = frozenset[tuple[str, str]]  # such as ("split", "test") and ("sex", "female")

EVERYONE: Traits = frozenset()
TEST: Traits = frozenset({("split", "test")})
FITTING: Traits = frozenset({("split", "train or validation")})
TRAIN: Traits = FITTING | {("use", "train")}
PAIRS = "pairs"  # the population of a study's pairs
WORTH_BY_TRAITS = (1000.0, 10.0, 3.0)  # the broader a group, the more it is missed


class Group(NamedTuple):
    """Those of a population who have all of some traits."""

    population: str
    traits: Traits

    def to_text(self) -> str:
        return json.dumps([self.population, sorted(self.traits)])

    @classmethod
    def from_text(cls, text: str) -> "Group":
        population, traits = json.loads(text)
        return cls(population, frozenset((dimension, value) for dimension, value in traits))

    @property
    def worth(self) -> float:
        if self.traits == TEST:  # the headline's
            return WORTH_BY_TRAITS[0] / 2
        return WORTH_BY_TRAITS[len(self.traits)] if len(self.traits) < len(WORTH_BY_TRAITS) else 1.0


class Size(NamedTuple):
    patients: int
    pairs: int


Census = dict[Group, Size]


@dataclass(frozen=True)
class Counted:
    """A cell that tells the size of these groups. A report shows it only if it may show them all."""

    value: Any
    groups: tuple[Group, ...]


def plain(row: Row) -> Row:
    """The row with its counts as they stand."""
    return {name: cell.value if isinstance(cell, Counted) else cell for name, cell in row.items()}


def counted_cells(rows: Iterable[Row]) -> Iterator[tuple[int, str, Group]]:
    """Each cell that tells a group's size: its row's place, its column and the group."""
    for place, row in enumerate(rows):
        for column, cell in row.items():
            if isinstance(cell, Counted):
                yield from ((place, column, group) for group in cell.groups)


def counts_and_sums(census: Census, shown: set[Group]) -> tuple[dict[Hashable, Count], list[Sum]]:
    """Each group's patients; and for each way of dividing a group, its parts and what they leave of it."""
    counts: dict[Hashable, Count] = {
        group: Count(size.patients, group.worth if group in shown else NEVER_SHOWN) for group, size in census.items()
    }
    divisions = defaultdict(list)
    for group in census:
        for dimension, value in sorted(group.traits):
            if (whole := group._replace(traits=group.traits - {(dimension, value)})) in census:
                divisions[whole, dimension].append(group)
    sums: list[Sum] = []
    for (whole, dimension), parts in divisions.items():
        patients = census[whole].patients - sum(census[part].patients for part in parts)
        pairs = census[whole].pairs - sum(census[part].pairs for part in parts)
        # A patient may be in two stages, so only the pairs tell for sure whether anything is left.
        rest = ("rest", whole, dimension)
        counts[rest] = Count(min(max(patients, 1), pairs), NEVER_SHOWN)
        terms: dict[Hashable, int] = {whole: 1, rest: -1}
        sums.append(terms | dict.fromkeys(parts, -1))
    return counts, sums


def with_counts_hidden(tables: list[list[Row]], census: Census, least: int) -> list[list[Row]]:
    """Tables that are read together and apart from any report, as a model card's are."""
    shown = {group for rows in tables for *_, group in counted_cells(rows)}
    hidden = hiding.to_hide(*counts_and_sums(census, shown), least)
    found = [list(map(plain, rows)) for rows in tables]
    for rows, plain_rows in zip(tables, found, strict=True):
        for place, column, group in counted_cells(rows):
            if group in hidden:
                blank(plain_rows[place], column)
        blank_small_results(plain_rows, list(map(plain, rows)), least)
    return found


def blank(row: Row, column: str) -> None:
    """Hide a count. The row's other numbers lose their last digits, as a share's would tell what it was divided by."""
    row.update({name: round(value, 2) for name, value in row.items() if isinstance(value, float)})
    row[column] = None


def blank_small_results(rows: list[Row], exact_rows: list[Row], least: int) -> None:
    """Hide all that was measured on too few patients, as a small site's headline is."""
    for row, exact in zip(rows, exact_rows, strict=True):
        if hiding.is_small(exact.get("n_patients"), least):
            row.update({name: None for name, value in row.items() if isinstance(value, float)})
            if "note" in row:
                row["note"] = too_few(least)


def too_few(least: int) -> str:
    return f"too few patients (under {least})"
