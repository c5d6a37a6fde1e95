"""One run's view of a site: its settings and files as they stood when the run began."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from arcuate.assets.core.files import code_fingerprint, fingerprint, read_json, remove, write_json
from arcuate.assets.core.listing import ExportFile, export_file, is_hidden, list_files
from arcuate.assets.core.settings import Settings
from arcuate.assets.core.site import FEEDS, STUDIES, Site

USER_LISTS = {
    "withdrawn": "private/withdrawn.csv",
    "crosswalk": "private/crosswalk.csv",
    "excluded": "private/excluded.csv",
    "labels": "private/labels.csv",
    "codes": "excluded_codes.csv",
}
_INGEST = [
    f"arcuate.assets.ingest{part}"
    for part in (
        "",
        ".sources",
        ".readers",
        ".readers.pixels",
        ".readers.tables",
        ".parsing",
        ".identity",
        ".cache",
        ".checks",
    )
]
CODE = {
    "ingest": ("arcuate.ml.geometry", "arcuate.ml.stats", "arcuate.ml.training", "arcuate.assets.core", *_INGEST),
    "cohort": (
        "arcuate.ml.geometry",
        "arcuate.ml.stats",
        "arcuate.ml.training",
        "arcuate.assets.core",
        *_INGEST,
        "arcuate.assets.cohort",
        "arcuate.sql",
    ),
    "models": (
        "arcuate.ml.geometry",
        "arcuate.ml.stats",
        "arcuate.ml.training",
        "arcuate.ml.field",
        "arcuate.ml.photo",
        "arcuate.assets.core",
        "arcuate.assets.models",
    ),
    "publish": (
        "arcuate.ml.geometry",
        "arcuate.ml.stats",
        "arcuate.ml.training",
        "arcuate.ml.field",
        "arcuate.ml.photo",
        "arcuate.assets.core",
        "arcuate.assets.models",
        "arcuate.assets.publish",
        "arcuate.sql",
    ),
}


@dataclass
class Run:
    site: Site
    settings: Settings
    accept_shrink: bool = False
    is_trial: bool = False  # `check` builds the cohort to judge it, and commits the site to nothing
    hidden_files: dict[str, list[str]] = field(default_factory=dict)  # by feed, once `files` has been listed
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
        return {
            feed: list_files(self.site.exports / feed, feed, self.hidden_files.setdefault(feed, [])) for feed in FEEDS
        }

    @cached_property
    def lists(self) -> dict[str, str | None]:
        """A version for each of the user's lists, or None if it is absent."""
        return {name: self._list_version(path) for name, path in USER_LISTS.items()}

    def _list_version(self, name: str) -> str | None:
        path, key = self.site.root / name, self.site.private / "pseudonym.key"
        if not os.path.lexists(path):
            return fingerprint(misnamed) if (misnamed := self.site.lookalikes(name)) else None
        try:  # keyed, since a plain hash of a short list would give its ids away
            return hashlib.blake2b(path.read_bytes(), key=key.read_bytes().strip()[:64], digest_size=8).hexdigest()
        except OSError:  # there is no key yet, or reading the list will say what is wrong with it
            return fingerprint(export_file(path, name))

    @cached_property
    def last_publication(self) -> dict[str, Any]:
        return read_json(self.site.publication_file, {})

    def misplaced(self) -> list[str]:
        """What lies in exports/ outside the feed folders, where nothing reads it."""
        names = (path.name for path in self.site.exports.glob("*"))
        return sorted(name for name in names if name not in FEEDS and not is_hidden(name))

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
