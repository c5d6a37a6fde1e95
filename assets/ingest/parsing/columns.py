"""A whole file's narrow columns, since the order of a date or the unit of a rate is settled by all of its rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.schema import DATE, NUMBER, TEXT
from arcuate.assets.ingest.parsing import cells, dates, omop, rates, vocabularies
from arcuate.assets.ingest.parsing.batch import Batch
from arcuate.assets.ingest.parsing.layout import header_score
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.parsing.words import UnknownWord
from arcuate.assets.ingest.readers.refusals import NeedsSetting, Unreadable

MAX_SHOWN_LETTERS = 60


class TextColumns:
    """Each method gives one column's values, and notes by place what it could not read."""

    def __init__(self, batches: Iterable[Batch], options: ParseOptions, day_zero: date = dates.DAY_ZERO) -> None:
        self.options = options
        self.day_zero = day_zero
        self.files: list[str] = []
        self.problems: dict[int, str] = {}
        self.failed_values: dict[int, str] = {}
        self.unknown_words: dict[int, list[str]] = defaultdict(list)
        self._distinct: dict[str, cells.Distinct] = {}
        rows = [np.empty(0, np.int64)]
        chunks = defaultdict(list)
        for batch in batches:
            self.problems |= {len(self.files) + place: problem for place, problem in batch.problems.items()}
            self.files += batch.files
            rows.append(batch.rows)
            for name, column in batch.cells.items():
                chunks[name].append(column)
        self.rows = np.concatenate(rows)
        self.cells = {name: pa.chunked_array(parts) for name, parts in chunks.items()}

    def flag(self, where: Any, problem: str, values: np.ndarray | None = None) -> None:
        """Set aside the rows that `where` marks. `values` are those to quote."""
        for place in np.flatnonzero(np.asarray(where)).tolist():
            self._set_aside(place, problem, "" if values is None else f"{values[place]:g}")

    def _set_aside(self, place: int, problem: str, value: str) -> None:
        if place not in self.problems:
            self.problems[place] = problem
            if value:
                self.failed_values[place] = value[:MAX_SHOWN_LETTERS]

    def distinct(self, name: str) -> cells.Distinct:
        """A column's distinct texts, so that each is parsed once."""
        if name not in self._distinct:
            column = self.cells.get(name, pa.nulls(len(self.rows), TEXT))
            self._distinct[name] = cells.Distinct(column, cells.as_file_name if name == "file" else cells.trimmed)
        return self._distinct[name]

    def get(
        self, name: str, parser: Callable[[str], Any], type_: pa.DataType = TEXT, required: bool = False
    ) -> pa.Array:
        """A column through a parser. A refused cell sets its record aside, as does an empty one if `required`."""
        values, problems = self.distinct(name).parse(parser, type_)
        for place, problem in problems.items():
            is_id = name in ("patient_id", "person_id")  # which is never kept where a withdrawal cannot find it
            self._set_aside(place, f"{name} {problem}", "" if is_id else self.distinct(name).text_at(place))
        if required:
            self.flag(values.is_null(), f"{name} is empty")
        return values

    def word(
        self, name: str, *, if_unknown: str | None = None, type_: pa.DataType = TEXT, vocabulary_of: str = ""
    ) -> pa.Array:
        """Each cell's meaning. An unknown word is noted, becomes `if_unknown`, and keeps its record.

        `vocabulary_of` names another column whose words this one uses, as eye_2 uses those of eye.
        """
        vocabulary_of = vocabulary_of or name
        values, problems = self.distinct(name).parse(vocabularies.parser_for(vocabulary_of, self.options), type_)
        is_unknown = np.zeros(len(self.rows), bool)
        for place, problem in problems.items():
            text = self.distinct(name).text_at(place)
            if isinstance(problem, UnknownWord):
                is_unknown[place] = True
                self.unknown_words[place].append(f"{vocabulary_of}={' '.join(text.split())[:MAX_SHOWN_LETTERS]}")
            else:
                self._set_aside(place, f"{name} {problem}", text)
        return pc.if_else(is_unknown, pa.scalar(if_unknown, type_), values)

    def needed_word(self, name: str, required: bool = False) -> pa.Array:
        """Each cell's meaning. An unknown word is noted, and sets its record aside."""
        self.word(name)
        return self.get(name, vocabularies.parser_for(name, self.options), required=required)

    def number(self, name: str) -> pa.Array:
        return self.get(name, cells.number, NUMBER)

    def rate_percent(self, name: str, layout_unit: str | None) -> pa.Array:
        """A column of error rates. The unit of a bare number is the layout's, else the setting's, else inferred."""
        unit = layout_unit or self.options.settings.rate_unit
        unit = unit or rates.unit_of(self.distinct(name).texts, name, self.options)
        return self.get(name, partial(rates.parse_rate, unit=unit), NUMBER)

    def _date_parser(self, name: str, parser: Callable[..., date | None]) -> Callable[[str], date | None]:
        every_date = self.distinct("date").texts + self.distinct("birth_date").texts
        order = dates.order_of(self.distinct(name).texts, name, self.options, also=every_date)
        return partial(parser, order=order, day_zero=self.day_zero)

    def test_date(self, required: bool = False) -> pa.Array:
        """The day of each test, in the order of day and month that the file's dates show."""
        return self.get("date", self._date_parser("date", dates.parse_date), DATE, required=required)

    def birth_date(self) -> pa.Array:
        """Each birth date. One that cannot be read sets its record aside only if the age must come from it."""
        if self.options.needs_birth:
            return self.get("birth_date", self._date_parser("birth_date", dates.parse_birth_date), DATE)
        # It is only compared with the patient's, so one that cannot be read is no fault.
        try:
            return (
                self.distinct("birth_date").parse(self._date_parser("birth_date", dates.parse_birth_date), DATE).values
            )
        except NeedsSetting:
            return self.distinct("birth_date").parse(dates.birth_year, DATE).values

    def patient_id(self, required: bool = True) -> pa.Array:
        """Each source id, or else OMOP's person id with its prefix. A header among the ids refuses the whole file."""
        words = [text for text in self.distinct("patient_id").texts if text and not text[-1].isdigit()]
        if header_score(words, self.options):
            raise Unreadable("a second, different header stands among the rows; save each table as its own file")
        if "patient_id" in self.cells or "person_id" not in self.cells:
            return self.get("patient_id", cells.patient_id, required=required)
        return self.get("person_id", lambda text: omop.PREFIX + cells.patient_id(text), required=required)
