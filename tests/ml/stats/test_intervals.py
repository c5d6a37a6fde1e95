import numpy as np
import pytest

from arcuate.ml.geometry import grid
from arcuate.ml.stats import intervals
from benchmarks.prediction_intervals import coverage


def test_prediction_intervals_cover_90_percent_in_each_stage_and_widen_with_disease():
    def sample(rng):
        md = -rng.exponential(6, (6000, 1))
        predicted = {"pointwise": md + rng.normal(size=(6000, 52)), "md": md}
        return predicted, {
            name: values - (1 - md / 4) * (rng.gamma(2, 0.7, values.shape) - 1) for name, values in predicted.items()
        }

    rng = np.random.default_rng(4)
    scale = intervals.Scale(
        stage_target="md", stage_bounds=grid.STAGE_BOUNDS_DB, ranges=dict.fromkeys(("pointwise", "md"), (-200, 200))
    )
    calibration = intervals.calibrate(*(intervals.Scored(*sample(rng), np.arange(6000)) for _ in range(2)), scale)
    predicted, observed = sample(rng)
    lows, highs = intervals.limits(calibration, predicted, scale)
    stages = grid.stage(predicted["md"][:, 0])
    for name, truth in observed.items():
        inside, width = (lows[name] <= truth) & (truth <= highs[name]), highs[name] - lows[name]
        assert [inside[stages == s].mean() for s in range(3)] == pytest.approx([0.9] * 3, abs=0.04)
        assert (np.diff([width[stages == s].mean() for s in range(3)]) > 0).all()


@pytest.mark.parametrize("patients", [1, 3, 10, 100])
def test_they_cover_however_few_patients_calibrate_them(patients):
    found = coverage(np.random.default_rng(patients), patients, trials=60)
    assert all(0.88 <= share <= (0.93 if patients == 100 else 1) for share in found.values())
