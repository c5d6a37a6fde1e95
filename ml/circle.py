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


@cache
def _averaging(names: tuple[str, ...]) -> np.ndarray:
    bounds = np.array([BOUNDS_DEG[name] for name in names])
    inside = (ANGLE_DEG[:, None] - bounds[:, 0]) % 360 < bounds[:, 1] - bounds[:, 0]
    return inside / inside.sum(0)


def sector_means(profiles_um: np.ndarray) -> dict[str, np.ndarray]:
    """The global, sector and quadrant means. Every bound falls on a multiple of 45°."""
    eighths = profiles_um.reshape(-1, 8, POINTS // 8).mean(-1).astype(np.float64)
    return {
        name: eighths[:, np.arange(first // 45, last // 45) % 8].mean(-1) for name, (first, last) in BOUNDS_DEG.items()
    }


def from_sectors(means_um: Mapping[str, np.ndarray]) -> np.ndarray:
    """Profiles that run straight from one sector's centre to the next and keep each sector's mean."""
    names = tuple(means_um)
    centres = [sum(BOUNDS_DEG[name]) / 2 for name in names]
    tents = np.stack([np.interp(ANGLE_DEG, centres, unit, period=360) for unit in np.eye(len(names))])
    basis = np.linalg.solve(tents @ _averaging(names), tents)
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
