"""A table's one schema. It gives the Arrow types, the expectations, Dagster's metadata and the docs."""

from dataclasses import dataclass, replace

import pyarrow as pa

TEXT, FLAG, DATE = pa.string(), pa.bool_(), pa.date32()
WHOLE, NUMBER, HASH = pa.int64(), pa.float64(), pa.uint64()
NUMBERS, TEXTS = pa.list_(NUMBER), pa.list_(TEXT)


def vector(length: int) -> pa.DataType:
    return pa.list_(pa.float32(), length)


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    about: str
    required: bool = False
    between: tuple[float, float] | None = None  # a value outside is impossible and sets its row aside
    median_between: tuple[float, float] | None = None  # a median outside means the wrong unit or column
    choices: tuple[str, ...] = ()

    def but(self, **changes: object) -> "Column":
        return replace(self, **changes)  # type: ignore[arg-type]


Schema = tuple[Column, ...]

SPLITS = ("train", "validation", "test")
PATIENT_KEY = Column("patient_key", TEXT, "Keyed pseudonym of the patient", required=True)
EYE = Column("eye", TEXT, "OD (right) or OS (left)", required=True, choices=("OD", "OS"))
SPLIT = Column("split", TEXT, "train, validation or test", required=True, choices=SPLITS)
PAIR_ID = Column("pair_id", TEXT, "Identifies the pair, and stays the same from run to run", required=True)
STUDY = Column("study", TEXT, "field or photo")
FEED = Column("feed", TEXT, "The folder under exports/")
MODEL = Column("model", TEXT, "The model's name")
VERSION = Column("model_version", TEXT, "The folder under warehouse/models/STUDY")
PROFILE = Column("profile", TEXT, "quick, standard or paper")
NOTE = Column("note", TEXT, "Why a value is empty")


def arrow_schema(schema: Schema) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in schema])


def conform(table: pa.Table, schema: Schema) -> pa.Table:
    """Exactly the schema's columns, in order. One that the table lacks is empty."""
    present = set(table.column_names)
    columns = [
        table[column.name].cast(column.type) if column.name in present else pa.nulls(len(table), column.type)
        for column in schema
    ]
    return pa.Table.from_arrays(columns, schema=arrow_schema(schema))


def from_rows(rows: list[dict], schema: Schema) -> pa.Table:
    """A table of the rows. NaN becomes an empty cell."""
    known = [{name: value for name, value in row.items() if value == value} for row in rows]
    return pa.Table.from_pylist(known, schema=arrow_schema(schema))
