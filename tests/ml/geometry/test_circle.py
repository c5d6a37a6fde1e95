import numpy as np

from arcuate.ml.geometry import circle


def test_a_profile_from_sectors_keeps_their_means():
    given = dict(zip(circle.SECTORS, np.array([[70.0], [128], [112], [81], [110], [149]]), strict=True))
    means = circle.sector_means(circle.from_sectors(given))
    np.testing.assert_allclose([means[name] for name in given], list(given.values()), atol=1e-3)


def test_gaps_are_filled_across_the_seam():
    profile = np.array([[np.nan, 30, 0, 0, 0, 0, 0, np.nan]])
    circle.fill_gaps(profile)
    assert profile[0, [7, 0]].tolist() == [10, 20]


def test_each_profile_is_filled_from_its_own_points_alone():
    rng = np.random.default_rng(0)
    profiles = rng.uniform(20, 200, (200, 48)).astype(np.float32)
    profiles[rng.random(profiles.shape) < np.linspace(-0.1, 1.1, 200)[:, None]] = np.nan
    expected = profiles.copy()
    for row in expected:
        if len(known := np.flatnonzero(~np.isnan(row))):
            row[:] = np.interp(np.arange(48), known, row[known], period=48)
    circle.fill_gaps(profiles)
    np.testing.assert_array_equal(profiles, expected)


def test_a_longer_profile_keeps_its_angles():
    assert circle.resample(np.arange(1536.0)[None])[0, [0, 192, 767]].tolist() == [0, 384, 1534]
