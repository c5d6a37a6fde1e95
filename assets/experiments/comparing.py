"""An experiment's models against the champion: on pairs of both cohorts, of patients that neither was fitted on."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.files import keep_only
from arcuate.assets.core.reuse import require_usable
from arcuate.assets.core.schema import Row
from arcuate.assets.core.site import ExperimentSite
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Table
from arcuate.assets.core.study import Study
from arcuate.assets.evaluation.metrics import cell, why_no_interval
from arcuate.assets.experiments import records
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.registry import ledger, samples, versions
from arcuate.assets.registry.samples import Sample
from arcuate.assets.registry.versions import Version
from arcuate.ml.stats.estimates import headline_errors
from arcuate.ml.stats.statistics import Clustered

# The other half of the validation patients stopped the training and made its choices.
_JUDGED_ON = {"validation": samples.in_validation_part("check"), "test": samples.in_split("test")}


def measure(snapshot: SiteSnapshot, studies: Sequence[Study], tables: Mapping[str, Table], on_test: bool) -> list[Row]:
    """Score the experiment's models, and record what came of it."""
    site, now = snapshot.site, ledger.now()
    assert isinstance(site, ExperimentSite)
    record = records.read(site.folder)
    assert record
    if on_test:  # before, so that a look at the test patients is on record even if it is cut short
        record.test_scored_at.append(now)
        records.write(site, site.folder, record)
    splits = list(_JUDGED_ON) if on_test else ["validation"]
    live = SiteSnapshot.take(site.live, snapshot.studies, is_trial=True)
    found = [
        row | {"study": study.name, "split": split, "scored_at": now, "simulated": site.is_simulated}
        for study in studies
        for split in splits
        for row in _of_study(snapshot, live, study, tables, split)
    ]
    # An earlier score on the test patients stands only while it is of the same two models.
    names, compared = [study.name for study in studies], set(map(_models_in, found))
    earlier = [
        row
        for row in record.results
        if row["study"] not in names or (row["split"] not in splits and _models_in(row) in compared)
    ]
    record.results = [{name: value for name, value in row.items() if value == value} for row in (*found, *earlier)]
    record.settings = snapshot.settings.model_dump(mode="json")
    records.write(site, site.folder, record)
    for study in studies:
        keep_only(site.models / study.name, (row.get("model_version", "") for row in record.results))
    return found


def _models_in(row: Row) -> tuple[str | None, str | None]:
    return row.get("model_version"), row.get("champion")


def _of_study(
    snapshot: SiteSnapshot, live: SiteSnapshot, study: Study, tables: Mapping[str, Table], split: str
) -> Iterator[Row]:
    models = tables[study.table_name("models")]
    if not models.rows:
        yield {"note": " ".join(models.notes)}
        return
    own = study.load_sample(snapshot.site, tables, _JUDGED_ON[split])
    champion = ledger.champion(live.site, study)
    rival_errors, is_fair, why_alone = _champions_errors(live, study, champion, own, split)
    clustered = Clustered(own.patients, snapshot.settings.evaluation.bootstrap_draws)
    for version_id in models.read()["model_version"].to_pylist():
        version = versions.at(snapshot.site, study, version_id)
        row = version.metadata.model_dump(include={"model", "profile"})
        row |= {"model_version": version.id, "train_pairs": version.metadata.pairs.train, "note": why_alone}
        row |= {"n_pairs": int(is_fair.sum()), "n_patients": clustered.count(is_fair)}
        if not is_fair.any():
            yield row | {"note": f"no {split} patient is new to both, and in that split for both"}
            continue
        errors = _errors(version, own)
        row["mae"] = float(errors[is_fair].mean())
        if champion and not why_alone:
            difference = clustered.mean(is_fair, errors - rival_errors)
            row |= {"champion": champion.id, "champion_mae": float(rival_errors[is_fair].mean())}
            row |= cell(difference, "difference", "ci_low", "ci_high")
            row["note"] = "it is the champion" if version.id == champion.id else why_no_interval(difference)
        yield row


def _errors(version: Version, sample: Sample) -> np.ndarray:
    return headline_errors(version.study.estimate(version.net(), sample), sample.observed())


def _champions_errors(
    live: SiteSnapshot, study: Study, champion: Version | None, own: Sample, split: str
) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Its error on each of the experiment's pairs; which of them may be judged; and why it has none, if so.

    The champion gets its inputs as the site's own settings make them.
    """
    errors = np.zeros(len(own))
    people = require_usable(live, "people").read(["patient_key", "split"])
    in_split = people.filter(pc.field("split") == split)["patient_key"]
    is_allowed = np.asarray(pc.is_in(own.rows["patient_key"], in_split), bool)  # though the experiment splits anew
    if champion is None:
        return errors, is_allowed, "there is no champion to compare it with"
    tables = {name: require_usable(live, name) for name in study.sample_tables}
    pairs = tables[study.pairs.name].read_narrow()
    is_comparable = study.can_score(champion.metadata.task, study.task(live.settings, pairs))
    if not (is_comparable and _among(pairs, own.rows).any()):
        return errors, is_allowed, "it shares no pair with the champion"
    theirs = study.load_sample(live.site, tables, lambda rows: _JUDGED_ON[split](rows) & _among(rows, own.rows))
    if not len(theirs):
        return errors, np.zeros(len(own), bool), None
    # Under the same split, the check half is the one that the champion's training never saw.
    has_same_halves = split == "validation" and champion.metadata.settings["split"] == live.settings.split.model_dump()
    fitted_in = ("train",) if has_same_halves else ("train", "validation")
    is_new = ~champion.has_seen(theirs.rows, IdentityResolver.of(live).merged_keys(), fitted_in)
    places, is_fair = np.asarray(pc.index_in(theirs.rows["pair_id"], own.rows["pair_id"])), np.zeros(len(own), bool)
    errors[places], is_fair[places] = _errors(champion, theirs), is_new
    return errors, is_fair, None


def _among(pairs: pa.Table, others: pa.Table) -> np.ndarray:
    return np.asarray(pc.is_in(pairs["pair_id"], others["pair_id"]), bool)
