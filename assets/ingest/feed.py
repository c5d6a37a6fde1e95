"""A whole feed: every file's rows, with the withdrawn dropped and counted."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from assets.core.files import file_fingerprint, fingerprint
from assets.core.run import Run
from assets.ingest import cache, photos, reading
from assets.ingest.batch import Options
from assets.ingest.cache import Entry
from assets.ingest.door import Door
from assets.ingest.reading import Outcome, Reading


@dataclass
class Feed:
    name: str
    rows: pa.Table  # with source ids
    withdrawn: int
    outcomes: dict[str, Outcome]
    fingerprint: str  # of what the files hold, whatever their names


def options_of(run: Run, feed: str) -> Options:
    has_patients = any(reading.is_table(file.name) for file in run.files["patients"])
    options = Options.of(feed, run.settings, has_patients)
    reading.check_options(options)
    return options


def _refreshed(run: Run, feed: str, door: Door) -> tuple[dict[str, Entry], Reading]:
    """The cached files, and the photo manifests, which are read afresh."""
    if f"feed/{feed}" not in run.shared:
        files, options = run.files[feed], options_of(run, feed)
        listed = Reading(reading.joined([], feed))
        if feed == "photos":
            listed = photos.read_manifests(run.site.exports, files, options)
            spoken_for = {*listed.outcomes, *listed.rows["image"].to_pylist()}
            files = [file for file in files if file.name not in spoken_for]
        run.shared[f"feed/{feed}"] = cache.refresh(run.site, files, options, door), listed
    return run.shared[f"feed/{feed}"]


def version(run: Run, feed: str) -> str:
    """Changes when the feed's rows do. Finding out parses any new file."""
    door = Door.of(run)
    entries, _ = _refreshed(run, feed, door)
    held = {name: (entry.part, entry.withdrawn) for name, entry in entries.items()}
    images = (run.files[feed], cache.epoch(run.site)) if feed == "photos" else None
    return fingerprint(held, images, run.settings.exports.model_dump(), options_of(run, feed).needs_birth, door.version)


def read(run: Run, feed: str) -> Feed:
    door = Door.of(run)
    entries, listed = _refreshed(run, feed, door)
    withdrawn = door.is_withdrawn(listed.rows["patient_id"])
    rows = pa.concat_tables([cache.rows_of(run.site, feed, entries), listed.rows.filter(pc.invert(withdrawn))])
    outcomes = {name: entry.outcome for name, entry in entries.items()} | listed.outcomes
    digests = [entry.digest for entry in entries.values()]
    if feed == "photos":
        rows, needs = photos.decode(run.site, rows, options_of(run, feed))
        outcomes |= {image: Outcome("image", needs=need) for image, need in needs.items()}
        digests += [file_fingerprint(run.site.exports / name) for name in listed.outcomes]
        digests += map(str, rows["pixels"].drop_null().to_pylist())
    count = sum(entry.withdrawn for entry in entries.values()) + (pc.sum(withdrawn).as_py() or 0)
    return Feed(feed, rows, count, outcomes, fingerprint(sorted(digests)))


@contextmanager
def reading_ahead(run: Run) -> Iterator[None]:
    """Parse new files into the cache on the other cores, while the caller loads its libraries on this one."""

    def refresh(feed: str) -> None:
        with suppress(Exception):  # the feed's own step meets the same error, and reports it
            _refreshed(run, feed, Door.of(run))

    with suppress(Exception):
        Door.of(run)
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(refresh, feed) for feed in ("rnfl", "sap")]
        yield
        if not all(job.done() for job in jobs):
            import great_expectations  # noqa: F401  (seconds that the checks would otherwise spend later)
