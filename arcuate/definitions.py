"""Dagster's entry point. The graph is the same for every site; ARCUATE_SITE names the one to work on."""

import os
from pathlib import Path

import dagster as dg

from arcuate.assets.core.settings import load_settings
from arcuate.assets.publish.defs import STEPS, steps_for
from arcuate.assets.wiring.asset import as_asset
from arcuate.assets.wiring.resource import SiteResource
from arcuate.assets.wiring.sources import source_assets
from arcuate.pipelines.automation import exports_sensor, retraining_schedule

JOBS = {
    None: ("main", "Everything: exports in, trained models and metric tables out."),
    "cohort": ("cohort", "Both studies' pairs and splits, published beside the last metrics."),
    "field": ("field", "The cohort, then the field study."),
    "photo": ("photo", "The cohort, then the photo study."),
}


def build(path: str | None) -> dg.Definitions:
    site = SiteResource(path=path)
    automation = load_settings(Path(path or "") / "arcuate.toml").automation
    jobs = {
        only: dg.define_asset_job(
            name, [table for step in steps_for(only) for table in step.outputs], description=about
        )
        for only, (name, about) in JOBS.items()
    }
    return dg.Definitions(
        assets=[*source_assets(), *map(as_asset, STEPS)],
        jobs=list(jobs.values()),
        sensors=[exports_sensor(jobs["cohort"], site, automation)],
        schedules=[retraining_schedule(jobs[None], site, automation)],
        resources={"site": site},
        executor=dg.in_process_executor,  # parallel work lives inside the steps
    )


@dg.definitions
def defs() -> dg.Definitions:
    path = os.environ.get("ARCUATE_SITE")
    return build(path and str(Path(path).resolve()))
