"""The 24-2 grid as a clinician reads it."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from arcuate.assets.evaluation.plotting import DPI, INK, canvas, png
from arcuate.assets.registry.prediction import Prediction
from arcuate.ml.geometry import grid

FIELD_SIZE_IN = (12, 4)


def on_grid(
    axes: Any,
    values: np.ndarray,
    title: str,
    limits: tuple[float, float],
    colours: str,
    text: str = "{:.1f}",
    eye: str = "OD",
) -> None:
    """52 values where the patient sees them: a left eye's blind spot is on the left."""
    side = -1 if eye == "OS" else 1
    cells = np.full((8, 10), np.nan)
    cells[(21 - grid.Y_DEG) // 6, (side * grid.X_DEG + 27) // 6] = values
    image = axes.imshow(cells, cmap=colours, vmin=limits[0], vmax=limits[1], extent=(-30, 30, -24, 24))
    for x, y, value in zip(side * grid.X_DEG, grid.Y_DEG, values, strict=True):
        is_dark = np.mean(image.to_rgba(value)[:3]) < 0.55
        label = text.format(value)
        axes.text(
            x,
            y,
            "0" if label == "-0" else label,
            ha="center",
            va="center",
            fontsize=9,
            color="white" if is_dark else INK,
        )
    axes.plot(side * 15, -2, "^", color=INK, markersize=6)
    axes.axhline(0, color=INK, linewidth=0.6)
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_title(title, fontsize=10)
    axes.axis("off")


def is_drawing(path: Path) -> bool:
    """Whether this file is one that `draw` made, and not, say, a photograph with the same name."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            size_px = tuple(inches * DPI for inches in FIELD_SIZE_IN)
            return image.size == size_px and image.info.get("Software", "").startswith("Matplotlib")
    except OSError:
        return False


def draw(found: Prediction, simulated: bool) -> bytes:
    """An estimated field and the two ends of its intervals, as a PNG."""
    assert found.md_db and found.eye
    figure, axes = canvas(*FIELD_SIZE_IN, simulated, ncols=3)
    values, lows, highs = np.array(found.td_db).T
    title = "{} estimated total deviation, dB\nMD {:.1f} ({:.1f} to {:.1f})".format(found.eye, *found.md_db)
    caption = f"Model {found.model_version}." + (f" Flags: {', '.join(found.flags)}." if found.flags else "")
    for one, shown, name in zip(
        axes, (values, lows, highs), (title, "90% interval: worse end", "90% interval: better end"), strict=True
    ):
        on_grid(one, shown, name, (-30, 2), "gray", "{:.0f}", found.eye)
    figure.supxlabel(f"Estimated from OCT, not measured. For research only. {caption}", fontsize=9)
    return png(figure)
