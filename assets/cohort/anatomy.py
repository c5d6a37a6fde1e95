"""Checks that catch a mirrored or turned export, which no range check would. They must not stop a sound one.

Each rests on a fact of every eye:

- It has a blind spot, on the side of the temple. A field that has it on the other side is mirrored.
- Its RNFL (nerve fibre layer) has a typical profile of thickness round the optic nerve. Exports run round it in TSNIT
  order: temporal, superior, nasal, inferior and temporal again. So left and right eyes' profiles look alike.
- Its lens turns the picture over, so a thin upper RNFL goes with a loss in the lower half of the field.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.cohort.mirroring import RECORDS_A_PATIENT
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Check
from arcuate.assets.ingest.cache.points import fetch
from arcuate.ml.geometry import circle
from arcuate.ml.geometry.grid import Grid

SIDES = ("OD", "OS")  # the right eye and the left
CLEARLY_NEGATIVE_Z = -3.3  # one sound export in 2,000 with no structure-function link at all
MIN_CORRELATION = -0.1  # so that a huge, healthy registry does not fail on a trifle
BLIND_SPOT_GAP_DB = 10
MAX_PROFILES = 5000
MIN_PATIENTS_A_SIDE = 10
MAX_SOUND_DIFFERENCE_UM = 6  # between the two sides' mean profiles


def _verdict(name: str, findings: list[str], faults: list[str], cure: str) -> Check:
    if faults:
        return Check(name, passed=False, message=f"{' '.join(faults)} {cure}")
    return Check(name, passed=True, message=" ".join(findings) or "Too few records to judge.")


def _usable(records: pa.Table, side: str) -> pa.Table:
    return records.filter(pc.field("exclusion").is_null() & (pc.field("eye") == side))


def blind_spot(fields: pa.Table, min_records: int) -> Check:
    """Fails on mirrored fields. They have their blind spot at point 29, and see well at point 35, where it belongs."""
    findings, faults = [], []
    for side in SIDES:
        rows = _usable(fields.select(["exclusion", "eye", "sens_29_db", "sens_35_db"]), side)
        values = np.column_stack([rows["sens_29_db"], rows["sens_35_db"]])
        values = values[~np.isnan(values).any(1)]
        if len(values) >= min_records:
            nasal_db, blind_db = np.median(values, 0)
            findings.append(
                f"{side}: the median sensitivity is {nasal_db:.0f} dB at point 29 and {blind_db:.0f} dB at point 35."
            )
            if nasal_db < blind_db - BLIND_SPOT_GAP_DB:
                faults.append(findings[-1])
    cure = (
        "The blind spot is on the wrong side, so these fields are mirrored. If left eyes are laid out as printed, "
        'set left_eyes = "as_seen" under [exports.sap]; otherwise check the eye column.'
    )
    return _verdict("blind_spot_side", findings, faults, cure)


def _mean_profile(snapshot: SiteSnapshot, scans: pa.Table) -> np.ndarray:
    """The mean shape of one side's scans, drawn through the sector means where a scan lacks a profile."""
    scans = scans.take(pc.sort_indices(scans["content"])[:MAX_PROFILES])
    if pc.all(scans["has_profile"]).as_py():
        return fetch(snapshot.site, "rnfl", scans).mean(0)
    return profiles_from_sectors(scans).mean(0)


def profiles_from_sectors(scans: pa.Table) -> np.ndarray:
    """Profiles through the finest means that each scan has: twelve clock hours, six sectors or four quadrants."""

    def through(names: tuple[str, ...], layout: str) -> np.ndarray:
        return circle.from_sectors({name: np.asarray(scans[f"{name}_um"], float) for name in names}, layout)

    is_gmpe = np.asarray(pc.equal(scans["sector_layout"], "gmpe").fill_null(False), bool)
    sectors = np.where(is_gmpe[:, None], through(circle.SECTORS, "gmpe"), through(circle.SECTORS, "classic"))
    profiles_um = np.where(np.isnan(sectors), through(circle.QUADRANTS, "classic"), sectors)
    has_hours = np.asarray(scans["clock_hours"].is_valid(), bool)
    hours_um = np.asarray(pc.list_flatten(scans["clock_hours"]), float).reshape(-1, len(circle.HOUR_CENTRES_DEG))
    profiles_um[has_hours] = circle.from_clock_hours(hours_um)
    return profiles_um


