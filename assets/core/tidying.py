"""Clearing away Arcuate's old files without losing one that a user has put among them."""

import os
import shutil
from collections.abc import Collection
from itertools import count
from pathlib import Path

from arcuate.assets.core.errors import log
from arcuate.assets.core.files import is_draft, remove
from arcuate.assets.core.site import Site
from arcuate.assets.core.study import Study


def set_aside(site: Site, path: Path) -> None:
    """Move what Arcuate did not write out of its way, into a new numbered folder under private/set-aside/."""
    folders = (site.private / "set-aside" / str(number) for number in count(1))
    folder = next(folder for folder in folders if not os.path.lexists(folder / path.name))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.move(path, folder / path.name)
    log.warning(
        "%s held something that Arcuate did not write. It is now in %s.",
        path.parent.relative_to(site.root),
        folder.relative_to(site.root),
    )


def remove_folder(site: Site, folder: Path, own_names: Collection[str]) -> None:
    """Remove a folder that Arcuate made. Whatever it holds besides `own_names` is set aside first."""
    if folder.is_dir() and not folder.is_symlink():
        for path in sorted(folder.iterdir()):
            if path.name not in own_names and not is_draft(path.name):
                set_aside(site, path)
    remove(folder)


def remove_private_figures(site: Site, study: Study) -> None:
    for name in study.private_figures:
        remove(site.private_figures / name)
