"""The RNFL circle: 768 thicknesses in TSNIT order for both eyes, 0° temporal and 90° superior."""

from collections.abc import Mapping
from functools import cache

import numpy as np

POINTS = 768
ANGLE_DEG = (np.arange(POINTS) + 0.5) * 360 / POINTS

SECTORS = ("t", "ts", "ns", "n", "ni", "ti")
QUADRANTS = ("t", "s", "n", "i")
BOUNDS_DEG = {
    "global": (0, 360),
    "t": (315, 405),
    "ts": (45, 90),
    "ns": (90, 135),
    "n": (135, 225),
    "ni": (225, 270),
    "ti": (270, 315),
    "s": (45, 135),
    "i": (225, 315),
}
# Spectralis's classic circle has the bounds above. Its Glaucoma Module (GMPE) has a wider nasal sector.
LAYOUTS = {
    "classic": BOUNDS_DEG,
    "gmpe": BOUNDS_DEG | {"ts": (45, 85), "ns": (85, 125), "n": (125, 235), "ni": (235, 275), "ti": (275, 315)},
}


@cache
def _inside(names: tuple[str, ...], layout: str) -> np.ndarray:
    """Whether each of the 768 points lies in each of these sectors."""
    bounds = np.array([LAYOUTS[layout][name] for name in names])
    return (ANGLE_DEG[:, None] - bounds[:, 0]) % 360 < bounds[:, 1] - bounds[:, 0]


def sector_weights(layout: str) -> np.ndarray:
    """Each of the six sectors' share of the circle, by which the device makes its global mean."""
    return np.array([LAYOUTS[layout][name][1] - LAYOUTS[layout][name][0] for name in SECTORS]) / 360


def sector_means(profiles_um: np.ndarray, layout: str = "classic") -> dict[str, np.ndarray]:
    """The global, sector and quadrant means. `n` is the layout's nasal sector."""
    inside = _inside(tuple(BOUNDS_DEG), layout)
    # Summing each stretch between two bounds once is far faster than a sum for each sector.
    starts = np.flatnonzero(np.r_[True, (inside[1:] != inside[:-1]).any(1)])
    sums = np.add.reduceat(profiles_um, starts, axis=1).astype(np.float64) @ inside[starts]
    return dict(zip(BOUNDS_DEG, (sums / inside.sum(0)).T, strict=True))


def from_sectors(means_um: Mapping[str, np.ndarray], layout: str = "classic") -> np.ndarray:
    """Profiles that run straight from one sector's centre to the next and keep each sector's mean."""
    names = tuple(means_um)
    centres = [sum(LAYOUTS[layout][name]) / 2 for name in names]
    tents = np.stack([np.interp(ANGLE_DEG, centres, unit, period=360) for unit in np.eye(len(names))])
    inside = _inside(names, layout)
    basis = np.linalg.solve(tents @ (inside / inside.sum(0)), tents)
    return (np.stack(list(means_um.values()), -1) @ basis).astype(np.float32)


def fill_gaps(profiles_um: np.ndarray) -> None:
    """Interpolate missing points round the circle, in place. A profile with no points stays empty."""
    angles = np.arange(profiles_um.shape[1])
    for row in np.flatnonzero(np.isnan(profiles_um).any(1)):
        known = ~np.isnan(profiles_um[row])
        if known.any():
            profiles_um[row] = np.interp(angles, angles[known], profiles_um[row, known], period=len(angles))


def resample(profiles_um: np.ndarray) -> np.ndarray:
    """Profiles of any length at 768 points. The first point stays at the temporal side."""
    length = profiles_um.shape[1]
    if length == POINTS:
        return profiles_um
    position = np.arange(POINTS) * length / POINTS
    before = position.astype(int)
    share = (position - before).astype(np.float32)
    return profiles_um[:, before] * (1 - share) + profiles_um[:, (before + 1) % length] * share
