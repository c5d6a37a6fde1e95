"""The files that the user has set aside, in a list, because they block the run and cannot be moved."""

import posixpath

from arcuate.assets.core import extracts
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.site import FEEDS
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.ingest.identity.lists import read_list
from arcuate.assets.ingest.parsing.batch import FileAccount
from arcuate.assets.ingest.parsing.files import ParsedFiles, joined
from arcuate.assets.ingest.parsing.records import left_unread
from arcuate.assets.ingest.readers.counting import count_records

REASON = "file_set_aside"


def listed(snapshot: SiteSnapshot) -> set[str]:
    """Their names, from exports/ down. An entry may also start at exports/, or give the whole path."""
    if __name__ not in snapshot.memo:
        entries = read_list(
            snapshot.site,
            "set_aside",
            lambda text: {name: text.get(name, str, required=True) for name in ("file", "reason")},
        )
        paths = (posixpath.normpath(cell.replace("\\", "/")) for cell in entries["file"].to_pylist())
        exports = f"{snapshot.site.exports}/"
        names = {path.removeprefix(exports).removeprefix("exports/") for path in paths}
        for feed in (feed for feed in FEEDS if extracts.name_of(feed) in names):
            raise ArcuateError(
                f"private/set_aside.csv names the query of exports.{feed}.source, and only files can be set aside. "
                "Take it off the list, and change the query in arcuate.toml."
            )
        snapshot.memo[__name__] = names
    return snapshot.memo[__name__]


def in_use(snapshot: SiteSnapshot, feed: str) -> list[ExportFile]:
    """The feed's other files."""
    return [file for file in snapshot.files[feed] if file.name not in listed(snapshot)]


def as_records(snapshot: SiteSnapshot, feed: str, names: list[str]) -> ParsedFiles:
    """As many records as each file seems to hold, so that they are counted. Nothing else is taken from it."""
    counts = {name: count_records(snapshot.site.exports / name).records for name in names}
    parts = [
        ParsedFiles(left_unread(name, REASON, feed, count), {name: FileAccount(REASON, rows=count)})
        for name, count in counts.items()
    ]
    return joined(parts, feed)


def not_found(snapshot: SiteSnapshot) -> list[str]:
    """The entries that name no export."""
    return sorted(listed(snapshot) - {file.name for files in snapshot.files.values() for file in files})
