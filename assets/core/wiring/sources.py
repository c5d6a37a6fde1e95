"""The exports and the settings as external assets, so that Dagster's UI shows their values and what they make stale."""

from collections.abc import Sequence

import dagster as dg

from arcuate.assets.core import sources
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.study import Study
from arcuate.assets.core.wiring.metadata import shown

DATA_VERSION_TAG = "dagster/data_version"


def source_assets(studies: Sequence[Study]) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(dg.AssetKey.from_user_string(key), description=about, group_name=key.split("/")[0])
        for key, about in sources.descriptions(studies).items()
    ]


def observe_sources(instance: dg.DagsterInstance, snapshot: SiteSnapshot) -> None:
    """Tell Dagster of each source that has changed."""
    current = {dg.AssetKey.from_user_string(key): source for key, source in sources.current(snapshot).items()}
    events = instance.get_latest_materialization_events(current)
    for key, source in current.items():
        last = event.asset_materialization if (event := events.get(key)) else None
        if not last or (last.tags or {}).get(DATA_VERSION_TAG) != source.version:
            values = {name: shown(value) for name, value in source.shown.items() if value is not None}
            instance.report_runless_asset_event(
                dg.AssetMaterialization(key, metadata=values, tags={DATA_VERSION_TAG: source.version})
            )
