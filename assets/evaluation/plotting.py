"""What all figures share."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from arcuate.assets.core.files import replacing
from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.pictures import DPI, ORANGE, PRINT_DPI, image_uri

PANEL_IN = 4.0  # the width of a report's figure: its text can be read on a phone, and in a journal's column
TRUETYPE = 42


def canvas(width_in: float, height_in: float, simulated: bool, **layout: Any) -> tuple[Figure, Any]:
    """A figure and its axes, laid out as `Figure.subplots` does."""
    figure = Figure((width_in, height_in), layout="constrained")
    axes = figure.subplots(**layout)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
    if simulated:  # on the picture itself, which may be copied out of the report
        figure.suptitle("Simulated data", x=0.995, ha="right", fontsize=8, color=ORANGE)
    return figure, axes


def saved(figure: Figure, kind: str, **metadata: str | None) -> bytes:
    """With text that stays text, as journals ask, and with no date, so that the same figure is the same bytes."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "arcuate", "pdf.fonttype": TRUETYPE}):
        figure.savefig(buffer, format=kind, dpi=DPI if kind == "png" else PRINT_DPI, metadata=metadata)
    return buffer.getvalue()


def png(figure: Figure) -> bytes:
    return saved(figure, "png")


def is_own_png(path: Path, size_in: tuple[float, float]) -> bool:
    """Whether `png` made this file from a figure of this size; and not, say, a camera a photograph of the same name."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            size_px = tuple(round(inches * DPI) for inches in size_in)
            return image.size == size_px and image.info.get("Software", "").startswith("Matplotlib")
    except OSError:
        return False


def as_uri(figure: Figure, **metadata: str) -> str:
    return image_uri(saved(figure, "png", **metadata), "png")


class Drawn(NamedTuple):
    """A figure for the report. `numbers` is what it plots, and must hold no patient's values and no exact count."""

    name: str
    caption: str
    figure: Figure
    numbers: list[Row]

    def as_row(self, made_from: str) -> Row:
        """A row of a table of figures. Each format says what it is `made_from`, in its properties."""
        uri = as_uri(self.figure, Description=made_from)
        self.figure.set_layout_engine("none")  # it is laid out now, and doing that again is most of the work
        return {
            "name": self.name,
            "caption": self.caption,
            "uri": uri,
            "svg": saved(self.figure, "svg", Date=None, Description=made_from),
            "pdf": saved(self.figure, "pdf", CreationDate=None, Subject=made_from),
            "numbers": json.dumps(self.numbers, default=float),
        }


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(png(figure))
