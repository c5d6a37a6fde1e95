"""Which version of each study is the champion, and the record of every decision."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import is_draft, remove, write_json
from arcuate.assets.core.site import Site
from arcuate.assets.models import versions
from arcuate.assets.models.versions import Version


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")  # versions are ordered by it


def champion(site: Site, study: str) -> Version | None:
    line = site.ledger(study)["line"]
    return versions.at(site, study, line[-1]) if line else None


def record(
    site: Site, challenger: Version, promoted: bool, reason: str, line: list[str] | None = None, **evidence: Any
) -> None:
    before = site.ledger(challenger.study)
    decision = {
        "study": challenger.study,
        "decided_at": now(),
        "challenger": challenger.id,
        "champion": before["line"][-1] if before["line"] else None,
        "promoted": promoted,
        "reason": reason,
    }
    line = line or before["line"] + [challenger.id] * (promoted and decision["champion"] != challenger.id)
    write_json(
        site.ledger_file(challenger.study), {"line": line, "decisions": [*before["decisions"], decision | evidence]}
    )


def roll_back(site: Site, study: str) -> Version:
    line = site.ledger(study)["line"][:-1]
    if not line or not versions.at(site, study, line[-1]).folder.exists():
        raise ArcuateError(f"The {study} study has no earlier champion to go back to. Use --promote VERSION.")
    earlier = versions.at(site, study, line[-1])
    record(site, earlier, True, "rolled back by hand", line)
    return earlier


def prune(site: Site, study: str, current: list[str], keep: int) -> None:
    """Keep the current versions, the champion and `keep` before it, and the newest `keep` of each model.

    Whatever is not named as Arcuate names a version, such as a user's notes or copy, is left alone.
    """
    by_model = defaultdict(list)
    for version in versions.stored(site, study):
        if versions.ID_PATTERN.fullmatch(version.id):
            by_model[version.about["model"], version.about["profile"]].append(version.id)
    kept = {
        *current,
        *site.ledger(study)["line"][-keep - 1 :],
        *(name for ids in by_model.values() for name in ids[-keep:]),
    }
    for path in sorted((site.models / study).glob("*")):
        if is_draft(path.name):
            remove(path)
        elif path.is_dir() and versions.ID_PATTERN.fullmatch(path.name) and path.name not in kept:
            versions.delete(site, Version(path))


def is_by_hand(site: Site, study: str) -> bool:
    """Whether the last decision was a person's."""
    return site.ledger(study)["decisions"][-1]["reason"].endswith("by hand")
