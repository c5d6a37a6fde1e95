"""From raw tables to the screened records that every study draws on; and, once the studies have paired, the totals."""

from collections.abc import Sequence

import dagster as dg

from arcuate.assets.cohort import (
    accounting,
    across_studies,
    anatomy,
    deviations,
    diseases,
    identities,
    lists,
    mirroring,
    screening,
    tables,
)
from arcuate.assets.core import sources
from arcuate.assets.core.duck import query
from arcuate.assets.core.site import FEEDS
from arcuate.assets.core.store import Built, Table
from arcuate.assets.core.study import Study
from arcuate.assets.core.wiring.resource import SiteResource
from arcuate.assets.core.wiring.tables import reuse_if_current, table
from arcuate.assets.ingest.parsing.schemas import EHR_FEEDS
from arcuate.assets.ingest.raw import FeedCounts, require_exports

RULES = (sources.INGEST, sources.COHORT)  # the settings and the lists that screening reads


@dg.asset(**table(tables.CODE_GROUPS, group="cohort", reads=RULES))
@reuse_if_current
def code_groups(raw_diagnoses: Table, raw_procedures: Table, site: SiteResource) -> Built:
    return diseases.code_groups(site.snapshot, raw_diagnoses, raw_procedures)


@dg.asset(**table(tables.PEOPLE, group="cohort", reads=RULES, takes=[f"raw_{feed}" for feed in FEEDS]))
@reuse_if_current
def people(code_groups: Table, site: SiteResource, **raw: Table) -> Built:
    require_exports(site.snapshot)
    return identities.people(site.snapshot, {feed: raw[f"raw_{feed}"] for feed in FEEDS}, code_groups)


@dg.asset(**table(tables.FIELD_SAP, group="cohort", reads=RULES))
@reuse_if_current
def field_sap(raw_sap: Table, people: Table, site: SiteResource) -> Built:
    screened = screening.screen_fields(site.snapshot, raw_sap, people, is_strict=False)
    screened.checks.append(anatomy.blind_spot(screened.data, min_records=site.settings.cohort.min_anatomy_records))
    screened.checks.append(mirroring.field_direction(site.snapshot, screened.data))
    return screened


@dg.asset(**table(tables.PHOTO_SAP, group="cohort", reads=RULES))
@reuse_if_current
def photo_sap(raw_sap: Table, people: Table, site: SiteResource) -> Built:
    return screening.screen_fields(site.snapshot, raw_sap, people, is_strict=True)


@dg.asset(**table(tables.EYE_DIAGNOSES, group="cohort", reads=RULES))
@reuse_if_current
def eye_diagnoses(raw_diagnoses: Table, photo_sap: Table, people: Table, site: SiteResource) -> Built:
    labels = lists.labels_by_eye(site.snapshot)
    diagnoses = query(
        "cohort/eye_diagnoses",
        raw_diagnoses=raw_diagnoses,
        photo_sap=photo_sap,
        people=people,
        labels=labels,
        has_diagnoses_feed=FeedCounts.of(raw_diagnoses).kept > 0,
    )
    return Built(diagnoses, facts={"labelled_eyes": len(labels)})


@dg.asset(**table(tables.NORMALS, group="cohort", reads=[sources.COHORT]))
@reuse_if_current
def normals(field_sap: Table, site: SiteResource) -> Built:
    return deviations.recover_normals(site.snapshot, field_sap)


@dg.asset(**table(tables.FIELDS, group="cohort"))
@reuse_if_current
def fields(field_sap: Table, normals: Table, site: SiteResource) -> Built:
    usable = deviations.with_deviations(site.snapshot, query("cohort/fields", field_sap=field_sap), normals)
    return Built(usable, facts={"pattern": site.settings.pattern})


@dg.asset(**table(tables.PHOTOGRAPHS, group="cohort"))
@reuse_if_current
def photographs(photo_images: Table, site: SiteResource) -> Built:
    return Built(query("cohort/photographs", photo_images=photo_images))


@dg.asset(**table(tables.DISEASE_EXCLUSIONS, group="cohort", reads=[sources.COHORT]))
@reuse_if_current
def disease_exclusions(code_groups: Table, people: Table, site: SiteResource) -> Built:
    codes = lists.excluded_codes(site.snapshot)
    return Built(query("cohort/disease_exclusions", codes=codes, code_groups=code_groups, people=people))


def _demographics(study: Study) -> dg.AssetsDefinition:
    @dg.asset(**table(tables.demographics(study.name), group="pairs", takes=[study.pairs.name]))
    @reuse_if_current
    def demographics(people: Table, site: SiteResource, **pairs: Table) -> Built:
        return Built(query("cohort/demographics", people=people, pairs=pairs[study.pairs.name]))

    return demographics


def totals(studies: Sequence[Study]) -> list[dg.AssetsDefinition]:
    """The assets that take a table from each of the studies."""
    pairs = [study.pairs.name for study in studies]
    of_two_feeds = [study.pairs.name for study in studies if study.pairs_two_feeds]
    flows = list(dict.fromkeys(flow.table for study in studies for flow in study.flows))
    of_the_ehr = [f"raw_{feed}" for feed in EHR_FEEDS]

    @dg.asset(**table(tables.SPLITS, group="pairs", takes=of_two_feeds))
    @reuse_if_current
    def splits(site: SiteResource, **inputs: Table) -> Built:
        return across_studies.splits(site.snapshot, inputs)

    @dg.asset(**table(tables.ATTRITION, group="pairs", takes=[*flows, *pairs, *of_the_ehr]))
    @reuse_if_current
    def attrition(site: SiteResource, **inputs: Table) -> Built:
        return accounting.attrition(site.snapshot, inputs)

    @dg.asset(**table(tables.ENROLMENT, group="pairs", takes=[*pairs, "people"]))
    @reuse_if_current
    def enrolment(site: SiteResource, **inputs: Table) -> Built:
        return across_studies.enrolment(site.snapshot, inputs)

    @dg.asset(**table(tables.SCANS, group="cohort", reads=RULES, takes=[*flows, "raw_rnfl", "raw_mrw", "people"]))
    @reuse_if_current
    def scans(site: SiteResource, **inputs: Table) -> Built:
        return across_studies.scans(site.snapshot, inputs)

    return [splits, attrition, enrolment, scans, *map(_demographics, studies)]
