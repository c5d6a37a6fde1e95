"""Which networks each field model trains under each profile."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arcuate.ml.field import folds, selection
from arcuate.ml.field.data import FieldData
from arcuate.ml.field.jobs import PaperJob, TunedJob
from arcuate.ml.field.networks import NETWORKS
from arcuate.ml.field.plan import ENSEMBLE, TUNED, FieldPlan, why_skipped
from arcuate.ml.training.fitted import FinishedJob, Fitted, Train, finish
from arcuate.ml.training.loop import TrainingJob

# The paper's networks, when the plan need not follow the paper to the letter.
SHORTCUT_RATE = 2e-3
HALVINGS_IN_PATIENCE = 4
MIN_EPOCHS_A_HALVING = 2
HEAVY_NETWORKS = ("convolutional", "retinervenet")  # only these gain from bfloat16, or from more cores

# The ensemble's variants, when they go on from the trained basic RetiNerveNet.
WARM_START_RATE = 5e-4
WARM_START_PATIENCE = 3

# The tuned model.
TUNED_EPOCHS = 10
REFERENCE_NOISE = 0.2  # for a registry of REFERENCE_PATIENTS; it falls with the root of their number
REFERENCE_PATIENTS = 130
MAX_NOISE = 0.25
NOISE_SHARES = (1.0, 0.4)
STEPS_A_PATIENT = 2
MIN_STEPS = 300
MAX_STEPS = 40_000
MIN_EFFORT_FOR_FOLDS = 1  # they take three times as many networks, which `quick` has no time for


def fit(names: Sequence[str], data: FieldData, plan: FieldPlan, train: Train) -> dict[str, Fitted]:
    """Train the named models. The ensemble comes last, because its variants may start from RetiNerveNet."""
    for name in names:
        if reason := why_skipped(name, data.grid):
            raise ValueError(f"{name} cannot be trained on the {data.grid.name} pattern: {reason}.")
    starts_warm = ENSEMBLE in names and not plan.to_the_letter
    needed = {*names, "retinervenet"} if starts_warm else set(names)
    kinds = [kind for kind in reversed(NETWORKS) if kind in needed]  # the slowest first, to keep workers busy
    jobs: list[TrainingJob] = [job for kind in kinds for job in network_jobs(kind, plan)]
    if TUNED in names:
        jobs += _tuned_jobs(plan, data)
    if len(jobs) == 1 and isinstance(lone := jobs[0], PaperJob) and lone.kind in HEAVY_NETWORKS:
        jobs = [replace(lone, is_alone=True)]
    finished = finish(jobs, train)

    def runs_of(model: str) -> list[FinishedJob]:
        return [run for run in finished if run.job.model == model]

    fitted = {kind: selection.choose_network(kind, runs_of(kind), data.grid) for kind in kinds}
    if TUNED in names:
        choose = selection.choose_tuned_by_folds if _is_by_folds(plan, data) else selection.choose_tuned
        fitted[TUNED] = choose(runs_of(TUNED), data)
    if ENSEMBLE in names:
        variants = _variant_jobs(plan)
        if starts_warm:
            variants = _warm_started(variants, plan, basic=selection.best_run(runs_of("retinervenet")))
        fitted[ENSEMBLE] = selection.choose_ensemble(finish(variants, train), data.validation)
    for model in fitted.values():
        model.architecture["pattern"] = data.grid.name
    return {name: fitted[name] for name in names}


def network_jobs(kind: str, plan: FieldPlan) -> list[PaperJob]:
    """The runs of one of the paper's networks."""
    job = PaperJob(
        model=kind,
        variant="",
        run=1,
        seed=plan.seed,
        max_epochs=plan.max_epochs,
        patience=plan.patience,
        kind=kind,
    )
    if not plan.to_the_letter:
        job = replace(
            job,
            rate=SHORTCUT_RATE,
            halve_after=max(plan.patience // HALVINGS_IN_PATIENCE, MIN_EPOCHS_A_HALVING),
            is_fast=kind in HEAVY_NETWORKS,
        )
    return [replace(job, run=run) for run in range(1, plan.runs + 1)]


def _variant_jobs(plan: FieldPlan) -> list[PaperJob]:
    """RetiNerveNet under each pair of the loss's α and β."""
    return [
        PaperJob(
            model=ENSEMBLE,
            variant=f"a{alpha}-b{beta}",
            run=run,
            seed=plan.seed,
            max_epochs=plan.max_epochs,
            patience=plan.patience,
            alpha=alpha,
            beta=beta,
        )
        for alpha, beta in itertools.product(plan.grid, plan.grid)
        for run in range(1, plan.variant_runs + 1)
    ]


def _warm_started(variants: list[PaperJob], plan: FieldPlan, basic: FinishedJob) -> list[PaperJob]:
    """The variants as a few gentle epochs on from the basic network, in place of a whole training each."""
    start = {name: values.numpy() for name, values in basic.state.best.items()}
    return [
        replace(
            job,
            start=start,
            max_epochs=min(plan.variant_epochs, plan.max_epochs),
            patience=min(WARM_START_PATIENCE, plan.patience),
            rate=WARM_START_RATE,
            halve_after=1,
            is_fast=True,
        )
        for job in variants
    ]


def _is_by_folds(plan: FieldPlan, data: FieldData) -> bool:
    return plan.tuned_effort >= MIN_EFFORT_FOR_FOLDS and folds.are_needed(data)


def _tuned_jobs(plan: FieldPlan, data: FieldData) -> list[TunedJob]:
    """A network for each level of noise. On a small site, one for each fold, and they take the levels in turn."""
    if not _is_by_folds(plan, data):
        return [_tuned_job(plan, data.train_patients, share) for share in NOISE_SHARES]
    train_patients = folds.count_patients(data) * (folds.FOLDS - 1) // folds.FOLDS
    return [
        replace(_tuned_job(plan, train_patients, share), fold=fold, run=fold + 1)
        for fold, share in zip(range(folds.FOLDS), itertools.cycle(NOISE_SHARES))
    ]


def _tuned_job(plan: FieldPlan, patients: int, noise_share: float) -> TunedJob:
    """Few patients want strong noise and a short training, and many the reverse."""
    noise = noise_share * min(REFERENCE_NOISE * math.sqrt(REFERENCE_PATIENTS / patients), MAX_NOISE)
    steps = plan.tuned_effort * np.clip(STEPS_A_PATIENT * patients, MIN_STEPS, MAX_STEPS)
    epochs = min(plan.max_epochs, TUNED_EPOCHS)
    return TunedJob(
        model=TUNED,
        variant=f"noise{noise:.3f}",
        run=1,
        seed=plan.seed,
        max_epochs=epochs,
        patience=epochs,
        noise=noise,
        steps_an_epoch=math.ceil(steps / TUNED_EPOCHS),
    )
