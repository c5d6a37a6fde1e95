"""The groups of patients whose sizes a table's cells show, and the sums that tie those sizes together."""

import json
import math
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
DEMOGRAPHICS = ("sex", "race", "age")
SHARE_STEP = 0.05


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
        """The broader a group, the more it is missed; and a table's columns more than their cells."""
        if self.traits in (EVERYONE, TEST):
            return 1000.0 if self.traits == EVERYONE else 3000.0  # the headline is given with its patients
        is_demographic = any(dimension in DEMOGRAPHICS for dimension, _ in self.traits)
        return (10.0 if is_demographic else 300.0) / len(self.traits) ** 2


class Size(NamedTuple):
    patients: int
    pairs: int


Census = dict[Group, Size]


@dataclass(frozen=True)
class Counted:
    """A cell that tells the size of these groups. A report shows it whole only if it may show them all."""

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
    """Hide a count. A mean or a share only loses its last digits, which tell what it was divided by."""
    if not isinstance(row[column], float):
        row[column] = None
    is_coverage = row.get("metric") == "coverage"
    for name, value in row.items():
        if isinstance(value, float) and math.isfinite(value):
            if name == "p" or name.startswith("p_"):
                row[name] = float(f"{value:.2g}")
            elif is_coverage or name.startswith("sensitivity"):
                row[name] = round(round(value / SHARE_STEP) * SHARE_STEP, 2)
            else:
                row[name] = round(value, 1 if "_um" in name else 2)


def blank_small_results(rows: list[Row], exact_rows: list[Row], least: int) -> None:
    """Hide all that was measured on too few patients, as a small site's headline is."""
    for row, exact in zip(rows, exact_rows, strict=True):
        if hiding.is_small(exact.get("n_patients"), least):
            row.update({name: None for name, value in row.items() if isinstance(value, float)})
            if "note" in row:
                row["note"] = too_few(least)


def too_few(least: int) -> str:
    return f"too few patients (under {least})"
