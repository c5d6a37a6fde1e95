"""Each file is parsed once. The index says which part holds its records, under a keyed hash of its name."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.errors import log
from arcuate.assets.core.files import StoredFile, code_version, fingerprint, keep_only, read_index, write_index
from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.site import Site
from arcuate.assets.ingest.cache import parts
from arcuate.assets.ingest.cache.points import READING_CODE, cache_folder
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.identity.withdrawal import without_withdrawn
from arcuate.assets.ingest.parsing.batch import FileAccount
from arcuate.assets.ingest.parsing.files import ParsedFiles, joined
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.sources.files import digest_of, require_unchanged


@dataclass(frozen=True)
class Entry:
    """What the index knows of one export."""

    stamp: list[int]  # the file's size and times
    digest: str
    part: str
    account: FileAccount

    @classmethod
    def from_json(cls, stored: dict) -> Self:
        account = FileAccount(**stored["account"])
        return cls(stamp=stored["stamp"], digest=stored["digest"], part=stored["part"], account=account)


@dataclass(frozen=True)
class Cached:
    """One feed's cache, as `refresh` remaining it."""

    entries: dict[str, Entry]  # by file name
    files: list[StoredFile]  # of their parts, named from the site's folder


@dataclass(frozen=True)
class _Index:
    """A feed's index.json."""

    version: str = ""  # of the settings and the code that parsed the files
    withdrawal_version: str = ""
    files: dict[str, Entry] = field(default_factory=dict)  # by a keyed hash of the file's name
    parts: dict[str, list[StoredFile]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, version: str) -> Self:
        """Empty unless it is of this version, so that every file is parsed again."""
        stored = read_index(path)
        if stored.get("version") != version:
            return cls()
        return cls(
            version=version,
            withdrawal_version=stored["withdrawal_version"],
            files={key: Entry.from_json(entry) for key, entry in stored["files"].items()},
            parts={part: list(map(StoredFile.from_json, files)) for part, files in stored["parts"].items()},
        )


def refresh(site: Site, files: list[ExportFile], options: ParseOptions, resolver: IdentityResolver) -> Cached:
    """Bring a feed's cache in line with its files and with the list of withdrawn patients."""
    folder = cache_folder(site, options.feed)
    version = fingerprint(options.settings.model_dump(), options.needs_birth, code_version(*READING_CODE))
    index = _Index.read(folder / "index.json", version)
    withdrawals_changed = index.withdrawal_version != resolver.withdrawal_version
    intact_parts = _intact_parts(site, index.parts)

    entries: dict[str, Entry] = {}
    new_digests: dict[str, str] = {}  # of the files that must be parsed
    for file in files:
        old = index.files.get(resolver.pseudonym(file.name))
        digest = old.digest if old and old.stamp == _stamp(file) else digest_of(site.exports, file)
        if old and old.digest == digest and old.part in intact_parts and _can_reuse(old.account, withdrawals_changed):
            entries[file.name] = replace(old, stamp=_stamp(file))
        else:
            new_digests[file.name] = digest

    reused = set(map(resolver.pseudonym, entries))
    parts_to_purge = {entry.part for key, entry in index.files.items() if key not in reused or withdrawals_changed}
    if new_files := {file.name: file for file in files if file.name in new_digests}:
        log.info("%s: reading %d of %d files", options.feed, len(new_files), len(files))
        for part in parts.parse_into_parts(site, list(new_files.values()), options):
            intact_parts[part.name] = part.files
            for name, account in part.accounts.items():
                stamp = _stamp(new_files[name])
                entries[name] = Entry(stamp=stamp, digest=new_digests[name], part=part.name, account=account)
            if resolver.withdrawn_ids:
                parts_to_purge.add(part.name)
        require_unchanged(site.exports, list(new_files.values()))
    entries = _purge_parts(site, options.feed, entries, parts_to_purge=parts_to_purge, resolver=resolver)
    entries = dict(sorted(entries.items()))

    used = {part: intact_parts.get(part) or parts.files_of(site, options.feed, part) for part in _by_part(entries)}
    updated = _Index(
        version=version,
        withdrawal_version=resolver.withdrawal_version,
        files={resolver.pseudonym(name): entry for name, entry in entries.items()},
        parts=used,
    )
    if updated != index:
        write_index(folder / "index.json", asdict(updated))
    keep_only(folder, {"index.json", *(f"{part}{suffix}" for part in used for suffix in parts.SUFFIXES)})
    return Cached(entries, [file for stored_files in used.values() for file in stored_files])


def _intact_parts(site: Site, listed: dict[str, list[StoredFile]]) -> dict[str, list[StoredFile]]:
    """The parts whose files are as they were written. The others are parsed again."""
    return {part: files for part, files in listed.items() if all(file.is_intact(site.root) for file in files)}


def _can_reuse(account: FileAccount, withdrawals_changed: bool) -> bool:
    may_have_returned = withdrawals_changed and account.withdrawn > 0  # those dropped under the earlier list
    return not account.needs and not may_have_returned


def _stamp(file: ExportFile) -> list[int]:
    return [file.size, file.modified_ns, file.changed_ns]


def _by_part(entries: dict[str, Entry]) -> dict[str, dict[str, FileAccount]]:
    accounts: dict[str, dict[str, FileAccount]] = defaultdict(dict)
    for name, entry in entries.items():
        accounts[entry.part][name] = entry.account
    return accounts


def _purge_parts(
    site: Site, feed: str, entries: dict[str, Entry], *, parts_to_purge: set[str], resolver: IdentityResolver
) -> dict[str, Entry]:
    """Rewrite these parts without the files that have gone and the patients who have withdrawn. Gives the entries."""
    entries = dict(entries)
    for part, accounts in _by_part(entries).items():
        if part in parts_to_purge:
            stored = parts.read(site, feed, part)
            current = stored.filter(pc.is_in(stored["file"], pa.array(accounts)))
            remaining = without_withdrawn(ParsedFiles(current, accounts), feed, resolver)
            new_part = parts.rewrite(site, feed, remaining.records) if len(remaining.records) < len(stored) else part
            for name, account in remaining.accounts.items():
                entries[name] = replace(entries[name], part=new_part, account=account)
    return entries


def load(site: Site, feed: str, entries: dict[str, Entry]) -> ParsedFiles:
    """These entries' records, read from their parts."""
    return joined(
        [ParsedFiles(parts.read(site, feed, part), accounts) for part, accounts in _by_part(entries).items()], feed
    )
