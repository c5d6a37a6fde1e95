"""The papers' figures, and the metrics' history. None shows a photograph or a date of a test."""

from collections.abc import Iterator

import numpy as np

from arcuate.assets.publish import photo_tables
from arcuate.assets.publish.drawing import BLUE, GREY, INK, ORANGE, as_uri, canvas, on_grid
from arcuate.assets.publish.headline import UNITS
from arcuate.assets.publish.metrics import Judge, Row
from arcuate.assets.publish.photo_tables import Series
from arcuate.assets.publish.predictions import Scored
from arcuate.ml.geometry import grid
from arcuate.ml.stats.estimates import Estimates


def _md_distribution(everyone: Judge, simulated: bool) -> Row:
    is_train = everyone.column("split") == "train"
    md_db, patients = everyone.column("md_db")[is_train], everyone.column("patient_key")[is_train]
    figure, (fine, coarse) = canvas(9, 3, simulated, ncols=2, width_ratios=(3, 2))

    def heights(bins: np.ndarray, count: int) -> list[int]:
        least = everyone.settings.min_group_patients
        return [int((bins == b).sum()) * (len(set(patients[bins == b])) >= least) for b in range(count)]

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
            *([v[name] for v in variants] for name in (x, y)), c=[v["alpha"] for v in variants], vmin=0, vmax=1
        )
        one.set(xlabel=f"{x.capitalize()} MAE, dB", ylabel=f"{y.capitalize()} MAE, dB")
    figure.colorbar(dots, ax=axes, label="α: weight on rare stages")
    caption = (
        "The trade-off across stages (the paper's Figure 3): each dot is one (α, β) variant, on validation patients."
    )
    return {"name": "trade_off", "caption": caption, "uri": as_uri(figure)}


def field_figures(
    everyone: Judge, judge: Judge, models: list[Scored], observed: Estimates, simulated: bool
) -> Iterator[Row]:
    yield _md_distribution(everyone, simulated)
    is_validation = everyone.column("split") == "validation"
    patients, least = everyone.column("patient_key"), everyone.settings.min_group_patients
    stages = [name for name, rows in everyone.stages.items() if len(set(patients[rows & is_validation])) >= least]
    variants: list[Row] = next(
        (m.version.about["choices"]["variants"] for m in models if m.label == "retinervenet_ensemble"), []
    )
    if variants and len(stages) > 1:
        yield _trade_off([{name: variant[name] for name in ("alpha", *stages)} for variant in variants], simulated)
    errors = {
        m.label: np.abs(m.predicted["pointwise"] - observed["pointwise"])[m.rows].mean(0)
        for m in models
        if (m.is_champion or m.label in ("linear", "retinervenet")) and not judge.why_not(m.rows)
    }
    if errors:
        figure, axes = canvas(3.4 * len(errors), 3.1, simulated, ncols=len(errors), squeeze=False)
        limits = float(np.min(list(errors.values()))), float(np.max(list(errors.values())))
        for one, (label, values) in zip(axes[0], errors.items(), strict=True):
            on_grid(one, values, label, limits, "Blues")
        caption = "Test MAE in dB at each point of the 24-2, as for a right eye. The triangle is the blind spot."
        yield {"name": "pointwise_error", "caption": caption, "uri": as_uri(figure)}


def _scatter(one: Series, simulated: bool) -> Row:
    x, y = one.observed[one.rows], one.predicted[one.rows]
    figure, axes = canvas(
        5, 5, simulated, nrows=2, ncols=2, sharex="col", sharey="row", width_ratios=(5, 1), height_ratios=(1, 5)
    )
    (top, corner), (main, right) = axes
    span = min(x.min(), y.min()), max(x.max(), y.max())
    main.plot(span, span, color=GREY, linewidth=1)
    main.scatter(x, y, s=12, alpha=0.5, color=BLUE, linewidths=0)
    main.set(xlabel="Measured by OCT, µm", ylabel=f"Estimated by {one.model}, µm")
    top.hist(x, 20, range=span, color=BLUE)
    right.hist(y, 20, range=span, color=BLUE, orientation="horizontal")
    for margin in (top, right, corner):
        margin.axis("off")
    return {
        "name": "scatter",
        "caption": "Global thickness, estimated against measured (the paper's Figure 1).",
        "uri": as_uri(figure),
    }


def _bland_altman(one: Series, simulated: bool) -> Row:
    x, y = one.observed[one.rows], one.predicted[one.rows]
    figure, axes = canvas(5, 5, simulated)
    axes.scatter((x + y) / 2, y - x, s=12, alpha=0.5, color=BLUE, linewidths=0)
    for distance in (-1.96, 0, 1.96):
        level = (y - x).mean() + distance * (y - x).std(ddof=1)
        axes.axhline(level, color=INK, linewidth=1, linestyle="--" if distance else "-")
        axes.annotate(
            f"{level:.1f}",
            (1, level),
            (-2, 3),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            ha="right",
        )
    axes.set(xlabel="Mean of the two, µm", ylabel=f"{one.model} less OCT, µm")
    return {
        "name": "bland_altman",
        "caption": "Bland-Altman plot, with the bias and 95% limits of agreement.",
        "uri": as_uri(figure),
    }


def _roc(rows: np.ndarray, is_glaucoma: np.ndarray, one: Series, simulated: bool) -> Row:
    from sklearn.metrics import roc_curve

    figure, axes = canvas(5, 5, simulated)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    for label, thickness, colour in ((one.model, one.predicted, BLUE), ("OCT", one.observed, ORANGE)):
        axes.plot(*roc_curve(is_glaucoma[rows], -thickness[rows])[:2], color=colour, label=label)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(frameon=False, loc="lower right")
    return {"name": "roc", "caption": "Glaucoma against normal eyes, by global thickness.", "uri": as_uri(figure)}


def photo_figures(judge: Judge, one: Series, simulated: bool) -> Iterator[Row]:
    if not judge.why_not(one.rows):
        yield _scatter(one, simulated)
        yield _bland_altman(one, simulated)
    rows, is_glaucoma, note = photo_tables.roc_rows(judge, one)
    if not note:
        yield _roc(rows, is_glaucoma, one, simulated)


def history(rows: list[Row], simulated: bool) -> str:
    studies = list(dict.fromkeys(row["study"] for row in rows))
    figure, axes = canvas(5.5 * len(studies), 3.2, simulated, ncols=len(studies), squeeze=False)
    for one, study in zip(axes[0], studies, strict=True):
        own = [row for row in rows if row["study"] == study and row["value"] is not None]
        numbers = {when: number for number, when in enumerate(dict.fromkeys(row["published_at"] for row in own), 1)}
        for model in dict.fromkeys(row["model"] for row in own):
            one.plot(
                *zip(*((numbers[r["published_at"]], r["value"]) for r in own if r["model"] == model), strict=True),
                "o-",
                label=model,
            )
        one.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        one.set(title=f"{study.capitalize()} study", xlabel="Evaluation", ylabel=f"Test {UNITS[study]}")
        one.legend(frameon=False, fontsize=7, loc="upper left", bbox_to_anchor=(1, 1))
    return as_uri(figure)
