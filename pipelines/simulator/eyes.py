"""Simulated eyes. One pattern of nerve-fibre loss round the disc gives the RNFL, the field and the rim.

Normal thicknesses are Spectralis's reference values as tabled by Parra-Blesa et al.; field noise follows the
retest set of the R package visualFields; severity follows Table 1 of Datta et al.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from arcuate.ml.geometry import circle, grid

STEPS = 96  # the loss is smooth, so it is kept at a coarser step than the scan
ANGLE_DEG = (np.arange(STEPS) + 0.5) * 360 / STEPS
RNFL_NORMAL_UM = {"t": 70.5, "ts": 128, "ns": 112, "n": 81.5, "ni": 110, "ti": 149}
MRW_NORMAL_UM = {"t": 239, "ts": 321, "ns": 374, "n": 374, "ni": 412, "ti": 352}
MRW_WEIGHTS = np.array([90, 40, 40, 110, 40, 40]) / 360
REFERENCE_AGE_YEARS = 52
RNFL_FLOOR_SHARE = 0.48  # vessels and glia, which remain when the fibres are gone
RETEST_NOISE = ([5, 15, 22.5, 27.5, 31], [3.5, 4.3, 2.3, 1.3, 1.0])  # mean absolute dB, by sensitivity

Rng = np.random.Generator


@dataclass
class Visits:
    """Eyes as they are on one day; one row a visit."""

    age_years: np.ndarray
    loss: np.ndarray  # the share of fibres lost at each angle
    build: np.ndarray  # how thick the eye was when healthy, at each angle, relative to the normal
    tilt_deg: np.ndarray  # how the disc is turned against the fovea
    haze_db: np.ndarray  # cataract and attention, which lower the field and spare the RNFL
    patches: np.ndarray  # what the field does at each point beyond what the RNFL shows
    rim_build: np.ndarray

    def take(self, rows: np.ndarray) -> "Visits":
        return Visits(**{name: values[rows] for name, values in vars(self).items()})


def _waves(rng: Rng, count: int, width_deg: float, steps: int = STEPS) -> np.ndarray:
    """Smooth noise round the circle, with unit variance."""
    sigma = width_deg * steps / 360
    noise = gaussian_filter1d(rng.standard_normal((count, steps), np.float32), sigma, mode="wrap")
    return noise * np.float32(np.sqrt(2 * np.sqrt(np.pi) * sigma))


def _at(values: np.ndarray, angle_deg: np.ndarray) -> np.ndarray:
    """Each row's values at its own angles."""
    position = angle_deg * STEPS / 360 - 0.5
    before = np.floor(position).astype(int)
    first, second = (np.take_along_axis(values, (before + step) % STEPS, 1) for step in (0, 1))
    return first + (second - first) * (position - before).astype(np.float32)


def severities(rng: Rng, is_glaucoma: np.ndarray, patient_of: np.ndarray) -> np.ndarray:
    """How much damage each eye has. A patient's two eyes are alike, but seldom equal."""
    shared = rng.standard_normal(patient_of.max() + 1)[patient_of]
    draw = 0.65 * shared + 0.76 * rng.standard_normal(len(patient_of))
    return np.where(is_glaucoma, np.exp(-0.44 + 0.85 * draw), 0.0)


