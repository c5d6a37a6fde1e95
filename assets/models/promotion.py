"""Whether a challenger replaces the champion. Validation patients decide; test patients never do."""

from typing import Any

import numpy as np

from arcuate.assets.core.files import fingerprint
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import Site
from arcuate.assets.core.store import Output, Table
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.models import champions, samples, versions
from arcuate.assets.models.versions import Version
from arcuate.ml.stats.estimates import headline_errors

MIN_PATIENTS = 2
DRAWS = 2000


def compare(
    challenger_errors: np.ndarray, champion_errors: np.ndarray, patients: np.ndarray, margin_fraction: float
) -> dict[str, Any]:
    """A paired, patient-clustered test that the challenger is no worse."""
    from arcuate.ml.stats.statistics import Bootstrap, estimate

    everyone = np.ones(len(patients), bool)
    new, old = Bootstrap(patients, DRAWS).means(everyone, challenger_errors, champion_errors)
    difference, margin = estimate(new - old, len(set(patients))), margin_fraction * old[0]
    promoted = bool(difference.high < margin)
    return {
        "promoted": promoted,
        "reason": "no worse than the champion" if promoted else "not shown to be no worse",
        "challenger_mae": new[0],
        "champion_mae": old[0],
        "difference": difference.value,
        "ci_low": difference.low,
        "ci_high": difference.high,
        "margin": margin,
        "n_patients": len(set(patients)),
    }


def _is_outranked(challenger: Version, champion: Version) -> bool:
    return challenger.about["profile"] == "quick" != champion.about["profile"]


def _decide(
    run: Run, challenger: Version, champion: Version | None, pairs: Table, images: Table | None
) -> dict[str, Any]:
    if champion is None:
        return {"promoted": True, "reason": "the first model"}
    if _is_outranked(challenger, champion):
        return {"promoted": False, "reason": "a quick model never replaces one from another profile"}
    if challenger.about["task"] != champion.about["task"]:
        return {"promoted": True, "reason": "the settings now ask for another input or target"}
    same_as = IdentityResolver.of(run).merged_keys()

    def is_fair(rows: Any) -> np.ndarray:
        return (np.asarray(rows["split"]) == "validation") & ~champion.has_seen(rows, same_as, ("train",))

    sample = samples.load(run.site, pairs, is_fair, images)
    if len(set(sample.patients)) < MIN_PATIENTS:
        return {"promoted": False, "reason": "too few validation patients that the champion was not fitted on"}
    new, old = (
        headline_errors(sample.estimate(version.net()), sample.observed()) for version in (challenger, champion)
    )
    return compare(new, old, sample.patients, run.settings.promotion.margin_fraction)


def _return_to_task(site: Site, challenger: Version) -> None:
    """When the settings go back to an earlier input or target, so does the title to its last holder."""
    study, champion = challenger.study, champions.champion(site, challenger.study)
    if champion and champion.about["task"] != challenger.about["task"] and not champions.is_by_hand(site, study):
        line = (versions.at(site, study, name) for name in reversed(site.ledger(study)["line"]))
        earlier = next(
            (one for one in line if one.folder.exists() and one.about["task"] == challenger.about["task"]), None
        )
        if earlier and not _is_outranked(earlier, champion):
            champions.record(site, earlier, True, "the settings went back to its input or target")


def promote(run: Run, models: Table, pairs: Table, images: Table | None = None) -> Output:
    site, study = run.site, models.name.removesuffix("_models")
    listed = models.read().to_pylist()
    if listed:
        challenger = versions.at(site, study, min(listed, key=lambda row: row["validation_mae"])["model_version"])
        _return_to_task(site, challenger)
        champion = champions.champion(site, study)
        # A version gets one hearing, so that a rollback or a choice by hand stands until there is a new one.
        if challenger.id not in [decision["challenger"] for decision in site.ledger(study)["decisions"]]:
            champions.record(site, challenger, **_decide(run, challenger, champion, pairs, images))
        champions.prune(site, study, [row["model_version"] for row in listed], run.settings.promotion.keep_versions)
    ledger = site.ledger(study)
    return Output(
        ledger["decisions"],
        facts={"champion": ledger["line"][-1]} if ledger["line"] else {},
        version=fingerprint(ledger),
    )
