"""Where a command may write a file that the user names: never over an input, an export or a site's own file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.listing import is_hidden
from arcuate.assets.core.site import FEEDS, Site
from arcuate.assets.core.snapshot import USER_LISTS, SiteSnapshot
from arcuate.assets.studies import STUDIES

# What a run reads, replaces or clears, whether or not it is there yet.
RESERVED = (
    "exports",
    "warehouse",
    "reports",
    "arcuate.toml",
    "registry.duckdb",
    "registry.duckdb.wal",
    "private/pseudonym.key",
    "private/lists.json",
    "private/registry.duckdb.wal.old",
    "private/cache",
    "private/checkpoints",
    "private/figures",
    "private/logs",
    "private/steps",
    *USER_LISTS.values(),
)
_SIGNS_OF_A_SITE = ("arcuate.toml", "warehouse/format.json", *(f"exports/{feed}" for feed in FEEDS))

IsEarlierOutput = Callable[[Path], bool]  # whether the same command wrote this file


def real(path: Path) -> Path:
    """Without links. Unlike `Path.resolve`, it does not raise on a loop of them."""
    return Path(os.path.realpath(path))


def _is_within(path: Path, place: Path) -> bool:
    """Letter case is ignored, as it is on the Windows drives and shares that clinics mount."""
    return Path(str(path).casefold()).is_relative_to(str(place).casefold())


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _entries_under(folder: Path, seen: set[Path]) -> Iterator[os.DirEntry[str]]:
    """Everything at any depth, through links."""
    if real(folder) in seen:
        return
    seen.add(real(folder))
    try:
        entries = list(os.scandir(folder))
    except OSError:  # not a folder, or one that nothing could be read from
        return
    for entry in entries:
        yield entry
        if not is_hidden(entry.name) and (entry.is_symlink() or entry.is_dir()):
            yield from _entries_under(Path(entry.path), seen)


def _covers(place: Path, target: Path) -> bool:
    """Whether `target`, a real path, is this file or lies in this folder, by any link or hard link."""
    if _is_within(target, real(place)) or _is_same_file(target, place):
        return True
    has_other_names = target.is_file() and target.stat().st_nlink > 1
    for entry in _entries_under(place, set()):
        if entry.is_symlink() and _is_within(target, real(Path(entry.path))):
            return True
        if has_other_names and _is_same_file(target, Path(entry.path)):
            return True
    return False


def _sites_around(out: Path) -> set[Path]:
    folders = {*out.absolute().parents, *real(out).parents, real(out)}
    return {real(folder) for folder in folders if any(os.path.lexists(folder / sign) for sign in _SIGNS_OF_A_SITE)}


def _named_in_settings(site: Site) -> list[Path]:
    try:
        snapshot = SiteSnapshot.take(site, STUDIES)
    except ArcuateError:  # a command that needs them reports the mistake
        return []
    cluster = snapshot.settings.cluster
    names = (cluster.tls_ca_file, cluster.tls_cert_file, cluster.tls_key_file)
    read_by_training = [path for study in STUDIES for path in study.named_paths(snapshot)]
    return [*read_by_training, *(site.root / Path(name).expanduser() for name in names if name)]


def _require_unreserved(site: Site, out: Path) -> None:
    places = [root / name for root in sorted({site.root, *_sites_around(out)}) for name in RESERVED]
    for place in places:
        if _covers(place, real(out)):
            raise ArcuateError(
                f"{out} is part of {place}, which a site's runs read or replace. "
                f"Write somewhere else, such as {site.private / 'results' / out.name}."
            )


def _require_writable(out: Path, folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise ArcuateError(f"{out} cannot be written: {nearest} is not a folder that you may write in. Choose another.")


def require_not_input(out: Path, inputs: Iterable[Path]) -> None:
    if out.exists() and any(_is_same_file(out, path) for path in inputs):
        raise ArcuateError(f"{out} is one of the inputs. Write to another file.")


def require_safe_file(site: Site, out: Path, inputs: list[Path], is_earlier_output: IsEarlierOutput) -> None:
    """Refuse to write `out` if that could destroy something.

    In a site or an input folder, only a new file or the command's own earlier output may be written.
    Elsewhere, a file that the user names is replaced, as by any other tool.
    """
    if out.exists() and not out.is_file():
        raise ArcuateError(f"{out} is a folder or a device. Name a file to write.")
    require_not_input(out, inputs)
    _require_unreserved(site, out)
    _require_writable(out, real(out).parent)
    if not out.exists() or is_earlier_output(out):
        return
    for folder in inputs:
        if _covers(folder, real(out)):
            raise ArcuateError(f"{out} is a file in the input folder {folder}. Write to a new file.")
    is_in_a_site = any(_is_within(real(out), real(folder)) for folder in (site.root, site.private, *_sites_around(out)))
    if is_in_a_site or any(_covers(place, real(out)) for place in _named_in_settings(site)):
        raise ArcuateError(f"{out} is a site's file that this command did not write. Write to a new file.")


def require_safe_folder(
    site: Site, folder: Path, names: re.Pattern[str], is_earlier_output: IsEarlierOutput
) -> list[Path]:
    """Refuse to write files with such `names` in the folder, unless those there now are earlier outputs. Give those."""
    _require_unreserved(site, folder)
    _require_writable(folder, real(folder))
    existing = sorted(path for path in folder.glob("*") if names.fullmatch(path.name))
    for path in existing:
        if path.is_symlink() or not path.is_file() or not is_earlier_output(path):
            raise ArcuateError(f"{path} is in the way, and Arcuate did not write it. Choose another folder.")
    return existing
