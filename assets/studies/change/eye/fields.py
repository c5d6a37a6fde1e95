"""Visual fields as the eye sees them: a left eye's blind spot is on the left."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from arcuate.assets.evaluation.pictures import image_uri
from arcuate.ml.geometry.grid import Grid

PIXELS_A_DEGREE = 8 / 3
BLIND_SPOT_DEG = (15, -3)  # of a right eye
BLIND_SPOT_RADIUS_DEG = 3
# A perimeter's greyscale: black for a point that was not seen, and a lighter grey for each 5 dB up to white.
GREY_BOUNDS_DB = [0.5, 5.5, 10.5, 15.5, 20.5, 25.5, 30.5, 35.5, 40.5]
GREYS = np.array([0, 35, 70, 105, 140, 175, 205, 228, 244, 255], np.uint8)
DARKEST_TD_DB = -30


class Point(NamedTuple):
    """One box of a grid of numbers."""

    text: str
    grey: int  # from 0, black, to 255
    mark: str = ""  # a class of the page's style


def greyscale(sensitivity_db: np.ndarray, grid: Grid, eye: str) -> str:
    """The usual picture of a field, smoothed between its points, as a data URI."""
    # Cells as fine as the closest points, each with its nearest point's value, so the edge is smoothed with itself.
    spacings_deg = np.sort(grid.apart_deg)[:, 1]
    cell_deg = int(spacings_deg.min())
    x_deg, y_deg = np.meshgrid(*(_cell_centres_deg(along, cell_deg) for along in (grid.x_deg, grid.y_deg)))
    y_deg = -y_deg  # the top row first
    nearest = grid.nearest(x_deg, y_deg)
    values_db = np.asarray(sensitivity_db, np.float32)
    cells_db = np.where(values_db < 0, values_db, values_db - np.float32(grid.offset_db))[nearest]
    is_tested = np.hypot(x_deg - grid.x_deg[nearest], y_deg - grid.y_deg[nearest]) <= spacings_deg.max() - cell_deg
    from_blind_spot_deg = np.hypot(x_deg - BLIND_SPOT_DEG[0], y_deg - BLIND_SPOT_DEG[1])
    cells_db[from_blind_spot_deg < BLIND_SPOT_RADIUS_DEG] = 0
    is_tested |= from_blind_spot_deg <= 2 * BLIND_SPOT_RADIUS_DEG

    height, width = (round(cells * cell_deg * PIXELS_A_DEGREE) for cells in cells_db.shape)
    smooth_db = np.asarray(Image.fromarray(cells_db).resize((width, height), Image.Resampling.BILINEAR))
    greys = GREYS[np.digitize(smooth_db, GREY_BOUNDS_DB)]
    greys[~np.asarray(Image.fromarray(is_tested).resize((width, height)))] = 255
    greys = np.fliplr(greys).copy() if eye == "OS" else greys
    greys[height // 2, :] = greys[:, width // 2] = 90  # the two meridians
    return picture_uri(Image.fromarray(greys), "png")


def _cell_centres_deg(points_deg: np.ndarray, cell_deg: int) -> np.ndarray:
    reach_deg = cell_deg * np.ceil((abs(points_deg).max() + BLIND_SPOT_RADIUS_DEG) / cell_deg)
    return np.arange(-reach_deg, reach_deg, cell_deg) + cell_deg / 2


def picture_uri(image: Image.Image, kind: str) -> str:
    image.save(buffer := io.BytesIO(), kind)
    return image_uri(buffer.getvalue(), kind)


def deviations(td_db: list[float]) -> list[Point]:
    greys = np.interp(td_db, [DARKEST_TD_DB, 0], [0, 255]).astype(int).tolist()
    return [Point(str(round(value)).replace("-", "−"), grey) for value, grey in zip(td_db, greys, strict=True)]


def slopes(slope_db_per_year: np.ndarray, p_values: np.ndarray) -> list[Point]:
    """Each point's rate, marked where it is worsening."""
    marks = np.select([p_values < 0.01, p_values < 0.05], ["clear", "likely"], default="").tolist()
    texts = ["" if np.isnan(slope) else f"{round(slope, 1) + 0:.1f}".replace("-", "−") for slope in slope_db_per_year]
    return [Point(text, 255, mark) for text, mark in zip(texts, marks, strict=True)]
