"""Whether a challenger replaces the champion. Validation patients decide; test patients never do."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import StoredFile
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Built, Table
from arcuate.assets.core.study import Study
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.registry import ledger, samples, versions
from arcuate.assets.registry.ledger import Verdict
from arcuate.assets.registry.versions import Version
from arcuate.ml.stats import statistics
from arcuate.ml.stats.estimates import headline_errors

MIN_PATIENTS = 2
DRAWS = 2000


def promote(snapshot: SiteSnapshot, study: Study, tables: Mapping[str, Table]) -> Built:
    """Give the best current version its hearing, prune the old ones, and list every decision so far."""
    site, listed = snapshot.site, tables[study.table_name("models")].read().to_pylist()
    if listed:
        challenger = versions.at(site, study, min(listed, key=lambda row: row["validation_mae"])["model_version"])
        _require_whole(ledger.champion(site, study))
        _return_to_task(site, challenger)
        # A version gets one hearing, so that a rollback or a choice by hand stands until there is a new one.
        if challenger.id not in [decision.challenger for decision in ledger.read(site, study).decisions]:
            ledger.record(site, challenger, _decide(snapshot, challenger, ledger.champion(site, study), tables))
        ledger.prune(site, study, [row["model_version"] for row in listed], snapshot.settings.promotion.keep_versions)
    if not (champion := ledger.champion(site, study)):
        return Built([])
    return Built(
        [decision.model_dump() for decision in ledger.read(site, study).decisions],
        facts={"champion": champion.id},
        attachments=[StoredFile.of(site.root, ledger.file_of(site, study)), *champion.stored_files(site)],
    )


def compare(
    challenger_errors: np.ndarray, champion_errors: np.ndarray, patients: np.ndarray, margin_fraction: float
) -> Verdict:
    """A paired, patient-clustered test that the challenger is no worse."""
    everyone = np.ones(len(patients), bool)
    new, old = statistics.Bootstrap(patients, DRAWS).means(everyone, challenger_errors, champion_errors)
    difference, margin = statistics.estimate(new - old, len(set(patients))), margin_fraction * old[0]
    promoted = bool(difference.high < margin)
    return Verdict(
        promoted=promoted,
        reason="no worse than the champion" if promoted else "not shown to be no worse",
        challenger_mae=new[0],
        champion_mae=old[0],
        difference=difference.value,
        ci_low=difference.low,
        ci_high=difference.high,
        margin=margin,
        n_patients=len(set(patients)),
    )


def _require_whole(champion: Version | None) -> None:
    """Training has just made every current version whole, so a damaged champion is one that cannot be made again."""
    if champion and not champion.is_whole():
        raise ArcuateError(
            f"The champion {champion.id} is missing or damaged, and its training data has changed since. Restore its "
            "folder from your backup, or choose another with: arcuate models SITE --promote VERSION"
        )


def _is_outranked(challenger: Version, champion: Version) -> bool:
    return challenger.is_quick and not champion.is_quick


def _decide(
    snapshot: SiteSnapshot, challenger: Version, champion: Version | None, tables: Mapping[str, Table]
) -> Verdict:
    if champion is None:
        return Verdict(promoted=True, reason="the first model")
    if _is_outranked(challenger, champion):
        return Verdict(promoted=False, reason="a quick model never replaces one from another profile")
    if challenger.metadata.task != champion.metadata.task:
        return Verdict(promoted=True, reason="the settings now ask for another input or target")
    study, same_as = challenger.study, IdentityResolver.of(snapshot).merged_keys()

    def is_fair(rows: pa.Table) -> np.ndarray:
        return samples.in_split("validation")(rows) & ~champion.has_seen(rows, same_as, splits=("train",))

    sample = study.load_sample(snapshot.site, tables, is_fair)
    if len(set(sample.patients)) < MIN_PATIENTS:
        return Verdict(promoted=False, reason="too few validation patients that the champion was not fitted on")
    new, old = (
        headline_errors(study.estimate(version.net(), sample), sample.observed()) for version in (challenger, champion)
    )
    return compare(new, old, sample.patients, snapshot.settings.promotion.margin_fraction)


def _return_to_task(site: Site, challenger: Version) -> None:
    """When the settings go back to an earlier input or target, so does the title to its last holder."""
    study, task = challenger.study, challenger.metadata.task
    record, champion = ledger.read(site, study), ledger.champion(site, study)
    if champion is None or champion.metadata.task == task or record.decisions[-1].is_manual:
        return
    holders = (versions.at(site, study, name) for name in reversed(record.champion_history))
    earlier = next((holder for holder in holders if holder.is_whole() and holder.metadata.task == task), None)
    if earlier and not _is_outranked(earlier, champion):
        ledger.record(site, earlier, Verdict(promoted=True, reason="the settings went back to its input or target"))
