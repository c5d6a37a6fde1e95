"""Whether left eyes' fields are mirrored, where there is no blind spot to betray it, as in a table of deviations.

Glaucoma's defects are not symmetric, and neighbouring points move together. So the right eyes show what a field
looks like, and the left eyes fail if they clearly look more like that once they are mirrored back.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.cohort.deviations import as_exported
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Check
from arcuate.ml.geometry import humphrey
from arcuate.ml.geometry.grid import HUMPHREY_24_2, Grid

# Sound fields that have a shape lie far below zero, so they need less margin than those that are only noise.
CLEARLY_BETTER_Z, CLEARLY_BETTER_IN_NOISE_Z = 2.0, 4.0
MIN_NEIGHBOUR_CORRELATION = 0.2
RECORDS_A_PATIENT = 10  # the evidence is counted in patients, so a tenth of min_anatomy_records is enough
MAX_FIELDS = 5000
SHRINKAGE = 0.3  # of the right eyes' covariance towards anatomy's, which a few dozen fields need
TYPICAL_AGE_YEARS = 60
GENERAL_HEIGHT_QUANTILE = 0.85  # of a field's points: its overall level, which local defects leave alone
DAMPING_DB = 4  # a defect deeper than about this counts by its logarithm
MIN_VARIANCE = 0.01  # added at each point, so that the covariance can always be inverted
MIN_GAIN_SPREAD = 1e-3  # so that identical fields do not divide by zero

# The correlation that anatomy predicts between two points has three parts, which add up to 1 for a point and itself.
WHOLE_FIELD_SHARE, NEIGHBOUR_SHARE, OWN_SHARE = 0.3, 0.55, 0.15
# The neighbours' part falls by a factor of e over each of these: across the field, and round the optic disc.
FIELD_DECAY_DEG, FIBRE_DECAY_DEG = 25, 40

_ROW_MIDDLE_DEG = -3  # the 24-2's rows through the blind spot reach further on the nose's side, so this is their middle


class _Mirrors(NamedTuple):
    judged: list[int]  # the places of the points whose mirror image is a point too
    ways: list[list[int]]  # for each of those, where a mirrored export would have put its value


@cache
def _mirrors(grid: Grid) -> _Mirrors:
    xy = list(zip(grid.x_deg.tolist(), grid.y_deg.tolist(), strict=True))
    rows_backwards = sorted(xy, key=lambda point: (-point[1], -point[0]))
    about_the_midline = [(-x, y) if (-x, y) in xy else (x, y) for x, y in xy]
    ways, judged = [rows_backwards, about_the_midline], [place for place, (x, y) in enumerate(xy) if (-x, y) in xy]
    if grid is HUMPHREY_24_2:  # its exports may count the blind spot's points too, whose values are not kept
        ways.append([humphrey.XY_24_2[humphrey.MIRRORED_24_2[place]] for place in humphrey.KEPT])
        into_blind_spot = {(mirrored, y) for x, y in humphrey.BLIND_SPOT for mirrored in (-x, 2 * _ROW_MIDDLE_DEG - x)}
        judged = [place for place, point in enumerate(xy) if point not in into_blind_spot]
    return _Mirrors(judged, [[xy.index(way[place]) for place in judged] for way in ways])


def _shape(td_db: np.ndarray) -> np.ndarray:
    """Each field less its general height, with deep defects damped so that no one of them decides."""
    general_height_db = np.quantile(td_db, GENERAL_HEIGHT_QUANTILE, axis=1, keepdims=True)
    return np.arcsinh((td_db - general_height_db) / DAMPING_DB)


def _anatomical_correlation(grid: Grid) -> np.ndarray:
    """Points move together if they are near, in one half of the field, and their fibres enter the disc together."""
    nearness = grid.is_same_half * np.exp(-grid.apart_deg / FIELD_DECAY_DEG - grid.entries_apart_deg / FIBRE_DECAY_DEG)
    return WHOLE_FIELD_SHARE + NEIGHBOUR_SHARE * nearness + OWN_SHARE * np.eye(len(grid))


def _has_shape(td_db: np.ndarray, grid: Grid) -> bool:
    """Whether neighbours along a row move together, which mirroring leaves as it is."""
    rows = [td_db[:, np.equal(grid.y_deg, y)] for y in np.unique(grid.y_deg)]
    rows = [row - row.mean(0) for row in rows]
    beside = sum(np.square(row[:, 1:-2] - row[:, 2:-1]).sum() for row in rows)
    three_apart = sum(np.square(row[:, :-3] - row[:, 3:]).sum() for row in rows)
    return bool(beside < (1 - MIN_NEIGHBOUR_CORRELATION) * three_apart)


class UsualShape(NamedTuple):
    """What a field looks like, as a normal distribution over the judged points."""

    grid: Grid
    typical: np.ndarray
    precision: np.ndarray  # the inverse of the covariance


def usual_shape(right_db: np.ndarray, grid: Grid) -> UsualShape:
    """From the right eyes' fields, drawn a little towards what anatomy predicts."""
    judged = _mirrors(grid).judged
    right = _shape(right_db)[:, judged]
    covariance = np.cov(right, rowvar=False)
    expected = covariance.diagonal().mean() * _anatomical_correlation(grid)[np.ix_(judged, judged)]
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * expected
    precision = np.linalg.inv(shrunk + MIN_VARIANCE * np.eye(len(judged)))
    return UsualShape(grid, typical=(1 - SHRINKAGE) * right.mean(0) + SHRINKAGE * right.mean(), precision=precision)


