"""Writing files so that a crash leaves the old one or the new one, and fingerprinting."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import xxhash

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


def read_json(path: Path, default: Any = None) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default


def fingerprint(*values: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def file_fingerprint(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@cache
def code_fingerprint(*packages: str) -> str:
    """Changes when a source file directly inside one of the packages changes."""
    sources = [
        sorted((file for file in files(name).iterdir() if file.name.endswith(CODE_SUFFIXES)), key=str)
        for name in packages
    ]
    return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for folder in sources for file in folder))
