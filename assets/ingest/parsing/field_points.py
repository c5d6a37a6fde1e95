"""A field's points onto its grid, in right-eye format: by their coordinates, or else by the 24-2's numbers.

A left eye's field is the mirror image of a right eye's. Exports give it either as the eye saw it ("as_seen"), or
already mirrored to match a right eye's ("right_eye_format"). `ml.geometry.grid` describes the grids.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.ingest.parsing import cells, vocabularies
from arcuate.assets.ingest.parsing.batch import Batch
from arcuate.assets.ingest.parsing.layout import LacksColumns
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.parsing.vectors import PLACES, TD_RANGE_DB
from arcuate.assets.ingest.readers.refusals import NeedsSetting
from arcuate.ml.geometry import grid, humphrey
from arcuate.ml.geometry.grid import OCTOPUS_G
from arcuate.ml.geometry.humphrey import BLIND_SPOT

LeftEyes = Literal["right_eye_format", "as_seen"]
Run = dict[int, pa.Array]  # a run of numbered columns, by number

NASAL_STEP_DEG = 27  # the 24-2 reaches this far on the nose's side only, so its coordinates tell the eye
PATTERN_BY_POINTS = "pattern_by_points"  # a cell that holds the pattern which the points themselves make
MIN_FIELDS_FOR_FILLER = 3
MAX_MARKED_SHARE = 1 / 3
MAX_LIKELY_TD_DB = 15
_LEFT_EYES_CURE = 'left_eyes = "as_seen" (as printed) or "right_eye_format"'
_PARSERS: dict[str, Callable[[str], float]] = {"td": cells.number, "defect": cells.number, "sens": cells.sensitivity}
_BLIND = [humphrey.XY_24_2.index(xy) for xy in BLIND_SPOT]  # places among the 54
_BLIND_IF_MIRRORED = [humphrey.MIRRORED_24_2[place] for place in _BLIND]
_REACH_DEG = 30
G_TOLERANCE_DEG = 1  # sources round its coordinates in different ways
MIN_POINTS_OF_G = 45


def _places_of(x_deg: np.ndarray, y_deg: np.ndarray, tolerance_deg: int = 0) -> np.ndarray:
    """For each whole x and y, the place of the point there, or -1. A negative index wraps round."""
    degrees = np.r_[0 : _REACH_DEG + 1, -_REACH_DEG:0]
    distances_deg = np.hypot(degrees[:, None, None] - x_deg, degrees[:, None] - y_deg)
    return np.where(distances_deg.min(-1) <= tolerance_deg, distances_deg.argmin(-1), -1)


_ON_24_2 = _places_of(*np.transpose(humphrey.XY_24_2))
_ON_G = _places_of(OCTOPUS_G.x_deg, OCTOPUS_G.y_deg, G_TOLERANCE_DEG)


def _look_up(place_at: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    is_near = (abs(x) <= _REACH_DEG) & (abs(y) <= _REACH_DEG)
    return np.where(is_near, place_at[np.where(is_near, x, 0).astype(int), np.where(is_near, y, 0).astype(int)], -1)


def is_left_eye(batch: Batch, options: ParseOptions) -> np.ndarray:
    eyes, _ = cells.Distinct(batch.cells["eye"]).parse(vocabularies.parser_for("eye", options), pa.string())
    return np.asarray(pc.equal(eyes, "OS").fill_null(False))


def place_by_coordinates(
    batch: Batch,
    *,
    x_deg: np.ndarray,
    y_deg: np.ndarray,
    values: dict[str, np.ndarray],
    is_left: np.ndarray,
    left_eyes: LeftEyes | None,
) -> None:
    """Set the batch's points from matrices with a row for each field. `left_eyes` decides where the grid cannot."""
    x, y = np.rint(x_deg), np.rint(y_deg)
    # Neither grid is its own mirror image. The G's points fit better one way round, and the 24-2 has its nasal step.
    fit_as_right, fit_as_left = (np.count_nonzero(_look_up(_ON_G, side * x, y) >= 0, axis=1) for side in (1, -1))
    is_g = np.maximum(fit_as_right, fit_as_left) >= MIN_POINTS_OF_G
    reaches_left, reaches_right = (((x == side * NASAL_STEP_DEG) & (abs(y) == 3)).any(1) for side in (-1, 1))
    grid_tells_eye = np.where(is_g, fit_as_right != fit_as_left, reaches_left != reaches_right)
    is_laid_out_left = grid_tells_eye & np.where(is_g, fit_as_left > fit_as_right, reaches_right)
    batch.flag(is_laid_out_left & ~is_left, "the points' coordinates are a left eye's, and the eye is right")
    is_30_2 = reaches_left & reaches_right & ~is_g
    if left_eyes is None and (is_left & is_30_2).any():
        raise NeedsSetting(
            "the coordinates of a 30-2 do not tell whether left eyes have been mirrored.\n"
            f"Set {_LEFT_EYES_CURE} under [exports.sap] in arcuate.toml."
        )
    is_as_seen = is_left & np.where(grid_tells_eye, is_laid_out_left, left_eyes == "as_seen")
    x = np.where(is_as_seen[:, None], -x, x)

    is_placed = ~np.isnan(x + y)
    places = np.where(is_g[:, None], _look_up(_ON_G, x, y), _look_up(_ON_24_2, x, y))
    for name, given in values.items():
        batch.flag((~np.isnan(given) & ~is_placed).any(1), f"a {name} point has no coordinates")
        rows, columns = np.nonzero(~np.isnan(given) & (places >= 0))
        placed = np.full((len(x), PLACES), np.nan, np.float32)
        placed[rows, places[rows, columns]] = given[rows, columns]
        is_twice = np.bincount(rows, minlength=len(x)) > np.count_nonzero(~np.isnan(placed), axis=1)
        batch.flag(is_twice, f"two {name} points have the same coordinates")
        batch.points[name] = placed
    batch.is_on_g = is_g

    has_other_points = (is_placed & (places < 0)).any(1)
    patterns = np.select(
        [is_g, is_30_2, has_other_points & grid_tells_eye, has_other_points], ["G", "30-2", "24-2C", "other"], ""
    )
    batch.cells[PATTERN_BY_POINTS] = pa.array(patterns.tolist(), pa.binary())


