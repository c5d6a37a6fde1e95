"""Reading a whole feed: its files are parsed or taken from the cache, and withdrawn patients dropped and counted."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.files import StoredFile, fingerprint
from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.site import FEEDS
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.ingest import photographs
from arcuate.assets.ingest.cache import parsed as cache
from arcuate.assets.ingest.identity import set_aside
from arcuate.assets.ingest.identity.agreement import ExportedIds
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.identity.withdrawal import without_withdrawn
from arcuate.assets.ingest.parsing import settings_check
from arcuate.assets.ingest.parsing.batch import FileAccount
from arcuate.assets.ingest.parsing.files import ParsedFiles, joined, parse_image_names
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.parsing.schemas import CODE_FEEDS, TEST_FEEDS
from arcuate.assets.ingest.sources.files import digest_of, is_image, is_table


@dataclass
class Feed:
    """One feed in one run. Nothing is read until it is asked for."""

    snapshot: SiteSnapshot
    name: str
    _cached: cache.Cached | None = field(default=None, init=False, repr=False)
    _identities: ParsedFiles | None = field(default=None, init=False, repr=False)

    @staticmethod
    def of(snapshot: SiteSnapshot, name: str) -> "Feed":
        """The one `Feed` of this name that all the steps of a run share, so that its files are read once."""
        feed_class = PhotosFeed if name == "photos" else Feed
        return snapshot.memo.setdefault(f"{__name__}/{name}", feed_class(snapshot, name))

    @property
    def files(self) -> list[ExportFile]:
        """Those that are read."""
        return set_aside.in_use(self.snapshot, self.name)

    def _aside(self, but: Collection[str] = ()) -> ParsedFiles:
        names = {file.name for file in self.snapshot.files[self.name]} - {file.name for file in self.files}
        counted = set_aside.as_records(self.snapshot, self.name, sorted(names.difference(but)))
        return without_withdrawn(counted, self.name, self.resolver)

    @property
    def resolver(self) -> IdentityResolver:
        return IdentityResolver.of(self.snapshot)

    @property
    def options(self) -> ParseOptions:
        """How its files are parsed. A slip in its settings raises here."""
        has_patients = any(is_table(file.name) for file in set_aside.in_use(self.snapshot, "patients"))
        options = ParseOptions.of(self.name, self.snapshot.settings, has_patients=has_patients)
        settings_check.require_sound(options)
        return options

    def _files_to_cache(self) -> list[ExportFile]:
        return self.files

    def cached(self) -> cache.Cached:
        """Its files in the cache, parsing those that are new."""
        if self._cached is None:
            self._cached = cache.refresh(self.snapshot.site, self._files_to_cache(), self.options, self.resolver)
        return self._cached

    def cache_files(self) -> list[StoredFile]:
        """The files that its records point into."""
        return self.cached().files

    def content_fingerprint(self, parsed: ParsedFiles) -> str:
        """A hash of what the files hold, whatever their names."""
        return fingerprint(sorted(entry.digest for entry in self.cached().entries.values()))

    def read(self) -> ParsedFiles:
        """Every record but the withdrawn, still with its source id."""
        parsed = joined([self._read_cached(), self._aside()], self.name)
        self._identities = _only_identities(parsed)
        return parsed

    def identities(self) -> ParsedFiles:
        """Only whose each record is. That is small, so `read` keeps it."""
        return self._identities or _only_identities(self.read())

    def _read_cached(self) -> ParsedFiles:
        return cache.load(self.snapshot.site, self.name, self.cached().entries)


def _only_identities(parsed: ParsedFiles) -> ParsedFiles:
    names = {"patient_id", "set_aside", "birth_date"}.intersection(parsed.records.column_names)
    return ParsedFiles(parsed.records.select(names), parsed.accounts)


class _PhotoTables(NamedTuple):
    """What the tables among the photographs say."""

    parsed: ParsedFiles  # without the withdrawn patients' records
    listed_images: set[str]  # the withdrawn patients' too


class PhotosFeed(Feed):
    """Only its DICOM files are cached. Which images the tables list is settled afresh on each run."""

    @cached_property
    def _tables(self) -> _PhotoTables:
        parsed = photographs.parse_tables(self.snapshot.site.exports, self.files, self.options)
        images = set(parsed.records["image"].drop_null().to_pylist())
        return _PhotoTables(parsed=without_withdrawn(parsed, self.name, self.resolver), listed_images=images)

    def _files_to_cache(self) -> list[ExportFile]:
        of_withdrawn = self._tables.listed_images - set(self._tables.parsed.records["image"].to_pylist())
        return [
            file for file in self.files if not (is_table(file.name) or is_image(file.name) or file.name in of_withdrawn)
        ]

    def cache_files(self) -> list[StoredFile]:
        return super().cache_files() + self._with_pixels.view_files

    def content_fingerprint(self, parsed: ParsedFiles) -> str:
        tables = [digest_of(self.snapshot.site.exports, file) for file in self.files if is_table(file.name)]
        pixels = parsed.records["pixels"].drop_null().to_pylist()
        return fingerprint(super().content_fingerprint(parsed), sorted(tables), sorted(pixels))

    def read(self) -> ParsedFiles:
        return self._with_pixels.parsed

    @cached_property
    def _with_pixels(self) -> photographs.WithPixels:
        listed, images = self._tables
        names = [file.name for file in self.files]
        by_name = parse_image_names([name for name in names if is_image(name) and name not in images], self.options)
        parsed = joined(
            [
                photographs.with_own_tags(listed, self._read_cached(), images),
                without_withdrawn(by_name, self.name, self.resolver),
                self._aside(but=images),  # a listed image's record is its row
            ],
            self.name,
        )
        on_disk = (file.name for file in self.snapshot.files[self.name])
        parsed.accounts = {name: FileAccount("listed image") for name in on_disk if name in images} | parsed.accounts
        return photographs.with_pixels(self.snapshot.site, parsed, self.options, set_aside.listed(self.snapshot))


def exported_ids(snapshot: SiteSnapshot) -> ExportedIds:
    """The ids of every record that is kept, and of every code."""
    resolver = IdentityResolver.of(snapshot)
    has_patients = False  # without them, the birth dates are those on the tests
    ids: dict[str, set[str]] = {}
    birth_dates: dict[str, str] = {}
    marks: set[str] = set()
    for name in FEEDS:
        parsed = Feed.of(snapshot, name).identities()
        marks.update(mark for account in parsed.accounts.values() for mark in account.withdrawal_marks)
        records = parsed.records
        if name not in CODE_FEEDS:
            records = records.filter(records["set_aside"].is_null())
        ids[name] = set(map(resolver.device_id, pc.unique(records["patient_id"]).drop_null().to_pylist()))
        if name == "patients" or (name in TEST_FEEDS and not has_patients):
            has_patients = has_patients or (name == "patients" and len(parsed.records) > 0)
            birth_dates |= _birth_dates(records, resolver)
    return ExportedIds(
        resolver,
        listed=ids["patients"],
        tested=set().union(*(ids[name] for name in TEST_FEEDS)),
        coded=set().union(*(ids[name] for name in CODE_FEEDS)),
        birth_dates=birth_dates,
        withdrawal_marks=marks,
    )


def _birth_dates(records: pa.Table, resolver: IdentityResolver) -> dict[str, str]:
    born = records.group_by("patient_id").aggregate([("birth_date", "min")]).drop_null()
    ids = born["patient_id"].to_pylist()
    days = born["birth_date_min"].cast(pa.string()).to_pylist()
    return dict(zip(map(resolver.device_id, ids), days, strict=True))


@contextmanager
def reading_ahead(snapshot: SiteSnapshot) -> Iterator[None]:
    """Parse new files into the cache on the other cores, while the caller loads its libraries on this one."""

    def refresh(name: str) -> None:
        with suppress(Exception):  # the feed's own step meets the same error, and reports it
            Feed.of(snapshot, name).cached()

    with suppress(Exception):
        IdentityResolver.of(snapshot)
    with ThreadPoolExecutor(2) as pool:
        for name in ("rnfl", "sap", "patients", "diagnoses", "procedures", "mrw"):
            pool.submit(refresh, name)
        yield
