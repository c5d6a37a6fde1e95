"""The field study's figures for the report. None shows a single patient."""

from collections.abc import Iterator

import numpy as np

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.plotting import BLUE, as_uri, canvas
from arcuate.assets.evaluation.scoring import ScoredModel
from arcuate.assets.studies.field.drawing import on_grid
from arcuate.ml.geometry import grid
from arcuate.ml.stats.estimates import Estimates


def _md_distribution(everyone: EvaluationSet, simulated: bool) -> Row:
    is_train = everyone.column("split") == "train"
    md_db, patients = everyone.column("md_db")[is_train], everyone.column("patient_key")[is_train]
    figure, (fine, coarse) = canvas(9, 3, simulated, ncols=2, width_ratios=(3, 2))

    def heights(bins: np.ndarray, count: int) -> list[int]:
        least = everyone.settings.min_group_patients
        groups = (patients[bins == place] for place in range(count))
        return [len(group) if len(set(group)) >= least else 0 for group in groups]

    edges = np.arange(-36, 8, 2)
    fine.bar(edges[:-1], heights(np.digitize(md_db, edges) - 1, len(edges) - 1), 1.8, align="edge", color=BLUE)
    fine.set(xlabel="Mean deviation, dB", ylabel="Training pairs")
    coarse.bar(
        ["> −6", "−6 to\n−16", "−16 to\n−26", "≤ −26"], heights(grid.stage(md_db, grid.LOSS_BOUNDS_DB), 4), color=BLUE
    )
    coarse.set(xlabel="The loss's MD intervals, dB")
    caption = "Mean deviation in the training split (the paper's Figure 2). A bar with too few patients is not drawn."
    return {"name": "md_distribution", "caption": caption, "uri": as_uri(figure)}


def _trade_off(variants: list[Row], simulated: bool) -> Row:
    pairs = [
        (x, y)
        for x, y in (("early", "advanced"), ("moderate", "advanced"), ("early", "moderate"))
        if x in variants[0] and y in variants[0]
    ]
    figure, axes = canvas(9, 3, simulated, ncols=len(pairs), squeeze=False)
    for one, (x, y) in zip(axes[0], pairs, strict=True):
        dots = one.scatter(
            *([variant[name] for variant in variants] for name in (x, y)),
            c=[variant["alpha"] for variant in variants],
            vmin=0,
            vmax=1,
        )
        one.set(xlabel=f"{x.capitalize()} MAE, dB", ylabel=f"{y.capitalize()} MAE, dB")
    figure.colorbar(dots, ax=axes, label="α: weight on rare stages")
    caption = (
        "The trade-off across stages (the paper's Figure 3): each dot is one (α, β) variant, on validation patients."
    )
    return {"name": "trade_off", "caption": caption, "uri": as_uri(figure)}


def for_report(
    everyone: EvaluationSet, test: EvaluationSet, models: list[ScoredModel], observed: Estimates, simulated: bool
) -> Iterator[Row]:
    yield _md_distribution(everyone, simulated)
    is_validation = everyone.column("split") == "validation"
    patients, least = everyone.column("patient_key"), everyone.settings.min_group_patients
    stages = [name for name, rows in everyone.stages.items() if len(set(patients[rows & is_validation])) >= least]
    variants: list[Row] = next(
        (model.version.metadata.choices["variants"] for model in models if model.label == "retinervenet_ensemble"), []
    )
    if variants and len(stages) > 1:
        yield _trade_off([{name: variant[name] for name in ("alpha", *stages)} for variant in variants], simulated)
    errors = {
        model.label: np.abs(model.predicted["pointwise"] - observed["pointwise"])[model.rows].mean(0)
        for model in models
        if (model.is_champion or model.label in ("linear", "retinervenet")) and not test.why_hidden(model.rows)
    }
    if errors:
        figure, axes = canvas(3.4 * len(errors), 3.1, simulated, ncols=len(errors), squeeze=False)
        limits = float(np.min(list(errors.values()))), float(np.max(list(errors.values())))
        for one, (label, values) in zip(axes[0], errors.items(), strict=True):
            on_grid(one, values, label, limits, "Blues")
        caption = "Test MAE in dB at each point of the 24-2, as for a right eye. The triangle is the blind spot."
        yield {"name": "pointwise_error", "caption": caption, "uri": as_uri(figure)}
