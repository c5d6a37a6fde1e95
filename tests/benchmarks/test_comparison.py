import numpy as np
import pandas as pd
import pytest

from benchmarks.comparison import difference

PATIENTS = 120


def errors(rng, seeds, true_percent, patient_sd, seed_sd, tested_share=0.3):
    """Each seed tests some of the same patients. The model suits some patients, and some seeds, better than others."""
    seed, patient = np.nonzero(rng.random((seeds, PATIENTS)) < tested_share)
    luck = rng.normal(0, patient_sd, PATIENTS)[patient] + rng.normal(0, seed_sd, seeds)[seed]
    baseline = rng.gamma(8, 0.5, PATIENTS)[patient]
    model = baseline * (1 + true_percent / 100 + luck)
    return pd.DataFrame({"seed": seed, "patient": patient, "model": model, "baseline": baseline})


@pytest.mark.parametrize(("patient_sd", "seed_sd"), [(0.2, 0), (0.02, 0.05), (0.2, 0.05)])
def test_the_interval_covers_the_truth_whether_patients_or_seeds_vary(patient_sd, seed_sd, monkeypatch):
    monkeypatch.setattr("benchmarks.comparison.RESAMPLES", 200)
    rng = np.random.default_rng(0)
    found = [difference(errors(rng, 5, -5, patient_sd, seed_sd), "model", "baseline") for _ in range(150)]
    assert np.mean([one.low < -5 < one.high for one in found]) >= 0.92


def test_testing_the_same_patients_again_does_not_narrow_the_interval():
    once = errors(np.random.default_rng(0), 1, -5, patient_sd=0.2, seed_sd=0, tested_share=1)
    few, many = (
        difference(pd.concat(once.assign(seed=seed) for seed in range(seeds)), "model", "baseline") for seeds in (2, 20)
    )
    assert many.high - many.low == pytest.approx(few.high - few.low, rel=0.05)


@pytest.mark.parametrize(("true_percent", "is_clear"), [(0, False), (-20, True)])
def test_an_interval_that_holds_zero_says_so(true_percent, is_clear):
    found = difference(errors(np.random.default_rng(1), 5, true_percent, 0.1, 0.01), "model", "baseline")
    assert ("no clear difference" not in str(found)) == is_clear
