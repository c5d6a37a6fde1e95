"""A field's total deviations: the device's, or derived from its sensitivities and the age normals.

A total deviation (TD) is the sensitivity at a point less the normal one for the patient's age. The normals are a
straight line in age for each point. Mean deviation (MD) is a weighted mean of a field's TD.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table, vectors, with_columns
from arcuate.assets.ingest.cache.points import fetch
from arcuate.ml.geometry.grid import Grid

MAX_FIELDS_FOR_NORMALS = 20_000
MIN_AGE_SPREAD_YEARS = 5


class FieldValues(NamedTuple):
    """A row for each field, and a column for each point. A row without a field is NaN."""

    td_db: np.ndarray
    sens_db: np.ndarray
    is_td_derived: np.ndarray  # one flag a row: the device gave no TD


def recover_normals(snapshot: SiteSnapshot, sap: Table) -> Built:
    """The device's own normals where training patients reveal them, as databases differ by about 2 dB."""
    fields = sap.read(["exclusion", "split", "has_td", "has_sens", "part", "slot", "age_years", "content"])
    fields = fields.filter(fields["exclusion"].is_null())
    lacking = len(fields) - len(fields.filter(fields["has_td"]))
    both = fields.filter((pc.field("split") == "train") & pc.field("has_td") & pc.field("has_sens"))
    grid = snapshot.grid
    normals = grid.normals
    source = "the SUNY-IU normals"
    if grid.offset_db:
        source += f", placed by coordinate and moved by {grid.offset_db:+g} dB to an {grid.perimeter}'s scale"
    if lacking and len(both):
        both = both.sort_by("content").slice(0, MAX_FIELDS_FOR_NORMALS)
        normals = grid.normals + _offset_from_published_normals(snapshot, both)
        source = f"normals recovered from {len(both):,} training fields"
    intercept_db, slope_db_per_year = normals
    points = {"point": grid.numbers, "x_deg": grid.x_deg, "y_deg": grid.y_deg}
    table = pa.table(points | {"intercept_db": intercept_db, "slope_db_per_year": slope_db_per_year})
    notes = [f"{lacking:,} fields lack total deviations, which are derived with {source}."] if lacking else []
    return Built(table, facts={"source": source}, notes=notes)


def _offset_from_published_normals(snapshot: SiteSnapshot, fields: pa.Table) -> np.ndarray:
    """A row of intercepts and a row of slopes, by least squares. Sensitivity less TD is the device's own normal."""
    td_db, sens_db = (values.astype(float) for values in as_exported(snapshot, fields))
    age_years = np.asarray(fields["age_years"], float)
    # The device clips at "<0", so a point that was not seen says nothing of its normal.
    is_unseen = sens_db < 0
    offsets_db = np.ma.masked_where(is_unseen, sens_db - td_db - snapshot.grid.normal_db(age_years))
    age_by_point = np.ma.masked_where(is_unseen, np.broadcast_to(age_years[:, None], sens_db.shape))
    mean_age = age_by_point.mean(0).filled(0)
    centred_age = age_by_point - mean_age
    slope = np.zeros(len(snapshot.grid))
    if age_years.std() >= MIN_AGE_SPREAD_YEARS:
        slope = ((centred_age * offsets_db).sum(0) / (centred_age**2).sum(0)).filled(0)
    intercept = offsets_db.mean(0).filled(offsets_db.mean() if offsets_db.count() else 0) - slope * mean_age
    return np.stack([intercept, slope])


def as_exported(snapshot: SiteSnapshot, fields: pa.Table, prefix: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The TD and the sensitivities of fields on the site's grid, from the cache."""
    td_db, sens_db = np.hsplit(fetch(snapshot.site, "sap", fields, prefix), 2)
    return td_db[:, : len(snapshot.grid)], sens_db[:, : len(snapshot.grid)]


def read_normals(normals: Table) -> np.ndarray:
    """A row of intercepts and a row of slopes."""
    table = normals.read()
    return np.stack([table["intercept_db"], table["slope_db_per_year"]])


def field_values(snapshot: SiteSnapshot, rows: pa.Table, normals: np.ndarray, prefix: str = "") -> FieldValues:
    """The points of each row's field, from the cache. `prefix` goes before the names of the columns that find it."""
    has_field = np.asarray(rows[f"{prefix}slot"].is_valid())
    grid = snapshot.grid
    td, sens = np.full((2, len(rows), len(grid)), np.nan, np.float32)
    places = rows.select([f"{prefix}part", f"{prefix}slot"]).filter(has_field)
    td[has_field], sens[has_field] = as_exported(snapshot, places, prefix)
    derived = has_field & np.isnan(td[:, 0])
    td[derived] = sens[derived] - grid.normal_db(np.asarray(rows[f"{prefix}sap_age_years"])[derived], normals)
    return FieldValues(td_db=td, sens_db=sens, is_td_derived=derived)


def mean_deviation(rows: pa.Table, td_db: np.ndarray, grid: Grid) -> pa.ChunkedArray:
    """The device's MD, or else the weighted mean of TD."""
    return pc.coalesce(rows["md_db"], pa.array((td_db * grid.md_weights).sum(1), from_pandas=True))


def with_deviations(snapshot: SiteSnapshot, rows: pa.Table, normals: Table) -> pa.Table:
    """The rows with their fields' TD and MD, derived where the device gave none."""
    values = field_values(snapshot, rows, read_normals(normals))
    return with_columns(
        rows,
        td_derived=pa.array(values.is_td_derived),
        md_derived=rows["md_db"].is_null(),
        md_db=mean_deviation(rows, values.td_db, snapshot.grid),
        td_db=vectors(values.td_db),
    )
