import numpy as np

from arcuate.ml.stats import novelty


def test_novelty_flags_what_breaks_the_correlations():
    rng = np.random.default_rng(5)
    usual = rng.normal(size=(3000, 1)) + 0.1 * rng.normal(size=(3000, 4))
    fitted = novelty.fit(usual[:1000], usual[1000:2000])
    assert novelty.is_far(fitted, usual[2000:]).mean() < 0.01
    assert novelty.is_far(fitted, np.array([[1.5, -1.5, 1.5, -1.5]])).all()