def visits(rng: Rng, severity: np.ndarray, eye_of: np.ndarray, age_years: np.ndarray, years_on: np.ndarray) -> Visits:
    eyes = len(severity)
    hazard = 0.42 * rng.lognormal(0, 0.4, (eyes, 1)) * np.ones(STEPS)
    for centre_deg, spread_deg, depth in ((283, 12, 1.5), (72, 14, 1.0), (180, 100, 0.4)):  # arcuate bundles first
        offset = (ANGLE_DEG - rng.normal(centre_deg, spread_deg, (eyes, 1)) + 180) % 360 - 180
        hazard += rng.gamma(1.4, depth / 1.4, (eyes, 1)) * np.exp(-0.5 * (offset / rng.uniform(12, 32, (eyes, 1))) ** 2)
    progressed = severity[eye_of] * (1 + rng.exponential(0.04, eyes)[eye_of] * years_on)
    neighbours = np.exp(-((grid.X_DEG[:, None] - grid.X_DEG) ** 2 + (grid.Y_DEG[:, None] - grid.Y_DEG) ** 2) / 100)
    neighbours *= grid.SUPERIOR[:, None] == grid.SUPERIOR
    size = rng.standard_normal(eyes)
    return Visits(
        age_years=age_years,
        loss=(1 - np.exp(-progressed[:, None] * hazard[eye_of])).astype(np.float32),
        build=(0.97 + 0.1 * size[:, None] + 0.12 * _waves(rng, eyes, 14))[eye_of].astype(np.float32),
        tilt_deg=rng.normal(0, 5, eyes)[eye_of],
        haze_db=(rng.gamma(1.2, 1.2, eyes) - 0.55)[eye_of],
        patches=(rng.standard_normal((eyes, 52)) @ (neighbours / np.linalg.norm(neighbours, axis=0)))[eye_of],
        rim_build=(
            1 + 0.07 * size[:, None] + 0.12 * rng.standard_normal((eyes, 1)) + 0.08 * rng.standard_normal((eyes, 6))
        )[eye_of],
    )


def rnfl_um(rng: Rng, eyes: Visits) -> np.ndarray:
    count = len(eyes.loss)
    normal = circle.from_sectors({name: np.array([value]) for name, value in RNFL_NORMAL_UM.items()})
    normal = gaussian_filter1d(normal.reshape(STEPS, -1).mean(1), 1.5, mode="wrap")
    ageing = 1 - 0.19 / 97.8 * (eyes.age_years[:, None] - REFERENCE_AGE_YEARS)
    thickness = normal * eyes.build * ageing * (1 - (1 - RNFL_FLOOR_SHARE) * eyes.loss)
    thickness = thickness * rng.normal(1, 0.02, (count, 1)) + 3 * _waves(rng, count, 12)
    head_tilt_deg = rng.normal(0, 2, count)
    scanned = _at(thickness.astype(np.float32), circle.ANGLE_DEG - (eyes.tilt_deg + head_tilt_deg)[:, None])
    return np.rint(np.maximum(scanned + 2.5 * _waves(rng, count, 1.2, circle.POINTS), 0))


def sensitivities_db(rng: Rng, eyes: Visits) -> np.ndarray:
    """The 52 measured sensitivities. The field holds until much of a bundle is gone, then falls steeply."""
    count = len(eyes.loss)
    loss = _at(eyes.loss, np.broadcast_to(grid.ENTRY_ANGLE_DEG, (count, 52)))
    loss = np.clip(loss * (1 + 0.13 * eyes.patches + rng.normal(0, 0.03, (count, 1))), 0, 1.1)
    true_db = grid.normal_db(eyes.age_years) - 31 * loss**4 - 1.2 * loss - eyes.haze_db[:, None] + 0.6 * eyes.patches
    noise_db = 1.25 * np.interp(true_db, *RETEST_NOISE) * rng.standard_normal((count, 52))
    measured = np.rint(true_db + 0.9 * noise_db + rng.normal(0, 0.6, (count, 1)))
    return np.where(measured < 0, grid.BELOW_ZERO_DB, np.minimum(measured, 45))


def rim_um(eyes: Visits) -> np.ndarray:
    """The true minimum rim width in the six sectors."""
    lost = circle.sector_means(np.repeat(eyes.loss, circle.POINTS // STEPS, 1))
    ageing = 1 - 1.34 / 336 * (eyes.age_years[:, None] - REFERENCE_AGE_YEARS)
    remaining = 1 - 0.72 * np.stack([lost[name] for name in circle.SECTORS], 1)
    return np.array([MRW_NORMAL_UM[name] for name in circle.SECTORS]) * eyes.rim_build * ageing * remaining
