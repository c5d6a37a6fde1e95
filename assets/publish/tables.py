"""The tables that publishing makes, and the lists of those that it publishes."""

from collections.abc import Sequence

from arcuate.assets.cohort import tables as cohort
from arcuate.assets.core.schema import STUDY, TEXT, WHOLE, CheckSpec, Column, TableSpec, pick
from arcuate.assets.core.study import Study
from arcuate.assets.evaluation.tables import METRICS, summary
from arcuate.assets.ingest.tables import FEEDS
from arcuate.assets.registry import tables as registry

COHORT_PUBLICATION = summary(
    "cohort_publication",
    "The cohort, published beside the last metrics before any training starts.",
    STUDY,
    Column("pairs", WHOLE, "Its pairs"),
    *pick(METRICS, "cohort_fingerprint"),
)
GOOD_STANDING = CheckSpec(
    "champions_in_good_standing",
    "No champion was fitted on withdrawn patients, or on records outside the approved period.",
    blocking=False,
)
PUBLICATION = TableSpec(
    "publication",
    "registry.duckdb, the Parquet tables and the report, published all at once.",
    (Column("table", TEXT, "A table in registry.duckdb and warehouse/tables"), Column("rows", WHOLE, "Its rows")),
    checks=(GOOD_STANDING,),
    is_summary=True,
)
COHORT_CHANGES = summary(
    "cohort_changes",
    "The pairs and patients that entered or left since the publication before.",
    STUDY,
    Column("change", TEXT, "entered or left, since the publication before"),
    Column("reason", TEXT, "Why"),
    Column("pairs", WHOLE, "Pairs"),
    Column("patients", WHOLE, "Patients who entered or left the study altogether"),
)
METRICS_HISTORY = summary(
    "metrics_history",
    "Each model's headline MAE at every publication that changed it.",
    Column("published_at", TEXT, "When, in UTC"),
    STUDY,
    *pick(METRICS, "model", "value", "ci_low", "ci_high", "n_patients"),
    *pick(METRICS, "model_version", "profile", "is_champion", "cohort_fingerprint"),
)
# Each study has a table STUDY_NAME, and they are published as one.
MERGED = (
    summary("training_runs", "One row a network trained.", *registry.TRAINING_RUNS),
    summary("promotions", "Every decision on the champion, with its evidence.", *registry.PROMOTIONS),
)
MADE_BY_PUBLISHING = (COHORT_CHANGES, METRICS_HISTORY, *MERGED)


def of_cohort(studies: Sequence[Study]) -> list[TableSpec]:
    return [*(study.pairs for study in studies), *cohort.PUBLISHED, FEEDS]


def cohort_names(studies: Sequence[Study]) -> list[str]:
    """The cohort is current if these tables are."""
    return [spec.name for spec in of_cohort(studies)]


def of_study(study: Study) -> list[TableSpec]:
    own = (registry.models(study), registry.training_runs(study), registry.promotions(study))
    return [*own, *study.predictions, *study.results]


def is_part(name: str) -> bool:
    """Whether a study's table is kept only to make others from: a part of a merged table, figures or groups."""
    return name.endswith((*(f"_{spec.name}" for spec in MERGED), "_figures", "_groups"))


def published(studies: Sequence[Study]) -> list[TableSpec]:
    """Those in registry.duckdb."""
    own = (spec for study in studies for spec in (*of_study(study), *study.refreshed))
    results = (spec for spec in own if not is_part(spec.name))
    return [*of_cohort(studies), *results, *MADE_BY_PUBLISHING]
