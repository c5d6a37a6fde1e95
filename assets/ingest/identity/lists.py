"""Reading the lists that the user edits. They fail closed: any doubt stops the run, or a withdrawal could be missed."""

import os
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.settings import FeedSettings
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import USER_LISTS
from arcuate.assets.ingest.parsing import layout, sheets, titles
from arcuate.assets.ingest.parsing.batch import Batch, FileAccount
from arcuate.assets.ingest.parsing.column_names import LIST_COLUMNS
from arcuate.assets.ingest.parsing.columns import TextColumns
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.readers import tables
from arcuate.assets.ingest.readers.refusals import NeedsSetting, Unreadable


def read_list(
    site: Site, name: str, values: Callable[[TextColumns], dict[str, pa.Array]], default: Path | None = None
) -> pa.Table:
    """A list's entries, as `values` parses them, with their `row`. An absent list has none."""
    shown = USER_LISTS[name]  # its path in the site, as messages give it
    options = ParseOptions(feed=name, settings=FeedSettings(), needs_birth=False)
    path = site.root / shown if os.path.lexists(site.root / shown) else default
    if misnamed := site.lookalikes(shown):
        raise ArcuateError(f"{misnamed[0]} is not read, and {shown} is not there. Save it as that, or move it away.")
    if path and not path.exists():
        raise ArcuateError(f"{shown} is a link to a file that is not there. Mend the link, or mount its drive.")
    try:
        text = TextColumns(_batches(path, shown, options) if path and path.stat().st_size else [], options)
        entries = pa.table(values(text) | {"row": text.rows})
    except NeedsSetting:
        raise ArcuateError(f"{shown}: the dates are ambiguous. Write them as YYYY-MM-DD.") from None
    except PermissionError:
        raise ArcuateError(f"{shown} may not be read by this user. Mend its permissions.") from None
    except (Unreadable, *tables.DAMAGE):
        header = ",".join(LIST_COLUMNS[name])
        raise ArcuateError(f"{shown} cannot be read. Save it as CSV with the header {header} at the top.") from None
    for place, problem in text.problems.items():
        raise ArcuateError(f"{shown}, row {text.rows[place]}: {problem}. Correct the row.")
    return entries


def _batches(path: Path, shown: str, options: ParseOptions) -> list[Batch]:
    (sheet,) = sheets.read_sheets(path, options)
    found = layout.match(sheet.header, options)
    if above := titles.records_above_header(sheet, found, options.feed):
        raise ArcuateError(
            f"{shown}, row {above[0]}: an entry stands above the header, as sorting the file leaves it. "
            "Move the header to the top."
        )
    # An id in a column without a heading would be missed, so those columns are read too.
    found.spare = {
        f"unnamed {place}": place for place, heading in enumerate(sheet.header) if not heading.strip() and place
    }
    batches = list(sheets.batches(sheet, found, file_name=shown, options=options, account=FileAccount()))
    for batch in batches:
        for name in found.spare:
            batch.flag(pc.match_substring_regex(batch.cells[name], r"\d"), "a cell has no heading; give each id a row")
    return batches
