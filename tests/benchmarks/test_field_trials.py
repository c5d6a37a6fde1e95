import numpy as np
import pytest

from arcuate.ml.field import models
from benchmarks.field_trials import Trial


@pytest.mark.parametrize(
    ("model", "takes_age"), [("with_age", True), ("with_absolute_error", False), ("with_both", True)]
)
def test_each_variant_of_retinervenet_differs_from_it_as_its_name_says(model, takes_age, tmp_path):
    trial = Trial(tmp_path, "second_generator", patients=60, seed=0, profile="quick")
    scans_um, age_years = trial.test.rnfl_um, trial.test.age_years
    variant, plain = (trial.fit(name, max_epochs=1) for name in (model, "retinervenet"))
    estimates_db = models.predict(variant, scans_um, age_years)["pointwise"]
    assert not np.array_equal(estimates_db, models.predict(plain, scans_um, age_years)["pointwise"])
    assert np.array_equal(estimates_db, models.predict(variant, scans_um, age_years + 20)["pointwise"]) != takes_age
