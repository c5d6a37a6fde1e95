"""A field's grid as a clinician reads it."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.patches import Rectangle

from arcuate.assets.evaluation.pictures import INK
from arcuate.assets.evaluation.plotting import canvas, is_own_png, png
from arcuate.assets.registry.metadata import grid_of
from arcuate.assets.registry.prediction import Prediction
from arcuate.assets.registry.versions import Version
from arcuate.assets.studies.field.printout import Printout

FIELD_SIZE_IN = (12, 4)
FONT_POINTS_A_FIELD = 90  # a box's share of the width, times this, is its font's size


def on_grid(
    axes: Any, values: np.ndarray, at: Printout, title: str, limits: tuple[float, float], colours: str, text: str
) -> None:
    """Each point's value in a box of its colour."""
    shades = matplotlib.colormaps[colours](matplotlib.colors.Normalize(*limits)(values))
    font = {"ha": "center", "va": "center", "fontsize": FONT_POINTS_A_FIELD * at.box_width / (2 * at.half_width)}
    for x, y, value, shade in zip(at.x, at.y, values, shades, strict=True):
        corner = (x - at.box_width / 2, y - at.box_height / 2)
        edge = {"linewidth": 0} if at.is_to_scale else {"linewidth": 0.3, "edgecolor": "grey"}
        axes.add_artist(Rectangle(corner, at.box_width, at.box_height, facecolor=shade, **edge))
        label = text.format(value)
        axes.text(x, y, "0" if label == "-0" else label, color="white" if shade[:3].mean() < 0.55 else INK, **font)
    axes.plot(*at.blind_spot, "^", color=INK, markersize=6)
    for meridian in (axes.axhline, axes.axvline):
        meridian(0, color=INK, linewidth=0.6, zorder=2 if at.is_to_scale else 0)  # or it would cross the central box
    axes.set(xlim=(-at.half_width, at.half_width), ylim=(-at.half_height, at.half_height), aspect="equal")
    axes.set_title(title, fontsize=10)
    axes.axis("off")


def is_drawing(path: Path) -> bool:
    return is_own_png(path, FIELD_SIZE_IN)


def draw(found: Prediction, version: Version) -> bytes:
    """An estimated field and the two ends of its intervals, as a PNG."""
    assert found.md_db and found.eye
    figure, axes = canvas(*FIELD_SIZE_IN, version.metadata.simulated, ncols=3)
    at = Printout.of(grid_of(version.metadata.task), found.eye)
    title = "{} estimated total deviation, dB\nMD {:.1f} ({:.1f} to {:.1f})".format(found.eye, *found.md_db)
    titles = (title, "90% interval: worse end", "90% interval: better end")
    for one, shown, name in zip(axes, np.array(found.td_db).T, titles, strict=True):
        on_grid(one, shown, at, name, limits=(-30, 2), colours="gray", text="{:.0f}")
    figure.supxlabel(f"Estimated from OCT, not measured. For research only. {found.provenance}", fontsize=9)
    return png(figure)
