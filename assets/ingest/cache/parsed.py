"""Each file is parsed once. The index says which part holds its records, under a keyed hash of its name."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace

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


@dataclass(frozen=True)
class Cached:
    """One feed's cache, as `refresh` left it."""

    entries: dict[str, Entry]  # by file name
    files: list[StoredFile]  # of their parts, named from the site's folder


def refresh(site: Site, files: list[ExportFile], options: ParseOptions, resolver: IdentityResolver) -> Cached:
    """Bring a feed's cache in line with its files and with the list of withdrawn patients."""
    folder = cache_folder(site, options.feed)
    version = fingerprint(options.settings.model_dump(), options.needs_birth, code_version(*READING_CODE))
    index = read_index(folder / "index.json")
    cached = index["files"] if index.get("version") == version else {}
    is_new_list = index.get("withdrawal_version") != resolver.withdrawal_version
    whole = _whole_parts(site, index["parts"] if cached else {})

    entries, digests = {}, {}
    for file in files:
        old = _entry(cached.get(resolver.pseudonym(file.name)))
        digest = old.digest if old and old.stamp == _stamp(file) else digest_of(site.exports, file)
        if old and old.digest == digest and old.part in whole and _can_reuse(old.account, is_new_list):
            entries[file.name] = replace(old, stamp=_stamp(file))
        else:
            digests[file.name] = digest

    kept = set(map(resolver.pseudonym, entries))
    to_sift = {stored["part"] for name, stored in cached.items() if name not in kept or is_new_list}
    if fresh := {file.name: file for file in files if file.name in digests}:
        log.info("%s: reading %d of %d files", options.feed, len(fresh), len(files))
        for name, part, account, stored_files in parts.parse_into_parts(site, list(fresh.values()), options):
            entries[name], whole[part] = Entry(_stamp(fresh[name]), digests[name], part, account), stored_files
            if resolver.withdrawn_ids:
                to_sift.add(part)
        require_unchanged(site.exports, list(fresh.values()))
    entries = dict(sorted(_sifted(site, options.feed, entries, to_sift, resolver).items()))

    used = {part: whole.get(part) or parts.files_of(site, options.feed, part) for part in _by_part(entries)}
    updated = {
        "version": version,
        "withdrawal_version": resolver.withdrawal_version,
        "files": {resolver.pseudonym(name): asdict(entry) for name, entry in entries.items()},
        "parts": used,
    }
    if fingerprint(updated) != fingerprint(index):
        write_index(folder / "index.json", updated)
    keep_only(folder, {"index.json", *(f"{part}{suffix}" for part in used for suffix in parts.SUFFIXES)})
    return Cached(entries, [file for stored_files in used.values() for file in stored_files])


def _whole_parts(site: Site, listed: dict[str, list]) -> dict[str, list[StoredFile]]:
    """The parts whose files are as they were written. The others are parsed again."""
    found = {part: [StoredFile.from_json(file) for file in files] for part, files in listed.items()}
    return {part: files for part, files in found.items() if all(file.is_intact(site.root) for file in files)}


def _can_reuse(account: FileAccount, is_new_list: bool) -> bool:
    may_have_returned = is_new_list and account.withdrawn > 0  # those dropped under another list of withdrawals
    return not account.needs and not may_have_returned


def _stamp(file: ExportFile) -> list[int]:
    return [file.size, file.modified_ns, file.changed_ns]


def _entry(stored: dict | None) -> Entry | None:
    if stored is None:
        return None
    return Entry(stored["stamp"], stored["digest"], stored["part"], FileAccount(**stored["account"]))


def _by_part(entries: dict[str, Entry]) -> dict[str, dict[str, FileAccount]]:
    accounts: dict[str, dict[str, FileAccount]] = defaultdict(dict)
    for name, entry in entries.items():
        accounts[entry.part][name] = entry.account
    return accounts


def _sifted(
    site: Site, feed: str, entries: dict[str, Entry], to_sift: set[str], resolver: IdentityResolver
) -> dict[str, Entry]:
    """The entries, once files that have gone and patients who have withdrawn are out of these parts."""
    entries = dict(entries)
    for part, accounts in _by_part(entries).items():
        if part in to_sift:
            stored = parts.read(site, feed, part)
            current = stored.filter(pc.is_in(stored["file"], pa.array(accounts)))
            left = without_withdrawn(ParsedFiles(current, accounts), feed, resolver)
            new_part = parts.rewrite(site, feed, left.records) if len(left.records) < len(stored) else part
            for name, account in left.accounts.items():
                entries[name] = replace(entries[name], part=new_part, account=account)
    return entries


def load(site: Site, feed: str, entries: dict[str, Entry]) -> ParsedFiles:
    """These entries' records, read from their parts."""
    return joined(
        [ParsedFiles(parts.read(site, feed, part), accounts) for part, accounts in _by_part(entries).items()], feed
    )
