"""Pairing scans with fields. That needs only the narrow columns; the profiles come last, in batches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from arcuate.assets.cohort import anatomy, carried
from arcuate.assets.cohort.across_studies import facts_of_pairs
from arcuate.assets.cohort.deviations import field_values, read_normals, with_deviations
from arcuate.assets.core.duck import query
from arcuate.assets.core.expectations import expect
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table, matrix, vectors, with_columns
from arcuate.assets.ingest.cache.points import fetch
from arcuate.assets.studies.field import tables
from arcuate.assets.studies.field.study import FIELD

BATCH_ROWS = 16_384


def pair_scans_with_fields(
    snapshot: SiteSnapshot, scans: Table, fields: Table, diagnoses: Table, normals: Table
) -> Built:
    """Each usable RNFL scan with the same eye's nearest usable field, if one lies within the window."""
    settings = FIELD.settings(snapshot.settings)
    pairs = query(
        "field/pairs", field_rnfl=scans, field_sap=fields, eye_diagnoses=diagnoses, window_days=settings.window_days
    )
    pairs = with_deviations(snapshot, pairs, normals)
    checks = [expect(pairs, tables.PAIRS.schema)]

    def with_profiles() -> Iterator[pa.Table]:
        """The profiles pass through memory once, and the check of structure against function ends with them."""
        rnfl_differences_um = [np.empty(0)]
        for start in range(0, len(pairs), BATCH_ROWS):
            batch = pairs.slice(start, BATCH_ROWS)
            if settings.input == "sectors":
                rnfl_um = anatomy.profiles_from_sectors(batch)
            else:
                rnfl_um = fetch(snapshot.site, "rnfl", batch, prefix="rnfl_")
            rnfl_differences_um.append(anatomy.hemiretina_difference(rnfl_um))
            yield with_columns(batch, rnfl_um=vectors(rnfl_um))
        checks.append(
            anatomy.structure_function(
                pairs,
                rnfl_difference_um=np.concatenate(rnfl_differences_um),
                td_difference_db=anatomy.hemifield_difference(matrix(pairs["td_db"]), snapshot.grid),
                min_records=snapshot.settings.cohort.min_anatomy_records,
            )
        )

    return carried.as_columns(Built(with_profiles(), checks=checks, facts=facts_of_pairs(pairs)), scans, fields)


def repeat_fields(snapshot: SiteSnapshot, fields: Table, normals: Table) -> Built:
    """Fields of one eye taken close together, and how far they differ: the test's own noise."""
    rows = query("field/repeats", field_sap=fields, max_days=FIELD.settings(snapshot.settings).window_days)
    age_normals = read_normals(normals)
    first_db = field_values(snapshot, rows, age_normals, prefix="first_").td_db
    second_db = field_values(snapshot, rows, age_normals).td_db
    md_db = (first_db + second_db) / 2 @ snapshot.grid.md_weights
    difference_db = np.abs(second_db - first_db).mean(1)
    return Built(with_columns(rows, md_db=md_db, difference_db=difference_db))
