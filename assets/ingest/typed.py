"""Batches of text to a feed's typed rows. A row that cannot be read stays, with the reason."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from assets.core.schema import DATE, FLAG, NUMBER, TEXT, WHOLE, conform
from assets.ingest import cells, dates, layout, omop, points, rates
from assets.ingest.batch import Batch, Options, Unreadable
from assets.ingest.cells import Distinct
from assets.ingest.schemas import CODE_FEEDS, PARSED

Columns = dict[str, pa.Array]


class Cells:
    """A whole file's narrow columns, since the order of a date or the unit of a rate is settled by all rows."""

    def __init__(self, batches: Iterable[Batch], options: Options) -> None:
        self.options = options
        self.files: list[str] = []
        self.problems: dict[int, str] = {}
        rows, chunks = [np.empty(0, np.int64)], defaultdict(list)
        for batch in batches:
            self.problems |= {len(self.files) + place: problem for place, problem in batch.problems.items()}
            self.files += batch.files
            rows.append(batch.rows)
            for name, column in batch.cells.items():
                chunks[name].append(column)
        self.rows = np.concatenate(rows)
        self.text = {name: Distinct(pa.chunked_array(parts)) for name, parts in chunks.items()}

    def flag(self, where: Any, problem: str) -> None:
        for place in np.flatnonzero(np.asarray(where)).tolist():
            self.problems.setdefault(place, problem)

    def texts(self, name: str) -> list[str | None]:
        return self.text[name].texts if name in self.text else []

    def get(
        self, name: str, parser: Callable[[str], Any], type_: pa.DataType = TEXT, required: bool = False
    ) -> pa.Array:
        values, problems = pa.nulls(len(self.rows), type_), dict[int, str]()
        if name in self.text:
            values, problems = self.text[name].parse(parser, type_)
        for place, problem in problems.items():
            self.problems.setdefault(place, f"{name} {problem}")
        if required:
            self.flag(values.is_null(), f"{name} is empty")
        return values

    def number(self, name: str) -> pa.Array:
        return self.get(name, cells.number, NUMBER)

    def date(self, name: str, required: bool = False) -> pa.Array:
        order = dates.order_of(self.texts(name), name, self.options, also=self.texts("date") + self.texts("birth_date"))
        return self.get(name, partial(dates.parse_date, order=order, is_birth=name == "birth_date"), DATE, required)

    def rate(self, name: str, layout_unit: str | None) -> pa.Array:
        unit = layout_unit or self.options.settings.rate_unit or rates.unit_of(self.texts(name), name, self.options)
        return self.get(name, partial(rates.parse_rate, unit=unit), NUMBER)

    def patient_id(self) -> pa.Array:
        words = [text for text in self.texts("patient_id") if text and not text[-1].isdigit()]
        if layout.header_score(words, self.options):
            raise Unreadable("a second, different header stands among the rows; save each table as its own file")
        if "patient_id" in self.text or "person_id" not in self.text:
            return self.get("patient_id", cells.patient_id, required=self.options.needs_identity)
        return self.get("person_id", lambda text: omop.PREFIX + cells.patient_id(text), required=True)


def _patients(read: Cells) -> Columns:
    birth_date = read.date("birth_date")
    if "year_of_birth" in read.text:
        parts = [read.get(f"{part}_of_birth", omop.whole, WHOLE).to_pylist() for part in ("year", "month", "day")]
        birth_date = pc.coalesce(birth_date, pa.array(map(omop.birth_date, *parts), DATE))
    return {
        "birth_date": birth_date,
        "sex": pc.coalesce(read.get("sex", cells.sex), read.get("gender_source_value", cells.sex)),
        **{
            name: pc.coalesce(read.get(name, cells.group), read.get(f"{name}_source_value", cells.group))
            for name in ("race", "ethnicity")
        },
    }


def _codes(read: Cells) -> Columns:
    parser = cells.icd_codes if read.options.feed == "diagnoses" else cells.cpt_codes
    codes = read.get("code", parser, pa.list_(TEXT))
    return {"code": codes.fill_null(pa.scalar([None], codes.type)), "eye": read.get("eye", cells.coded_eye)}


def _test(read: Cells) -> Columns:
    columns = {
        "eye": read.get("eye", cells.eye_or_both if read.options.feed == "photos" else cells.eye, required=True),
        "date": read.date("date", required=read.options.needs_identity),
        "time_s": pc.coalesce(read.get("time", dates.parse_time, WHOLE), read.get("date", dates.time_in_date, WHOLE)),
    }
    if read.options.needs_birth:
        columns |= {"birth_date": read.date("birth_date"), "age_years": read.number("age")}
    return columns


def _sap(read: Cells, rate_unit: str | None) -> Columns:
    errors, trials = read.number("fixation_errors"), read.number("fixation_trials")
    counted = pc.divide(pc.multiply(errors, 100), pc.if_else(pc.greater(trials, 0), trials, None))
    return {
        "fixation_losses_percent": pc.coalesce(counted, read.rate("fixation_losses", rate_unit)),
        "false_positives_percent": read.rate("false_positives", rate_unit),
        "md_db": read.number("md"),
        "psd_db": read.number("psd"),
        "psd_p_percent": read.get("psd_p", cells.psd_level, NUMBER),
        **{name: read.get(name, getattr(cells, name)) for name in ("pattern", "strategy", "stimulus", "ght")},
    }


