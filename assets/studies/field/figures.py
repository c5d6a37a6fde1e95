"""The field study's figures for the report. None shows a single patient."""

import itertools
from collections.abc import Iterator

import numpy as np

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation import histograms
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.pictures import BLUE
from arcuate.assets.evaluation.plotting import PANEL_IN, Drawn, canvas
from arcuate.assets.evaluation.scoring import ScoredModel
from arcuate.assets.registry import samples
from arcuate.assets.registry.metadata import grid_of
from arcuate.assets.studies.field.drawing import on_grid
from arcuate.assets.studies.field.printout import Printout
from arcuate.assets.studies.field.study import FIELD
from arcuate.ml.geometry.grid import LOSS_BOUNDS_DB
from arcuate.ml.stats.estimates import Estimates

MD_EDGES_DB = np.arange(6, -38, -2)  # from the best field down; the loss's bounds are among them


def _md_distribution(everyone: EvaluationSet, simulated: bool) -> Iterator[Drawn]:
    """Bins are widened until each has enough patients, so that none is hidden and none can be taken for empty."""
    is_train, least = everyone.column("split") == "train", everyone.settings.min_group_patients
    if everyone.why_hidden(is_train):
        return
    best_db, worst_db = float(MD_EDGES_DB[0]), float(MD_EDGES_DB[-1])
    md_db, patients = (
        everyone.column("md_db")[is_train].clip(worst_db + 1, best_db),
        everyone.column("patient_key")[is_train],
    )
    coarse = histograms.widened([best_db, *LOSS_BOUNDS_DB, worst_db], md_db, patients, least)
    fine = [best_db]  # within the coarse ones, or the difference of two bins could be a small group
    for high_db, low_db in itertools.pairwise(coarse):
        within_db = [float(edge) for edge in MD_EDGES_DB if low_db <= edge <= high_db]
        fine += histograms.widened(within_db, md_db, patients, least)[1:]

    def bins(edges_db: list[float]) -> list[Row]:
        counts = histograms.rounded_counts(edges_db, md_db, least).tolist()
        return [
            {"md_over_db": low, "md_up_to_db": high, "about_pairs": count}
            for (high, low), count in zip(itertools.pairwise(edges_db), counts, strict=True)
        ]

    figure, axes = canvas(PANEL_IN, 3.2, simulated)
    widths_db = -np.diff(fine)
    pairs = np.array([row["about_pairs"] for row in bins(fine)])
    axes.bar(fine[1:], pairs / widths_db, widths_db, align="edge", color=BLUE, edgecolor="white", linewidth=0.5)
    axes.set(xlabel="Mean deviation, dB", ylabel="Training pairs per dB")
    caption = (
        "Mean deviation in the training split (the paper's Figure 2). "
        f"Bars are widened until each has {least} patients, so none is left out. "
        f"A bar's area is its pairs, to the nearest {histograms.step(least)}."
    )
    yield Drawn("md_distribution", caption, figure, bins(fine))

    figure, axes = canvas(PANEL_IN, 3.2, simulated)
    labels = [f"{row['md_up_to_db']:.0f} to\n{row['md_over_db']:.0f}".replace("-", "−") for row in bins(coarse)]
    axes.bar(labels, [row["about_pairs"] for row in bins(coarse)], color=BLUE)
    axes.set(xlabel="The loss's intervals of MD, dB", ylabel="Training pairs")
    caption = "The same in the intervals that RetiNerveNet's loss balances. One with too few patients joins the next."
    yield Drawn("md_intervals", caption, figure, bins(coarse))


def _trade_offs(variants: list[Row], stages: list[str], simulated: bool) -> Iterator[Drawn]:
    for milder, worse in itertools.combinations(stages, 2):
        figure, axes = canvas(PANEL_IN, 3.2, simulated)
        x, y, alphas = ([variant[name] for variant in variants] for name in (milder, worse, "alpha"))
        figure.colorbar(axes.scatter(x, y, c=alphas, vmin=0, vmax=1), label="α: weight on rare stages")
        axes.set(xlabel=f"{milder.capitalize()} MAE, dB", ylabel=f"{worse.capitalize()} MAE, dB")
        axes.locator_params(nbins=4)
        caption = (
            f"The trade-off between {milder} and {worse} disease (the paper's Figure 3): "
            "each dot is one (α, β) variant of RetiNerveNet, on validation patients."
        )
        numbers = [
            {"alpha": one["alpha"], "beta": one["beta"]} | {f"{stage}_mae_db": one[stage] for stage in (milder, worse)}
            for one in variants
        ]
        yield Drawn(f"trade_off_{milder}_{worse}", caption, figure, numbers)


def _pointwise_errors(models: list[ScoredModel], observed: Estimates, simulated: bool) -> Iterator[Drawn]:
    errors_db = [np.abs(model.predicted["pointwise"] - observed["pointwise"])[model.rows].mean(0) for model in models]
    for model, values in zip(models, errors_db, strict=True):
        figure, axes = canvas(PANEL_IN, 3.6, simulated)
        name = model.version.metadata.model
        title = FIELD.model_title(name) + (" (champion)" if model.is_champion else "")
        grid = grid_of(model.version.metadata.task)
        at, limits_db = Printout.of(grid, "OD"), (float(np.min(errors_db)), float(np.max(errors_db)))
        on_grid(axes, values, at, title, limits_db, colours="Blues", text="{:.1f}")
        caption = f"{title}: test MAE in dB at each point, as for a right eye. The triangle is the blind spot."
        caption += "" if at.is_to_scale else " The centre is enlarged."
        numbers = [
            {"point": point, "x_deg": int(x), "y_deg": int(y), "mae_db": value}
            for point, x, y, value in zip(grid.numbers, grid.x_deg, grid.y_deg, values, strict=True)
        ]
        yield Drawn(f"pointwise_error_{'champion' if model.is_champion else name}", caption, figure, numbers)


def for_report(
    everyone: EvaluationSet, test: EvaluationSet, models: list[ScoredModel], observed: Estimates, simulated: bool
) -> Iterator[Drawn]:
    yield from _md_distribution(everyone, simulated)
    chose = samples.in_validation_part("choose")(everyone.pairs)
    stages = [name for name, members in everyone.stages.items() if not everyone.why_hidden(members.rows & chose)]
    for model in models:
        if model.label == "retinervenet_ensemble":
            yield from _trade_offs(model.version.metadata.choices["variants"], stages, simulated)
    drawn = [model for model in models if model.is_champion or model.label in ("linear", FIELD.reference_model)]
    yield from _pointwise_errors([model for model in drawn if not test.why_hidden(model.rows)], observed, simulated)
