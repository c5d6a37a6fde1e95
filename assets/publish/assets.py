"""The two assets that publish: the cohort before training, and the results after it."""

from collections.abc import Sequence

import dagster as dg

from arcuate.assets.core import sources
from arcuate.assets.core.store import Built, Table
from arcuate.assets.core.study import Study
from arcuate.assets.core.wiring.resource import SiteResource
from arcuate.assets.core.wiring.tables import reuse_if_current, table, tables
from arcuate.assets.publish import publication
from arcuate.assets.publish import tables as specs


def publications(studies: Sequence[Study]) -> list[dg.AssetsDefinition]:
    cohort = specs.cohort_names(studies)
    shown_settings = [
        sources.INGEST,
        sources.COHORT,
        sources.EVALUATION,
        sources.PROMOTION,
        *(sources.pairing(study) for study in studies if study.pairing_settings),
    ]
    results = [spec.name for study in studies for spec in (*specs.of_study(study), *study.refreshed)]
    results += [name for study in studies for name in (study.table_name("drift"), sources.training(study))]

    @dg.asset(**table(specs.COHORT_PUBLICATION, group="publish_cohort", reads=shown_settings, takes=cohort))
    @reuse_if_current
    def publish_cohort(site: SiteResource, **inputs: Table) -> Built:
        return publication.publish_cohort(site.snapshot)

    # A study that is not in the run, or is out of date, keeps its last published results.
    @dg.multi_asset(
        **tables("publication", [specs.PUBLICATION, *specs.MADE_BY_PUBLISHING], group="publish", reads=results)
    )
    @reuse_if_current
    def publish_results(cohort_publication: Table, site: SiteResource) -> dict[str, Built]:
        return publication.publish_results(site.snapshot)

    return [publish_cohort, publish_results]
