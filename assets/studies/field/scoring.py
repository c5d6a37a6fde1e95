"""Estimating fields from new scans, through the rules that training used."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.cohort import anatomy, screening
from arcuate.assets.core.store import with_columns
from arcuate.assets.ingest.checks.quality import quality_fits_device
from arcuate.assets.ingest.parsing import packing
from arcuate.assets.registry.metadata import grid_of
from arcuate.assets.registry.prediction import (
    NOT_FINITE,
    EstimateColumn,
    NewRecords,
    Prediction,
    flags_of,
    with_intervals,
)
from arcuate.assets.registry.versions import Version
from arcuate.assets.studies.field.study import FIELD
from arcuate.ml.geometry import circle
from arcuate.ml.stats import novelty
from arcuate.ml.stats.estimates import is_finite

OLDEST_AGE_YEARS = 90  # training's ages stop here


def recognises(new: NewRecords) -> bool:
    """Whether a table seems to be one of scans."""
    return new.records["eye"].null_count < len(new.records)


def score(new: NewRecords) -> Iterator[Prediction]:
    found = [new.begin(new.path, record) for record in new.records.to_pylist()]
    if not all(prediction.problem for prediction in found):
        _estimate(new, found)
    elif new.records["row"].null_count:  # the file as a whole is unreadable, which is said once
        found = found[:1]
    yield from found


def _estimate(new: NewRecords, found: list[Prediction]) -> None:
    version, net = new.champion()
    needs, limits = version.metadata.task["input"], new.snapshot.settings.cohort
    numbered = with_columns(new.records, row=pa.array(range(len(found))))
    ruled = screening.scan_rules(numbered, "rnfl", limits, needs).sort_by("row")
    fit = quality_fits_device(new.records.filter(new.records["set_aside"].is_null()))
    for prediction, scan in zip(found, ruled.select(["device", "min_quality"]).to_pylist(), strict=True):
        if not prediction.problem and not fit.passed:
            prediction.problem = fit.message
        if not prediction.problem and scan["min_quality"] is None:
            prediction.problem = screening.asking_for_cut_off(scan["device"])
    faults, implausible_um = ruled["fault"].to_pylist(), ruled["implausible_um"].to_pylist()
    rnfl_um, age_years = _profiles(new, version), _ages(new)
    is_whole = ~np.isnan(rnfl_um).any(1)
    rnfl_um = np.nan_to_num(rnfl_um)
    unbounded = FIELD.networks.predict(net, rnfl_um, age_years)
    estimates, has_estimates = with_intervals(version, unbounded), is_finite(unbounded)
    is_far = novelty.is_far(version.metadata.novelty, novelty.describe_profiles(rnfl_um))
    flags = flags_of(version, unbounded, is_far, new.records)
    numbers = grid_of(version.metadata.task).numbers
    for place, prediction in enumerate(found):
        if not prediction.problem and not is_whole[place]:
            prediction.problem = f"the scan lacks the {needs} that the model takes"
        if not prediction.problem and implausible_um[place] is not None:
            prediction.problem = "the scan is implausible: its mean is {:.1f} µm, outside {:g} to {:g}".format(
                implausible_um[place], *limits.plausible_rnfl_um
            )
        if not prediction.problem and not has_estimates[place]:
            prediction.problem = NOT_FINITE
        if prediction.problem:
            continue
        if faults[place]:
            prediction.flags.append(faults[place])
        if age_years[place] < limits.min_age_years:
            prediction.flags.append("under_age")
        prediction.flags += flags[place]
        prediction.model_version = version.id
        prediction.md_db, prediction.td_db = estimates["md"][place][0], estimates["pointwise"][place]
        prediction.estimates = [
            EstimateColumn("md", "db", prediction.md_db),
            *(EstimateColumn(f"td_{n}", "", value) for n, value in zip(numbers, prediction.td_db, strict=True)),
        ]


def from_sectors(version: Version, scans: pa.Table) -> np.ndarray:
    """The profiles that a model of sector means takes."""
    if version.metadata.format == 1:  # it learned from means that were all placed at the classic sectors
        scans = with_columns(scans, sector_layout=pa.repeat("classic", len(scans)))
    return anatomy.profiles_from_sectors(scans)


def _profiles(new: NewRecords, version: Version) -> np.ndarray:
    """What the model takes of each scan; NaN where the scan lacks it."""
    scans = new.records
    if version.metadata.task["input"] == "sectors":
        return from_sectors(version, scans)
    rnfl_um = np.full((len(scans), circle.POINTS), np.nan, np.float32)
    stored, slots = np.frombuffer(new.vectors, np.uint8), np.asarray(scans["slot"].drop_null())
    rnfl_um[np.asarray(scans["slot"].is_valid())] = packing.rows_at(stored, slots, circle.POINTS)
    return rnfl_um


def _ages(new: NewRecords) -> np.ndarray:
    """Whole years as training counts them: from the site's patients, else the record; NaN if neither says."""
    scans, births = new.records, new.records["birth_date"]
    if new.resolver and (known := new.known_births()):
        places = pc.index_in(new.resolver.admit(scans)["patient_key"], known["patient_key"])
        births = pc.coalesce(known["birth_date"].take(places), births)
    ages = []
    for day, born, given in zip(
        scans["date"].to_pylist(), births.to_pylist(), scans["age_years"].to_pylist(), strict=True
    ):
        if day and born:
            has_had_birthday = (day.month, day.day) >= (born.month, born.day)
            ages.append(day.year - born.year if has_had_birthday else day.year - born.year - 1)
        else:
            ages.append(given)
    years = np.floor(np.array(ages, float))
    return np.where(years > screening.MAX_AGE_YEARS, np.nan, np.minimum(years, OLDEST_AGE_YEARS))
