"""Writing files so that a crash leaves the old one or the new one, and fingerprinting."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from arcuate.assets.core.errors import ArcuateError

CODE_SUFFIXES = (".py", ".sql", ".csv", ".jinja", ".css")
DRAFT_SUFFIX = ".arcuate.draft"  # named for Arcuate, as a draft that a crash has left is removed unasked


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_draft(name: str) -> bool:
    return name.startswith(".") and name.endswith(DRAFT_SUFFIX)


def keep_only(folder: Path, names: Iterable[str]) -> None:
    """Remove whatever else the folder holds. Only for a folder that users have no reason to open."""
    kept = set(names)
    for path in folder.glob("*"):
        if path.name not in kept:
            remove(path)


def _flush(path: Path) -> None:
    if path.is_symlink():
        return
    if path.is_dir():
        for child in path.iterdir():
            _flush(child)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft path for a file or a new folder, and rename it into place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f".{path.name}{DRAFT_SUFFIX}")
    remove(draft)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        remove(draft)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, default=str))


def read_json(path: Path, cure: str) -> dict[str, Any]:
    """A record that cannot be made again; empty if there is none. If it is damaged, the error gives the `cure`."""
    try:
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    except FileNotFoundError:
        return {}
    except ValueError:
        pass
    raise ArcuateError(f"{path.parent.name}/{path.name} is damaged. {cure}")


def read_index(path: Path) -> dict[str, Any]:
    """What `write_index` wrote. An index can be made again, so one that is absent or damaged is empty."""
    with suppress(ArcuateError):
        stored = read_json(path, cure="")
        if stored.get("checksum") == fingerprint(stored.get("index")):
            return stored["index"]
    return {}


def write_index(path: Path, index: dict[str, Any]) -> None:
    write_json(path, {"checksum": fingerprint(index), "index": index})


def fingerprint(*values: Any) -> str:
    """A short hash of values that JSON can write."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def file_fingerprint(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class StoredFile(NamedTuple):
    """A file as it was when Arcuate wrote it."""

    name: str  # relative to a folder that its owner knows, so that the site can be moved
    checksum: str
    stamp: tuple[int, int, int]  # its size and times. While they stand, it need not be read again

    @classmethod
    def of(cls, folder: Path, path: Path) -> "StoredFile":
        name = path.relative_to(folder) if path.is_relative_to(folder) else path
        return cls(str(name), file_fingerprint(path), _stamp(path))

    @classmethod
    def from_json(cls, values: list) -> "StoredFile":
        name, checksum, stamp = values
        return cls(name, checksum, tuple(stamp))

    def as_linked(self, folder: Path, path: Path) -> "StoredFile":
        """The same content under another name."""
        return StoredFile(str(path.relative_to(folder)), self.checksum, _stamp(path))

    def is_intact(self, folder: Path) -> bool:
        path = folder / self.name
        try:
            stamp = _stamp(path)
            return stamp == self.stamp or (stamp[0] == self.stamp[0] and file_fingerprint(path) == self.checksum)
        except OSError:
            return False


def _stamp(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@cache
def code_version(*folders: str) -> str:
    """Changes when Arcuate's code does, or that in these of its folders."""
    package, digest = Path(str(files("arcuate"))), xxhash.xxh3_64()
    for folder in folders or ("assets", "ml", "sql"):
        for path in sorted((package / folder).rglob("*")):
            if path.suffix in CODE_SUFFIXES:
                digest.update(path.read_bytes())
    return digest.hexdigest()
