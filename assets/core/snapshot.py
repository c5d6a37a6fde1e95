"""A site as one run sees it: its settings and files as they stood when the run began."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from arcuate.assets.core import extracts
from arcuate.assets.core.files import fingerprint
from arcuate.assets.core.listing import ExportFile, export_file, is_hidden, list_files
from arcuate.assets.core.published import Publication, last_publication
from arcuate.assets.core.settings import Settings
from arcuate.assets.core.settings_file import load_settings
from arcuate.assets.core.site import FEEDS, Site
from arcuate.assets.core.study import Study
from arcuate.ml.geometry.grid import GRIDS, Grid

USER_LISTS = {
    "withdrawn": "private/withdrawn.csv",
    "crosswalk": "private/crosswalk.csv",
    "excluded": "private/excluded.csv",
    "labels": "private/labels.csv",
    "set_aside": "private/set_aside.csv",
    "codes": "excluded_codes.csv",
}


def settings_of(site: Site, studies: Sequence[Study], profile: str | None = None) -> Settings:
    sections = {study.name: study.settings_class for study in studies}
    return load_settings(
        site.settings_file, sections, site.changed_settings | ({"profile": profile} if profile else {})
    )


@dataclass
class SiteSnapshot:
    site: Site
    settings: Settings
    studies: Sequence[Study]
    accept_shrink: bool = False
    is_trial: bool = False  # `check` builds the cohort to judge it, and commits the site to nothing
    run_id: str = ""
    hidden_files: dict[str, list[str]] = field(default_factory=dict)  # by feed, once `files` has been listed
    memo: dict[str, Any] = field(default_factory=dict)  # costly things that several assets use

    @classmethod
    def take(cls, site: Site, studies: Sequence[Study], profile: str | None = None, **options: Any) -> "SiteSnapshot":
        return cls(site, settings_of(site, studies, profile), studies, **options)

    @property
    def grid(self) -> Grid:
        """That of the site's fields."""
        return GRIDS[self.settings.pattern]

    @cached_property
    def files(self) -> dict[str, list[ExportFile]]:
        """By feed. What its query last gave, if it has one, stands among them."""
        found = {
            feed: list_files(self.site.exports / feed, feed, self.hidden_files.setdefault(feed, [])) for feed in FEEDS
        }
        for feed in self.settings.exports.sources:
            found[feed].append(extracts.last(self.site, feed).as_file(feed))
        return found

    def take_extract(self, feed: str) -> None:
        """Once a run has queried the feed's database, and before it has read anything."""
        self.files[feed][-1] = extracts.last(self.site, feed).as_file(feed)
        self.memo.pop("sources", None)

    @cached_property
    def lists(self) -> dict[str, str | None]:
        """A version for each of the user's lists, or None if it is absent."""
        return {name: self._list_version(path) for name, path in USER_LISTS.items()}

    def _list_version(self, name: str) -> str | None:
        path = self.site.root / name
        if not os.path.lexists(path):
            return fingerprint(misnamed) if (misnamed := self.site.lookalikes(name)) else None
        try:  # keyed, since a plain hash of a short list would give its ids away
            key = self.site.key_file.read_bytes().strip()[:64]
            return hashlib.blake2b(path.read_bytes(), key=key, digest_size=8).hexdigest()
        except OSError:  # there is no key yet, or reading the list will say what is wrong with it
            return fingerprint(export_file(path, name))

    @property
    def last_publication(self) -> Publication | None:
        return last_publication(self.site)

    def misplaced(self) -> list[str]:
        """What lies in exports/ outside the feed folders, where no feed reads it."""
        names = (path.name for path in self.site.exports.glob("*"))
        return sorted(name for name in names if name not in FEEDS and not is_hidden(name))
