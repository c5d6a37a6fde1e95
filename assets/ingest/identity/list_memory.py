"""What each of the user's lists held at the last run, so that none loses an entry unnoticed.

private/lists.json has a keyed hash of each entry, and never an id.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import pyarrow.parquet as pq

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import read_json, write_json
from arcuate.assets.core.run import USER_LISTS, Run


def _path(run: Run) -> Path:
    return run.site.private / "lists.json"


def require_no_loss(run: Run, name: str, entries: Iterable[object]) -> None:
    """Stop unless the list still has all that it had, or the loss has been accepted."""
    key = run.site.key()
    marks = {hashlib.blake2b(f"{name}:{entry}".encode(), key=key, digest_size=8).hexdigest() for entry in entries}
    run.shared.setdefault("list_entries", {})[name] = sorted(marks)
    remembered = read_json(_path(run), {}).get(name)
    if remembered is None and name == "withdrawn" and not marks and _has_dropped_records(run):
        loss = "is empty or gone, but the last run dropped records for it"
    elif lost := set(remembered or ()) - marks:
        loss = f"has lost {len(lost):,} of the {len(remembered):,} entries that it had at the last run"
    else:
        return
    if not run.accept_shrink:
        raise ArcuateError(f"{USER_LISTS[name]} {loss}. Restore it. If this is meant, run with --accept-shrink.")


def _has_dropped_records(run: Run) -> bool:
    feeds = run.site.warehouse / "tables" / "feeds.parquet"
    return feeds.exists() and any(pq.ParquetFile(feeds).read(["withdrawn"])["withdrawn"].to_pylist())


def remember(run: Run) -> None:
    """Keep the lists that this run has read, for the next to be held against."""
    before = read_json(_path(run), {})
    if not run.is_trial and (now := before | run.shared["list_entries"]) != before:
        write_json(_path(run), now)
