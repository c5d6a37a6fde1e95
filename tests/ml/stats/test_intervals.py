import numpy as np
import pytest

from arcuate.ml.geometry import grid
from arcuate.ml.stats import intervals


def test_prediction_intervals_cover_90_percent_in_each_stage_and_widen_with_disease():
    def sample(rng):
        md = -rng.exponential(6, (6000, 1))
        predicted = {"pointwise": md + rng.normal(size=(6000, 52)), "md": md}
        return predicted, {
            name: values - (1 - md / 4) * (rng.gamma(2, 0.7, values.shape) - 1) for name, values in predicted.items()
        }

    rng = np.random.default_rng(4)
    scale = intervals.Scale(stage_target="md", stage_bounds=grid.STAGE_BOUNDS_DB, lowest=-40)
    calibration = intervals.calibrate(*sample(rng), np.arange(6000), scale)
    predicted, observed = sample(rng)
    lows, highs = intervals.limits(calibration, predicted, scale)
    stages = grid.stage(predicted["md"][:, 0])
    for name, truth in observed.items():
        inside, width = (lows[name] <= truth) & (truth <= highs[name]), highs[name] - lows[name]
        assert [inside[stages == s].mean() for s in range(3)] == pytest.approx([0.9] * 3, abs=0.04)
        assert (np.diff([width[stages == s].mean() for s in range(3)]) > 0).all()
