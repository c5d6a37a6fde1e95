"""A publication's tables as reports/ may show them. Every count there passes through `as_shown`.

This file says which cells are counts and how they add up, within a table and between tables. `hiding` then decides.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from arcuate.assets.cohort.reasons import SHARED_REASONS
from arcuate.assets.core.schema import WHOLE, Row, TableSpec
from arcuate.assets.core.study import Study
from arcuate.assets.evaluation import groups, hiding
from arcuate.assets.evaluation.groups import EVERYONE, PAIRS, TRAIN, Group, Size
from arcuate.assets.evaluation.hiding import NEVER_SHOWN, Count, Sum
from arcuate.assets.ingest.parsing.schemas import EHR_FEEDS

NOT_OF_PATIENTS = {"step", "run", "epochs", "parameters", "rows_passed_over", "hidden_files"}
ROUNDED = "about_"  # begins the name of a count that its table has rounded, and left out if it is small
HIDDEN_NOTE = "a count that would give away a smaller one"
A_TOTAL, A_BOX, A_STEP = 1000.0, 30.0, 0.5  # what each is worth to a reader, where an ordinary count is worth 1

_UNITS = {"records": "records_out", "eyes": "eyes", "patients": "patients"}  # with their columns in the attrition
_COUNT_IN_A_NOTE = re.compile(
    r"(?<![\d.,])\d[\d,]*(?= (patients|tested|set aside|passed over|records|fields|rows|training|codes|of its))"
)

# The order of these tables' rows would tell which of two hidden counts is the larger.
_SORTED_BY_SIZE = {
    "enrolment": (("study", "characteristic"), "patients", "category"),
    "disease_exclusions": ((), "patients", "group"),
    "cohort_changes": (("study", "change"), "pairs", "reason"),
}

Tables = dict[str, list[Row]]


class Cell(NamedTuple):
    table: str
    row: int
    column: str


class _Counts:
    """The counts that a report could show, the sums between them, and the cells in which each stands."""

    def __init__(self) -> None:
        self.counts: dict[Hashable, Count] = {}
        self.sums: list[Sum] = []
        self.cells: dict[Cell, list[Hashable]] = defaultdict(list)

    def add(self, key: Hashable, value: int, *cells: Cell, worth: float = 1.0) -> Hashable:
        self.counts[key] = Count(value, max(worth, self.counts.get(key, Count(0, NEVER_SHOWN)).worth))
        for cell in cells:
            self.cells[cell].append(key)
        return key

    def add_cell(self, tables: Tables, cell: Cell, worth: float = 1.0) -> Hashable:
        """A count that stands in this one cell."""
        return self.add(cell, tables[cell.table][cell.row][cell.column] or 0, cell, worth=worth)

    def value(self, key: Hashable) -> int:
        return self.counts[key].value

    def divide(self, whole: Hashable, parts: Sequence[Hashable], rest: int | None = None) -> Hashable:
        """Say that the parts, and a rest that no table shows, make the whole. Give the rest."""
        rest = self.value(whole) - sum(map(self.value, parts)) if rest is None else rest
        key = self.add(("rest", whole, *parts), abs(rest), worth=NEVER_SHOWN)
        self.sums.append({whole: 1, key: -1 if rest >= 0 else 1} | dict.fromkeys(parts, -1))
        return key

    def tie(self, one: Hashable, other: Hashable) -> None:
        """Two counts of one group, which are hidden together."""
        if one != other and self.value(one) and self.value(other):
            self.sums.append({one: 1, other: -1})


def as_shown(specs: Sequence[TableSpec], tables: Tables, studies: Sequence[Study], least: int) -> Tables:
    """The tables of `specs`, without any count under `least` or any from which one could be worked out.

    `tables` also has each study's groups. A whole number that nothing here accounts for is not shown at all.
    """
    found = _Counts()
    flows = _add_attrition(found, tables)
    _add_feeds(found, tables, flows)
    _add_diseases(found, tables, flows)
    for study in studies:
        _add_study(found, tables, study, flows)
    nested = [pair for study in studies for pair in _nested_in_flows(study, flows)]
    hidden = hiding.to_hide(found.counts, found.sums, least, nested)

    shown = {spec.name: [dict(row) for row in tables[spec.name]] for spec in specs}
    for row in shown["attrition"]:
        row["removed"] = row["records_in"] - row["records_out"]
    for spec in specs:
        counts = [column.name for column in spec.schema if column.type == WHOLE and _is_exact_count(column.name)]
        for (place, row), column in itertools.product(enumerate(shown[spec.name]), counts):
            if Cell(spec.name, place, column) not in found.cells:
                row[column] = None
        groups.blank_small_results(shown[spec.name], tables[spec.name], least)
    for cell, keys in found.cells.items():
        row = shown[cell.table][cell.row]
        if hidden.intersection(keys) and row[cell.column] is not None:
            groups.blank(row, cell.column)
            if "note" in row and row[cell.column] is None:
                row["note"] = _with_hidden_note(row["note"])
    for study in studies:
        # Format 1 did not say which cells of its Table 1 are counts.
        if study.table_name("table_1") in shown and not tables[study.table_name("groups")]:
            shown[study.table_name("table_1")] = []
    for name, (blocks, size, label) in _SORTED_BY_SIZE.items():
        shown[name].sort(key=lambda row: ([row[block] for block in blocks], -(row[size] or 0), row[label]))
    return shown


def _is_exact_count(column: str) -> bool:
    return column not in NOT_OF_PATIENTS and not column.startswith(ROUNDED)


def _with_hidden_note(note: str | None) -> str:
    return note if note and HIDDEN_NOTE in note else "; ".join(filter(None, (note, HIDDEN_NOTE)))


def without_counts(note: str) -> str:
    """A run's note as a report may give it. Its counts are those of cells that may be hidden."""
    return _COUNT_IN_A_NOTE.sub(lambda count: "some" if count.start() else "Some", note)


