"""A batch's points: what is stored for each record, and the few numbers about them that the rules need."""

from typing import BinaryIO

import numpy as np
import xxhash

from arcuate.assets.ingest.parsing import defects, packing
from arcuate.assets.ingest.parsing.batch import Batch
from arcuate.ml.geometry import circle, grid, humphrey

PLACES = max(map(len, grid.GRIDS.values()))  # a smaller grid leaves the last ones empty
STORED_VALUES = {"sap": 2 * PLACES, "rnfl": circle.POINTS}  # sap: the TD, then the sensitivities
TD_RANGE_DB = (-50, 35)
SENSITIVITY_RANGE_DB = (grid.BELOW_ZERO_DB, 55)
MAX_THICKNESS_UM = 1000

Summary = dict[str, np.ndarray]  # by name, a number for each record; the names differ between fields and profiles


class VectorWriter:
    """Appends each batch's points to a flat file, so that only their summary stays in memory."""

    def __init__(self, file: BinaryIO, feed: str) -> None:
        self._file = file
        self._feed = feed
        self._summaries: list[Summary] = []

    def write(self, batch: Batch) -> Batch:
        """Append the batch's points to the file, and remember each row's slot and summary."""
        if batch.points:
            stored, summary = _of_fields(batch) if self._feed == "sap" else _of_profiles(batch)
            self._summaries.append(summary | {"slot": packing.append(self._file, stored)})
        return batch

    def summary(self) -> Summary:
        """A value for each record written: `slot` is its place in the file, and `values` a hash of its points."""
        names = self._summaries[0] if self._summaries else ()
        return {name: np.concatenate([part[name] for part in self._summaries]) for name in names}


def hash_rows(values: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's bytes."""
    rows = np.ascontiguousarray(values)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))


def canonical(values: np.ndarray) -> np.ndarray:
    """The same bits for the same numbers: one NaN, one zero, and no digits past the second decimal."""
    return np.where(np.isnan(values), np.nan, values.round(2) + 0.0).astype(np.float32)


def _of_fields(batch: Batch) -> tuple[np.ndarray, Summary]:
    count = len(batch.rows)
    absent = np.full((count, PLACES), np.nan, np.float32)
    placed_td, placed_sens = (batch.points.get(name, absent) for name in ("td", "sens"))
    is_g = np.zeros(count, bool) if batch.is_on_g is None else batch.is_on_g
    stored = np.full((count, 2, PLACES), np.nan, np.float32)
    summary = {name: np.empty(count, np.float32) for name in ("mean_td_db", "mean_sens_db", "peak_sens_db")}
    summary["values"] = np.empty(count, np.uint64)
    for rows, places in ((~is_g, humphrey.KEPT), (is_g, list(range(len(grid.OCTOPUS_G))))):
        if not rows.any():
            continue
        td, sens = placed_td[rows][:, places], placed_sens[rows][:, places]
        if rows is is_g:
            td = defects.as_deviations(td, sens, files=np.array(batch.files)[rows])
        for name, values, (low, high) in (("td", td, TD_RANGE_DB), ("sens", sens, SENSITIVITY_RANGE_DB)):
            impossible = (values < low) | (values > high)
            is_flagged = np.isin(np.arange(count), np.flatnonzero(rows)[impossible.any(1)])
            batch.flag(is_flagged, f"a {name} point is outside {low:g} to {high:g} dB")
            values[impossible] = np.nan
        stored[rows, :, : len(places)] = np.stack([td, sens], axis=1)
        summary["mean_td_db"][rows], summary["mean_sens_db"][rows] = td.mean(1), sens.mean(1)
        summary["peak_sens_db"][rows] = sens.max(1)
        summary["values"][rows] = hash_rows(canonical(np.where(np.isnan(td).all(1, keepdims=True), sens, td)))
    td_points, sens_points = np.count_nonzero(~np.isnan(stored), axis=2).T
    return stored.reshape(count, -1), summary | {
        "td_points": td_points,
        "sens_points": sens_points,
        "sens_29_db": np.where(is_g, np.nan, placed_sens[:, 29 - 1]),  # the 24-2's points are numbered from 1
        "sens_35_db": np.where(is_g, np.nan, placed_sens[:, 35 - 1]),
    }


def _of_profiles(batch: Batch) -> tuple[np.ndarray, Summary]:
    profiles = batch.points["rnfl"]
    unsegmented = ~((profiles >= 0) & (profiles <= MAX_THICKNESS_UM))  # where the scanner found no layer
    profiles[unsegmented] = np.nan
    circle.fill_gaps(profiles)
    profiles = circle.resample(profiles)
    fraction = np.count_nonzero(unsegmented, axis=1) / unsegmented.shape[1]
    return profiles, {
        "unsegmented_fraction": fraction,
        "values": np.where(fraction < 1, hash_rows(profiles), np.uint64(0)),
        **{
            f"{layout}_{name}": means
            for layout in circle.LAYOUTS
            for name, means in circle.sector_means(profiles, layout).items()
        },
    }