def place_columns(batch: Batch, runs: dict[str, Run], left_eyes: LeftEyes | None, options: ParseOptions) -> None:
    """Set the batch's points from a table's runs of columns."""
    is_left = is_left_eye(batch, options)
    values = {name: run for name, run in runs.items() if name in _PARSERS}
    if "x" not in runs:
        if "defect" in values:
            raise LacksColumns("an Octopus's points need their coordinates; export x_N and y_N too")
        for name, run in values.items():
            batch.points[name] = _by_number(batch, name, run, is_as_seen=is_left & (left_eyes == "as_seen"))
            _refuse_mirrored(batch, name, is_left, options)
        return
    numbers = sorted({number for run in values.values() for number in run})
    if not set(numbers) <= runs["x"].keys() & runs["y"].keys():
        raise LacksColumns("some of the field's points lack their x_N and y_N; export them for all points, or for none")
    x, y = (_numbers(batch, name, [runs[name][number] for number in numbers]) for name in "xy")
    matrices = {name: np.full(x.shape, np.nan, np.float32) for name in values}
    is_blind_spot = (abs(x) == 15) & (abs(y) == 3)
    for name, run in values.items():
        for column, number in enumerate(numbers):
            if number in run:
                parsed, is_unreadable = cells.points([run[number]], _PARSERS[name])
                batch.flag(is_unreadable & ~is_blind_spot[:, column], f"a {name} point is not a number")
                matrices[name][:, column] = parsed[:, 0]
    if (defects_db := matrices.pop("defect", None)) is not None:
        matrices["td"] = np.where(np.isnan(defects_db), matrices.get("td", np.nan), -defects_db)
    place_by_coordinates(batch, x_deg=x, y_deg=y, values=matrices, is_left=is_left, left_eyes=left_eyes)


def _numbers(batch: Batch, name: str, columns: list[pa.Array]) -> np.ndarray:
    values, is_unreadable = cells.points(columns, _PARSERS.get(name, cells.number))
    batch.flag(is_unreadable, f"a {name} point is not a number")
    return values


def _coordinates(numbers: set[int]) -> dict[int, tuple[int, int]]:
    """Where each numbered column lies, for a right eye."""
    if numbers == set(range(1, len(humphrey.KEPT) + 1)):
        return dict(enumerate((humphrey.XY_24_2[place] for place in humphrey.KEPT), 1))
    for pattern in (humphrey.XY_24_2, humphrey.XY_30_2):
        places = dict(enumerate(pattern, 1))
        blind = {number for number, (x, y) in places.items() if (abs(x), y) in BLIND_SPOT}
        if set(places) - blind <= numbers <= set(places):
            return places
    raise LacksColumns(
        "the field's points must be numbered 1..54, 1..52 or, for 30-2, 1..76; export them all, "
        "or give their coordinates as x_N and y_N, which an Octopus's need"
    )


