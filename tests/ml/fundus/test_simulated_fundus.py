import numpy as np

from arcuate.pipelines.simulator import photograph
from benchmarks.fundus_pictures import simulated_pair, simulated_whole


def test_the_disc_photograph_is_set_into_a_round_field_unchanged():
    for seed in (100, 101):
        whole = simulated_whole(seed)
        middle = np.asarray(simulated_pair(seed))[64:192, 64:192]
        assert np.array_equal(whole.around_disc(0.5, 0.5).image, middle)
        assert whole.image.getpixel((10, 10)) == (0, 0, 0)


def test_the_macula_lies_towards_the_temple():
    for seed, towards_temple in ((100, -1), (101, 1)):
        whole = simulated_whole(seed, (0.0, 0.0))
        distance_px = -photograph.MACULA_FROM_DISC[0] * whole.image.width / 2
        macula, opposite = (
            np.mean(whole._replace(x_px=whole.x_px + side * distance_px).around_disc(0.3, 0.3).image)
            for side in (towards_temple, -towards_temple)
        )
        assert macula < 0.8 * opposite
