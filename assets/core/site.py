"""A site: the folder that holds one registry and all that is made from it."""

import hashlib
import json
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel

from arcuate.assets.core.errors import NEEDS_LINUX, ArcuateError, log
from arcuate.assets.core.files import read_json, replacing, write_json

FEEDS = ("patients", "diagnoses", "procedures", "sap", "rnfl", "mrw", "photos")
WAREHOUSE_FORMAT = 2
SHARED_MARK = stat.S_ISGID  # on warehouse/ and reports/, while a group may read them
SIMULATED_MARKER = "SIMULATED.txt"


def refuse_newer(what: str, found: int, known: int) -> None:
    if found > known:
        raise ArcuateError(f"{what} has format {found}, and this Arcuate reads up to format {known}. Upgrade Arcuate.")


class Versioned(BaseModel):
    """A stored record that says its format."""

    format: int = 1

    @classmethod
    def parse(cls, stored: bytes, what: str) -> Self:
        """The format is read first, so that a later Arcuate's record is not taken for a damaged one."""
        refuse_newer(what, Versioned.model_validate_json(stored).format, cls.model_fields["format"].default)
        return cls.model_validate_json(stored)


def site_root(path: str | Path) -> Path:
    """The real path of a site that may not exist yet."""
    if sys.platform == "win32":
        raise ArcuateError(NEEDS_LINUX)
    return Path(path).expanduser().resolve()


@dataclass(frozen=True)
class Site:
    root: Path

    @classmethod
    def open(cls, root: str | Path) -> "Site":
        site = cls(site_root(root))
        if not (site.exports.is_dir() or site.warehouse.is_dir()):
            raise ArcuateError(f"{root} has no exports folder. Check the path, or run: arcuate init {root}")
        refuse_newer("The warehouse", site.format(), WAREHOUSE_FORMAT)
        return site

    @property
    def exports(self) -> Path:
        return self.root / "exports"

    @property
    def settings_file(self) -> Path:
        return self.root / "arcuate.toml"

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse"

    @property
    def models(self) -> Path:
        return self.warehouse / "models"

    @property
    def steps(self) -> Path:
        return self.private / "steps"

    @property
    def checkpoints(self) -> Path:
        return self.private / "checkpoints"

    @property
    def snapshots(self) -> Path:
        return self.warehouse / "snapshots"

    @property
    def experiments(self) -> Path:
        return self.warehouse / "experiments"

    @property
    def experiments_database(self) -> Path:
        return self.warehouse / "experiments.duckdb"

    @property
    def experiment_steps(self) -> Path:
        """They hold patients' rows, and last only as long as their run."""
        return self.private / "cache" / "experiment"

    @property
    def live(self) -> "Site":
        """The site itself, apart from any experiment."""
        return Site(self.root)

    @property
    def is_experiment(self) -> bool:
        return self != self.live

    @property
    def changed_settings(self) -> dict[str, Any]:
        return {}

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def logs(self) -> Path:
        return self.private / "logs"

    @property
    def private_figures(self) -> Path:
        return self.private / "figures"

    @property
    def patient_pages(self) -> Path:
        return self.private / "eyes"

    @property
    def dagster_home(self) -> Path:
        return self.warehouse / "dagster"

    @property
    def publication_file(self) -> Path:
        """Renaming this file into place commits a publication."""
        return self.warehouse / "publication.json"

    @property
    def is_simulated(self) -> bool:
        return (self.exports / SIMULATED_MARKER).exists()

    @property
    def _format_file(self) -> Path:
        return self.warehouse / "format.json"

    @property
    def key_file(self) -> Path:
        return self.private / "pseudonym.key"

    @property
    def manual_decision_file(self) -> Path:
        """Rewritten at each promotion or rollback by hand, so that what shows the champions goes stale."""
        return self.models / "decided_by_hand.txt"

    def _format_record(self) -> dict[str, Any]:
        return read_json(self._format_file, "Restore it from your backup, or delete it if you are sure of the key.")

    def format(self) -> int:
        """The warehouse's format. One with results and no record of it is taken for the oldest."""
        return self._format_record().get("format", 1 if self.publication_file.exists() else WAREHOUSE_FORMAT)

    def mark_upgraded(self) -> None:
        write_json(self._format_file, self._format_record() | {"format": WAREHOUSE_FORMAT})

    def lookalikes(self, name: str) -> list[str]:
        """If one of the user's lists is absent, the files that seem meant for it: in another case, format or folder."""
        if os.path.lexists(self.root / name):
            return []
        meant = re.compile(rf"{Path(name).stem}(\.(csv|txt|tsv|xlsx?))+", re.IGNORECASE)
        paths = (path for folder in (self.private, self.root) for path in folder.glob("*"))
        return sorted(str(path.relative_to(self.root)) for path in paths if meant.fullmatch(path.name))

    def close_to_others(self) -> None:
        """Make the output folders, and keep all that this process writes from other users."""
        os.umask(0o077)
        for folder in (self.private, self.warehouse, self.reports):
            folder.mkdir(exist_ok=True)
            mode = folder.stat().st_mode
            if folder == self.private:
                folder.chmod(0o700)
            elif not folder.is_symlink():  # a link may lead to a folder that others use
                is_shared = mode & SHARED_MARK and not mode & (stat.S_IWGRP | stat.S_IRWXO)
                folder.chmod(stat.S_IMODE(mode) if is_shared else 0o700)

    def run_lock(self, run_id: str) -> FileLock:
        """Each run holds a lock of its own, so that others can tell when it has died."""
        return FileLock(self.warehouse / "runs" / run_id, mode=0o600)

    def is_running(self, run_id: str) -> bool:
        if not (self.warehouse / "runs" / run_id).exists():
            return False
        try:
            with self.run_lock(run_id).acquire(blocking=False):
                return False
        except Timeout:
            return True

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The site's queue. The system frees the lock when its holder dies."""
        self.close_to_others()
        lock = FileLock(self.warehouse / "site.lock", mode=0o600)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another run on this site to finish.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def key(self) -> bytes:
        """The pseudonym key, made on first use. Never a new one beside results made with another."""
        path = self.key_file
        recorded = self._format_record().get("key_check")
        cure = (
            "Restore it from your backup. To start again with new pseudonyms instead, "
            "move warehouse/, reports/ and registry.duckdb out of the site."
        )
        if not path.exists():
            if recorded or (self.root / "registry.duckdb").exists():
                raise ArcuateError(f"private/pseudonym.key is missing, but this site has results. {cure}")
            with replacing(path) as draft:
                draft.write_text(secrets.token_hex(32))
        key = path.read_bytes().strip()
        check = hashlib.sha256(b"check" + key).hexdigest()[:16]
        if not 32 <= len(key) <= 64 or recorded not in (None, check):
            raise ArcuateError(f"private/pseudonym.key is not the key that made this site's results. {cure}")
        if recorded is None:
            write_json(self._format_file, {"format": self.format(), "key_check": check})
        return key


@dataclass(frozen=True)
class ExperimentSite(Site):
    """A site under other settings. What it builds is its own; what it need not build is the live site's."""

    name: str
    changes_json: str

    @property
    def folder(self) -> Path:
        return self.experiments / self.name

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def steps(self) -> Path:
        return self.experiment_steps

    @property
    def checkpoints(self) -> Path:
        return self.live.checkpoints / "experiment"

    @property
    def changed_settings(self) -> dict[str, Any]:
        """By a setting's dotted name."""
        return json.loads(self.changes_json)
