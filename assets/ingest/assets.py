"""The seven raw tables, and what each feed held."""

import dagster as dg

from arcuate.assets.core import sources
from arcuate.assets.core.site import FEEDS
from arcuate.assets.core.store import Built, Table
from arcuate.assets.core.wiring.resource import SiteResource
from arcuate.assets.core.wiring.tables import reuse_if_current, table
from arcuate.assets.ingest import raw, tables


def _raw_asset(feed: str) -> dg.AssetsDefinition:
    # The patients feed says whether a test's own birth date is needed, and what OMOP's person ids stand for.
    reads = {sources.exports(feed), sources.exports("patients"), sources.INGEST}

    @dg.asset(**table(tables.RAW_TABLES[feed], group="ingest", reads=sorted(reads)))
    @reuse_if_current
    def raw_table(site: SiteResource) -> Built:
        return raw.raw_table(site.snapshot, feed)

    return raw_table


raw_tables = [_raw_asset(feed) for feed in FEEDS]


@dg.asset(**table(tables.FEEDS, group="ingest", takes=[spec.name for spec in tables.RAW_TABLES.values()]))
@reuse_if_current
def feeds(site: SiteResource, **raw_tables: Table) -> Built:
    return Built([{"feed": feed} | raw_tables[spec.name].facts for feed, spec in tables.RAW_TABLES.items()])
