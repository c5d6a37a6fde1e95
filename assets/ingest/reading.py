"""Choosing the reader for each file. Whatever goes wrong with one file stays with that file."""

import errno
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from assets.core.errors import ArcuateError
from assets.core.schema import arrow_schema
from assets.ingest import layout, typed
from assets.ingest.batch import MAX_FILE_BYTES, NeedsSetting, Options, OtherKind, Record, Unreadable, batch_of
from assets.ingest.readers import dicom, perimetry, plain, tables, vol
from assets.ingest.schemas import PARSED

_HEYEX = "export the circle scan as .vol, or HEYEX's RNFL and BMO-MRW tables"
_OTHER_KINDS = {
    ".e2e": f"a Heidelberg .e2e file; {_HEYEX}",
    ".sdb": f"a Heidelberg database file; {_HEYEX}",
    ".fda": "another maker's OCT, which is not supported",
    ".fds": "another maker's OCT, which is not supported",
    ".pdf": "a printout; export the values as a table, DICOM or XML",
}
_NOTES = re.compile(r"(readme|license|licence|notes?)(\.(txt|md))?|.*\.md", re.IGNORECASE)
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EMFILE, errno.ESTALE)
_FORMATS = {
    "sap": "a table, DICOM OPV or XML",
    "rnfl": "a table or a .vol circle scan",
    "photos": "a table, JPEG, PNG, TIFF or DICOM",
}


@dataclass
class Outcome:
    """What became of one file, beyond its rows."""

    kind: str = "table"
    other: str = ""  # why it is not this feed's kind of file
    needs: str = ""  # the setting that it waits for


@dataclass
class Reading:
    rows: pa.Table
    outcomes: dict[str, Outcome] = field(default_factory=dict)


def _device_reader(path: Path, options: Options) -> tuple[str, Callable[[Path], list[Record]]]:
    feed, suffix = options.feed, path.suffix.lower()
    if suffix in _OTHER_KINDS:
        raise OtherKind(_OTHER_KINDS[suffix])
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Unreadable(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB; export fewer tests a file")
    if feed == "sap" and suffix == ".xml":
        return "XML", perimetry.read_xml
    if feed == "rnfl" and suffix == ".vol":
        return ".vol", vol.read_vol
    if dicom.is_dicom(path):
        if feed == "sap":
            return "DICOM", perimetry.read_dicom
        if feed == "photos":
            return "DICOM", lambda path: [dicom.photograph_record(path)]
        if feed in ("rnfl", "mrw"):
            raise OtherKind(f"a DICOM object; {_HEYEX}")
    raise Unreadable(f"the file is not {_FORMATS.get(feed, 'a table')}; convert it or move it out of the feed")


def _named_records(name: str, options: Options) -> list[Record]:
    """An image that no table lists, by the pattern for file names."""
    pattern = options.settings.file_pattern
    found = re.search(pattern, name.removeprefix("photos/")) if pattern else None
    if not found:
        cause = "its name does not fit file_pattern" if pattern else "file_pattern is not set"
        raise Unreadable(f"no table lists the image and {cause}; add its row, or set the pattern")
    return [found.groupdict()]


def check_options(options: Options) -> None:
    layout.check_mapping(options)
    if options.feed == "photos" and options.settings.file_pattern:
        try:
            groups = set(re.compile(options.settings.file_pattern).groupindex)
        except re.error:
            groups = set()
        if not groups >= {"patient_id", "eye", "date"}:
            raise ArcuateError(
                "arcuate.toml, exports.photos.file_pattern: it must be a regular expression with the groups "
                r"patient_id, eye and date, such as '(?P<patient_id>\d+)_(?P<eye>O[DS])_(?P<date>\d{8})'."
            )


def _problem(error: Exception) -> str:
    if isinstance(error, MemoryError | ImportError) or getattr(error, "errno", None) in _MACHINE_FAULTS:
        raise error  # the machine's fault and not the file's, so it must not be remembered as unreadable
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, PermissionError):
        return "the file may not be read by this user; mend its permissions"
    # Not the library's own words, which may quote the file.
    return "the file is damaged or cut short; copy it again, or export it again (text as UTF-8)"


def is_table(name: str) -> bool:
    return tables.is_table(name) and not _NOTES.fullmatch(name.rpartition("/")[2])


def read_table(root: Path, name: str, options: Options, vectors: BinaryIO) -> Reading:
    parts, outcome = [], Outcome()
    try:
        for sheet in plain.sheets(root / name, options):
            try:
                found = layout.match(sheet.header, options)
                outcome.kind = "mapped table" if found.is_mapped else outcome.kind
                unit = "fraction" if found.is_visualfields else None
                parts.append(typed.parse(plain.batches(sheet, found, name, options), options, vectors, unit))
            except layout.LacksColumns as error:
                records = sum(len(chunk.rows) for chunk in sheet.chunks(set()))
                parts.append(typed.unreadable_file(name, str(error), options.feed, records))
    except NeedsSetting as error:
        parts, outcome.needs = [], str(error)
    except tables.NoHeader as error:
        problem = f"{error}; add the header, or map its names under [exports.{options.feed}.columns]"
        parts = [typed.unreadable_file(name, problem, options.feed, error.rows)]
    except (Unreadable, *tables.DAMAGE) as error:
        parts = [typed.unreadable_file(name, _problem(error), options.feed)]
    return Reading(joined(parts, options.feed), {name: outcome})


def read_devices(root: Path, names: list[str], options: Options, vectors: BinaryIO) -> Reading:
    """Files that are not tables, many at a time: most hold one test."""
    records: list[Record] = []
    parts, outcomes = [], {}
    for name in names:
        outcome = outcomes[name] = Outcome("unknown")
        try:
            if _NOTES.fullmatch(name.rpartition("/")[2]):
                raise OtherKind("a note for people")
            if options.feed == "photos" and is_image(root / name):
                outcome.kind, found = "image", _named_records(name, options)
            else:
                outcome.kind, reader = _device_reader(root / name, options)
                with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote values
                    found = reader(root / name)
            records += [{"file": name} | record | {"source": name, "row": row} for row, record in enumerate(found, 1)]
        except OtherKind as error:
            outcome.other = str(error)
        except NeedsSetting as error:
            outcome.needs = str(error)
        except Exception as error:
            parts.append(typed.unreadable_file(name, _problem(error), options.feed))
    try:
        parts.append(typed.parse([batch_of(records)] if records else [], options, vectors))
    except NeedsSetting as error:
        outcomes[records[0]["source"]].needs = str(error)
    return Reading(joined(parts, options.feed), outcomes)


def is_image(path: Path) -> bool:
    from assets.ingest.readers import images

    return path.suffix.lower() in images.SUFFIXES


def joined(parts: list[pa.Table], feed: str) -> pa.Table:
    return pa.concat_tables([arrow_schema(PARSED[feed]).empty_table(), *parts])
