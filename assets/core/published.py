"""The record of a publication. Renaming warehouse/publication.json into place is what commits one."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from arcuate.assets.core.files import StoredFile
from arcuate.assets.core.site import Site


class StudyResults(BaseModel, extra="allow"):
    """What a study's published tables were made from. A study may add facts of its own."""

    version: str = ""  # empty if it has never been evaluated
    evaluated_at: str = ""
    cohort_fingerprint: str = ""
    champion: str = ""
    skipped: str = ""
    evaluation: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    plan: dict[str, Any] = {}
    task: dict[str, Any] = {}


class Publication(BaseModel):
    id: str
    published_at: str
    run_id: str = ""
    replaces: str = ""  # the same run's earlier publication, of its cohort alone
    simulated: bool
    withdrawn: str | None  # the version of that list
    champions: dict[str, str]
    records: dict[str, int]  # by feed
    pairs: dict[str, str]  # the version of each study's
    notes: list[str]
    studies: dict[str, StudyResults] = {}
    files: list[StoredFile] = []  # named from its folder

    def folder(self, site: Site) -> Path:
        return site.warehouse / "publications" / self.id


def last_publication(site: Site) -> Publication | None:
    """If its record is damaged, the copy that stands beside its report is read instead."""
    copies = sorted(site.warehouse.glob("publications/[!.]*/report/publication.json"))
    for path in [site.publication_file, *copies] if site.publication_file.exists() else []:
        try:
            return Publication.model_validate_json(path.read_bytes())
        except ValidationError:
            continue
    return None
