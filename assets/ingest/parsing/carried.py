"""The site's own columns, which a feed's `carry` names. Each record keeps them as text, in one map."""

import re

import numpy as np
import pyarrow as pa

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.schema import TEXT, TEXT_BY_NAME
from arcuate.assets.ingest.parsing import cells
from arcuate.assets.ingest.parsing.column_names import COLUMNS
from arcuate.assets.ingest.parsing.columns import TextColumns
from arcuate.assets.ingest.parsing.options import ParseOptions

_IDENTIFYING_COLUMNS = ("patient_id", "person_id", "person_source_value", "birth_date", "file")
_IDENTIFYING_HEADING = re.compile(
    r"id|ssn|(pat|patient)?(first|last|given|family|middle|full|sur|fore)?name|(nhs|hospital|record)(no|number)"
    r"|(day|month|year)ofbirth|(email|street|home)?address|email|(tele)?phone(no|number)?|(post|postal|zip)code|zip"
)


def require_no_identifier(options: ParseOptions) -> None:
    """What is carried is published with the pairs."""
    known, mapped = COLUMNS[options.feed], options.settings.columns
    headings = (
        heading
        for name in _IDENTIFYING_COLUMNS
        for heading in (name, mapped.get(name, name), *known.get(name, "").split())
    )
    identifying = set(map(cells.squashed, headings))
    for heading in options.settings.carry.values():
        if cells.squashed(heading) in identifying or _IDENTIFYING_HEADING.fullmatch(cells.squashed(heading)):
            raise ArcuateError(
                f'arcuate.toml, exports.{options.feed}.carry: "{heading}" would identify patients in the published '
                "tables. Take it out."
            )


def values(text: TextColumns) -> pa.Array:
    """For each record, those of its carried cells that are filled; null if none is."""
    names = [name for name in sorted(text.options.settings.carry) if cells.carried(name) in text.cells]
    if not names:
        return pa.nulls(len(text.rows), TEXT_BY_NAME)
    # "None" is an answer here, as to the question of a patient's surgery.
    columns = (cells.Distinct(text.cells[cells.carried(name)], missing=cells.MISSING - {"none"}) for name in names)
    words = np.column_stack([np.array(column.texts, object)[column.places] for column in columns])
    is_filled = words.astype(bool)
    starts = np.concatenate([[0], is_filled.sum(1).cumsum()])
    return pa.MapArray.from_arrays(
        pa.array(starts, pa.int32()),
        pa.array(names).take(is_filled.nonzero()[1]),
        pa.array(words[is_filled], TEXT),
        mask=pa.array(~is_filled.any(1)),
    )
