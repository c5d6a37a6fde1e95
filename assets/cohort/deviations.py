"""A field's total deviations: the device's, or derived from its sensitivities and the age normals."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table, vectors, with_columns
from arcuate.assets.ingest.cache.points import fetch
from arcuate.ml.geometry import grid

MAX_FIELDS_FOR_NORMALS = 20_000
MIN_AGE_SPREAD_YEARS = 5
N_POINTS = len(grid.POINTS)


def recover_normals(snapshot: SiteSnapshot, sap: Table) -> Built:
    """The device's own normals where training patients reveal them, as databases differ by about 2 dB."""
    fields = sap.read(["exclusion", "split", "has_td", "has_sens", "part", "slot", "age_years", "content"])
    fields = fields.filter(fields["exclusion"].is_null())
    lacking = len(fields) - len(fields.filter(fields["has_td"]))
    both = fields.filter((pc.field("split") == "train") & pc.field("has_td") & pc.field("has_sens"))
    normals, source = grid.NORMALS, "the SUNY-IU normals"
    if lacking and len(both):
        both = both.sort_by("content").slice(0, MAX_FIELDS_FOR_NORMALS)
        td, sens = np.hsplit(fetch(snapshot.site, "sap", both).astype(float), 2)
        age = np.asarray(both["age_years"], float)
        # The device clips at "<0", so a point that was not seen says nothing of its normal.
        offsets = np.ma.masked_where(sens < 0, sens - td - grid.normal_db(age))
        centred = np.ma.masked_where(sens < 0, np.broadcast_to(age[:, None], sens.shape))
        mean_age = centred.mean(0).filled(0)
        centred = centred - mean_age
        slope = np.zeros(N_POINTS)
        if age.std() >= MIN_AGE_SPREAD_YEARS:
            slope = ((centred * offsets).sum(0) / (centred**2).sum(0)).filled(0)
        intercept = offsets.mean(0).filled(offsets.mean() if offsets.count() else 0) - slope * mean_age
        normals, source = (
            grid.NORMALS + np.stack([intercept, slope]),
            f"normals recovered from {len(both):,} training fields",
        )
    table = pa.table({"point": grid.POINTS, "intercept_db": normals[0], "slope_db_per_year": normals[1]})
    notes = [f"{lacking:,} fields lack total deviations, which are derived with {source}."] if lacking else []
    return Built(table, facts={"source": source}, notes=notes)


def read_normals(normals: Table) -> np.ndarray:
    """A row of intercepts and a row of slopes."""
    table = normals.read()
    return np.stack([table["intercept_db"], table["slope_db_per_year"]])


def field_values(
    snapshot: SiteSnapshot, rows: pa.Table, normals: np.ndarray, prefix: str = ""
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's TD and sensitivities, NaN if it has no field, and whether its TD was derived."""
    has_field = np.asarray(rows[f"{prefix}slot"].is_valid())
    values = np.full((len(rows), 2 * N_POINTS), np.nan, np.float32)
    values[has_field] = fetch(snapshot.site, "sap", rows.filter(has_field), prefix)
    td, sens = np.hsplit(values, 2)
    derived = has_field & np.isnan(td[:, 0])
    td[derived] = sens[derived] - grid.normal_db(np.asarray(rows[f"{prefix}sap_age_years"])[derived], normals)
    return td, sens, derived


def mean_deviation(rows: pa.Table, td_db: np.ndarray) -> pa.ChunkedArray:
    """The device's MD, or else the weighted mean of TD."""
    return pc.coalesce(rows["md_db"], pa.array((td_db * grid.MD_WEIGHTS).sum(1), from_pandas=True))


def with_deviations(snapshot: SiteSnapshot, rows: pa.Table, normals: Table) -> pa.Table:
    """The rows with their fields' TD and MD, derived where the device gave none."""
    td_db, _, is_derived = field_values(snapshot, rows, read_normals(normals))
    return with_columns(
        rows,
        td_derived=pa.array(is_derived),
        md_derived=rows["md_db"].is_null(),
        md_db=mean_deviation(rows, td_db),
        td_db=vectors(td_db),
    )
