"""What every reader yields, and how a reader declines a file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from assets.core.settings import Settings

MAX_TABLE_BYTES = 50 << 30
MAX_WORKBOOK_BYTES = 1 << 30  # once unzipped
MAX_FILE_BYTES = 256 << 20  # a device file or an image
MAX_XML_DEPTH = 64
MAX_PIXELS = 100_000_000

# One test from a device file: text under the plain layout's column names, and arrays for its points.
Record = dict[str, Any]


class Unreadable(Exception):
    """A cell, record or file cannot be read. The message never quotes the input, which may name someone."""


class NeedsSetting(Exception):
    """A file is ambiguous. Setting it aside would bias the cohort, so the run stops."""


class OtherKind(Exception):
    """A recognised object that is not what the feed holds. It is counted outside the rejection limit."""


@dataclass(frozen=True)
class Options:
    """All that decides how a feed's files are read."""

    feed: str
    settings: Any  # the feed's section of [exports]
    needs_birth: bool  # false when the patients feed gives birth dates
    needs_identity: bool = True  # false for a prediction, which can do without a patient and a date

    @classmethod
    def of(cls, feed: str, settings: Settings, has_patients: bool) -> "Options":
        return cls(feed, getattr(settings.exports, feed), feed == "patients" or not has_patients)

    def cure(self, setting: str) -> str:
        return f"Set {setting} under [exports.{self.feed}] in arcuate.toml."


@dataclass
class Batch:
    """Some records in the plain table layout, still as text but for their points."""

    files: list[str]
    rows: np.ndarray
    cells: dict[str, pa.Array]
    points: dict[str, np.ndarray] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)  # by place in the batch

    def flag(self, where: Any, problem: str) -> None:
        for place in np.flatnonzero(where).tolist():
            self.problems.setdefault(place, problem)


def batch_of(records: list[Record]) -> Batch:
    """Device records as a batch. Each has its `source` and `row`, and may have a `problem`."""
    batch = Batch([record["source"] for record in records], np.array([r["row"] for r in records]), {})
    for name in {name for record in records for name in record} - {"source", "row", "problem"}:
        values = [record.get(name) for record in records]
        example = next((value for value in values if isinstance(value, np.ndarray)), None)
        if example is None:
            batch.cells[name] = pa.array(["" if value is None else str(value) for value in values], pa.string())
        else:
            empty = np.full(example.shape, np.nan)
            batch.points[name] = np.array([empty if v is None else v for v in values], np.float32)
    batch.problems = {place: record["problem"] for place, record in enumerate(records) if "problem" in record}
    return batch
