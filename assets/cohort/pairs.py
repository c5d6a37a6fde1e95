"""The two studies' pairs, and the usable fields. Pairing needs only the narrow columns; vectors come last."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from arcuate.assets.cohort import anatomy, schemas
from arcuate.assets.cohort.deviations import field_values, mean_deviation, read_normals
from arcuate.assets.core.duck import query
from arcuate.assets.core.expectations import expect
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import Schema
from arcuate.assets.core.store import Check, Output, Table, vectors
from arcuate.assets.ingest.cache.points import fetch
from arcuate.ml.geometry import circle

BATCH_ROWS = 8192


def profiles(run: Run, scans: pa.Table) -> np.ndarray:
    if run.settings.field.input == "sectors":
        return anatomy.profiles_from_sectors(scans)
    return fetch(run.site, "rnfl", scans, "rnfl_")


def _with(table: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _facts(pairs: pa.Table) -> dict[str, int]:
    by_split = {f"{item['values']}_pairs": item["counts"] for item in pairs["split"].value_counts().to_pylist()}
    return {"patients": pc.count_distinct(pairs["patient_key"]).as_py(), **dict(sorted(by_split.items()))}


def _version(pairs: pa.Table, schema: Schema, *more: object) -> str:
    """A version from the content, so that a change which leaves the pairs alone stops here."""
    digest = xxhash.xxh3_64(repr(more).encode())
    for column in schema:
        if column.name in pairs.column_names and not pa.types.is_fixed_size_list(column.type) and len(pairs):
            values = pairs[column.name].cast(pa.string()).fill_null("").combine_chunks()
            digest.update(pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), ",")[0].as_buffer())
    return digest.hexdigest()


def field_pairs(run: Run, rnfl: Table, sap: Table, diagnoses: Table, normals: Table) -> Output:
    settings = run.settings.field
    pairs = query(
        "field_pairs", field_rnfl=rnfl, field_sap=sap, eye_diagnoses=diagnoses, window_days=settings.window_days
    )
    age_normals = read_normals(normals)
    pairs, td = _with_deviations(run, pairs, age_normals)
    output = Output([], [expect(pairs, schemas.FIELD_PAIRS)], _facts(pairs))
    output.version = _version(
        pairs, schemas.FIELD_PAIRS, settings.input, pc.any(pairs["td_derived"]).as_py() and age_normals.tolist()
    )

    def batches() -> Iterator[pa.Table]:
        differences = [np.empty(0)]
        for start in range(0, len(pairs), BATCH_ROWS):
            batch = pairs.slice(start, BATCH_ROWS)
            rnfl_um = profiles(run, batch)
            differences.append(anatomy.hemiretina_difference(rnfl_um))
            yield _with(batch, rnfl_um=vectors(rnfl_um))
        least = run.settings.cohort.min_anatomy_records
        output.checks.append(
            anatomy.structure_function(pairs, np.concatenate(differences), anatomy.hemifield_difference(td), least)
        )

    output.data = batches()  # the profiles pass through memory once, and the check ends with them
    return output


def photo_pairs(run: Run, images: Table, scans: Table, sap: Table, diagnoses: Table, normals: Table) -> Output:
    pairs = query(
        "photo_pairs",
        photo_images=images,
        photo_scans=scans,
        photo_sap=sap,
        eye_diagnoses=diagnoses,
        window_months=run.settings.photo.window_months,
    )
    pairs = _in_one_layout(run, pairs)
    td, sens, _ = field_values(run, pairs, read_normals(normals))
    pairs = _with(pairs, md_db=mean_deviation(pairs, td), td_db=vectors(td), sens_db=vectors(sens))
    version = _version(pairs, schemas.PHOTO_PAIRS, xxhash.xxh3_64_hexdigest(td.tobytes() + sens.tobytes()))
    return Output(pairs, [expect(pairs, schemas.PHOTO_PAIRS)], _facts(pairs), version=version)


def _in_one_layout(run: Run, pairs: pa.Table) -> pa.Table:
    """The pairs, with the profile of each scan that has other sector bounds averaged again within the study's."""
    is_other = np.asarray(pairs["needs_averaging"], bool)
    if not is_other.any():
        return pairs
    others = pairs.filter(is_other)
    means = circle.sector_means(fetch(run.site, "rnfl", others, "rnfl_"), others["sector_layout"][0].as_py())
    columns = {}
    for name in circle.SECTORS:
        values = np.asarray(pairs[f"{name}_um"], float).copy()
        values[is_other] = np.where(np.isnan(values[is_other]), np.nan, means[name])
        columns[f"{name}_um"] = pa.array(values, from_pandas=True)
    return _with(pairs, **columns)


def usable_fields(run: Run, sap: Table, normals: Table) -> Output:
    fields = query("fields", field_sap=sap)
    return Output(_with_deviations(run, fields, read_normals(normals))[0])


def _with_deviations(run: Run, rows: pa.Table, age_normals: np.ndarray) -> tuple[pa.Table, np.ndarray]:
    """The rows with their fields' TD and MD, derived where the device gave none; and the TD as a matrix."""
    td, _, is_derived = field_values(run, rows, age_normals)
    derived = {"td_derived": pa.array(is_derived), "md_derived": rows["md_db"].is_null()}
    return _with(rows, **derived, md_db=mean_deviation(rows, td), td_db=vectors(td)), td


def one_split_each(splits: pa.Table) -> Check:
    twice = len(splits) - pc.count_distinct(splits["patient_key"]).as_py()
    cure = " The two studies' pairs were made under different settings. Run both again: arcuate run SITE"
    return Check("one_split_each", not twice, f"{twice:,} patients are in two splits." + cure * bool(twice))
