"""What each of the user's lists held at the last run, so that none loses an entry unnoticed.

private/lists.json has a keyed hash of each entry, and never an id.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.parquet as pq

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import read_json, write_json
from arcuate.assets.core.snapshot import USER_LISTS, SiteSnapshot

_CURE = "Restore it. If this is meant, run with --accept-shrink."
_COMPLETE = "is_complete"  # in lists.json, once every list has been remembered
_REASONS = {"withdrawn": "withdrawn", "excluded": "manual_review"}  # each list's step in the attrition table
_READ_THIS_RUN = f"{__name__}/marks"  # in the snapshot's memo: each list's marks, until `remember` stores them


@dataclass(frozen=True)
class _Memory:
    """What private/lists.json holds."""

    marks: dict[str, list[str]]  # by list, a keyed hash of each entry
    is_complete: bool  # every list has been remembered, and not only the withdrawals


def _path(snapshot: SiteSnapshot) -> Path:
    return snapshot.site.private / "lists.json"


def _remembered(snapshot: SiteSnapshot) -> _Memory:
    cure = "Restore it from your backup. Or check that your lists are whole, and delete it."
    stored = read_json(_path(snapshot), cure)
    marks = {name: value for name, value in stored.items() if name != _COMPLETE}
    return _Memory(marks=marks, is_complete=_COMPLETE in stored)


def _store(snapshot: SiteSnapshot, memory: _Memory) -> None:
    write_json(_path(snapshot), memory.marks | {_COMPLETE: True} if memory.is_complete else memory.marks)


def _marks(snapshot: SiteSnapshot, name: str, entries: Iterable[object]) -> set[str]:
    key = snapshot.site.key()
    return {hashlib.blake2b(f"{name}:{entry}".encode(), key=key, digest_size=8).hexdigest() for entry in entries}


def require_no_loss(snapshot: SiteSnapshot, name: str, entries: Iterable[object]) -> None:
    """Stop unless the list still has all that it had, or the loss has been accepted."""
    marks = _marks(snapshot, name, entries)
    snapshot.memo.setdefault(_READ_THIS_RUN, {})[name] = sorted(marks)
    remembered = _remembered(snapshot).marks.get(name, [])
    if (lost := set(remembered) - marks) and not snapshot.accept_shrink:
        raise ArcuateError(
            f"{USER_LISTS[name]} has lost {len(lost):,} of the {len(remembered):,} entries "
            "that it had at the last run. " + _CURE
        )


def require_as_many_dropped(snapshot: SiteSnapshot, name: str, feed: str, dropped: int) -> None:
    """With no memory of a list, as in a site of format 1, go by what it dropped at the last publication."""
    attrition = snapshot.site.warehouse / "tables" / "attrition.parquet"
    if snapshot.accept_shrink or _remembered(snapshot).is_complete or not attrition.exists():
        return
    steps = [
        row
        for row in pq.ParquetFile(attrition).read().to_pylist()
        if (row["feed"], row["reason"]) == (feed, _REASONS[name])
    ]
    if steps and dropped < (before := min(row["records_in"] - row["records_out"] for row in steps)):
        raise ArcuateError(
            f"{USER_LISTS[name]} dropped {before:,} {feed} records at the last run, and now drops {dropped:,}. {_CURE}"
        )


def remember_withdrawn(snapshot: SiteSnapshot, ids: Iterable[str]) -> None:
    """Keep withdrawals as soon as they have dropped a record, even if the run goes on to fail."""
    before = _remembered(snapshot)
    marks = sorted({*before.marks.get("withdrawn", ()), *_marks(snapshot, "withdrawn", ids)})
    if not snapshot.is_trial and marks != before.marks.get("withdrawn", []):
        _store(snapshot, replace(before, marks=before.marks | {"withdrawn": marks}))


def remember(snapshot: SiteSnapshot) -> None:
    """Keep the lists that this run has read, for the next to be held against."""
    before = _remembered(snapshot)
    if snapshot.is_trial:
        return
    now = _Memory(marks=before.marks | snapshot.memo[_READ_THIS_RUN], is_complete=True)
    if now != before:
        _store(snapshot, now)
