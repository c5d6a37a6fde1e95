"""What changed since the last publication: who entered or left the cohort, and the metrics' history."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from arcuate.assets.core import store
from arcuate.assets.core.duck import query
from arcuate.assets.core.run import Run
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.publish.headline import headlines
from arcuate.assets.publish.metrics import Row

# For each side of a pair: its id column, and the table that says what became of that record.
_SIDES = {
    "field": (("oct_id", "field_rnfl"), ("sap_id", "field_sap")),
    "photo": (("photo_id", "photo_images"), ("oct_id", "photo_scans")),
}


def cohort_changes(run: Run, study: str, before: Path | None) -> list[Row]:
    (first, first_table), (second, second_table) = _SIDES[study]
    columns, names = (["pair_id", "patient_key", first, second], ["pair_id", "patient_key", "first_id", "second_id"])
    now = store.require(run.site, f"{study}_pairs").read(columns).rename_columns(names)
    old = (
        pq.ParquetFile(before / f"{study}_pairs.parquet").read(columns).rename_columns(names)
        if before
        else now.slice(0, 0)
    )
    resolver = IdentityResolver.of(run)
    merged = [key for key, person in resolver.merged_keys().items() if key != person]
    return query(
        "cohort_changes",
        study=study,
        old_pairs=old,
        new_pairs=now,
        first_records=store.require(run.site, first_table),
        second_records=store.require(run.site, second_table),
        withdrawn=pa.table({"key": pa.array(resolver.withdrawn_keys(), pa.string())}),
        merged=pa.table({"key": pa.array(merged, pa.string())}),
    ).to_pylist()


def extended_history(history: list[Row], study: str, metrics: list[Row], published_at: str) -> list[Row]:
    """The history with the study's headline rows, unless they are those that it ends with."""

    def identity(rows: list[Row]) -> list[tuple]:
        return [(row["model_version"], row["cohort_fingerprint"], row["is_champion"]) for row in rows]

    new, own = headlines(study, metrics), [row for row in history if row["study"] == study]
    last = [row for row in own if row["published_at"] == own[-1]["published_at"]]
    return (
        history
        if identity(new) == identity(last)
        else history + [row | {"study": study, "published_at": published_at} for row in new]
    )
