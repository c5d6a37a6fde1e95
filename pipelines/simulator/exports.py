"""Simulated patients as export files, a few thousand at a time, with every kind of record that a rule excludes."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.listing import list_files
from arcuate.assets.core.site import FEEDS, SIMULATED_MARKER, Site
from arcuate.ml.geometry import circle, grid
from arcuate.pipelines.simulator import eyes, photograph
from arcuate.pipelines.simulator.eyes import Rng, Visits

PATIENTS_A_FILE = 1500
PAPER_PATIENTS = 13_284
PREFIX = "simulated"
_SIMULATED_FILE = re.compile(rf"\w+/{PREFIX}-\d{{4}}\.csv|photos/{PREFIX}/\d{{4}}-\d{{5}}\.jpg")
Columns = dict[str, np.ndarray]


def _every(count: int, period: int, first: int) -> np.ndarray:
    """Faults are planted at fixed places, so that even a small registry has each kind."""
    return np.arange(count) % period == first


def _rows(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _stack(*parts: Columns) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _write(folder: Path, name: str, columns: Columns) -> None:
    """A 2-D array becomes numbered columns."""
    flat: Columns = {}
    for key, values in columns.items():
        flat |= {f"{key}_{n}": column for n, column in enumerate(values.T, 1)} if values.ndim == 2 else {key: values}
    folder.mkdir(parents=True, exist_ok=True)
    table = pa.table({key: pa.array(values, from_pandas=True) for key, values in flat.items()})
    pacsv.write_csv(table, folder / name, pacsv.WriteOptions(quoting_style="none", quoting_header="none"))


def _fields(rng: Rng, key: Columns, visits: Visits) -> Columns:
    count = len(visits.loss)
    sens = eyes.sensitivities_db(rng, visits)
    td = np.rint(sens - grid.normal_db(visits.age_years))
    md = (td * grid.MD_WEIGHTS).sum(1)
    psd = np.sqrt(((td - md[:, None]) ** 2 * grid.MD_WEIGHTS).sum(1))
    uneven = np.abs(td[:, grid.SUPERIOR].mean(1) - td[:, ~grid.SUPERIOR].mean(1))
    all_sens, all_td = rng.choice([-2.0, 0, 4, 12], (count, 54)), np.full((count, 54), np.nan)
    all_sens[:, grid.KEPT], all_td[:, grid.KEPT] = sens, td
    all_td[_every(count, 150, 17), 10] = np.nan
    losses = np.char.add(rng.binomial(15, rng.beta(1, 9, count)).astype(str), "/15")
    strategy = rng.choice(["SITA Standard", "SITA Fast", "SITA Faster"], count, p=[0.7, 0.2, 0.1])
    return key | {
        "time": np.array(
            [
                f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
                for second in rng.integers(8 * 3600, 17 * 3600, count)
            ]
        ),
        "pattern": np.where(_every(count, 100, 5), "10-2", "24-2"),
        "strategy": np.where(_every(count, 150, 9), "SITA-SWAP", strategy),
        "fixation_losses": np.where(_every(count, 100, 13) | (strategy == "SITA Faster"), "0/0", losses),
        "false_positives": np.char.add(np.rint(rng.exponential(4, count)).astype(int).astype(str), "%"),
        "md": np.where(_every(count, 500, 41), -91, md.round(2)),
        "psd": psd.round(2),
        "psd_p": np.select([psd > 3.6, psd > 3.1, psd > 2.7, psd > 2.4, psd > 2.2], [0.5, 1, 2, 5, 10], 0),
        "ght": np.select([(uneven > 2.5) | (md < -8), uneven > 1.8], ["ONL", "BL"], "WNL"),
        "td": all_td,
        "sens": all_sens,
    }


def _scans(rng: Rng, key: Columns, visits: Visits) -> Columns:
    count = len(visits.loss)
    profiles = eyes.rnfl_um(rng, visits)
    profiles[_every(count, 30, 3), 300:320] = np.nan
    profiles[_every(count, 100, 7), 100:200] = np.nan
    profiles[_every(count, 300, 61)] /= 10  # a failed segmentation
    copied = np.flatnonzero(_every(count, 600, 50))
    profiles[copied] = profiles[copied - 30]  # filed under another patient too
    scans = key | {
        "diameter_mm": np.where(_every(count, 200, 11), 4.7, rng.choice([3.4, 3.5, 3.5, 3.6], count)),
        "quality": np.where(_every(count, 40, 19), rng.uniform(6, 14, count), rng.uniform(17, 36, count)).round(),
        "scan_type": np.where(_every(count, 200, 37), "OCT B-Scan", "OCT Circle Scan"),
        "rnfl": profiles,
    }
    outer = _rows(scans, _every(count, 100, 23))
    outer |= {"diameter_mm": np.full(len(outer["rnfl"]), 4.1), "rnfl": np.rint(outer["rnfl"] * 0.86)}
    return _stack(scans, outer, _rows(scans, _every(count, 100, 29)))


def _rims(rng: Rng, key: Columns, visits: Visits) -> Columns:
    count = len(visits.loss)
    sectors = eyes.rim_um(visits) + rng.normal(0, 7, (count, 6))
    columns = key | {
        "quality": np.where(_every(count, 40, 8), 12, rng.integers(18, 36, count)),
        "mrw_global": (sectors @ eyes.MRW_WEIGHTS).round(1),
    }
    sectors[_every(count, 100, 21), 2] = np.nan
    return columns | {f"mrw_{name}": values.round(1) for name, values in zip(circle.SECTORS, sectors.T, strict=True)}


def _photographs(rng: Rng, folder: Path, part: int, key: Columns, visits: Visits, eye_seeds: np.ndarray) -> Columns:
    names = [f"{PREFIX}/{part:04}-{number:05}.jpg" for number in range(len(visits.loss))]
    (folder / PREFIX).mkdir(parents=True, exist_ok=True)
    for name, seed, rim, loss, eye in zip(names, eye_seeds, eyes.rim_um(visits), visits.loss, key["eye"], strict=True):
        photograph.render(seed, rng, rim, loss, eye == "OS").save(folder / name, quality=90)
    kind = np.where(_every(len(names), 80, 15), "red-free", "colour")
    return key | {"file": np.array(names), "stereo": np.full(len(names), "true"), "image_type": kind}


def _write_part(
    exports: Path, seed: int, part: int, numbers: np.ndarray, photo_patients: int, photo_visits: float
) -> None:
    rng, count, name = np.random.default_rng([seed, part]), len(numbers), f"{PREFIX}-{part:04}.csv"
    ids = np.array([f"{seed % 1000:03}{number + 1:07}" for number in numbers])
    has_photos = numbers < photo_patients
    # The photo study needs healthy eyes to tell glaucoma from; the field paper's registry had few.
    is_healthy = rng.random(count) < np.where(has_photos, 0.32, 0.02)
    is_glaucoma = ~is_healthy & (rng.random(count) < 0.72)
    age_years = np.where(has_photos, rng.normal(68, 11, count).clip(30, 92), 18 + 77 * rng.beta(1.35, 1.45, count))
    age_years = np.where(_every(count, 100, 33), 12, age_years + 1.5 * is_glaucoma)
    first_day = np.datetime64("2009-01-01") + rng.integers(0, 8 * 365, count)
    patients = {
        "patient_id": ids,
        "birth_date": first_day - (age_years * 365.25).astype(int),
        "sex": rng.choice(["F", "M"], count, p=[0.567, 0.433]),
        "race": rng.choice(["White", "Black", "Other"], count, p=[0.588, 0.298, 0.114]),
        "ethnicity": rng.choice(["Not Hispanic", "Hispanic"], count, p=[0.94, 0.06]),
    }
    patients["birth_date"][_every(count, 300, 44)] = np.datetime64("NaT")
    twice = _rows(patients, _every(count, 300, 55))
    twice["birth_date"] = twice["birth_date"] + 400
    _write(exports / "patients", name, _stack(_rows(patients, ~_every(count, 200, 26)), twice))

    codes = np.select([is_healthy, is_glaucoma], ["Z01.00", rng.choice(["H40.1131", "365.11"], count)], "H40.003")
    other = _every(count, 30, 12)
    diseases = rng.choice(["H33.011", "H46.9", "E11.3593", "362.35", "H35.3211"], count)
    coded = {"patient_id": ids, "code": codes, "date": first_day}
    _write(exports / "diagnoses", name, _stack(coded, _rows(coded | {"code": diseases}, other)))
    procedures = coded | {"code": np.where(_every(count, 100, 20), "67228-RT", "65855-LT")}
    _write(exports / "procedures", name, _rows(procedures, _every(count, 10, 0)))

    patient_of, side = np.nonzero((rng.random((count, 2)) < 0.92) | (np.arange(count)[:, None] % 2 == [0, 1]))
    eye_of = np.repeat(np.arange(len(side)), 1 + rng.poisson(np.where(has_photos[patient_of], photo_visits, 0.95)))
    visit = np.arange(len(eye_of)) - np.searchsorted(eye_of, eye_of)
    days_on = np.minimum(visit, 9) * 365 + visit * 7 + rng.integers(0, 60, len(visit))
    owner = patient_of[eye_of]
    severity = eyes.severities(rng, is_glaucoma[patient_of], patient_of)
    visits = eyes.visits(rng, severity, eye_of, age_years[owner] + days_on / 365.25, days_on / 365.25)

    def keys(rows: np.ndarray, spread_days: float = 0) -> Columns:
        apart = np.rint(rng.laplace(0, spread_days, len(rows))).astype(int).clip(-300, 300)
        return {
            "patient_id": ids[owner[rows]],
            "eye": np.array(["OD", "OS"])[side[eye_of[rows]]],
            "date": first_day[owner[rows]] + days_on[rows] + apart,
        }

    everyone = np.arange(len(eye_of))
    _write(exports / "rnfl", name, _scans(rng, keys(everyone), visits))
    tested = np.concatenate([everyone, everyone[rng.random(len(everyone)) < np.where(has_photos[owner], 0.7, 0.1)]])
    fields = _fields(rng, keys(tested, 35), visits.take(tested))
    _write(exports / "sap", name, _stack(fields, _rows(fields, _every(len(tested), 100, 31))))
    if len(shot := everyone[has_photos[owner]]):
        born = patients["birth_date"][owner[shot]] + np.where(_every(len(shot), 90, 14), 3000, 0)  # another's scan
        _write(exports / "mrw", name, _rims(rng, keys(shot) | {"birth_date": born}, visits.take(shot)))
        eye_seeds = rng.integers(0, 2**32, len(side))[eye_of[shot]]
        photos = _photographs(rng, exports / "photos", part, keys(shot, 40), visits.take(shot), eye_seeds)
        _write(exports / "photos", name, photos)


def _remove_earlier_simulation(site: Site) -> None:
    """A file is a simulation's only if it has both the name and the marker beside it."""
    names = [file.name for feed in FEEDS for file in list_files(site.exports / feed, feed)]
    if not all(site.is_simulated and _SIMULATED_FILE.fullmatch(name) for name in names):
        raise ArcuateError(f"{site.exports} already holds exports. Simulate into a new folder.")
    if not site.is_simulated and site.publication_file.exists():
        raise ArcuateError(f"{site.root} holds results from real exports. Simulate into a new folder.")
    for name in names:
        (site.exports / name).unlink()


def simulate(site: Path, patients: int, seed: int = 0, photo_patients: int | None = None) -> None:
    """Write the exports. Files from an earlier simulation are replaced, and real ones are never touched."""
    exports, marker = site / "exports", site / "exports" / SIMULATED_MARKER
    if photo_patients is None:  # the papers' share for a large registry, and enough to learn from in a small one
        photo_patients = round(250 + 0.018 * patients)
    label = f"Simulated, not real: {patients} patients, up to {photo_patients} with photographs, seed {seed}.\n"
    if marker.exists() and marker.read_text() == label:
        return
    _remove_earlier_simulation(Site(site))
    exports.mkdir(parents=True, exist_ok=True)
    marker.write_text("Simulated, not real: unfinished.\n")
    photo_visits = min(4.0, 4.0 * (patients / PAPER_PATIENTS) ** 2)
    for part, first in enumerate(range(0, patients, PATIENTS_A_FILE)):
        numbers = np.arange(first, min(first + PATIENTS_A_FILE, patients))
        _write_part(exports, seed, part, numbers, photo_patients, photo_visits)
    marker.write_text(label)
