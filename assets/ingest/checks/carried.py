"""The values of the site's own columns, which are published with the pairs."""

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.ingest.identity.resolver import MIN_UNMISTAKABLE_ID
from arcuate.assets.ingest.identity.spoiled import without_case_or_zeros
from arcuate.assets.ingest.parsing.options import ParseOptions


def require_values(records: pa.Table, options: ParseOptions) -> None:
    """Stop at a column that holds the patients' ids; or that no file has, as it is then misspelt."""
    for name, heading in options.settings.carry.items():
        place, kept = f"arcuate.toml, exports.{options.feed}.carry", records.filter(records["set_aside"].is_null())
        filled = pa.table(
            {"id": kept["patient_id"], "value": pc.map_lookup(kept["carried"], name, "first")}
        ).drop_null()
        if len(kept) and not len(filled):
            raise ArcuateError(
                f'{place}: no table has a value under the heading "{heading}". Correct it, or take it out.'
            )
        if _holds_ids(filled.group_by(["id", "value"]).aggregate([])):
            raise ArcuateError(f'{place}: "{heading}" holds patients\' ids, which would be published. Take it out.')


def _holds_ids(rows: pa.Table) -> bool:
    """A long id inside any value, or a short one as most."""
    found = [(row["id"].lower(), row["value"].lower()) for row in rows.to_pylist()]
    same = sum(without_case_or_zeros(source_id) == without_case_or_zeros(value) for source_id, value in found)
    return same > max(len(found) / 2, 2) or any(
        len(one) >= MIN_UNMISTAKABLE_ID and one in value for one, value in found
    )
