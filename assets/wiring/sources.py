"""Exports and settings as external assets: the roots of the lineage."""

import dagster as dg

from arcuate.assets.core.run import Run
from arcuate.assets.core.site import FEEDS

DATA_VERSION_TAG = "dagster/data_version"
SOURCES = {
    **{f"exports/{feed}": f"The files in exports/{feed}." for feed in FEEDS},
    "settings/ingest": "[exports] and [split] in arcuate.toml, the withdrawn patients and the crosswalk.",
    "settings/cohort": "The cohort's rules and windows, the excluded codes, manual review and labels.",
    "settings/field": "[field] in arcuate.toml, and the profile.",
    "settings/photo": "[photo] in arcuate.toml, and the profile.",
    "settings/promotion": "[promotion] in arcuate.toml, and promotions and rollbacks by hand.",
    "settings/evaluation": "[evaluation] in arcuate.toml.",
}


def source_assets() -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(dg.AssetKey.from_user_string(name), description=about, group_name=name.split("/")[0])
        for name, about in SOURCES.items()
    ]


def observe_sources(instance: dg.DagsterInstance, run: Run) -> None:
    """Tell Dagster which exports and settings have changed, so that it shows what is stale."""
    for name, version in run.source_versions().items():
        key = dg.AssetKey.from_user_string(name)
        last = instance.fetch_materializations(key, limit=1).records
        if not last or last[0].asset_materialization.tags.get(DATA_VERSION_TAG) != version:  # type: ignore[union-attr]
            files = {"files": len(run.files[key.path[1]])} if key.path[0] == "exports" else None
            instance.report_runless_asset_event(
                dg.AssetMaterialization(key, metadata=files, tags={DATA_VERSION_TAG: version})
            )