def seem_mirrored(usual: UsualShape, left_db: np.ndarray, left_patients: np.ndarray) -> bool:
    """Whether the left fields fit the right ones better when mirrored back, by enough standard errors."""
    left, mirrors = _shape(left_db), _mirrors(usual.grid)

    def misfit(places: list[int]) -> np.ndarray:
        centred = left[:, places] - usual.typical
        return np.log1p(((centred @ usual.precision) * centred).sum(1))

    _, owners = np.unique(left_patients, return_inverse=True)
    as_they_stand = misfit(mirrors.judged)
    gains = [np.bincount(owners, as_they_stand - misfit(way)) / np.bincount(owners) for way in mirrors.ways]
    z = max(gain.mean() * np.sqrt(len(gain)) / (gain.std(ddof=1) + MIN_GAIN_SPREAD) for gain in gains)
    return bool(z > (CLEARLY_BETTER_Z if _has_shape(left, usual.grid) else CLEARLY_BETTER_IN_NOISE_Z))


def field_direction(snapshot: SiteSnapshot, fields: pa.Table) -> Check:
    """Fails if the left eyes' fields seem mirrored: all of them together, or those of any one file."""
    usable = fields.select(["exclusion", "eye", "file", "patient_key", "content", "part", "slot"])
    usable = usable.filter(pc.field("exclusion").is_null()).sort_by("content")
    min_patients = max(snapshot.settings.cohort.min_anatomy_records // RECORDS_A_PATIENT, 2)
    right = usable.filter(pc.field("eye") == "OD").slice(0, MAX_FIELDS)
    left = usable.filter(pc.field("eye") == "OS")
    by_file = left.group_by("file").aggregate([("patient_key", "count_distinct")])
    files = by_file.filter(pc.field("patient_key_count_distinct") >= min_patients)["file"].to_pylist()
    groups = {name: left.filter(pc.field("file") == name) for name in sorted(files)} | {"": left}
    if min(pc.count_distinct(side["patient_key"]).as_py() for side in (right, left)) < min_patients:
        return Check("field_direction", passed=True, message="Too few records to judge.")

    usual = usual_shape(_deviations(snapshot, right), snapshot.grid)
    mirrored = []
    for name, group in groups.items():
        some = group.slice(0, MAX_FIELDS)
        if seem_mirrored(usual, _deviations(snapshot, some), np.asarray(some["patient_key"])):
            mirrored.append(name)
    if not mirrored:
        return Check("field_direction", passed=True, message="The left eyes' fields fit the right eyes' as they stand.")
    message = (
        "The left eyes' fields (OS) fit the right eyes' far better when mirrored, so they seem to be the wrong way "
        'round. If they are laid out as printed, set left_eyes = "as_seen" under [exports.sap]; if that is set, '
        'try "right_eye_format". If the points come with x_N and y_N, those must be each eye\'s own.'
    )
    return Check(
        "field_direction",
        passed=False,
        message=message,
        detail="\n".join(f"{name}: mirrored." for name in mirrored if name),
    )


def _deviations(snapshot: SiteSnapshot, fields: pa.Table) -> np.ndarray:
    """TD, or else sensitivity less the normal at a typical age, which does as well for a field's shape."""
    td, sens = (values.astype(float) for values in as_exported(snapshot, fields))
    return np.where(np.isnan(td), sens - snapshot.grid.normal_db(np.array(TYPICAL_AGE_YEARS)), td)