def _by_number(batch: Batch, name: str, run: Run, is_as_seen: np.ndarray) -> np.ndarray:
    right = _coordinates(set(run))
    if len(right) == len(humphrey.XY_30_2):
        batch.cells[PATTERN_BY_POINTS] = pa.array([b"30-2"] * len(batch.rows))
    # As the left eye sees it, each row of the grid runs the other way.
    left = dict(enumerate(sorted(right.values(), key=lambda xy: (-xy[1], -xy[0])), 1))

    # A word where either eye may have its blind spot is a gap, and not a fault.
    blind = [number for number in run if right[number] in BLIND_SPOT or left[number] in BLIND_SPOT]
    seen = [number for number in run if number not in blind]
    parts = [_numbers(batch, name, [run[number] for number in seen])]
    if blind:
        parts.append(cells.points([run[number] for number in blind], cells.sensitivity).values)
    values = np.column_stack([*parts, np.full(len(batch.rows), np.nan, np.float32)])

    def placed(coordinates: dict[int, tuple[int, int]]) -> np.ndarray:
        column_at = {coordinates[number]: column for column, number in enumerate(seen + blind)}
        return values[:, [column_at.get(xy, -1) for xy in humphrey.XY_24_2]]

    return np.where(is_as_seen[:, None], placed(left), placed(right)) if is_as_seen.any() else placed(right)


def _refuse_mirrored(batch: Batch, name: str, is_left: np.ndarray, options: ParseOptions) -> None:
    """Exports leave the blind spot empty, or write there what no deviation is. On the wrong side, it betrays them."""
    placed = batch.points[name]

    def is_on_wrong_side(is_marked: np.ndarray) -> np.ndarray:
        is_filled = ~np.isnan(placed[:, _BLIND]).any(1) & ~is_marked[:, _BLIND].all(1)
        # In a field that is marked all over, two marks say nothing.
        has_few_marks = np.count_nonzero(is_marked, axis=1) / is_marked.shape[1] < MAX_MARKED_SHARE
        return is_marked[:, _BLIND_IF_MIRRORED].all(1) & is_filled & has_few_marks

    by_gaps = is_on_wrong_side(np.isnan(placed))
    by_filler = np.zeros(len(placed), bool)
    if name == "td":  # a sensitivity of 0 is only a defect
        is_no_deviation = (placed > MAX_LIKELY_TD_DB) | (placed < TD_RANGE_DB[0])
        by_filler = is_on_wrong_side(placed == 0) | (
            is_no_deviation[:, _BLIND_IF_MIRRORED].any(1) & (np.count_nonzero(is_no_deviation, axis=1) <= len(_BLIND))
        )
    for side, rows in (("left", is_left), ("right", ~is_left)):
        half = np.count_nonzero(rows) / 2
        has_filler = np.count_nonzero(by_filler[rows]) >= max(MIN_FIELDS_FOR_FILLER, half)
        if has_filler or np.count_nonzero(by_gaps[rows]) >= max(1, half):
            cure = options.cure(_LEFT_EYES_CURE) if side == "left" else "Check the eye column, and the points' order."
            raise NeedsSetting(
                f"the {side} eyes have their blind spot on the wrong side, so they are mirrored.\n{cure}"
            )
    batch.flag(by_gaps, "the blind spot is on the wrong side; lay the field out as the table's others are")


def require_sensitivities(values_db: np.ndarray) -> None:
    """Stop if these seem to be total deviations, which the R package visualFields gives the same column names."""
    is_too_high_for_td = values_db > MAX_LIKELY_TD_DB
    looks_like_td = ~is_too_high_for_td.any(1) & (values_db < grid.BELOW_ZERO_DB).any(1)
    if np.count_nonzero(looks_like_td) > len(values_db) / 2 or not is_too_high_for_td.any():
        raise NeedsSetting(
            "l1..l54 seem to hold total deviations, not sensitivities.\n"
            'Set values = "td" or "sensitivity" under [exports.sap] in arcuate.toml.'
        )
