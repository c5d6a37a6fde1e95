"""Tests from devices' files as one batch, so that from here on they go the way of a table's rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arcuate.assets.ingest.parsing import cells, field_points
from arcuate.assets.ingest.parsing.batch import Batch
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.readers.record import DeviceRecord, FieldPoint
from arcuate.ml.geometry import circle

MAX_POINTS = 400  # more than any pattern has; one damaged file must not widen the whole batch


class Located(NamedTuple):
    """A device's record, with its file and its place in that file."""

    file: str
    row: int
    record: DeviceRecord


def batch_of(tests: list[Located], options: ParseOptions) -> Batch:
    """Devices' records laid out as a table's rows, so that one parser serves both."""
    records = [test.record for test in tests]
    batch = Batch(files=[test.file for test in tests], rows=np.array([test.row for test in tests]), cells={})
    for name in {name for record in records for name in record.cells}:
        batch.cells[name] = pa.array([record.cells.get(name, "") for record in records], pa.string())
    if options.feed == "photos":
        batch.cells["file"] = pa.array(batch.files, pa.string())
    if options.feed == "sap":
        _place_points(batch, [record.points for record in records], options)
    if profiles := [record.profile_um for record in records if record.profile_um is not None]:
        batch.points["rnfl"] = np.array([circle.resample(profile[None])[0] for profile in profiles], np.float32)
    return batch


def _place_points(batch: Batch, fields: list[list[FieldPoint]], options: ParseOptions) -> None:
    width = min(max(1, *map(len, fields)), MAX_POINTS)
    batch.flag([len(points) > width for points in fields], f"the field has over {MAX_POINTS} points")
    padded = [point for points in fields for point in (points + [FieldPoint("", "")] * width)[:width]]
    matrices = {}
    for name, texts in zip(FieldPoint._fields, zip(*padded, strict=True), strict=True):
        values, is_unreadable = cells.points([pa.array(texts, pa.string())], cells.sensitivity)
        batch.flag(is_unreadable.reshape(-1, width).any(1), "a point's place or value is not a number")
        matrices[name] = values.reshape(-1, width)
    x, y = matrices.pop("x"), matrices.pop("y")
    field_points.place_by_coordinates(
        batch, x_deg=x, y_deg=y, values=matrices, is_left=field_points.is_left_eye(batch, options), left_eyes="as_seen"
    )
