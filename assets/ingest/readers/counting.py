"""How many records a file holds that cannot be read. Counting it as one would slip it under the rejection limit."""

import codecs
import re
import zipfile
from pathlib import Path, PurePath
from typing import NamedTuple

from arcuate.assets.ingest.sources.files import MAX_FILE_BYTES

_COMPRESSED = (".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip", ".7z", ".rar", ".xlsx", ".xlsm", ".ods", ".parquet", ".pq")
_OF_MANY_RECORDS = (
    *_COMPRESSED,
    *(".csv", ".tsv", ".txt", ".tab", ".psv", ".xml", ".json", ".tar", ".xls", ".xlsb"),
    *(".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".mdb", ".accdb", ".db", ".sqlite", ".feather", ".arrow"),
)
TYPICAL_COMPRESSION = 4
_FIELD_IN_XML = re.compile(rb'<(?:\w+:)?SERIES[\s>]|tag="00240089"')
_ROW = re.compile(rb"[^\r\n,;|\t]*[,;|\t][^\r\n]*")


class Contents(NamedTuple):
    """How much an unreadable file holds."""

    records: int = 1
    uncounted_bytes: int = 0  # how much of it may hold any number of records


def count_records(path: Path) -> Contents:
    """An estimate for a file that cannot be parsed, so that many lost records never count as one."""
    if not path.is_file():
        return Contents()
    size = path.stat().st_size
    try:
        if path.suffix.lower() == ".zip":
            return _in_archive(path)
        return _in_bytes(path.name, path.read_bytes()) if size <= MAX_FILE_BYTES else _by_size(path.name, size)
    except Exception:  # damaged, encrypted or closed to this user
        return _by_size(path.name, size)


def _by_size(name: str, size: int) -> Contents:
    suffixes = set(PurePath(name.lower()).suffixes)  # all of them, for a name such as visits.csv.gpg
    if suffixes.intersection(_COMPRESSED):
        return Contents(uncounted_bytes=size * TYPICAL_COMPRESSION)
    return Contents(uncounted_bytes=size if suffixes.intersection(_OF_MANY_RECORDS) else 0)


def _in_bytes(name: str, content: bytes) -> Contents:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.replace(b"\0", b"")
    if fields := len(_FIELD_IN_XML.findall(content)):
        return Contents(records=fields)
    is_plain_text = b"\0" not in content and not name.lower().endswith((".xml", *_COMPRESSED))
    rows = sum(1 for line in content.splitlines() if _ROW.fullmatch(line)) if is_plain_text else 0
    return Contents(records=rows - 1) if rows > 1 else _by_size(name, len(content))  # less a header


def _in_archive(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        is_small = sum(member.file_size for member in members) <= MAX_FILE_BYTES
        found = [
            _in_bytes(member.filename, archive.read(member))
            if is_small
            else _by_size(member.filename, member.file_size)
            for member in members
        ]
    return Contents(
        records=max(sum(one.records for one in found), 1), uncounted_bytes=sum(one.uncounted_bytes for one in found)
    )
