"""The 24-2 visual field in right-eye format: 52 points, top row first, without the blind spot.

A field test finds the dimmest light that an eye sees at each point of a grid: its sensitivity, in dB. "24-2" is the
usual grid, of 54 points, two of which fall on the blind spot. Total deviation (TD) is a sensitivity less the normal one
for the patient's age, and mean deviation (MD) is a weighted mean of those. A left eye is mirrored to match a right one.

The figures in grid.csv (Garway-Heath sectors, Jansonius entry angles and the SUNY-IU normals) are from
the R package visualFields 1.0.7 (Marín-Franch and Swanson; Apache-2.0).
"""

from pathlib import Path

import numpy as np

_GRID = np.genfromtxt(Path(__file__).with_name("grid.csv"), delimiter=",", names=True, dtype=None, encoding="utf-8")

STEP_DEG = 6  # between neighbouring points
POINTS: list[int] = _GRID["point"].tolist()  # numbers out of 54
X_DEG: np.ndarray = _GRID["x_deg"]
Y_DEG: np.ndarray = _GRID["y_deg"]
DISC_SECTOR: np.ndarray = _GRID["disc_sector"]  # where each point's nerve fibres enter the optic disc; see `circle`
ENTRY_ANGLE_DEG: np.ndarray = _GRID["entry_angle_deg"]  # the same, as an angle on that circle
TD_SD_DB: np.ndarray = _GRID["td_sd_db"]  # how much healthy eyes differ at each point
NORMALS = np.stack([_GRID["normal_intercept_db"], _GRID["normal_slope_db_per_year"]])
MD_WEIGHTS = TD_SD_DB**-2 / (TD_SD_DB**-2).sum()
SUPERIOR = Y_DEG > 0  # the upper half
BELOW_ZERO_DB = -2.0  # what "<0" stands for: even the brightest light went unseen
# What a perimeter reports: from a blind point at the centre of a young eye, to about 40 dB at an ordinary one.
TD_RANGE_DB = (-37.0, 10.0)
MD_RANGE_DB = (-35.0, 5.0)
GENERAL_HEIGHT_RANK = 7  # the seventh best point stands for the field's overall level

# Each part of the field, and the disc sector that serves it.
FIELD_SECTORS = {
    "central": "t",
    "temporal": "n",
    "inferior": "ns",
    "inferior_nasal": "ts",
    "superior": "ni",
    "superior_nasal": "ti",
}
STAGES = ("early", "moderate", "advanced")
STAGE_BOUNDS_DB = (-6.0, -12.0)  # of MD
LOSS_BOUNDS_DB = (-6.0, -16.0, -26.0)  # RetiNerveNet's loss balances other intervals than it reports


def _coordinates(upper_rows: dict[int, tuple[int, int]]) -> list[tuple[int, int]]:
    """Every point's (x, y) in degrees, from each upper row's y and its first and last x. The lower half mirrors it."""
    rows = upper_rows | {-y: upper_rows[y] for y in reversed(upper_rows)}
    return [(x, y) for y, (first_x, last_x) in rows.items() for x in range(first_x, last_x + 1, STEP_DEG)]


XY_24_2 = _coordinates({21: (-9, 9), 15: (-15, 15), 9: (-21, 21), 3: (-27, 21)})
XY_30_2 = _coordinates({27: (-9, 9), 21: (-15, 15), 15: (-21, 21), 9: (-27, 27), 3: (-27, 27)})
# Where each point comes from when every row is written backwards, as a left eye's printout has it.
MIRRORED_24_2 = [XY_24_2.index(xy) for xy in sorted(XY_24_2, key=lambda xy: (-xy[1], -xy[0]))]
KEPT = np.array(POINTS) - 1  # where the 52 stand among the 54


def normal_db(age_years: np.ndarray, normals: np.ndarray = NORMALS) -> np.ndarray:
    """The normal sensitivity at each point, from a row of intercepts and a row of slopes."""
    intercept_db, slope_db_per_year = normals
    return intercept_db + np.asarray(age_years)[..., None] * slope_db_per_year


def stage(md_db: np.ndarray, bounds_db: tuple[float, ...] = STAGE_BOUNDS_DB) -> np.ndarray:
    """Which interval each MD falls in, mildest first. A value on a bound takes the worse side."""
    is_past_bound = np.asarray(md_db)[..., None] <= np.array(bounds_db)
    return np.count_nonzero(is_past_bound, axis=-1)


def pattern_deviation(td_db: np.ndarray) -> np.ndarray:
    """Total deviation less the field's overall level, which leaves local loss and takes out, say, a cataract's."""
    return td_db - np.sort(td_db, axis=-1)[..., -GENERAL_HEIGHT_RANK, None]


def sector_mean(values: np.ndarray, disc_sector: str) -> np.ndarray:
    """The mean over the points whose fibres enter the disc in one sector."""
    return values[..., np.equal(DISC_SECTOR, disc_sector)].mean(-1)
