"""The 24-2 visual field in right-eye format: 52 points, top row first, without the blind spot.

The figures in grid.csv (Garway-Heath sectors, Jansonius entry angles and the SUNY-IU normals) are from
the R package visualFields 1.0.7 (Marín-Franch and Swanson; Apache-2.0).
"""

from pathlib import Path

import numpy as np

_GRID = np.genfromtxt(Path(__file__).with_name("grid.csv"), delimiter=",", names=True, dtype=None, encoding="utf-8")

POINTS: list[int] = _GRID["point"].tolist()  # numbers out of 54
X_DEG: np.ndarray = _GRID["x_deg"]
Y_DEG: np.ndarray = _GRID["y_deg"]
DISC_SECTOR: np.ndarray = _GRID["disc_sector"]
ENTRY_ANGLE_DEG: np.ndarray = _GRID["entry_angle_deg"]
TD_SD_DB: np.ndarray = _GRID["td_sd_db"]
NORMALS = np.stack([_GRID["normal_intercept_db"], _GRID["normal_slope_db_per_year"]])
MD_WEIGHTS = TD_SD_DB**-2 / (TD_SD_DB**-2).sum()
SUPERIOR = Y_DEG > 0
BELOW_ZERO_DB = -2.0  # what "<0" stands for

FIELD_SECTORS = {
    "central": "t",
    "temporal": "n",
    "inferior": "ns",
    "inferior_nasal": "ts",
    "superior": "ni",
    "superior_nasal": "ti",
}
STAGES = ("early", "moderate", "advanced")
STAGE_BOUNDS_DB = (-6.0, -12.0)
LOSS_BOUNDS_DB = (-6.0, -16.0, -26.0)  # RetiNerveNet's loss balances other intervals than it reports


def _rows(spans: dict[int, tuple[int, int]]) -> list[tuple[int, int]]:
    spans = spans | {-y: spans[y] for y in reversed(spans)}
    return [(x, y) for y, (first, last) in spans.items() for x in range(first, last + 1, 6)]


XY_24_2 = _rows({21: (-9, 9), 15: (-15, 15), 9: (-21, 21), 3: (-27, 21)})
XY_30_2 = _rows({27: (-9, 9), 21: (-15, 15), 15: (-21, 21), 9: (-27, 27), 3: (-27, 27)})
# Where each point comes from when every row is written backwards, as a left eye's printout has it.
MIRRORED_24_2 = [XY_24_2.index(xy) for xy in sorted(XY_24_2, key=lambda xy: (-xy[1], -xy[0]))]
KEPT = np.array(POINTS) - 1  # where the 52 stand among the 54


def normal_db(age_years: np.ndarray, normals: np.ndarray = NORMALS) -> np.ndarray:
    """The normal sensitivity at each point, from a row of intercepts and a row of slopes."""
    return normals[0] + np.asarray(age_years)[..., None] * normals[1]


def stage(md_db: np.ndarray, bounds_db: tuple[float, ...] = STAGE_BOUNDS_DB) -> np.ndarray:
    """Which interval each MD falls in, mildest first. A value on a bound takes the worse side."""
    return (np.asarray(md_db)[..., None] <= np.array(bounds_db)).sum(-1)


def pattern_deviation(td_db: np.ndarray) -> np.ndarray:
    return td_db - np.sort(td_db, axis=-1)[..., -7, None]


def sector_mean(values: np.ndarray, disc_sector: str) -> np.ndarray:
    """The mean over the points whose fibres enter the disc in one sector."""
    return values[..., np.equal(DISC_SECTOR, disc_sector)].mean(-1)