def profile_direction(snapshot: SiteSnapshot, scans: pa.Table) -> Check:
    """Fails if the left eyes' profiles start on the nose's side, and not the temple's as the right eyes' do."""
    sides = [_usable(scans, side) for side in SIDES]
    findings, faults, min_records = [], [], snapshot.settings.cohort.min_anatomy_records
    has_many = min(map(len, sides)) >= min_records
    patients = min(pc.count_distinct(side["patient_key"]).as_py() for side in sides)
    if has_many or patients >= max(min_records / RECORDS_A_PATIENT, MIN_PATIENTS_A_SIDE):
        right, left = (profile - profile.mean() for profile in (_mean_profile(snapshot, side) for side in sides))
        as_is_um = np.sqrt(np.mean((left - right) ** 2))
        turned_um = np.sqrt(np.mean((np.roll(left, circle.POINTS // 2) - right) ** 2))
        mirrored_um = np.sqrt(np.mean((np.roll(left[::-1], circle.POINTS // 2) - right) ** 2))
        findings = [
            f"The mean left profile is {as_is_um:.1f} µm from the right one, "
            f"{turned_um:.1f} µm when turned by 180°, and {mirrored_um:.1f} µm when mirrored."
        ]
        # A sound profile is much like its mirror image, so that must fit far better. With few scans, so must a turn.
        is_far_better = as_is_um > max(2 * min(mirrored_um, turned_um), MAX_SOUND_DIFFERENCE_UM)
        faults = findings if is_far_better or (has_many and turned_um < as_is_um) else []
    cure = "Export both eyes from the temporal side, in TSNIT order; for clock hours, try the other left_clock_hours."
    return _verdict("profile_direction", findings, faults, cure)


def hemifield_difference(td_db: np.ndarray, grid: Grid) -> np.ndarray:
    """For each field, the mean total deviation of its lower half less that of its upper, in dB."""
    return td_db[:, ~grid.superior].mean(1) - td_db[:, grid.superior].mean(1)


def hemiretina_difference(rnfl_um: np.ndarray) -> np.ndarray:
    """For each profile, the mean thickness of its upper half less that of its lower, in µm."""
    superior, inferior = rnfl_um.reshape(-1, 2, circle.POINTS // 2).mean(-1).T
    return superior - inferior


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def structure_function(
    pairs: pa.Table, rnfl_difference_um: np.ndarray, td_difference_db: np.ndarray, min_records: int
) -> Check:
    """Fails if the thinner half of the RNFL (structure) clearly goes with the better half of the field (function).

    It takes each pair's `hemiretina_difference` and `hemifield_difference`. Errors are clustered by patient.
    """
    findings, faults = [], []
    patients = np.asarray(pairs["patient_key"].combine_chunks().dictionary_encode().indices)
    for side in SIDES:
        rows = np.flatnonzero(np.asarray(pc.equal(pairs["eye"], side), bool))
        structure, function = rnfl_difference_um[rows], td_difference_db[rows]
        if len(rows) >= min_records and structure.std() > 0 and function.std() > 0:
            products = _standardised(structure) * _standardised(function)
            correlation = float(np.mean(products))
            error = np.sqrt((np.bincount(patients[rows], products) ** 2).sum()) / len(rows)  # if there were no link
            findings.append(f"{side}: the superior RNFL follows the inferior field with r = {correlation:+.2f}.")
            if correlation < min(CLEARLY_NEGATIVE_Z * error, MIN_CORRELATION):
                faults.append(findings[-1])
    cure = "One of the two is upside down. Profiles must run TSNIT for both eyes, and fields top row first."
    return _verdict("structure_function", findings, faults, cure)
