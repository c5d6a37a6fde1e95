"""CSV for people, in which text stays text."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, TextIO


def cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@"):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value


def write_csv(file: TextIO, names: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([cell(row.get(name)) for name in names] for row in rows)
