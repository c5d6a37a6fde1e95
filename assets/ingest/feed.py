"""A whole feed down the street: its files parsed or taken from the cache, and the withdrawn dropped and counted."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.files import fingerprint
from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import FEEDS
from arcuate.assets.ingest import photographs
from arcuate.assets.ingest.cache import parsed as cache
from arcuate.assets.ingest.cache import views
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

    run: Run
    name: str

    @staticmethod
    def of(run: Run, name: str) -> "Feed":
        return run.shared.setdefault(f"feed/{name}", (PhotosFeed if name == "photos" else Feed)(run, name))

    @property
    def files(self) -> list[ExportFile]:
        return self.run.files[self.name]

    @property
    def resolver(self) -> IdentityResolver:
        return IdentityResolver.of(self.run)

    @property
    def options(self) -> ParseOptions:
        has_patients = any(is_table(file.name) for file in self.run.files["patients"])
        options = ParseOptions.of(self.name, self.run.settings, has_patients)
        settings_check.require_sound(options)
        return options

    def _files_to_cache(self) -> list[ExportFile]:
        return self.files

    def entries(self) -> dict[str, cache.Entry]:
        """Its files in the cache, parsing those that are new."""
        key = f"entries/{self.name}"
        if key not in self.run.shared:
            self.run.shared[key] = cache.refresh(self.run.site, self._files_to_cache(), self.options, self.resolver)
        return self.run.shared[key]

    def version(self) -> str:
        """Changes when the feed's records do."""
        parts = {name: (entry.part, entry.account.withdrawn) for name, entry in self.entries().items()}
        settings = self.run.settings.exports.model_dump(), self.options.needs_birth
        return fingerprint(parts, len(self.run.hidden_files[self.name]), settings, self.resolver.version)

    def content_fingerprint(self, parsed: ParsedFiles) -> str:
        """Of what the files hold, whatever their names."""
        return fingerprint(sorted(entry.digest for entry in self.entries().values()))

    def read(self) -> ParsedFiles:
        """Every record but the withdrawn, still with its source id."""
        return cache.load(self.run.site, self.name, self.entries())


class PhotosFeed(Feed):
    """Only its DICOM files are cached. Which images the tables list is settled afresh on each run."""

    @cached_property
    def _tables(self) -> tuple[ParsedFiles, set[str]]:
        """The tables' records, and every image that they list, the withdrawn patients' too."""
        parsed = photographs.parse_tables(self.run.site.exports, self.files, self.options)
        images = set(parsed.records["image"].drop_null().to_pylist())
        return without_withdrawn(parsed, self.name, self.resolver), images

    def _files_to_cache(self) -> list[ExportFile]:
        listed, images = self._tables
        of_withdrawn = images - set(listed.records["image"].to_pylist())
        return [
            file for file in self.files if not (is_table(file.name) or is_image(file.name) or file.name in of_withdrawn)
        ]

    def version(self) -> str:
        # A table may list an image that lies in another folder of exports/.
        elsewhere = sorted(self._tables[1] - {file.name for file in self.files})
        stamps = photographs.stamps_of(self.run.site.exports, elsewhere)
        return fingerprint(super().version(), self.files, stamps, views.epoch(self.run.site))

    def content_fingerprint(self, parsed: ParsedFiles) -> str:
        tables = [digest_of(self.run.site.exports, file) for file in self.files if is_table(file.name)]
        pixels = parsed.records["pixels"].drop_null().to_pylist()
        return fingerprint(super().content_fingerprint(parsed), sorted(tables), sorted(pixels))

    def read(self) -> ParsedFiles:
        return self._with_pixels

    @cached_property
    def _with_pixels(self) -> ParsedFiles:
        (listed, images), names = self._tables, [file.name for file in self.files]
        by_name = parse_image_names([name for name in names if is_image(name) and name not in images], self.options)
        parsed = joined(
            [
                photographs.with_own_tags(listed, super().read(), images),
                without_withdrawn(by_name, self.name, self.resolver),
            ],
            self.name,
        )
        parsed.accounts = {name: FileAccount("listed image") for name in names if name in images} | parsed.accounts
        return photographs.with_pixels(self.run.site, parsed, self.options)


def exported_ids(run: Run) -> ExportedIds:
    """The ids of every record that is kept, and of every code."""
    resolver, has_patients = IdentityResolver.of(run), False
    ids: dict[str, set[str]] = {}
    birth_dates: dict[str, str] = {}
    marks: set[str] = set()
    for name in FEEDS:
        parsed = Feed.of(run, name).read()
        marks.update(mark for account in parsed.accounts.values() for mark in account.withdrawal_marks)
        records = parsed.records.select({"patient_id", "set_aside", "birth_date"} & set(parsed.records.column_names))
        if name not in CODE_FEEDS:
            records = records.filter(records["set_aside"].is_null())
        ids[name] = set(map(resolver.device_id, pc.unique(records["patient_id"]).drop_null().to_pylist()))
        if name == "patients" or (name in TEST_FEEDS and not has_patients):
            has_patients = has_patients or (name == "patients" and len(parsed.records) > 0)
            birth_dates |= _birth_dates(records, resolver)
    tested, coded = (set().union(*(ids[name] for name in feeds)) for feeds in (TEST_FEEDS, CODE_FEEDS))
    return ExportedIds(resolver, ids["patients"], tested, coded, birth_dates, marks)


def _birth_dates(records: pa.Table, resolver: IdentityResolver) -> dict[str, str]:
    born = records.group_by("patient_id").aggregate([("birth_date", "min")]).drop_null()
    ids, days = born["patient_id"].to_pylist(), born["birth_date_min"].cast(pa.string()).to_pylist()
    return dict(zip(map(resolver.device_id, ids), days, strict=True))


@contextmanager
def reading_ahead(run: Run) -> Iterator[None]:
    """Parse new files into the cache on the other cores, while the caller loads its libraries on this one."""

    def refresh(name: str) -> None:
        with suppress(Exception):  # the feed's own step meets the same error, and reports it
            Feed.of(run, name).entries()

    with suppress(Exception):
        IdentityResolver.of(run)
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(refresh, name) for name in ("rnfl", "sap")]
        yield
        if not all(job.done() for job in jobs):
            import great_expectations  # noqa: F401  (seconds that the checks would otherwise spend later)
