"""Which networks each field model trains under each profile, and how validation data chooses among them."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from arcuate.ml.field import models
from arcuate.ml.field.jobs import PaperJob, TunedJob
from arcuate.ml.field.models import FieldData, Pairs
from arcuate.ml.field.networks import NETWORKS, FieldNet, RoutedEnsemble
from arcuate.ml.field.plan import FieldPlan
from arcuate.ml.field.tuned import Average, TunedNet
from arcuate.ml.geometry import grid
from arcuate.ml.training.fitted import Fitted
from arcuate.ml.training.loop import State, TrainingJob

ENSEMBLE = "retinervenet_ensemble"
Train = Callable[[Sequence[TrainingJob]], list[State]]
Runs = list[tuple[TrainingJob, State]]


def _network_jobs(kind: str, plan: FieldPlan) -> list[PaperJob]:
    jobs = [PaperJob(kind, "", run, plan.seed, plan.max_epochs, plan.patience, kind) for run in range(1, plan.runs + 1)]
    if plan.to_the_letter:
        return jobs
    is_fast = kind in ("convolutional", "retinervenet")
    return [replace(job, rate=2e-3, halve_after=max(plan.patience // 4, 2), is_fast=is_fast) for job in jobs]


def _variant_jobs(plan: FieldPlan, basic: State | None) -> list[PaperJob]:
    jobs = [
        PaperJob(ENSEMBLE, f"a{alpha}-b{beta}", run, plan.seed, plan.max_epochs, plan.patience, alpha=alpha, beta=beta)
        for alpha, beta in itertools.product(plan.grid, plan.grid)
        for run in range(1, plan.variant_runs + 1)
    ]
    if basic is None:
        return jobs
    start = {name: values.numpy() for name, values in basic.best.items()}
    epochs, patience = min(plan.variant_epochs, plan.max_epochs), min(3, plan.patience)
    return [
        replace(u, start=start, max_epochs=epochs, patience=patience, rate=5e-4, halve_after=1, is_fast=True)
        for u in jobs
    ]


def _tuned_jobs(plan: FieldPlan, patients: int) -> list[TunedJob]:
    """Few patients want strong noise and a short training, and many the reverse. Validation settles the noise."""
    noise = min(0.2 * math.sqrt(130 / patients), 0.25)
    steps = plan.tuned_effort * np.clip(2 * patients, 300, 40_000)
    epochs = min(plan.max_epochs, 10)
    width = 128 if patients < 2000 else 256
    job = TunedJob("tuned", "", 1, plan.seed, epochs, epochs, width=width, steps_an_epoch=math.ceil(steps / 10))
    return [replace(job, variant=f"noise{share * noise:.3f}", noise=share * noise) for share in (1.0, 0.4)]


def _best(runs: Runs) -> State:
    return min((state for _, state in runs), key=lambda state: state.best_loss)


def _network(kind: str, state: State) -> FieldNet:
    net = FieldNet(kind)
    net.load_state_dict(state.best)
    return net


def route(td_errors: np.ndarray, md_errors: np.ndarray, stages: np.ndarray) -> tuple[int, list[int]]:
    """The paper's steps 1 and 3, from each variant's validation errors: the router, and each stage's expert."""
    present = [stages == stage for stage in range(len(grid.STAGES))]
    router = np.mean([md_errors[:, rows].mean(1) for rows in present if rows.any()], 0).argmin()
    # A stage that validation data lacks goes to the variant that is best overall.
    return int(router), [int((td_errors[:, rows] if rows.any() else td_errors).mean(1).argmin()) for rows in present]


def _ensemble(runs: Runs, validation: Pairs) -> Fitted:
    groups = [list(group) for _, group in itertools.groupby(runs, lambda run: run[0].variant)]
    nets = [_network("retinervenet", _best(group)) for group in groups]
    td_errors, md_errors = np.empty((2, len(nets), len(validation.md_db)))
    for place, net in enumerate(nets):
        predicted = models.predict(net, validation.rnfl_um, validation.age_years)
        td_errors[place] = np.abs(predicted["pointwise"] - validation.td_db).mean(1)
        md_errors[place] = np.abs(predicted["md"][:, 0] - validation.md_db)
    stages = grid.stage(validation.md_db)
    router, experts = route(td_errors, md_errors, stages)
    kept = sorted({router, *experts})
    wiring = {"router": kept.index(router), "experts": [kept.index(expert) for expert in experts]}
    ensemble = RoutedEnsemble(kept.index(router), [kept.index(expert) for expert in experts])
    for member, place in zip(ensemble.members, kept, strict=True):
        member.load_state_dict(nets[place].state_dict())
    variants = [
        {"alpha": job.alpha, "beta": job.beta}
        | {name: float(errors[stages == stage].mean()) for stage, name in enumerate(grid.STAGES) if stage in stages}
        for ((job, _), *_), errors in zip(groups, td_errors, strict=True)
        if isinstance(job, PaperJob)
    ]
    names = [group[0][0].variant for group in groups]
    choices = {"router": names[router], **{stage: names[e] for stage, e in zip(grid.STAGES, experts, strict=True)}}
    return Fitted(ensemble, {"kind": ENSEMBLE, **wiring}, runs, choices | {"variants": variants})


def _tuned(runs: Runs, validation: Pairs) -> Fitted:
    """Each noise level alone, or their average: whichever errs least on validation data."""
    nets, estimates = [], []
    for job, state in runs:
        assert isinstance(job, TunedJob)
        nets.append(TunedNet(job.members, job.width))
        nets[-1].load_state_dict(state.best)
        estimates.append(models.predict(nets[-1], validation.rnfl_um, validation.age_years)["pointwise"])
    options = [list(range(len(nets))), *([place] for place in range(len(nets)))]
    chosen = min(
        options, key=lambda places: np.abs(np.mean([estimates[p] for p in places], 0) - validation.td_db).mean()
    )
    architecture = {
        "kind": "tuned",
        "nets": len(chosen),
        "members": nets[0].members,
        "width": nets[0].first.weight.shape[-1],
    }
    return Fitted(
        Average([nets[p] for p in chosen]), architecture, runs, {"averaged": [runs[p][0].variant for p in chosen]}
    )


def fit(names: Sequence[str], data: FieldData, plan: FieldPlan, train: Train) -> dict[str, Fitted]:
    def trained(jobs: Sequence[TrainingJob]) -> Runs:
        return list(zip(jobs, train(jobs), strict=True))

    starts_warm = ENSEMBLE in names and not plan.to_the_letter
    kinds = [kind for kind in reversed(NETWORKS) if kind in names or (kind == "retinervenet" and starts_warm)]
    jobs: list[TrainingJob] = [job for kind in kinds for job in _network_jobs(kind, plan)]
    first = trained(jobs + [*_tuned_jobs(plan, data.train_patients)] * ("tuned" in names))
    runs = {name: [run for run in first if run[0].model == name] for name in (*kinds, "tuned")}
    fitted = {kind: Fitted(_network(kind, _best(runs[kind])), {"kind": kind}, runs[kind]) for kind in kinds}
    if "tuned" in names:
        fitted["tuned"] = _tuned(runs["tuned"], data.validation)
    if ENSEMBLE in names:
        variants = trained(_variant_jobs(plan, _best(runs["retinervenet"]) if starts_warm else None))
        fitted[ENSEMBLE] = _ensemble(variants, data.validation)
    return {name: fitted[name] for name in names}
