"""Which version of each study is the champion, and the record of every decision."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import fingerprint, is_draft, read_json, remove, replacing, write_json
from arcuate.assets.core.site import Site
from arcuate.assets.core.study import Study
from arcuate.assets.registry import versions
from arcuate.assets.registry.versions import Version

_CURE = (
    "Restore it from your backup. Or delete it and name the champion with `arcuate models SITE --promote VERSION`; "
    "the published `promotions` table says which it was."
)


class Verdict(BaseModel):
    """Whether a challenger is promoted, with the evidence if the two were compared."""

    promoted: bool
    reason: str
    is_manual: bool = False
    challenger_mae: float | None = None
    champion_mae: float | None = None
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    margin: float | None = None
    n_patients: int | None = None
    best_champion: str | None = None
    best_ci_high: float | None = None
    best_margin: float | None = None


class Decision(Verdict, extra="forbid"):
    study: str
    decided_at: str
    challenger: str
    champion: str | None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """There, only its reason told that a person had made a decision."""
        if isinstance(stored, dict) and "is_manual" not in stored:
            return stored | {"is_manual": str(stored.get("reason")).endswith("by hand")}
        return stored


class Ledger(BaseModel, extra="forbid", validate_by_name=True):
    champion_history: list[str] = Field(alias="line")  # those that a rollback can reach, the current one last
    decisions: list[Decision]
    yardsticks: dict[str, str] = {}  # the best past champions, over all and by stage, which are never pruned

    @property
    def champion_id(self) -> str | None:
        return self.champion_history[-1] if self.champion_history else None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")  # versions are ordered by it


def file_of(site: Site, study: Study) -> Path:
    return site.models / study.name / "champions.json"


def read(site: Site, study: Study) -> Ledger:
    path = file_of(site, study)
    if not path.exists():
        return Ledger(line=[], decisions=[])
    stored, damaged = read_json(path, _CURE), ArcuateError(f"{study.name}/{path.name} is damaged. {_CURE}")
    if (checksum := stored.pop("checksum", None)) and checksum != fingerprint(stored):  # format 1 has none
        raise damaged
    try:
        return Ledger.model_validate(stored)
    except ValidationError:
        raise damaged from None


def write(site: Site, study: Study, ledger: Ledger) -> None:
    stored = ledger.model_dump(by_alias=True)
    write_json(file_of(site, study), stored | {"checksum": fingerprint(stored)})


def champion(site: Site, study: Study) -> Version | None:
    champion_id = read(site, study).champion_id
    return versions.at(site, study, champion_id) if champion_id else None


def require_champion(site: Site, study: Study) -> Version:
    if version := champion(site, study):
        return version
    raise ArcuateError(f"The site has no {study.name} model yet. Train one: arcuate run SITE")


def record(
    site: Site,
    challenger: Version,
    verdict: Verdict,
    history: list[str] | None = None,
    yardsticks: dict[str, str] | None = None,
) -> None:
    """Add a decision. `history` replaces the champions', as a rollback must."""
    study, before = challenger.study, read(site, challenger.study)
    decision = Decision(
        **verdict.model_dump(),
        study=study.name,
        decided_at=now(),
        challenger=challenger.id,
        champion=before.champion_id,
    )
    if history is None:
        is_new_champion = verdict.promoted and challenger.id != before.champion_id
        history = [*before.champion_history, challenger.id] if is_new_champion else before.champion_history
    write(
        site,
        study,
        Ledger(line=history, decisions=[*before.decisions, decision], yardsticks=yardsticks or before.yardsticks),
    )
    if verdict.is_manual:
        with replacing(site.manual_decision_file) as draft:
            draft.write_text(f"{decision.decided_at} {challenger.id}\n")


def promote_by_hand(
    site: Site, version: Version, reason: str = "promoted by hand", history: list[str] | None = None
) -> None:
    if not version.is_whole():
        raise ArcuateError(f"The model {version.id} is damaged. Restore it, or choose another.")
    record(site, version, Verdict(promoted=True, reason=reason, is_manual=True), history)


def previous_champion(site: Site, study: Study) -> Version:
    history = read(site, study).champion_history[:-1]
    if not history or not (earlier := versions.at(site, study, history[-1])).folder.exists():
        raise ArcuateError(f"The {study.name} study has no earlier champion to go back to. Use --promote VERSION.")
    return earlier


def roll_back(site: Site, study: Study) -> None:
    promote_by_hand(
        site, previous_champion(site, study), "rolled back by hand", read(site, study).champion_history[:-1]
    )


def prune(site: Site, study: Study, current: list[str], keep: int) -> None:
    """Keep the current versions, the newest `keep` of each model, and the champion, `keep` before it and the best.

    Whatever is not named as Arcuate names a version, such as a user's notes or copy, is left alone.
    """
    by_model = defaultdict(list)
    for version in versions.stored(site, study):
        if versions.ID_PATTERN.fullmatch(version.id):
            by_model[version.metadata.model, version.metadata.profile].append(version.id)
    ledger = read(site, study)
    kept = {
        *current,
        *ledger.yardsticks.values(),
        *ledger.champion_history[-keep - 1 :],
        *(name for ids in by_model.values() for name in ids[-keep:]),
    }
    for path in sorted((site.models / study.name).glob("*")):
        if is_draft(path.name):
            remove(path)
        elif path.is_dir() and versions.ID_PATTERN.fullmatch(path.name) and path.name not in kept:
            versions.delete(site, Version(study, path))
