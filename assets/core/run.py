"""One run's view of a site: its settings and files as they stood when the run began."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from assets.core.errors import ArcuateError
from assets.core.files import code_fingerprint, fingerprint, read_json, remove, write_json
from assets.core.settings import Settings
from assets.core.site import FEEDS, SIMULATED_MARKER, STUDIES, Site

USER_LISTS = {
    "withdrawn": "private/withdrawn.csv",
    "crosswalk": "private/crosswalk.csv",
    "excluded": "private/excluded.csv",
    "labels": "private/labels.csv",
    "codes": "excluded_codes.csv",
}
CODE = {
    "ingest": ("ml", "assets.core", "assets.ingest", "assets.ingest.readers"),
    "cohort": ("ml", "assets.core", "assets.cohort", "assets.sql"),
    "models": ("ml", "ml.field", "ml.photo", "assets.core", "assets.models"),
    "publish": ("ml", "ml.field", "ml.photo", "assets.core", "assets.models", "assets.publish", "assets.sql"),
}
_STRAY_NAMES = {
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "@eadir",
    "_success",
    "_metadata",
    "_common_metadata",
    SIMULATED_MARKER.lower(),
}


class ExportFile(NamedTuple):
    name: str  # relative to exports/
    size: int
    modified_ns: int
    changed_ns: int  # also moves when a copy keeps the old modification time


def export_file(path: str | Path, name: str) -> ExportFile:
    try:
        stat = os.stat(path)  # noqa: PTH116  (a Path for each of many files is slow)
    except FileNotFoundError:  # a link to nowhere, which reading sets aside
        return ExportFile(name, 0, 0, 0)
    return ExportFile(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def is_stray(name: str) -> bool:
    return name.startswith((".", "~$", "_committed_", "_started_")) or name.lower() in _STRAY_NAMES


def list_files(folder: Path, prefix: str, above: frozenset[str] = frozenset()) -> Iterator[ExportFile]:
    real = os.path.realpath(folder)
    if real in above or not os.path.lexists(folder):
        return
    try:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if is_stray(entry.name):
                continue
            if not entry.name.isascii() and re.search("[\ud800-\udfff]", entry.name):
                raise ArcuateError(
                    f"A name under exports/{prefix.split('/')[0]} is not UTF-8. Rename it.", ascii(entry.path)
                )
            if entry.is_dir():
                yield from list_files(Path(entry.path), f"{prefix}/{entry.name}", above | {real})
            else:
                yield export_file(entry.path, f"{prefix}/{entry.name}")
    except OSError as error:
        raise ArcuateError(
            f"Something under exports/{prefix.split('/')[0]} cannot be opened ({error.strerror}). "
            "Mend its permissions or its link, or remove it.",
            str(error.filename),
        ) from None


@dataclass
class Run:
    site: Site
    settings: Settings
    accept_shrink: bool = False
    done: set[str] = field(default_factory=set)  # the steps that have run
    shared: dict[str, Any] = field(default_factory=dict)  # costly objects that several steps use

    @classmethod
    def begin(cls, site: Site, profile: str | None = None, accept_shrink: bool = False) -> "Run":
        settings = site.settings()
        if profile:
            settings = Settings.model_validate(settings.model_dump() | {"profile": profile})
        return cls(site, settings, accept_shrink)

    @cached_property
    def files(self) -> dict[str, list[ExportFile]]:
        return {feed: list(list_files(self.site.exports / feed, feed)) for feed in FEEDS}

    @cached_property
    def lists(self) -> dict[str, str | None]:
        """Each of the user's lists, by size and time: a hash of a short list's content would give its ids away."""
        paths = {name: self.site.root / path for name, path in USER_LISTS.items()}
        return {
            name: fingerprint(export_file(path, name)[:3]) if path.exists() else None for name, path in paths.items()
        }

    @cached_property
    def last_publication(self) -> dict[str, Any]:
        return read_json(self.site.publication_file, {})

    def misplaced(self) -> list[str]:
        """What lies in exports/ outside the feed folders, where nothing reads it."""
        names = (path.name for path in self.site.exports.glob("*"))
        return sorted(name for name in names if name not in FEEDS and not is_stray(name))

    def source_versions(self) -> dict[str, str]:
        """The version of each thing that the user controls: the roots of the lineage."""
        settings = self.settings.model_dump()
        field_study, photo_study = self.settings.field, self.settings.photo
        pairing = [field_study.input, field_study.window_days, photo_study.target, photo_study.window_months]
        lists, least = self.lists, self.settings.evaluation.min_group_patients
        by_hand = [
            [made for made in self.site.ledger(study)["decisions"] if made["reason"].endswith("by hand")]
            for study in STUDIES
        ]
        return {f"exports/{feed}": fingerprint(files) for feed, files in self.files.items()} | {
            "settings/ingest": fingerprint(
                settings["exports"], settings["split"], lists["withdrawn"], lists["crosswalk"]
            ),
            "settings/cohort": fingerprint(
                settings["cohort"], pairing, least, lists["excluded"], lists["labels"], lists["codes"]
            ),
            "settings/evaluation": fingerprint(settings["evaluation"], self.site.is_simulated),
            "settings/promotion": fingerprint(settings["promotion"], by_hand),
            **{f"settings/{study}": fingerprint(settings[study], self.settings.profile) for study in STUDIES},
        }

    def state(self, part: str) -> str:
        """A fingerprint of all that "cohort", "field" or "photo" is made from."""
        others = {f"settings/{study}" for study in STUDIES if study != part}
        sources = {name: version for name, version in self.source_versions().items() if name not in others}
        code = [code_fingerprint(*packages) for packages in CODE.values()]
        return fingerprint(sources, code, part != "cohort" and [self.site.ledger(part), self.models_held(part)])

    def models_held(self, study: str) -> list[str]:
        return sorted(path.name for path in (self.site.models / study).glob("*"))

    def is_published(self, parts: Iterable[str]) -> bool:
        """Whether the last publication was made from exactly what these parts would be made from now."""
        states = read_json(self.site.private / "published_states.json", {})
        return all(states.get(part) == [self.state(part), self.last_publication.get(part)] for part in parts)

    def forget_published(self) -> None:
        remove(self.site.private / "published_states.json")

    def record_published(self, parts: Iterable[str]) -> None:
        path, publication = self.site.private / "published_states.json", read_json(self.site.publication_file)
        write_json(path, read_json(path, {}) | {part: [self.state(part), publication[part]] for part in parts})
