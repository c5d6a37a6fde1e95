"""Each study's drift check, training and promotion."""

from arcuate.assets.core.run import Run
from arcuate.assets.core.site import STUDIES
from arcuate.assets.core.step import Spec, Step
from arcuate.assets.models import drift, promotion, schemas, training

INPUT_FILES = {"field": (), "photo": ("photo_images",)}  # what else a study's pairs need to be read
_TRAINS = {
    "field": "The baselines, RetiNerveNet, its ensemble and the tuned model: RNFL profile to visual field.",
    "photo": "The paper's ResNet34 and the tuned model: disc photograph to global and sector thickness.",
}


def _steps(study: str) -> list[Step]:
    pairs, models, files = f"{study}_pairs", f"{study}_models", INPUT_FILES[study]

    def training_reads(run: Run) -> object:
        return run.source_versions()[f"settings/{study}"], run.models_held(study)

    def ledger(run: Run) -> object:
        return run.site.ledger(study), run.settings.promotion.model_dump()

    drift_spec = Spec(
        "New inputs against the champion's training data.", schemas.DRIFT, {"no_drift": False}, is_summary=True
    )
    trained = {
        models: Spec(_TRAINS[study], schemas.MODELS, is_summary=True),
        f"{study}_training_runs": Spec("One row a network trained.", schemas.TRAINING_RUNS, is_summary=True),
    }
    decisions = Spec("Every decision on the champion, with its evidence.", schemas.PROMOTIONS, is_summary=True)
    watching, deciding = f"{study}_drift", f"{study}_promotions"
    return [
        Step(watching, "monitoring", "models", drift.drift, (pairs, *files), {watching: drift_spec}, reads=ledger),
        Step(
            models,
            group=study,
            stage="models",
            build=training.models_of,
            inputs=(pairs, "splits", *files),
            outputs=trained,
            sources=(f"settings/{study}",),
            reads=training_reads,
        ),
        Step(
            deciding,
            group=study,
            stage="models",
            build=promotion.promote,
            inputs=(models, pairs, *files),
            outputs={deciding: decisions},
            sources=("settings/promotion",),
            reads=ledger,
            after=(watching,),
        ),
    ]


STEPS = [step for study in STUDIES for step in _steps(study)]
