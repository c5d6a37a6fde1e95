"""A table's rows as batches in the plain layout."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from assets.ingest import cells, layout
from assets.ingest.batch import Batch, NeedsSetting, Options
from assets.ingest.layout import Layout
from assets.ingest.readers import tables
from assets.ingest.readers.tables import Chunk, Sheet
from ml import grid


def sheets(path: Path, options: Options) -> list[Sheet]:
    return tables.sheets(path, partial(layout.header_score, options=options))


def batches(sheet: Sheet, found: Layout, name: str, options: Options) -> Iterator[Batch]:
    numeric = {place for places in found.points.values() for place in places.values()}
    # Beside a mapping, the setting speaks of the mapped tables alone.
    is_meant = found.is_mapped or not (options.settings.columns or found.is_visualfields)
    is_as_seen = options.feed == "sap" and is_meant and options.settings.left_eyes == "as_seen"
    for chunk in sheet.chunks(numeric):
        chunk = _without_filler(chunk, sheet.header, found)
        if not len(chunk.rows):
            continue
        text = {column: chunk.columns[place].cast(pa.binary()) for column, place in found.cells.items()}
        batch = Batch([name] * len(chunk.rows), chunk.rows, text)
        if chunk.widths is not None:
            _flag_ragged(batch, chunk.widths, len(sheet.header), found)
        for column, places in found.points.items():
            columns = {number: chunk.columns[place] for number, place in places.items()}
            batch.points[column] = (
                _profile(batch, columns) if column == "rnfl" else _field(batch, column, columns, is_as_seen)
            )
        if found.is_visualfields and not options.settings.values:
            _require_sensitivities(batch.points["sens"])
        yield batch


def _without_filler(chunk: Chunk, header: list[str], found: Layout) -> Chunk:
    """Drop blank rows, and the header where files were joined end to end."""
    filler = np.ones(len(chunk.rows), bool) if chunk.widths is None else chunk.widths <= len(header)
    for place in sorted(range(len(header)), key=lambda place: place not in found.cells.values()):
        rows = np.flatnonzero(filler)
        if not len(rows):
            return chunk
        column = chunk.columns[place].take(rows)
        if pa.types.is_floating(column.type):
            filler[rows] = np.asarray(column.is_null(nan_is_null=True))
        else:
            bare = pc.replace_substring_regex(column.cast(pa.binary()), r'^[\s"\x1a]+|[\s"]+$', "")
            blank = pa.array([b"", None, header[place].strip().encode()], pa.binary())
            filler[rows] = np.asarray(pc.is_in(bare, blank))
    kept = np.flatnonzero(~filler)
    widths = None if chunk.widths is None else chunk.widths[kept]
    return Chunk([column.take(kept) for column in chunk.columns], chunk.rows[kept], widths)


def _flag_ragged(batch: Batch, widths: np.ndarray, width: int, found: Layout) -> None:
    batch.flag(widths > width, "the row has more cells than the header; quote any cell that holds a separator")
    for name in {"patient_id", "person_id"} & set(batch.cells):
        if found.cells[name]:  # after the first column, the cell may be its neighbour's
            batch.cells[name] = pc.if_else(widths > width, b"", batch.cells[name])
    # Editors drop a row's empty last cells. That is harmless unless a measurement would be among them.
    optional = {"eye", "stereo", "sex", "race", "ethnicity", "feed", "unless"} | (
        {"date"} if "reason" in found.cells else set()
    )
    last = max(
        *(place for name, place in found.cells.items() if name not in optional),
        *(place for places in found.points.values() for place in places.values()),
        0,
    )
    batch.flag(widths <= last, "the row has fewer cells than the header; it may have been cut short")


def _numbers(batch: Batch, name: str, columns: list[pa.Array]) -> np.ndarray:
    values, unreadable = cells.points(columns, cells.sensitivity if name == "sens" else cells.number)
    batch.flag(unreadable, f"a {name} point is not a number")
    return values


def _profile(batch: Batch, columns: dict[int, pa.Array]) -> np.ndarray:
    return _numbers(batch, "rnfl", [columns[number] for number in layout.profile_order(set(columns))])


def _field(batch: Batch, name: str, columns: dict[int, pa.Array], is_as_seen: bool) -> np.ndarray:
    """The 54 points of the 24-2, in right-eye format."""
    right = layout.field_coordinates(set(columns))
    if len(right) == len(grid.XY_30_2):
        batch.cells.setdefault("pattern", pa.array([b"30-2"] * len(batch.rows)))
    is_left = np.zeros(len(batch.rows), bool)
    if is_as_seen:
        eyes, _ = cells.Distinct(batch.cells["eye"]).parse(cells.eye, pa.string())
        is_left = np.asarray(pc.equal(eyes, "OS").fill_null(False))
    # As the left eye sees it, each row of the grid runs the other way.
    left = dict(enumerate(sorted(right.values(), key=lambda xy: (-xy[1], -xy[0])), 1))

    # A word at the blind spot is a gap, and not a fault.
    sides = (right, left) if is_as_seen else (right,)
    blind = [n for n in columns if any(side[n] in ((15, 3), (15, -3)) for side in sides)]
    seen = [number for number in columns if number not in blind]
    numbers, parts = seen + blind, [_numbers(batch, name, [columns[number] for number in seen])]
    if blind:
        parts.append(cells.points([columns[number] for number in blind], cells.sensitivity)[0])
    values = np.column_stack([*parts, np.full(len(batch.rows), np.nan, np.float32)])

    def placed(coordinates: dict[int, tuple[int, int]]) -> np.ndarray:
        place_of = {coordinates[number]: place for place, number in enumerate(numbers)}
        return values[:, [place_of.get(xy, -1) for xy in grid.XY_24_2]]

    return np.where(is_left[:, None], placed(left), placed(right)) if is_left.any() else placed(right)


def _require_sensitivities(values: np.ndarray) -> None:
    """visualFields gives sensitivities and total deviations the same column names."""
    looks_like_td = ~(values > 15).any(1) & (values < grid.BELOW_ZERO_DB).any(1)
    if looks_like_td.mean() > 0.5 or not (values > 15).any():
        raise NeedsSetting(
            "l1..l54 seem to hold total deviations, not sensitivities.\n"
            'Set values = "td" or "sensitivity" under [exports.sap] in arcuate.toml.'
        )
