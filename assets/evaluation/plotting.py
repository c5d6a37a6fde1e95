"""What all figures share."""

import base64
import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from arcuate.assets.core.files import replacing

INK, BLUE, ORANGE, GREY = "#1d2733", "#1f5f99", "#c8641e", "#8a96a3"
DPI = 120


def canvas(width_in: float, height_in: float, simulated: bool, **layout: Any) -> tuple[Figure, Any]:
    """A figure and its axes, laid out as `Figure.subplots` does."""
    figure = Figure((width_in, height_in), layout="constrained")
    axes = figure.subplots(**layout)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
    if simulated:  # on the picture itself, which may be copied out of the report
        figure.suptitle("Simulated data", x=0.995, ha="right", fontsize=8, color=ORANGE)
    return figure, axes


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI)
    return buffer.getvalue()


def as_uri(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(png(figure))
