"""Each study's predictions and results, the publication, and the whole graph in order."""

from functools import partial

from arcuate.assets.cohort.defs import STEPS as COHORT_STEPS
from arcuate.assets.core.site import STUDIES
from arcuate.assets.core.step import Spec, Step
from arcuate.assets.ingest.defs import STEPS as INGEST_STEPS
from arcuate.assets.models.defs import INPUT_FILES
from arcuate.assets.models.defs import STEPS as MODEL_STEPS
from arcuate.assets.publish import predictions, publication, results, schemas

_summary = partial(Spec, is_summary=True)
_PREDICTIONS = {
    "field": {
        "predictions": Spec(
            "Each model's estimated fields for the test split, with 90% intervals.", schemas.FIELD_PREDICTIONS
        )
    },
    "photo": {
        "predictions": Spec(
            "Each model's estimates for the test split, with 90% intervals.", schemas.PHOTO_PREDICTIONS
        ),
        "view_predictions": Spec(
            "The same for each view of a stereo photograph alone.", schemas.PHOTO_VIEW_PREDICTIONS
        ),
    },
}
_SHARED = {
    "metrics": _summary("Test metrics by model and subgroup, with patient-clustered intervals.", schemas.METRICS),
    "comparisons": _summary("Paired differences in headline MAE between models.", schemas.COMPARISONS),
    "figures": Spec("The figures of the report.", schemas.FIGURES),
}
_RESULTS = {
    "field": {
        "retest": _summary("The test patients' own test-retest variability.", schemas.RETEST),
        "table_1": _summary("The cohort by stage of disease.", schemas.FIELD_TABLE_1),
        "table_2": _summary("Pointwise MAE by stage of disease.", schemas.FIELD_TABLE_2),
        "table_3": _summary("MAE by sector of the field, and of MD.", schemas.FIELD_TABLE_3),
        "table_4": _summary("R² of each sector's mean pattern deviation.", schemas.FIELD_TABLE_4),
    },
    "photo": {
        "table_1": _summary("The training and test samples by diagnosis.", schemas.PHOTO_TABLE_1),
        "table_2": _summary("Estimated against measured thickness.", schemas.PHOTO_TABLE_2),
        "table_3": _summary(
            "Correlation of estimated and measured thickness with the visual field.", schemas.PHOTO_TABLE_3
        ),
        "table_4": _summary("Glaucoma against normal: AUC, and sensitivity at 95% specificity.", schemas.PHOTO_TABLE_4),
    },
}
_RESULT_STEPS = {
    "field": (results.field_results, ("field_sap", "normals")),
    "photo": (results.photo_results, ("photo_view_predictions", "photo_images")),
}


def _study_steps(study: str) -> list[Step]:
    def named(specs: dict[str, Spec]) -> dict[str, Spec]:
        return {f"{study}_{name}": spec for name, spec in specs.items()}

    chosen = (f"{study}_models", f"{study}_promotions", f"{study}_pairs")
    build, more = _RESULT_STEPS[study]
    return [
        Step(
            f"{study}_predictions",
            study,
            "publish",
            predictions.predict,
            (*chosen, *INPUT_FILES[study]),
            named(_PREDICTIONS[study]),
        ),
        Step(
            f"{study}_results",
            group=study,
            stage="publish",
            build=build,
            inputs=(f"{study}_predictions", *chosen, "people", *more),
            outputs=named(_SHARED | _RESULTS[study]),
            sources=("settings/evaluation",),
            reads=lambda run: run.source_versions()["settings/evaluation"],
        ),
    ]


def _publication(steps: list[Step]) -> Step:
    specs = {name: spec for step in steps for name, spec in step.outputs.items()}
    study_specs = {
        study: {name: specs[name] for step in steps if step.group == study for name in step.outputs}
        for study in STUDIES
    }
    cohort = {step.name for step in steps if step.group not in STUDIES}
    parts = {"cohort": cohort} | {
        study: cohort | {step.name for step in steps if step.group == study} for study in STUDIES
    }
    from_studies = tuple(name for tables in study_specs.values() for name in tables)
    build = partial(
        publication.publish,
        study_specs=study_specs,
        summaries=frozenset(name for name, spec in specs.items() if spec.is_summary),
        noted=tuple(step.name for step in INGEST_STEPS + COHORT_STEPS),
    )
    outputs = {
        "publication": _summary(
            "registry.duckdb, the Parquet tables and the report, published all at once.", schemas.PUBLICATION
        ),
        "feeds": _summary("What each feed held.", schemas.FEEDS),
        "cohort_changes": _summary(
            "The pairs and patients that entered or left since the publication before.", schemas.COHORT_CHANGES
        ),
        "metrics_history": _summary(
            "Each model's headline MAE at every publication that changed it.", schemas.METRICS_HISTORY
        ),
    }
    return Step(
        "publication",
        group="publish",
        stage="publish",
        build=build,
        inputs=publication.COHORT_TABLES,
        outputs=outputs,
        reads=partial(publication.reads, names=from_studies),
        settle=partial(publication.settle, study_specs=study_specs, parts=parts),
        after=(*from_studies, *(f"{study}_drift" for study in STUDIES)),
    )


_UPSTREAM = INGEST_STEPS + COHORT_STEPS + MODEL_STEPS + [step for study in STUDIES for step in _study_steps(study)]
STEPS = [*_UPSTREAM, _publication(_UPSTREAM)]


def steps_for(only: str | None) -> list[Step]:
    """The steps of the main job, or of "cohort", "field" or "photo" alone. All end in a publication."""
    return [step for step in STEPS if step.group not in STUDIES or only in (None, step.group)]