def _oct(read: Cells) -> Columns:
    feed = read.options.feed
    names = [column.name for column in PARSED[feed] if column.name.endswith("_um")]
    columns = {name: read.number(f"{feed}_{name.removesuffix('_um')}") for name in names}
    if feed == "rnfl":
        columns |= {
            "diameter_mm": read.number("diameter_mm"),
            "is_circle": read.get("scan_type", cells.is_circle, FLAG),
        }
    return columns | {"quality_db": read.number("quality")}


def _photos(read: Cells) -> Columns:
    return {
        "image": read.get("file", str, required=True),
        "stereo": read.get("stereo", cells.flag, FLAG),
        "is_colour": read.get("image_type", cells.is_colour, FLAG),
    }


def content_hash(columns: Columns, values: np.ndarray) -> pa.Array:
    """Equal for two copies of one test, whichever format each came in."""
    names = ["md_db", "quality_db", "fixation_losses_percent", "false_positives_percent"]
    names += [name for name in columns if name.endswith("_um")]
    numbers = np.column_stack([np.asarray(columns[name]) for name in names if name in columns] or [values * 0.0])
    if "profile" in columns:  # the sector means follow from the profile, where there is one
        numbers[values != 0, 1:] = np.nan
    days = np.asarray(columns["date"].cast(pa.int32()).fill_null(0)).astype(np.uint64)
    is_left = np.asarray(pc.equal(columns["eye"], "OS").fill_null(False)).astype(np.uint64)
    return pa.array(
        points.hash_rows(np.column_stack([values, days, is_left, points.hash_rows(points.canonical(numbers))]))
    )


def parse(batches: Iterable[Batch], options: Options, vectors: BinaryIO, rate_unit: str | None = None) -> pa.Table:
    """The typed rows of one table or some device files. Their points are appended to `vectors`."""
    feed = options.feed
    summaries: list[points.Summary] = []
    slots: list[np.ndarray] = []

    def storing(batch: Batch) -> Batch:
        if feed in points.SUMMARISE:
            stored, summary = points.SUMMARISE[feed](batch)
            summaries.append(summary)
            slots.append(vectors.tell() // (4 * stored.shape[1]) + np.arange(len(stored)))
            vectors.write(np.ascontiguousarray(stored, np.float32).data)
        return batch

    read = Cells(map(storing, batches), options)
    if not len(read.rows):
        return conform(pa.table({}), PARSED[feed])
    columns = {"patient_id": read.patient_id()}
    if feed == "patients":
        columns |= _patients(read)
    elif feed in CODE_FEEDS:
        columns |= _codes(read)
    else:
        columns |= _test(read) | (
            _sap(read, rate_unit) if feed == "sap" else _photos(read) if feed == "photos" else _oct(read)
        )
        values = np.zeros(len(read.rows), np.uint64)
        if summaries:
            summary = {name: np.concatenate([part[name] for part in summaries]) for name in summaries[0]}
            values = summary.pop("values")
            for name, numbers in summary.items():  # the device's own sector means come first
                found = pa.array(numbers, from_pandas=True)
                columns[name] = pc.coalesce(columns[name], found) if name in columns else found
            if len(stored := np.concatenate(slots)):
                columns["slot"] = pa.array(stored)
        if feed == "rnfl":
            columns["profile"] = pa.array(values, mask=values == 0)
        with np.errstate(over="ignore"):
            columns["content"] = content_hash(columns, values)
    return _assemble(read, columns)


def _assemble(read: Cells, columns: Columns) -> pa.Table:
    schema = PARSED[read.options.feed]
    for column in schema:
        if column.between and column.name in columns:
            values, (low, high) = np.asarray(columns[column.name]), column.between
            read.flag((values < low) | (values > high), f"{column.name} is impossible: outside {low:g} to {high:g}")
    problems = np.full(len(read.rows), None, object)
    problems[list(read.problems)] = list(read.problems.values())
    problem = pa.array(problems, TEXT)
    codes = columns.pop("code", None)
    table = pa.table(
        columns
        | {"file": pa.array(read.files, TEXT), "row": read.rows, "problem": problem}
        | {"set_aside": pc.if_else(problem.is_valid(), "unreadable", None)}
    )
    if codes is not None:  # one record a code
        table = table.take(pc.list_parent_indices(codes)).append_column("code", codes.flatten())
    return conform(table, schema)


def unreadable_file(name: str, problem: str, feed: str, records: int = 1) -> pa.Table:
    """A file that cannot be read at all, as that many records set aside."""
    row = {"file": name, "set_aside": "unreadable", "problem": problem}
    table = pa.table({key: pa.repeat(value, max(records, 1)) for key, value in row.items()})
    return conform(table, PARSED[feed])
