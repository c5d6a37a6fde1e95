"""A batch's points: what is stored for each record, and the few numbers about them that the rules need."""

import numpy as np
import xxhash

from assets.ingest.batch import Batch
from ml import circle, grid

STORED_VALUES = {"sap": 2 * len(grid.POINTS), "rnfl": circle.POINTS}  # sap: 52 TD, then 52 sensitivities
TD_RANGE_DB = (-50, 35)
SENSITIVITY_RANGE_DB = (grid.BELOW_ZERO_DB, 55)
MAX_THICKNESS_UM = 1000

Summary = dict[str, np.ndarray]


def hash_rows(values: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(values)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))


def canonical(values: np.ndarray) -> np.ndarray:
    """The same bits for the same numbers: one NaN, one zero, and no digits past the second decimal."""
    return np.where(np.isnan(values), np.nan, values.round(2) + 0.0).astype(np.float32)


def of_fields(batch: Batch) -> tuple[np.ndarray, Summary]:
    absent = np.full((len(batch.rows), len(grid.XY_24_2)), np.nan, np.float32)
    all_sens = batch.points.get("sens", absent)
    td, sens = batch.points.get("td", absent)[:, grid.KEPT], all_sens[:, grid.KEPT]
    for name, values, (low, high) in (("td", td, TD_RANGE_DB), ("sens", sens, SENSITIVITY_RANGE_DB)):
        impossible = (values < low) | (values > high)
        batch.flag(impossible.any(1), f"a {name} point is outside {low:g} to {high:g} dB")
        values[impossible] = np.nan
    td_points = (~np.isnan(td)).sum(1)
    return np.hstack([td, sens]), {
        "td_points": td_points,
        "sens_points": (~np.isnan(sens)).sum(1),
        "mean_td_db": td.mean(1),
        "peak_sens_db": sens.max(1),
        "sens_29_db": all_sens[:, 28],
        "sens_35_db": all_sens[:, 34],
        "values": hash_rows(canonical(np.where(td_points[:, None] > 0, td, sens))),
    }


def of_profiles(batch: Batch) -> tuple[np.ndarray, Summary]:
    if "rnfl" not in batch.points:
        return np.empty((0, circle.POINTS), np.float32), {"values": np.zeros(len(batch.rows), np.uint64)}
    profiles = batch.points["rnfl"]
    unsegmented = ~((profiles >= 0) & (profiles <= MAX_THICKNESS_UM))
    profiles[unsegmented] = np.nan
    circle.fill_gaps(profiles)
    profiles = circle.resample(profiles)
    fraction = np.count_nonzero(unsegmented, axis=1) / unsegmented.shape[1]
    return profiles, {
        "unsegmented_fraction": fraction,
        "values": np.where(fraction < 1, hash_rows(profiles), np.uint64(0)),
        **{f"{name}_um": means for name, means in circle.sector_means(profiles).items()},
    }


SUMMARISE = {"sap": of_fields, "rnfl": of_profiles}
