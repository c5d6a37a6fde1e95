"""One eye's charts, as data URIs. Importing this loads Matplotlib."""

from typing import Any

import matplotlib
import matplotlib.dates
import numpy as np
from matplotlib.figure import Figure

from arcuate.assets.core.devices import DEVICES
from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.pictures import BLUE, ORANGE, image_uri
from arcuate.assets.evaluation.plotting import canvas, saved
from arcuate.assets.studies.change.eye.records import EyeRecords
from arcuate.ml.change.series import DAYS_PER_YEAR
from arcuate.ml.geometry import circle

SIZE_IN = (4.4, 2.9)
LEAST_RANGE = {"dB": 8, "µm": 30}  # of the axis, so that a stable eye's noise does not look like change
MAX_DATES_IN_LEGEND = 6


def _uri(figure: Figure) -> str:
    return image_uri(saved(figure, "svg", Date=None), "svg+xml")


def over_time(eye: EyeRecords, simulated: bool) -> dict[str, str]:
    """By title, each measure with its estimates and their lines."""
    from_photographs = [row["estimate"] for row in eye.photographs if row["estimate"]]
    panels = {("Mean deviation", "dB", "md_db"): ("estimated_md_db", "md_{}db", eye.field_estimates)}
    for title, kind in (("RNFL thickness", "rnfl"), ("Rim width", "mrw")):
        estimates = [row for row in from_photographs if row["kind"] == kind]
        panels[title, "µm", f"{kind}_um"] = ("estimated_um", "global_{}um", estimates)
    drawn = {}
    for (title, unit, measure), (estimated_measure, column, estimates) in panels.items():
        measured = [row for row in eye.series if row["measure"] == measure]
        if not measured and not estimates:
            continue
        figure, axes = canvas(*SIZE_IN, simulated)
        _draw_measured(axes, measured)
        _draw_line(axes, eye, measure, BLUE)
        if estimates:
            values, lows, highs = (
                np.array([row[column.format(end)] for row in estimates]) for end in ("", "low_", "high_")
            )
            dates, errors = [row["date"] for row in estimates], [values - lows, highs - values]
            axes.errorbar(
                dates, values, errors, fmt="s", ms=4, color=ORANGE, elinewidth=0.7, label="Estimated, 90% interval"
            )
            _draw_line(axes, eye, estimated_measure, ORANGE)
        low, high = axes.get_ylim()
        spare = max(LEAST_RANGE[unit] - (high - low), 0) / 2
        axes.set(ylim=(low - spare, high + spare), ylabel=f"{title}, {unit}")
        locator = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=matplotlib.dates.ConciseDateFormatter(locator))
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
        drawn[title] = _uri(figure)
    return drawn


def _draw_measured(axes: Any, rows: list[Row]) -> None:
    for is_in_series, label, fill in ((True, "Measured", BLUE), (False, "Another pattern or device", "white")):
        if own := [row for row in rows if row["is_in_series"] == is_in_series]:
            dates, values = [row["date"] for row in own], [row["value"] for row in own]
            axes.plot(dates, values, "o", color=BLUE, markerfacecolor=fill, label=label, zorder=3)


def _draw_line(axes: Any, eye: EyeRecords, measure: str, colour: str) -> None:
    for trend in (row for row in eye.trends if row["measure"] == measure):
        change = trend["slope_per_year"] * (trend["last_date"] - trend["first_date"]).days / DAYS_PER_YEAR
        ends = [trend["fitted_first"], trend["fitted_first"] + change]
        axes.plot([trend["first_date"], trend["last_date"]], ends, color=colour, linewidth=1.2)


def profiles(eye: EyeRecords, simulated: bool) -> str | None:
    """Each RNFL scan round the disc, later ones darker. One without a profile is drawn through its sector means."""
    drawn = [(scan, curve) for scan in eye.scans if scan["kind"] == "rnfl" and (curve := _curve(scan))]
    if not drawn:
        return None
    figure, axes = canvas(2 * SIZE_IN[0], SIZE_IN[1], simulated)
    colours = matplotlib.colormaps["viridis_r"](np.linspace(0.15, 1, len(drawn)) if len(drawn) > 1 else [1.0])
    is_mixed = len({scan["device"] for scan, _ in drawn}) > 1
    named = set(np.linspace(0, len(drawn) - 1, MAX_DATES_IN_LEGEND).round())
    for place, (scan, (angles_deg, values_um)) in enumerate(drawn):
        style = "-" if scan["rnfl_um"] is not None else "o-"
        device = f", {DEVICES[scan['device']].title}" if is_mixed else ""
        label = f"{scan['date']}{device}" if place in named else None
        axes.plot(angles_deg, values_um, style, color=colours[place], linewidth=0.9, markersize=3, label=label)
    axes.set(xlim=(0, 360), ylim=(0, None), ylabel="RNFL thickness, µm")
    axes.set_xticks(range(0, 361, 90), ["Temporal", "Superior", "Nasal", "Inferior", "Temporal"])
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    return _uri(figure)


def _curve(scan: Row) -> tuple[Any, Any] | None:
    if scan["rnfl_um"] is not None:
        return circle.ANGLE_DEG, scan["rnfl_um"]
    for names in (circle.SECTORS, circle.QUADRANTS):
        if None not in (means_um := [scan[f"{name}_um"] for name in names]):
            centres_deg = [circle.sector_centre_deg(name, scan["sector_layout"]) for name in names[1:]]
            return [0, *centres_deg, 360], [*means_um, means_um[0]]  # the temporal sector lies at both ends
    return None