class _Step(NamedTuple):
    """One unit's counts at one step of the attrition."""

    removed: Hashable
    left: Hashable


Flow = dict[str, dict[str, _Step]]  # by reason and unit; "read" comes first
Flows = Mapping[tuple[str, str], Flow]  # by study and feed


def _add_attrition(found: _Counts, tables: Tables) -> Flows:
    """A count is named for all the losses before it. So two studies share it for as long as their rules agree."""
    flows: dict[tuple[str, str], Flow] = {}
    for place, row in enumerate(tables["attrition"]):
        if (feed := row["feed"]) in EHR_FEEDS:  # counted with its feed
            continue
        if (row["study"], feed) not in flows:
            starts = {unit: row[column] for unit, column in _UNITS.items()} | {"records": row["records_in"]}
            read = {unit: _Step(None, found.add((feed, unit, start), start)) for unit, start in starts.items()}
            found.add(read["records"].left, row["records_in"], worth=A_TOTAL)
            flows[row["study"], feed] = {"read": read}
        flow = flows[row["study"], feed]
        before, steps = list(flow.values())[-1], dict[str, _Step]()
        for unit, column in _UNITS.items():
            earlier = before[unit].left
            lost = found.value(earlier) - row[column]
            removed = found.add((earlier, row["reason"], lost), lost, worth=1.0 if unit == "records" else NEVER_SHOWN)
            left = (removed, "left") if lost else earlier
            found.add(left, row[column], Cell("attrition", place, column), worth=A_STEP)
            if lost:
                found.sums.append({earlier: 1, removed: -1, left: -1})
            steps[unit] = _Step(removed, left)
        found.cells[Cell("attrition", place, "records_in")].append(before["records"].left)
        found.cells[Cell("attrition", place, "removed")].append(steps["records"].removed)
        for column in ("eyes", "patients"):  # with a record each, they would give the records away
            found.cells[Cell("attrition", place, column)].append(steps["records"].left)
        flow[row["reason"]] = steps
    # The flow chart's boxes. Where two studies differ by a few records, the earlier one keeps its count.
    for rank, flow in enumerate(flows.values(), 1):
        last_rule = [reason for reason in flow if reason != "unpaired"][-1]
        for step in (*flow[list(SHARED_REASONS)[-1]].values(), *flow[last_rule].values()):
            found.add(step.left, found.value(step.left), worth=A_BOX / rank)
    for ((_, feed), one), ((_, other_feed), other) in itertools.combinations(flows.items(), 2):
        shared = [reason for reason in one if feed == other_feed and reason in other and reason != "unpaired"]
        for first, second in dict.fromkeys((one[r][unit].left, other[r][unit].left) for r in shared for unit in _UNITS):
            if first != second:
                found.divide(first, [second])
    return flows


def _add_feeds(found: _Counts, tables: Tables, flows: Flows) -> None:
    for place, row in enumerate(tables["feeds"]):
        records = found.add_cell(tables, Cell("feeds", place, "records"), worth=A_TOTAL)
        fates = {
            name: found.add_cell(tables, Cell("feeds", place, name), worth=A_STEP)
            for name in ("kept", "unreadable", "withdrawn", "in_files_set_aside", "not_of_the_feed")
        }
        found.divide(records, list(fates.values()))
        found.divide(records, [found.add_cell(tables, Cell("feeds", place, "with_unknown_words"))])
        found.cells[Cell("feeds", place, "files")].append(records)  # a device may write a file for each record
        found.add_cell(tables, Cell("feeds", place, "files_of_another_kind"))
        if row["feed"] in EHR_FEEDS:
            _add_files_set_aside(found, tables, row["feed"], records, aside=fates["in_files_set_aside"])
        for flow in (flow for (_, feed), flow in flows.items() if feed == row["feed"]):
            found.tie(records, flow["read"]["records"].left)
            for name in ("unreadable", "withdrawn"):
                found.tie(fates[name], flow[name]["records"].removed)
            if "file_set_aside" in flow:
                found.tie(fates["in_files_set_aside"], flow["file_set_aside"]["records"].removed)
            if "photo_type" in flow:
                found.divide(flow["photo_type"]["records"].removed, [fates["not_of_the_feed"]])


