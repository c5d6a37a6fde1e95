"""The lists that the user edits. One bad row stops the run: a withdrawal must never be missed."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from assets.core.errors import ArcuateError
from assets.core.run import USER_LISTS
from assets.core.settings import FeedSettings
from assets.core.site import Site
from assets.ingest import layout
from assets.ingest.batch import Batch, NeedsSetting, Options, Unreadable
from assets.ingest.readers import plain, tables
from assets.ingest.typed import Cells


def read_list(
    site: Site, name: str, columns: Callable[[Cells], dict[str, pa.Array]], default: Path | None = None
) -> pa.Table:
    """A list's rows, as `columns` parses them. An absent list has none."""
    shown, options = USER_LISTS[name], Options(name, FeedSettings(), needs_birth=False)
    path = site.root / shown if (site.root / shown).exists() else default
    try:
        batches: list[Batch] = []
        for sheet in plain.sheets(path, options) if path and path.stat().st_size else []:
            batches += plain.batches(sheet, layout.match(sheet.header, options), shown, options)
        read = Cells(batches, options)
        table = pa.table(columns(read) | {"row": read.rows})
    except NeedsSetting:
        raise ArcuateError(f"{shown}: the dates are ambiguous. Write them as YYYY-MM-DD.") from None
    except (Unreadable, *tables.DAMAGE):
        header = ",".join(layout.NAMES[name])
        raise ArcuateError(f"{shown} cannot be read. Save it as CSV with the header {header}.") from None
    for place, problem in read.problems.items():
        raise ArcuateError(f"{shown}, row {read.rows[place]}: {problem}. Correct the row.")
    return table
