"""Pairing scans with fields. That needs only the narrow columns; the profiles come last, in batches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from arcuate.assets.cohort import anatomy
from arcuate.assets.cohort.across_studies import facts_of_pairs
from arcuate.assets.cohort.deviations import field_values, read_normals, with_deviations
from arcuate.assets.core.duck import query
from arcuate.assets.core.expectations import expect
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table, matrix, vectors, with_columns
from arcuate.assets.ingest.cache.points import fetch
from arcuate.assets.studies.field import tables
from arcuate.assets.studies.field.study import FIELD
from arcuate.ml.geometry import grid

BATCH_ROWS = 8192


def pair_scans_with_fields(
    snapshot: SiteSnapshot, scans: Table, fields: Table, diagnoses: Table, normals: Table
) -> Built:
    settings = FIELD.settings(snapshot.settings)
    pairs = query(
        "field/pairs", field_rnfl=scans, field_sap=fields, eye_diagnoses=diagnoses, window_days=settings.window_days
    )
    pairs = with_deviations(snapshot, pairs, normals)
    checks = [expect(pairs, tables.PAIRS.schema)]

    def with_profiles() -> Iterator[pa.Table]:
        """The profiles pass through memory once, and the check of structure against function ends with them."""
        structure = [np.empty(0)]
        for start in range(0, len(pairs), BATCH_ROWS):
            batch = pairs.slice(start, BATCH_ROWS)
            if settings.input == "sectors":
                rnfl_um = anatomy.profiles_from_sectors(batch)
            else:
                rnfl_um = fetch(snapshot.site, "rnfl", batch, "rnfl_")
            structure.append(anatomy.hemiretina_difference(rnfl_um))
            yield with_columns(batch, rnfl_um=vectors(rnfl_um))
        function = anatomy.hemifield_difference(matrix(pairs["td_db"]))
        least = snapshot.settings.cohort.min_anatomy_records
        checks.append(anatomy.structure_function(pairs, np.concatenate(structure), function, least))

    return Built(with_profiles(), checks=checks, facts=facts_of_pairs(pairs))


def repeat_fields(snapshot: SiteSnapshot, fields: Table, normals: Table) -> Built:
    rows = query("field/repeats", field_sap=fields, max_days=FIELD.settings(snapshot.settings).window_days)
    second, first = (field_values(snapshot, rows, read_normals(normals), prefix)[0] for prefix in ("", "first_"))
    md_db, difference_db = (first + second) / 2 @ grid.MD_WEIGHTS, np.abs(second - first).mean(1)
    return Built(with_columns(rows, md_db=md_db, difference_db=difference_db))
