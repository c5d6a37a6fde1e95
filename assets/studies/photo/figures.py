"""The photo study's figures for the report. They have a mark for each view, and show no photograph."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_curve

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.plotting import BLUE, GREY, INK, ORANGE, as_uri, canvas
from arcuate.assets.studies.photo.paper_tables import Series, roc_rows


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
    figure, axes = canvas(5, 5, simulated)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    for label, thickness, colour in ((one.model, one.predicted, BLUE), ("OCT", one.observed, ORANGE)):
        axes.plot(*roc_curve(is_glaucoma[rows], -thickness[rows])[:2], color=colour, label=label)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(frameon=False, loc="lower right")
    return {"name": "roc", "caption": "Glaucoma against normal eyes, by global thickness.", "uri": as_uri(figure)}


def for_report(test: EvaluationSet, one: Series, simulated: bool) -> Iterator[Row]:
    if not test.why_hidden(one.rows):
        yield _scatter(one, simulated)
        yield _bland_altman(one, simulated)
    rows, is_glaucoma, note = roc_rows(test, one)
    if not note:
        yield _roc(rows, is_glaucoma, one, simulated)
