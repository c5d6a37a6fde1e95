"""External validation: one site's champions on all of another's patients that they were not fitted on."""

import numpy as np

from arcuate.assets.core import store
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import STUDIES, Site
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.models import champions, samples, training
from arcuate.assets.models.defs import INPUT_FILES
from arcuate.assets.publish import predictions
from arcuate.assets.publish.metrics import Judge, Row, metrics, with_demographics


def evaluate(run: Run, other: Site) -> tuple[dict[str, list[Row]], list[str]]:
    """Each study's metrics, and why any study has none."""
    found, notes = {}, []
    for study in STUDIES:
        pairs, champion = store.require(run.site, f"{study}_pairs"), champions.champion(other, study)
        if not champion or not pairs.rows:
            notes.append(
                f"The {study} study is skipped: {'there are no pairs' if champion else 'there is no champion'}."
            )
            continue
        files = [store.require(run.site, name) for name in INPUT_FILES[study]]
        sample = samples.load(run.site, pairs, lambda rows: np.ones(len(rows), bool), *files)
        task = training.task_of(run, study, sample.rows)
        rows = ~champion.has_seen(sample.rows, IdentityResolver.of(run).merged_keys())
        if study == "photo" and task != champion.about["task"]:
            notes.append(
                f"The photo study is skipped: the champion has {champion.about['task']}, and this site {task}."
            )
            continue
        if task != champion.about["task"]:
            notes.append(
                f"The field champion learned from {champion.about['task']['input']}, and gets {task['input']}."
            )
        if not rows.all():
            notes.append(
                f"{len(set(sample.patients[~rows])):,} {study} patients are left out: the champion was fitted on them."
            )
        model = predictions.scored(champion.about["model"], champion, True, rows, sample.estimate(champion.net()))
        judge = Judge(with_demographics(sample.rows, store.require(run.site, "people")), run.settings.evaluation)
        simulated = run.site.is_simulated or champion.about["simulated"]
        found[study] = metrics(judge, [model], sample.observed(), cohort_fingerprint=pairs.version, simulated=simulated)
    if not found:
        raise ArcuateError("\n".join(["There is nothing to evaluate.", *notes]))
    return found, notes
