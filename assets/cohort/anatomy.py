"""Checks that catch a mirrored or turned export, which no range check would. They must not stop a sound one."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Check
from arcuate.assets.ingest.cache.points import fetch
from arcuate.ml.geometry import circle, grid

SIDES = ("OD", "OS")
CLEARLY_NEGATIVE_Z = -3.3  # one sound export in 2,000 with no structure-function link at all
LEAST_CORRELATION = -0.1  # so that a huge, healthy registry does not fail on a trifle
BLIND_SPOT_GAP_DB = 10
MAX_PROFILES = 5000


def _verdict(name: str, findings: list[str], faults: list[str], cure: str) -> Check:
    if faults:
        return Check(name, passed=False, message=f"{' '.join(faults)} {cure}")
    return Check(name, passed=True, message=" ".join(findings) or "Too few records to judge.")


def blind_spot(fields: pa.Table, least: int) -> Check:
    """A left eye that was not mirrored has its blind spot at point 29, and sees well at point 35."""
    findings, faults = [], []
    for side in SIDES:
        rows = fields.filter(pc.field("exclusion").is_null() & (pc.field("eye") == side))
        values = np.column_stack([rows["sens_29_db"], rows["sens_35_db"]])
        values = values[~np.isnan(values).any(1)]
        if len(values) >= least:
            nasal, blind = np.median(values, 0)
            findings.append(
                f"{side}: the median sensitivity is {nasal:.0f} dB at point 29 and {blind:.0f} dB at point 35."
            )
            if nasal < blind - BLIND_SPOT_GAP_DB:
                faults.append(findings[-1])
    cure = (
        "The blind spot is on the wrong side, so these fields are mirrored. If left eyes are laid out as printed, "
        'set left_eyes = "as_seen" under [exports.sap]; otherwise check the eye column.'
    )
    return _verdict("blind_spot_side", findings, faults, cure)


def _mean_profile(snapshot: SiteSnapshot, scans: pa.Table) -> np.ndarray:
    """The mean shape of one side's scans, drawn through the sector means where a scan lacks a profile."""
    scans = scans.sort_by("content").slice(0, MAX_PROFILES)
    if pc.all(scans["has_profile"]).as_py():
        return fetch(snapshot.site, "rnfl", scans).mean(0)
    return profiles_from_sectors(scans).mean(0)


def profiles_from_sectors(scans: pa.Table) -> np.ndarray:
    """Profiles through the six sector means, or through the quadrants where a scan lacks those."""

    def through(names: tuple[str, ...], layout: str) -> np.ndarray:
        return circle.from_sectors({name: np.asarray(scans[f"{name}_um"], float) for name in names}, layout)

    is_gmpe = np.asarray(pc.equal(scans["sector_layout"], "gmpe").fill_null(False), bool)
    sectors = np.where(is_gmpe[:, None], through(circle.SECTORS, "gmpe"), through(circle.SECTORS, "classic"))
    return np.where(np.isnan(sectors), through(circle.QUADRANTS, "classic"), sectors)


def profile_turn(snapshot: SiteSnapshot, scans: pa.Table) -> Check:
    """Whether the left eyes' profiles start on the nose's side and not the temple's."""
    sides = [scans.filter(pc.field("exclusion").is_null() & (pc.field("eye") == side)) for side in SIDES]
    findings, faults = [], []
    if min(map(len, sides)) >= snapshot.settings.cohort.min_anatomy_records:
        right, left = (profile - profile.mean() for profile in (_mean_profile(snapshot, side) for side in sides))
        as_is, turned = (np.sqrt(np.mean((np.roll(left, shift) - right) ** 2)) for shift in (0, circle.POINTS // 2))
        findings = [
            f"The mean left profile is {as_is:.1f} µm from the right one, and {turned:.1f} µm when turned by 180°."
        ]
        faults = findings if turned < as_is else []
    return _verdict("profile_direction", findings, faults, "Export both eyes from the temporal side, in TSNIT order.")


def hemifield_difference(td_db: np.ndarray) -> np.ndarray:
    """The lower half's mean less the upper's."""
    return td_db[:, ~grid.SUPERIOR].mean(1) - td_db[:, grid.SUPERIOR].mean(1)


def hemiretina_difference(rnfl_um: np.ndarray) -> np.ndarray:
    """The upper half's mean less the lower's. The upper retina sees the lower field."""
    superior, inferior = rnfl_um.reshape(-1, 2, circle.POINTS // 2).mean(-1).T
    return superior - inferior


def structure_function(pairs: pa.Table, rnfl_um: np.ndarray, td_db: np.ndarray, least: int) -> Check:
    """Superior-less-inferior RNFL against inferior-less-superior TD, with errors clustered by patient."""
    findings, faults = [], []
    patients = np.asarray(pairs["patient_key"].combine_chunks().dictionary_encode().indices)
    for side in SIDES:
        rows = np.asarray(pc.equal(pairs["eye"], side), bool)
        if rows.sum() >= least and rnfl_um[rows].std() > 0 and td_db[rows].std() > 0:
            x, y = ((values[rows] - values[rows].mean()) / values[rows].std() for values in (rnfl_um, td_db))
            r = float(np.mean(x * y))
            error = np.sqrt((np.bincount(patients[rows], x * y) ** 2).sum()) / rows.sum()  # if there were no link
            findings.append(f"{side}: the superior RNFL follows the inferior field with r = {r:+.2f}.")
            if r < min(CLEARLY_NEGATIVE_Z * error, LEAST_CORRELATION):
                faults.append(findings[-1])
    cure = "One of the two is upside down. Profiles must run TSNIT for both eyes, and fields top row first."
    return _verdict("structure_function", findings, faults, cure)
