"""The photo study's figures for the report. They have a mark for each view, and show no photograph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from arcuate.assets.evaluation.groups import SHARE_STEP
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.pictures import BLUE, GREY, INK, ORANGE
from arcuate.assets.evaluation.plotting import PANEL_IN, Drawn, canvas
from arcuate.assets.evaluation.scoring import EARLIER_CHAMPION
from arcuate.assets.studies.photo.paper_tables import Series, roc_rows
from arcuate.assets.studies.photo.study import PHOTO

MAX_BANDS = 10
SPECIFICITIES = np.linspace(1, 0, 21)
FINE_FROM_VIEWS = 100  # with fewer, hundredths would tell how many there are
LIMITS_SD = 1.96
# As pixels even in the SVG and PDF, which would otherwise hold each view's exact values.
DOTS: dict[str, Any] = {"s": 10, "alpha": 0.45, "color": BLUE, "linewidths": 0, "rasterized": True}


def _name(one: Series) -> str:
    return PHOTO.model_title(one.model.removesuffix(EARLIER_CHAMPION))


def _bands(test: EvaluationSet, one: Series, along: np.ndarray) -> list[np.ndarray]:
    """The views in bands of equal size, as many as leave enough patients in each."""
    order = np.flatnonzero(one.rows)[np.argsort(along[one.rows], kind="stable")]
    for count in range(MAX_BANDS, 1, -1):
        bands = np.array_split(order, count)
        if not any(test.why_hidden(np.isin(np.arange(len(along)), band)) for band in bands):
            return bands
    return [order]


def _scatter(test: EvaluationSet, one: Series, simulated: bool) -> Drawn:
    x, y = one.observed[one.rows], one.predicted[one.rows]
    layout = {"sharex": "col", "sharey": "row", "width_ratios": (5, 1), "height_ratios": (1, 5)}
    figure, ((top, corner), (main, right)) = canvas(PANEL_IN, PANEL_IN, simulated, nrows=2, ncols=2, **layout)
    span = min(x.min(), y.min()), max(x.max(), y.max())
    means = [
        {"measured_um": round(one.observed[band].mean(), 1), "estimated_um": round(one.predicted[band].mean(), 1)}
        for band in _bands(test, one, one.observed)
    ]
    main.plot(span, span, color=GREY, linewidth=1)
    main.scatter(x, y, **DOTS)
    main.plot(*zip(*(band.values() for band in means), strict=True), "o-", color=ORANGE, markersize=4)
    main.set(xlabel="Measured by OCT, µm", ylabel=f"Estimated by {_name(one)}, µm")
    top.hist(x, 20, range=span, color=BLUE, rasterized=True)
    right.hist(y, 20, range=span, color=BLUE, orientation="horizontal", rasterized=True)
    for margin in (top, right, corner):
        margin.axis("off")
    caption = (
        "Global thickness, estimated against measured (the paper's Figure 1). "
        "Orange marks the mean of each band of measured thickness; those are the figure's numbers."
    )
    return Drawn("scatter", caption, figure, means)


def _bland_altman(one: Series, simulated: bool) -> Drawn:
    x, y = one.observed[one.rows], one.predicted[one.rows]
    figure, axes = canvas(PANEL_IN, PANEL_IN, simulated)
    axes.scatter((x + y) / 2, y - x, **DOTS)
    lines = []
    for name, distance_sd in (("lower limit", -LIMITS_SD), ("bias", 0), ("upper limit", LIMITS_SD)):
        level_um = (y - x).mean() + distance_sd * (y - x).std(ddof=1)
        lines.append({"line": name, "difference_um": round(level_um, 1)})
        axes.axhline(level_um, color=INK, linewidth=1, linestyle="--" if distance_sd else "-")
        axes.text(1, level_um, f"{level_um:.1f}", transform=axes.get_yaxis_transform(), ha="right", va="bottom")
    axes.set(xlabel="Mean of the two, µm", ylabel=f"{_name(one)} minus OCT, µm")
    return Drawn("bland_altman", "Bland-Altman plot, with the bias and 95% limits of agreement.", figure, lines)


def _roc(rows: np.ndarray, is_glaucoma: np.ndarray, one: Series, simulated: bool) -> Drawn:
    """At fixed specificities, since each step of the whole curve is one view."""
    figure, axes = canvas(PANEL_IN, PANEL_IN, simulated)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    numbers = []
    for label, thickness, colour in ((_name(one), one.predicted, BLUE), ("OCT", one.observed, ORANGE)):
        alarms, hits, _ = roc_curve(is_glaucoma[rows], -thickness[rows], drop_intermediate=False)
        sensitivities = hits[np.searchsorted(alarms, 1 - SPECIFICITIES + 1e-9) - 1]
        step = 0.01 if is_glaucoma[rows].sum() >= FINE_FROM_VIEWS else SHARE_STEP
        sensitivities = ((sensitivities / step).round() * step).round(2)
        axes.plot([0, *(1 - SPECIFICITIES)], [0, *sensitivities], color=colour, label=label)
        points = zip(SPECIFICITIES.round(2), sensitivities, strict=True)
        numbers += [{"curve": label, "specificity": x, "sensitivity": y} for x, y in points]
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
    axes.legend(frameon=False, loc="lower right")
    return Drawn("roc", "Glaucoma against normal eyes, by global thickness.", figure, numbers)


def for_report(test: EvaluationSet, one: Series, simulated: bool) -> Iterator[Drawn]:
    if not test.why_hidden(one.rows):
        yield _scatter(test, one, simulated)
        yield _bland_altman(one, simulated)
    rows, is_glaucoma, note = roc_rows(test, one)
    if not note:
        yield _roc(rows, is_glaucoma, one, simulated)
