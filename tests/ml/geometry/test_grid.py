import numpy as np

from arcuate.ml.geometry import grid
from tests.support import DATA, needs_data, read_csv


def test_the_grid_is_54_points_less_the_blind_spot():
    assert [grid.XY_24_2[n - 1] for n in (1, 19, 26, 29, 35, 54)] == [
        (-9, 21),
        (-27, 3),
        (15, 3),
        (-21, -3),
        (15, -3),
        (9, -21),
    ]
    assert [grid.XY_24_2[place] for place in grid.KEPT] == list(zip(grid.X_DEG, grid.Y_DEG, strict=True))
    assert len(grid.XY_30_2) == 76 and set(grid.XY_24_2) < set(grid.XY_30_2)


@needs_data
def test_the_grid_has_the_reference_sectors():
    rows = [row for row in read_csv(DATA / "reference/grid_24d2.csv") if row["blind_spot"] == "0"]
    assert [row["gh_sector"].lower() for row in rows] == grid.DISC_SECTOR.tolist()


def test_a_bound_belongs_to_the_worse_stage():
    assert grid.stage(np.array([-5.99, -6, -11.99, -12])).tolist() == [0, 1, 1, 2]


def test_pattern_deviation_takes_off_the_seventh_highest():
    assert grid.pattern_deviation(np.arange(52.0))[45] == 0