def _add_files_set_aside(found: _Counts, tables: Tables, feed: str, records: Hashable, aside: Hashable) -> None:
    """The one step that the attrition may have for a feed of the EHR."""
    for place, row in enumerate(tables["attrition"]):
        if row["feed"] == feed:
            left = found.add((feed, "read"), row["records_out"], Cell("attrition", place, "records_out"), worth=A_STEP)
            found.divide(records, [aside, left])
            found.cells[Cell("attrition", place, "records_in")].append(records)
            found.cells[Cell("attrition", place, "removed")].append(aside)


def _add_diseases(found: _Counts, tables: Tables, flows: Flows) -> None:
    """Unless the groups overlap, they add up to the patients that a feed loses to that rule."""
    cells = [Cell("disease_exclusions", place, "patients") for place in range(len(tables["disease_exclusions"]))]
    sizes = [found.add_cell(tables, cell) for cell in cells]
    for lost in dict.fromkeys(flow["other_disease"]["patients"].removed for flow in flows.values()):
        if found.value(lost) >= max(map(found.value, sizes), default=0) > 0:
            found.divide(lost, sizes, rest=0)


def _add_study(found: _Counts, tables: Tables, study: Study, flows: Flows) -> None:
    (paired,) = (flow["unpaired"] for (name, _), flow in flows.items() if name == study.name and "unpaired" in flow)
    pairs, patients = paired["records"].left, paired["patients"].left
    for step in paired.values():
        found.add(step.left, found.value(step.left), worth=A_TOTAL)
        found.tie(step.left, patients)

    enrolled, parts = {EVERYONE: patients}, defaultdict(list)
    for place, row in enumerate(tables["enrolment"]):
        if row["study"] == study.name:
            key = found.add_cell(tables, Cell("enrolment", place, "patients"), worth=10)
            enrolled[frozenset({(row["characteristic"], row["category"])})] = key
            parts[row["characteristic"]].append(key)
    for keys in parts.values():
        found.divide(patients, keys)

    changes = _add_changes(found, tables, study, totals={"pairs": pairs, "patients": patients})
    census = _add_results(found, tables, study)
    # The results may be of an earlier cohort, and then the difference is a group too.
    for traits, now in enrolled.items():
        if (group := Group(PAIRS, traits)) in census:
            grown = found.value(now) - census[group].patients
            grown_pairs = found.value(pairs) - census[group].pairs if traits == EVERYONE else 0
            rest = found.divide(now, [(study.name, group)], rest=grown or grown_pairs)
            if traits == EVERYONE and grown and grown == sum(sign * found.value(key) for key, sign in changes.items()):
                found.sums.append({rest: -1 if grown > 0 else 1} | changes)


def _nested_in_flows(study: Study, flows: Flows) -> Iterator[tuple[Hashable, Hashable]]:
    """Several small losses together are a small group too. So are those with a usable test of one feed and no pair."""
    own = [flow for (name, _), flow in flows.items() if name == study.name]
    (paired,) = (flow["unpaired"] for flow in own if "unpaired" in flow)
    for flow, unit in itertools.product(own, _UNITS):
        left = [steps[unit].left for steps in flow.values()]
        if unit != "records":  # a record of the partner's feed may be in several pairs
            left.append(paired[unit].left)
        yield from itertools.combinations(dict.fromkeys(left), 2)


def _add_changes(found: _Counts, tables: Tables, study: Study, totals: dict[str, Hashable]) -> dict[Hashable, int]:
    """Give the counts of patients, with the sign of what each did to the cohort."""
    entered, signs = defaultdict(list), {}
    for place, row in enumerate(tables["cohort_changes"]):
        if row["study"] == study.name:
            keys = {column: found.add_cell(tables, Cell("cohort_changes", place, column), A_STEP) for column in totals}
            found.tie(*keys.values())
            signs[keys["patients"]] = 1 if row["change"] == "entered" else -1
            for column in totals if row["change"] == "entered" else ():
                entered[column].append(keys[column])
    for column, keys_entered in entered.items():
        found.divide(totals[column], keys_entered)
    return signs


def _add_results(found: _Counts, tables: Tables, study: Study) -> groups.Census:
    listed = [(Group.from_text(row["group"]), row) for row in tables[study.table_name("groups")]]
    census = {group: Size(row["patients"], row["pairs"]) for group, row in listed if not row["table"]}
    cells = [(group, Cell(row["table"], row["row"], row["column"])) for group, row in listed if row["table"]]
    if (train := Group(PAIRS, TRAIN)) in census:
        for table, column in ((study.table_name("models"), "train_patients"), ("training_runs", "train_pairs")):
            own = (place for place, row in enumerate(tables[table]) if row.get("study", study.name) == study.name)
            cells += [(train, Cell(table, place, column)) for place in own]
    counts, sums = groups.counts_and_sums(census, shown={group for group, _ in cells})
    for key, count in counts.items():
        found.add((study.name, key), count.value, worth=count.worth)
    found.sums += [{(study.name, key): sign for key, sign in terms.items()} for terms in sums]
    for group, cell in cells:
        found.cells[cell].append((study.name, group))
    return census
