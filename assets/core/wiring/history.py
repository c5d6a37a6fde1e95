"""Pruning Dagster's history. The instance may be shared with other projects and other sites."""

import dagster as dg

from arcuate.assets.core.site import Site

KEPT_RUNS = 200
STEP_TAG = "arcuate/step"  # on each of Arcuate's ops
SITE_TAG = "arcuate/site"  # on each run that did nothing but Arcuate's work: the site's path
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def _has_only_our_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    if not run.execution_plan_snapshot_id:
        return False
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    return all(STEP_TAG in (step.tags or {}) for step in plan.steps)


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun, site: Site) -> None:
    """Tag a run as this site's to prune, unless it also does a user's own work."""
    if _has_only_our_steps(instance, run):
        instance.add_run_tags(run.run_id, {SITE_TAG: str(site.root)})
    elif SITE_TAG in run.tags:  # a re-execution inherits its parent's tags
        instance.add_run_tags(run.run_id, {SITE_TAG: "none"})


def prune_runs(instance: dg.DagsterInstance, site: Site) -> None:
    """Delete the finished ones among this site's runs, but for the newest `KEPT_RUNS`."""
    tags = {SITE_TAG: str(site.root)}
    finished = set(instance.get_run_ids(dg.RunsFilter(tags=tags, statuses=_FINISHED)))
    for run_id in instance.get_run_ids(dg.RunsFilter(tags=tags))[KEPT_RUNS:]:
        if run_id in finished:
            instance.delete_run(run_id)
