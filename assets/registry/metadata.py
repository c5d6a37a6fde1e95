"""What model.json says of a model version."""

from typing import Any

from pydantic import BaseModel

MODEL_FORMAT = 2  # format 1 has no recipe, and no checksums until its site is upgraded


class TrainingRun(BaseModel):
    """One network that was trained for the model."""

    variant: str
    run: int
    epochs: int
    seconds: float
    validation_loss: float


class SplitCounts(BaseModel):
    train: int
    validation: int


class ModelMetadata(BaseModel, frozen=True):
    format: int = MODEL_FORMAT
    study: str
    model: str
    recipe: int | None = None
    profile: str
    created_at: str
    simulated: bool
    task: dict[str, Any]  # what it takes and gives
    plan: dict[str, Any]
    settings: dict[str, Any]
    data_fingerprint: str
    libraries: dict[str, str]
    architecture: dict[str, Any]  # all that is needed to build its network again
    parameters: int
    pairs: SplitCounts
    patients: SplitCounts
    runs: list[TrainingRun]
    choices: dict[str, Any]  # what validation data decided
    validation_mae: float
    intervals: dict[str, Any]  # the calibration of its prediction intervals
    novelty: dict[str, Any]  # what its inputs looked like
